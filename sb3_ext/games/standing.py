"""How a finished match placed its sides."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sb3_ext.util.errors import InputError

if TYPE_CHECKING:
    from sb3_ext.games.game import Game


def ranks_by(scores: Sequence[float] | np.ndarray) -> tuple[int, ...]:
    """For each side, how many others have a higher score."""
    return tuple(sum(bool(other > score) for other in scores) for score in scores)


def sole_leader(ranks: Sequence[int]) -> int | None:
    leaders = np.flatnonzero(np.equal(ranks, min(ranks)))
    return int(leaders[0]) if len(leaders) == 1 else None


def winner_by(scores: Sequence[float] | np.ndarray) -> int | None:
    """The side with the highest score, unless it shares that."""
    return sole_leader(ranks_by(scores))


def duels_of(side: int, ranks: Sequence[int]) -> list[int]:
    """Against each other side: 1 for finishing above it, 0 for level with it, and -1 for below."""
    return [int(np.sign(rank - ranks[side])) for other, rank in enumerate(ranks) if other != side]


class Standing(NamedTuple):
    winner: int | None
    ranks: tuple[int, ...]  # of each side: how many finished above it

    @classmethod
    def of(cls, game: "Game", match: int) -> "Standing":
        n_sides = game.seat_table.n_sides
        if n_sides <= 2:
            winner = game.winner(match)
            return cls(winner, ranks_by([side == winner for side in range(n_sides)]))
        given = np.asarray(game.ranks(match), float)
        if given.shape != (n_sides,):
            raise InputError(f"{type(game).__name__}.ranks must give one number for each of {n_sides} sides: {given}.")
        ranks = ranks_by(-given)
        return cls(sole_leader(ranks), ranks)

    @classmethod
    def undecided(cls, n_sides: int) -> "Standing":
        return cls(None, (0,) * n_sides)

    def outcome(self, side: int) -> int:
        """1 for first place alone, 0 for a share of it, and -1 for any other."""
        if side == self.winner:
            return 1
        return 0 if self.ranks[side] == 0 else -1

    def margin(self, side: int) -> float:
        """From -1 to 1, and 0 on average among equal players, however many they are."""
        duels = duels_of(side, self.ranks)
        return sum(duels) / len(duels) if duels else self.outcome(side)
