"""`model.explain`: finding the game that an observation came from, and the explainer of a model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from sb3_ext.algorithms.play_search import is_latest, lookahead_at, needs_positions, planning_with, search_of
from sb3_ext.core.arena_link import ArenaLink, HasArena
from sb3_ext.core.naming import Names
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.spaces import action_layout
from sb3_ext.policies.explainer import Explainer, Scene
from sb3_ext.policies.explanation import Explanation
from sb3_ext.policies.lookahead import Lookahead
from sb3_ext.policies.quantile import QuantileNetwork
from sb3_ext.util.errors import InputError, warn

if TYPE_CHECKING:
    from sb3_ext.algorithms.base import MaskedAlgorithm


def explainer_of(model: "MaskedAlgorithm") -> Explainer:
    actor = model.policy.actor
    has_values = model.trains_critic or isinstance(actor, QuantileNetwork)
    reward_std = model.preprocessing.reward_std if has_values else None
    return Explainer(actor, reward_std, getattr(model.policy, "critic", None))


def _arena_behind(env: VecEnv | gym.Env | None) -> ArenaLink | None:
    """If all the env's rows are in one of our games, in this process."""
    base: Any = None if env is None else env.unwrapped
    if isinstance(base, DummyVecEnv) and base.num_envs == 1:
        base = base.envs[0].unwrapped
    return base.arena if isinstance(base, HasArena) else None


def _new_env(model: "MaskedAlgorithm") -> gym.Env | None:
    """Of the game that it was trained on, if that is one of ours."""
    if model.env_id is None or model.env_id not in gym.registry:
        return None
    settings = {**(model.env_kwargs or {}), "opponents": "random"}  # so that no other agent is loaded
    try:
        return gym.make(model.env_id, disable_env_checker=True, **settings)
    except InputError as error:
        warn(f"The actions get numbers, since {model.env_id} cannot be built to name them. {error}")
        return None


@contextmanager
def _names_for(model: "MaskedAlgorithm", arena: ArenaLink | None) -> Iterator[Names]:
    if model.env_wrappers:  # they may have changed what an action means
        yield Names()
        return
    with ExitStack() as stack:
        if arena is None and (env := _new_env(model)) is not None:
            arena = _arena_behind(stack.enter_context(env))
        yield Names() if arena is None else arena.game


def _unchanged_entries(model: "MaskedAlgorithm", batch: Observation) -> Observation:
    if model.preprocessing.changes_nothing:
        return batch
    changed = {"obs", *model.preprocessing.mean_and_std}
    return {name: values for name, values in batch.items() if name not in changed}


def _lookahead_for(
    model: "MaskedAlgorithm", arena: ArenaLink | None, simulations: int | None, is_current: bool
) -> Lookahead | None:
    """A model's own search is left out where it has no position to start from. One that is asked for is refused."""
    search = search_of(model, simulations)
    if not needs_positions(model.policy.actor, search):
        return None
    if arena is not None and is_current:
        return lookahead_at(model, arena, search, deterministic=True)
    if simulations is None:
        return None
    raise InputError(
        "A search starts from the game's positions. Give explain the whole latest observation of one of our games, "
        "with its own masks, and pass that env as env= unless it is the model's."
    )


def explain(
    model: "MaskedAlgorithm", batch: Observation, states: Any, env: VecEnv | gym.Env | None, simulations: int | None
) -> list[Explanation]:
    arena = _arena_behind(env)
    if arena is not None and action_layout(arena.game.action_space) != model.policy.actor.layout:
        arena = None  # under a wrapper, or another game
    is_current = arena is not None and is_latest(batch, arena, model.preprocessing)
    explainer = replace(explainer_of(model), lookahead=_lookahead_for(model, arena, simulations, is_current))
    with _names_for(model, arena) as names, planning_with(model.policy.actor, search_of(model, simulations)):
        scene = Scene(names, _unchanged_entries(model, batch))
        if arena is not None and is_current:
            scene = scene._replace(game=arena.game, seats=arena.seats)
        return explainer(batch, states, scene)
