"""Search at play time, for a trained model of any algorithm."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.arena_link import ArenaLink
from sb3_ext.core.preprocessing import Preprocessing
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.agent import Agent
from sb3_ext.policies.lookahead import Lookahead, Weigh, searchable_arena
from sb3_ext.policies.planning import Planner
from sb3_ext.search.search import Search
from sb3_ext.util.errors import InputError

if TYPE_CHECKING:
    from sb3_ext.algorithms.base import MaskedAlgorithm
    from sb3_ext.games.game import Game


def search_of(model: "MaskedAlgorithm", simulations: int | None) -> Search:
    """The model's own, if it has one, with this number of simulations."""
    own = Search.parse(model.search) if hasattr(model, "search") else Search(n_simulations=0)
    own = own.changed_by(getattr(model, "play_search", None))
    return own if simulations is None else replace(own, n_simulations=simulations)


def needs_positions(actor: Actor, search: Search) -> bool:
    """Whether that search runs in the game itself. A `Planner` has a model of its own."""
    return search.n_simulations > 0 and not isinstance(actor, Planner)


def looking_ahead(model: "MaskedAlgorithm", agent: Agent, game: "Game", weigh: Weigh, search: Search) -> Lookahead:
    game.check_searchable()
    if not model.trains_critic:
        raise InputError(f"Search needs a critic's values, and {model.algo_name} trains none.")
    return Lookahead(agent, search, model.gamma_now(), weigh, getattr(model.policy, "critic", None))


def lookahead_at(model: "MaskedAlgorithm", arena: ArenaLink, search: Search, deterministic: bool) -> Lookahead:
    """With the rewards of that env."""
    model.policy.set_training_mode(False)
    return looking_ahead(model, model.as_agent(deterministic), arena.game, arena.reward_weights.of_seats, search)


@contextmanager
def planning_with(actor: Actor, search: Search) -> Iterator[None]:
    """A `Planner` takes this search in place of its own. Any other actor has none."""
    if not isinstance(actor, Planner):
        yield
        return
    own_search = actor.search
    actor.search = search
    try:
        yield
    finally:
        actor.search = own_search


def is_latest(observation: Any, arena: ArenaLink, preprocessing: Preprocessing) -> bool:
    """Whether it is what the arena's rows see now. Only the mask can tell, once the rest has been normalised."""
    try:
        shown = arena.observe()
    except InputError:  # it has not been reset
        return False
    names = shown if preprocessing.changes_nothing else ["mask"]
    return all(name in observation and np.array_equal(shown[name], observation[name]) for name in names)


def predict_by_search(
    model: "MaskedAlgorithm", observation: Any, env: VecEnv | None, deterministic: bool, masks: Any, search: Search
) -> np.ndarray:
    """In the forward model of the env's game."""
    if env is None:
        raise InputError("A search starts from the game's positions, so pass predict the env that they are in.")
    arena = searchable_arena(env)
    lookahead = lookahead_at(model, arena, search, deterministic)
    if masks is not None or not is_latest(observation, arena, lookahead.agent.preprocessing):
        raise InputError("To search, predict needs the env's whole latest observation, with its own masks.")
    return lookahead.act_in(arena.game, arena.seats)
