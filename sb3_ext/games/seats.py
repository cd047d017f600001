"""Which match and which side each seat of a batch belongs to."""

from functools import lru_cache

import numpy as np


class SeatTable:
    """The S seats of a batch are numbered by match, then by side, then by member of that side's team.

    :param team_sizes: how many seats each side of a match has
    """

    def __init__(self, n_matches: int, team_sizes: tuple[int, ...]) -> None:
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

    def seats_in(self, match: int) -> slice:
        return slice(match * self.seats_per_match, (match + 1) * self.seats_per_match)

    def seats_from(self, match: int, side: int) -> np.ndarray:
        """All the match's seats, beginning with those of this side and going round the table."""
        places = (self._team_starts[side] + np.arange(self.seats_per_match)) % self.seats_per_match
        return match * self.seats_per_match + places

    def first_seats(self, matches: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """[B] the seat of the first member of each of these sides [B], in these matches [B]."""
        return matches * self.seats_per_match + self._team_starts[sides]

    def next_sides(self, sides: np.ndarray) -> np.ndarray:
        """[B] whose turn follows that of these sides [B], where turns alternate."""
        return (sides + 1) % self.n_sides


shared_seat_table = lru_cache(maxsize=64)(SeatTable)
