"""Whole games between set players, as a search over weights asks for them.

Direction d of a generation has two members: 2d has the weights plus that direction, and 2d + 1 has them minus it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from sb3_ext.envs.opponents import Opponent
    from sb3_ext.games.standing import Standing

#: A member's number, a bot's name, or an agent.
Player: TypeAlias = "int | str | Opponent"


class Fixture(NamedTuple):
    seed: int
    opponent: str  # its name among the env's `opponents`
    players: tuple[Player, ...]  # of each side
    map: str | None = None  # None leaves it to the seed


class Result(NamedTuple):
    """Of one fixture, with S seats."""

    rewards: np.ndarray  # [S, len(reward_names)] unweighted sums
    standing: "Standing"
    forfeit: str | None
    stats: list[dict[str, float]]  # of each side
    n_ticks: int
    n_decisions: int  # by members
    map: str | None = None  # where there are several


class Episode(NamedTuple):
    """What one member got in one game."""

    member: int
    total_reward: float  # NaN if the game has no result
    info: dict[str, Any]  # as the env's at the end of an episode


class Team(Protocol):
    def in_rows(self, members: np.ndarray) -> "Opponent":
        """For one call, in which each of the B rows is played by its member [B]."""


class RefereeLink(Protocol):
    """It can be pickled until it has played."""

    def play(self, fixtures: Sequence[Fixture], team: Team) -> tuple[list[Result], float]:
        """All at once. Also returns the seconds that went on the game itself."""

    def close(self) -> None: ...


class SeriesLink(Protocol):
    """An arena's opponents and rewards, for games that are played apart from its own tables."""

    def new_referee(self) -> RefereeLink: ...

    def draw(self, n_directions: int, n_episodes: int, rng: np.random.Generator) -> list[Fixture]:
        """`n_episodes` games for each member, ordered by opponent."""

    def report(self, fixture: Fixture, result: Result) -> list[Episode]:
        """Record a game of the latest `draw`."""
