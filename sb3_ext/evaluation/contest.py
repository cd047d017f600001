"""Who plays whom under which settings, and the env in which they meet."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.players import names_function
from sb3_ext.core.unit_lists import Choices
from sb3_ext.envs.arena import Arena
from sb3_ext.games.map_set import names_several
from sb3_ext.games.program import is_program
from sb3_ext.games.seats import SeatTable
from sb3_ext.registry import (
    TEST_SEEDS,
    check_env_settings,
    default_settings,
    game_ids,
    game_of,
    game_settings,
    load_agent,
    load_player,
    make_game,
    make_vec_env,
    observation_settings,
    playback_settings,
)
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.util.errors import InputError, as_count, check_choice

MAX_SEED = 2**32 - 1
_TRAINING_ONLY = ("opponents", "opponent_sampling", "pool", "side", "mirror", "max_forfeits")


@dataclass(frozen=True)
class Contest:
    """A checkpoint against one opponent. Its games come from streams that no training run draws from."""

    model: str
    opponent: str
    env_id: str | None = None  # by default, the one that it was trained on
    seed: int = 0
    deterministic: bool = False
    env_kwargs: dict[str, Any] | None = None
    is_bot: bool = False  # `model` is no checkpoint: a bot's name, module:function, or an exported file
    is_resolved: bool = False  # it takes no more settings from its checkpoint
    simulations: int | None = None  # of a search for each move, in place of the agent's own number
    first_seed: int = TEST_SEEDS  # of the range that `seed` counts in

    def against(self, opponent: str) -> "Contest":
        return replace(self, opponent=opponent)

    def on_map(self, name: Any) -> "Contest":
        """A map is a value of the game's `map` setting, or another of its env ids."""
        if not name:
            return self
        if name in game_ids():
            contest = replace(self, env_id=name)
            lists_env_ids = "map" not in game_settings(name) and contest.maps()
            return contest._with_map([name]) if lists_env_ids else contest
        if "map" not in game_settings(env_id := str(self.resolved().env_id)):
            relatives = [other for other in game_ids() if game_of(other) == game_of(env_id)]
            check_choice(f"map for {env_id}", name, relatives)
        return self.on_listed_map(name) if name in self.maps() else self._with_map(name)

    def on_listed_map(self, name: str) -> "Contest":
        """The others stay, with no share, so that boards are padded as they were in training."""
        return self._with_map({each: int(each == name) for each in self.maps()})

    def _with_map(self, setting: Any) -> "Contest":
        return replace(self, env_kwargs={**(self.env_kwargs or {}), "map": setting})

    def maps(self) -> list[str]:
        """Those that its `map` lists, if any."""
        contest = self.resolved()
        setting = (default_settings(str(contest.env_id)) | (contest.env_kwargs or {})).get("map")
        return list(map(str, setting)) if names_several(setting) else []  # type: ignore[arg-type]

    def resolved(self) -> "Contest":
        """With the env's id and settings filled in from the checkpoint."""
        if self.is_bot or self.is_resolved:
            return self
        saved = read_settings(self.model, "env_id", "env_kwargs")
        if (env_id := self.env_id or saved["env_id"]) is None:
            raise InputError(f"{self.model} was not trained on one of our games; play it with rl_zoo3.enjoy.")
        if env_id == saved["env_id"] and env_id not in game_ids():
            raise InputError(f"{self.model} plays {env_id}. Name the module that registers it with --gym-packages.")
        inherited = observation_settings(env_id, saved["env_kwargs"])
        if env_id == saved["env_id"]:
            inherited |= playback_settings(saved["env_kwargs"])
        elif {env_id, saved["env_id"]} <= set(game_ids()) and game_of(env_id) == game_of(saved["env_id"]):
            inherited |= {name: x for name, x in saved["env_kwargs"].items() if name == "reward_weights"}
        inherited = {name: value for name, value in inherited.items() if name not in _TRAINING_ONLY}
        return replace(self, env_id=env_id, env_kwargs={**inherited, **(self.env_kwargs or {})}, is_resolved=True)


class Venue:
    """The env and the agent of a `Contest`. The agent has one side of each table, and changes sides each game.

    :param first_game: how many games of its own sequence each table skips
    """

    def __init__(self, contest: Contest, n_tables: int, first_game: int = 0, **extra_settings: Any) -> None:
        if contest.opponent == "":
            raise InputError("An opponent's name is empty.")
        contest = contest.resolved()
        self.env_id = str(contest.env_id)
        seed = as_count("seed", contest.seed, 0, MAX_SEED)
        settings = {"max_forfeits": None, **(contest.env_kwargs or {}), **extra_settings}
        settings |= {"opponents": contest.opponent, "mirror": False}
        check_env_settings(settings)
        probe = make_vec_env(self.env_id, **settings)
        self.team_size = probe.game.seat_table.most_rows(probe.arena.side)
        probe.close()
        self.env: VecEnv = make_vec_env(self.env_id, n_tables * self.team_size, contest.first_seed + seed, **settings)
        self.arena: Arena = self.env.arena
        self.arena.first_game = first_game
        self.game = self.arena.game
        #: [rows] False at the tables whose further games do not count.
        self.is_counted = np.ones(self.arena.n_rows, bool)
        self.agent: Any
        if contest.is_bot:
            self.agent = self._stand_in(contest.model)
        else:
            self.agent = load_agent(contest.model, self.game, contest.deterministic, contest.simulations)
            self.arena.bind_learner(self.agent)
        agents_seed = int(np.random.SeedSequence([seed, first_game]).generate_state(1)[0]) if first_game else seed
        set_random_seed(agents_seed)

    def _stand_in(self, name: str) -> Any:
        if names_function(name) or (Path(name).is_file() and not is_program(name)):
            self.arena.stand_in = load_player(name, self.game, name)
            return self.arena.stand_in
        if not self.game.can_advise(name):
            check_choice("bot", name, self.game.bot_names, ", or a checkpoint's .zip or a run's folder")
        self.arena.check_teacher(name)
        self.arena.stand_in = name
        return lambda _, memories: (self.arena.bot_actions(name), list(memories))

    def count_only(self, games_left: Sequence[int]) -> None:
        """Each table counts while it has games left."""
        self.is_counted = np.repeat(np.array(games_left) > 0, self.team_size)

    def act(self, memories: list[Any]) -> tuple[np.ndarray, list[Any]]:
        """Every row's action, and its next memory. No search is spent on a game that does not count."""
        seats = self.arena.seats
        if not hasattr(self.agent, "act_in"):
            return self.agent(self.game.observe(seats), memories)
        actions = self.game.observe(seats)["mask"].argmax(axis=1)
        actions[self.is_counted] = self.agent.act_in(self.game, seats[self.is_counted])
        return actions, memories

    def _act_quickly(self, observation: Any, memories: list[Any]) -> tuple[Any, list[Any]]:
        """On the sparse path if the agent can take it, which gives the same games."""
        if hasattr(self.agent, "act_in"):
            return self.act(memories)
        view = getattr(self.agent, "view", None)
        if view is None or not self.arena.can_list(view):
            return self.agent(observation, memories)
        units = self.arena.acting_units(view)
        options, memories = self.agent.choose(units, memories)
        return Choices(units.rows, units.cells, options), memories

    def ticks(self) -> Iterator[list[dict[str, Any]]]:
        """Play without end, giving each tick's infos, one for each table."""
        observation: Any = self.env.reset()
        memories: list[Any] = [None] * self.env.num_envs
        while True:
            actions, memories = self._act_quickly(observation, memories)
            observation, _, dones, infos = self.env.step(actions)
            memories = [None if done else memory for done, memory in zip(dones, memories, strict=True)]
            yield infos[:: self.team_size]


def seats_of(contest: Contest) -> SeatTable:
    """Of one match."""
    contest = contest.resolved()
    env_id = str(contest.env_id)
    own = {name: value for name, value in (contest.env_kwargs or {}).items() if name in game_settings(env_id)}
    with closing(make_game(env_id, **own)) as game:
        return game.seat_table
