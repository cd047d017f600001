"""Which seats of a batch are the learner's rows, and who plays the others, from game to game."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sb3_ext.envs.opponents import POOL, SELF, Table
from sb3_ext.envs.pool import Snapshot
from sb3_ext.games.seats import SeatTable


@dataclass
class Sitting:
    """One game at one table."""

    side: int  # the learner's
    opponent: str
    snapshot: Snapshot | None


class SeatingChart:
    """A table's rows lie together, and keep their numbers. A guest is whoever plays a seat that is no row.

    :param side: the learner's; with None it moves on from game to game
    """

    def __init__(self, tables: Sequence[Table], seat_table: SeatTable, side: int | None) -> None:
        self._tables = tables
        self._seat_table = seat_table
        self._side = side
        sizes = [table.n_rows for table in tables]
        self.first_rows = np.cumsum([0, *sizes[:-1]])  # [M]
        self.seats = np.zeros(sum(sizes), np.int64)  # [rows]
        self.sittings: dict[int, Sitting] = {}  # by match, once it has begun
        self._is_guest = np.ones(seat_table.n_seats, bool)  # [S]
        self.count_from(0)

    def count_from(self, first_game: int) -> None:
        """Give each table's next game this number, which decides the learner's side and its members' turns."""
        self._games_begun = [first_game] * len(self._tables)

    def rows(self, match: int) -> slice:
        first = int(self.first_rows[match])
        return slice(first, first + self._tables[match].n_rows)

    def rows_of(self, seats: np.ndarray) -> np.ndarray:
        """[B] the row in each of these seats [B], or -1 for a guest."""
        row_of_seat = np.full(self._seat_table.n_seats, -1)
        row_of_seat[self.seats] = np.arange(len(self.seats))
        return row_of_seat[seats]

    def _first_member(self, match: int, side: int) -> int:
        """Where a team has more seats than the learner can ever fill against others, its members take turns."""
        seats = self._seat_table
        if seats.team_sizes[side] == seats.most_rows(self._side):
            return 0
        return (match + self._games_begun[match]) // seats.n_sides % seats.team_sizes[side]

    def begin(self, match: int, opponent: str, snapshot: Snapshot | None) -> Sitting:
        """Seat the table's rows for its next game."""
        seats = self._seat_table
        side = (match + self._games_begun[match]) % seats.n_sides if self._side is None else self._side
        own = seats.seats_from(match, side, self._first_member(match, side))[: self._tables[match].n_rows]
        self.seats[self.rows(match)] = own
        self._is_guest[seats.seats_in(match)] = True
        self._is_guest[own] = False
        self._games_begun[match] += 1
        self.sittings[match] = Sitting(side, opponent, snapshot)
        return self.sittings[match]

    def guests_among(self, to_move: np.ndarray) -> dict[str | Snapshot, np.ndarray]:
        """The guests' seats among those flagged [S], by who plays them."""
        guests: dict[str | Snapshot, list[int]] = defaultdict(list)
        seats = np.flatnonzero(self._is_guest & to_move)
        matches = self._seat_table.match_of[seats].tolist()
        sides = self._seat_table.side_of[seats].tolist()
        for seat, match, side in zip(seats.tolist(), matches, sides, strict=True):
            sitting = self.sittings[match]
            is_team_mate = side == sitting.side and not self._seat_table.is_cooperative
            is_learner = is_team_mate or (sitting.opponent == POOL and sitting.snapshot is None)
            guests[SELF if is_learner else sitting.snapshot or sitting.opponent].append(seat)
        return {guest: np.array(own) for guest, own in guests.items()}
