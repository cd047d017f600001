"""What an algorithm may ask of one of our games' envs. Neither side imports the other: both import this."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import attrgetter, methodcaller
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np

from sb3_ext.core.fixtures import SeriesLink
from sb3_ext.core.unit_lists import ActingUnits, View
from sb3_ext.util.errors import InputError

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

    from sb3_ext.envs.opponents import Learner
    from sb3_ext.envs.pool import Pool
    from sb3_ext.envs.rewards import SeatRewards
    from sb3_ext.games.game import Game

T = TypeVar("T")
#: The learner's recent scores, by opponent and then by map.
MapScores = dict[str, dict[str, float]]


class LoadAgent(Protocol):
    def __call__(self, path: str, game: "Game") -> Any:
        """A checkpoint as a player of this game."""


class EnvRecipe(NamedTuple):
    """What a checkpoint keeps of its env."""

    env_id: str
    env_kwargs: dict[str, Any]


class UnitRewards(NamedTuple):
    """What the U units of the learner's rows earned in one tick."""

    rows: np.ndarray  # [U]
    ids: np.ndarray  # [U] the same throughout the unit's match
    cells: np.ndarray  # [U] flat index of the cell that chose its action, or -1
    rewards: np.ndarray  # [U] weighted
    ended: np.ndarray  # [U]


class Moves(NamedTuple):
    """The one move of a tick at each row's table, in a game whose turns alternate."""

    first_rows: np.ndarray  # [rows] the first row of that table
    actions: np.ndarray  # [rows] of whoever moved there


class ArenaLink(ABC):
    """A row is one of the learner's seats, and one env of the `VecEnv`."""

    recipe: EnvRecipe
    load_agent: LoadAgent
    reward_weights: "SeatRewards"

    @property
    @abstractmethod
    def seats(self) -> np.ndarray:
        """[rows] the seat that each row now has in `game`."""

    def reward_mix(self) -> tuple[np.ndarray, float]:
        """The weights [R] of the game's rewards as they stand, and the share of the other side's that is taken off."""
        return self.reward_weights.values, self.reward_weights.zero_sum

    @property
    @abstractmethod
    def game(self) -> "Game":
        """That of the first row."""

    @property
    @abstractmethod
    def pools(self) -> "list[Pool]":
        """One for a batch, or one for each env where a gymnasium wrapper has split the batch."""

    @abstractmethod
    def bind_learner(self, learner: "Learner", progress_remaining: float = 0.0) -> None:
        """Say who "self" is, and where the reward schedules stand: by default, at their end."""

    @abstractmethod
    def update_pool(self, step: int) -> None:
        """Take a snapshot of the learner and swap those in play, where either is due."""

    @abstractmethod
    def check_teacher(self, bot: str) -> None:
        """Refuse a bot that cannot be cloned."""

    @abstractmethod
    def bot_actions(self, bot: str) -> np.ndarray:
        """[rows, *action_space.shape] what the bot would do now in each row's seat."""

    @abstractmethod
    def alternates(self) -> bool:
        """Whether two players move strictly in turn, and the game is zero-sum under the present weights."""

    @abstractmethod
    def report_moves(self, is_wanted: bool) -> None:
        """Say whether `last_moves` will be asked for."""

    @abstractmethod
    def last_moves(self) -> Moves:
        """Of the latest step."""

    @abstractmethod
    def report_units(self) -> None:
        """Say that `last_units` will be asked for."""

    @abstractmethod
    def last_units(self) -> UnitRewards:
        """Of the latest step."""

    def observe(self) -> dict[str, np.ndarray]:
        """What all rows see now, where they are in one game. It is refused before the first reset."""
        raise NotImplementedError

    def can_list(self, view: View) -> bool:
        """Whether `acting_units` gives this view. The `VecEnv` then steps on `Choices` too, and defers its boards."""
        return False

    def acting_units(self, view: View) -> ActingUnits:
        """Of all rows, as the matches stand."""
        raise NotImplementedError

    def map_scores(self) -> MapScores:
        """Those that `map_sampling` draws by. None are given where a gymnasium wrapper has split the batch."""
        return {}

    def take_map_scores(self, scores: MapScores) -> None:  # noqa: B027
        """Go on from these."""

    def record_matches(self, infos: list[dict[str, Any]]) -> None:  # noqa: B027
        """Let games that a copy of this env has finished count for the maps' scores."""

    def series(self) -> SeriesLink | None:
        """For whole games apart from the env's own. None where a gymnasium wrapper has split the batch."""
        return None


class HasArena:
    """The base of our `VecEnv` and of our gymnasium env."""

    arena: ArenaLink

    def ask_arena(self, question: Callable[[ArenaLink], T]) -> T:
        return question(self.arena)


class _ArenaOfEachEnv(ArenaLink):
    """Joins gymnasium envs of one row each, in this process or in others. A question must be picklable."""

    def __init__(self, env: "VecEnv") -> None:
        self._env = env
        self.recipe = self._ask_first(attrgetter("recipe"))
        self.load_agent = self._ask_first(attrgetter("load_agent"))

    @property
    def seats(self) -> np.ndarray:
        raise InputError("Under an env_wrapper, the only live teacher that can be cloned is one of the game's bots.")

    def reward_mix(self) -> tuple[np.ndarray, float]:
        return self._ask_first(methodcaller("reward_mix"))

    def _ask_all(self, question: Callable[[ArenaLink], Any]) -> list[Any]:
        return self._env.env_method("ask_arena", question)

    def _ask_first(self, question: Callable[[ArenaLink], Any]) -> Any:
        return self._env.env_method("ask_arena", question, indices=0)[0]

    @property
    def game(self) -> "Game":
        return self._ask_first(attrgetter("game"))

    @property
    def pools(self) -> "list[Pool]":
        return [pool for pools in self._ask_all(attrgetter("pools")) for pool in pools]

    def bind_learner(self, learner: "Learner", progress_remaining: float = 0.0) -> None:
        self._ask_all(methodcaller("bind_learner", learner, progress_remaining))

    def update_pool(self, step: int) -> None:
        self._ask_all(methodcaller("update_pool", step))

    def check_teacher(self, bot: str) -> None:
        self._ask_first(methodcaller("check_teacher", bot))

    def bot_actions(self, bot: str) -> np.ndarray:
        return np.concatenate(self._ask_all(methodcaller("bot_actions", bot)))

    def alternates(self) -> bool:
        return self._ask_first(methodcaller("alternates"))

    def report_moves(self, is_wanted: bool) -> None:
        self._ask_all(methodcaller("report_moves", is_wanted))

    def last_moves(self) -> Moves:
        actions = np.concatenate([moves.actions for moves in self._ask_all(methodcaller("last_moves"))])
        return Moves(np.arange(len(actions)), actions)

    def report_units(self) -> None:
        self._ask_all(methodcaller("report_units"))

    def last_units(self) -> UnitRewards:
        parts = self._ask_all(methodcaller("last_units"))
        in_their_rows = [units._replace(rows=units.rows + row) for row, units in enumerate(parts)]
        return UnitRewards(*map(np.concatenate, zip(*in_their_rows, strict=True)))


def arena_of(env: "VecEnv") -> ArenaLink | None:
    """Through any wrappers. None unless the env is one of our games."""
    if isinstance(env.unwrapped, HasArena):
        return env.unwrapped.arena
    return _ArenaOfEachEnv(env.unwrapped) if env.has_attr("ask_arena") else None
