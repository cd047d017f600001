"""Which match and which side each seat of a batch belongs to."""

from functools import lru_cache

import numpy as np

from sb3_ext.util.errors import InputError


class SeatTable:
    """The S seats of a batch are numbered by match, then by side, then by member of that side's team.

    :param team_sizes: how many seats each side of a match has
    """

    def __init__(self, n_matches: int, team_sizes: tuple[int, ...]) -> None:
        if not team_sizes or not all(isinstance(size, int | np.integer) and size > 0 for size in team_sizes):
            raise InputError(f"A game needs one side or more, each with one seat or more; got {team_sizes}.")
        self.team_sizes = team_sizes
        self.n_sides = len(team_sizes)
        self.seats_per_match = sum(team_sizes)
        self.n_seats = n_matches * self.seats_per_match
        self._team_starts = np.cumsum((0, *team_sizes[:-1]))  # [n_sides], within a match

        matches, places = np.divmod(np.arange(self.n_seats), self.seats_per_match)
        self.match_of = matches  # [S]
        self.side_of = np.repeat(np.arange(self.n_sides), team_sizes)[places]  # [S]
        self.member_of = places - self._team_starts[self.side_of]  # [S]
        for column in (self.match_of, self.side_of, self.member_of):
            column.flags.writeable = False  # games of one shape share a table

    @property
    def has_teams(self) -> bool:
        """Whether some side has more than one seat."""
        return self.seats_per_match > self.n_sides

    @property
    def is_cooperative(self) -> bool:
        return self.n_sides == 1

    def most_rows(self, side: int | None) -> int:
        """How many seats of a match the learner has against others: on that side, or on each in turn.

        In a co-operative game it has one, and the others are its partners.
        """
        if self.is_cooperative:
            return 1
        return min(self.team_sizes) if side is None else self.team_sizes[side]

    def seats_in(self, match: int) -> slice:
        return slice(match * self.seats_per_match, (match + 1) * self.seats_per_match)

    def seats_from(self, match: int, side: int, member: int = 0) -> np.ndarray:
        """All the match's seats: this side's, beginning with this member, and then on round the table."""
        places = np.arange(self.seats_per_match)
        places[: self.team_sizes[side]] = np.roll(places[: self.team_sizes[side]], -member)
        places = (self._team_starts[side] + places) % self.seats_per_match
        return match * self.seats_per_match + places

    def first_seats(self, matches: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """[B] the seat of the first member of each of these sides [B], in these matches [B]."""
        return matches * self.seats_per_match + self._team_starts[sides]

    def next_sides(self, sides: np.ndarray) -> np.ndarray:
        """[B] whose turn follows that of these sides [B], where turns alternate."""
        return (sides + 1) % self.n_sides


shared_seat_table = lru_cache(maxsize=64)(SeatTable)
