"""The arrays that a batch shares with the engine, and the seats' own view of them.

Each seat has room for the largest map, but its present map's tiles lie together, so the rest is never touched.
Player 1's board is turned half round, which reverses the order of its tiles.
"""

import numpy as np
from numba import njit

from sb3_ext.games.microrts.actions import FIRST_OPTIONS, MOVE, NOOP, NVEC, TURNED_CHOICES, TURNED_OPTIONS
from sb3_ext.games.microrts.observation import N_PLANES

_N_OPTIONS = sum(NVEC)
_NVEC = np.array(NVEC)


@njit(cache=True)
def _note_acting(engine_masks: np.ndarray, is_turned: bool, skips: bool, cells: np.ndarray, masks: np.ndarray) -> int:
    """Fill `cells` and `masks` from one seat's engine masks [tiles, 78]. Returns how many cells act."""
    count = 0
    for cell in range(len(engine_masks)):
        options = engine_masks[len(engine_masks) - 1 - cell if is_turned else cell]
        if not options[NOOP] or (skips and not options[MOVE:].any()):  # any idle unit may wait
            continue
        cells[count] = cell
        for option in range(_N_OPTIONS):
            masks[count, option] = options[TURNED_OPTIONS[option] if is_turned else option] > 0
        count += 1
    return count


@njit(cache=True)
def _note_masks(
    seats: np.ndarray,
    spans: np.ndarray,
    engine_masks: np.ndarray,
    skips: bool,
    cells: np.ndarray,
    masks: np.ndarray,
    counts: np.ndarray,
) -> None:
    for seat in seats:
        own = engine_masks[spans[seat, 0] : spans[seat, 1]]
        counts[seat] = _note_acting(own, seat % 2 == 1, skips, cells[seat], masks[seat])


@njit(cache=True)
def _write_actions(
    seats: np.ndarray, spans: np.ndarray, shapes: np.ndarray, actions: np.ndarray, out: np.ndarray, scores: np.ndarray
) -> bool:
    """Returns False as soon as one is outside the action space."""
    for seat in seats:
        height, width = shapes[seat]
        scores[seat] = False
        for y in range(height):
            for x in range(width):
                scores[seat] |= actions[seat, y, x, 0] > MOVE
                for part in range(len(_NVEC)):
                    choice = np.int64(actions[seat, y, x, part])
                    if not 0 <= choice < _NVEC[part]:
                        return False
                    if seat % 2:
                        out[spans[seat, 1] - 1 - y * width - x, part] = TURNED_CHOICES[FIRST_OPTIONS[part] + choice]
                    else:
                        out[spans[seat, 0] + y * width + x, part] = choice
    return True


class Buffers:
    """:param room: the most tiles that any of the maps has"""

    def __init__(self, n_seats: int, room: int) -> None:
        self._room = room
        self._planes = np.zeros((n_seats * room, N_PLANES), np.int32)
        self._engine_masks = np.zeros((n_seats * room, _N_OPTIONS), np.int32)
        self._actions = np.zeros((n_seats * room, len(NVEC)), np.int32)
        self._spans = np.zeros((n_seats, 2), np.int64)  # of each seat's tiles in those three
        self.shapes = np.zeros((n_seats, 2), np.int64)
        self.n_acting = np.zeros(n_seats, np.int64)
        # So many entries of these two count, from each seat's point of view.
        self._cells = np.zeros((n_seats, room), np.int64)
        self._masks = np.zeros((n_seats, room, _N_OPTIONS), bool)

    def lay_out(self, match: int, shape: tuple[int, ...]) -> list[np.ndarray]:
        """For a map of this shape. Returns the match's planes, masks and actions, each [2, H, W, ...]."""
        seats = slice(2 * match, 2 * match + 2)
        first, middle, end = 2 * match * self._room + np.arange(3) * shape[0] * shape[1]
        self._spans[seats] = (first, middle), (middle, end)
        self.shapes[seats] = shape
        return [array[first:end].reshape(2, *shape, -1) for array in (self._planes, self._engine_masks, self._actions)]

    def planes(self, seat: int) -> np.ndarray:
        """New bytes [tiles, 27] from the seat's point of view, of what the engine last wrote."""
        start, end = self._spans[seat].tolist()
        tiles = self._planes[start:end].astype(np.uint8)
        return tiles[::-1] if seat % 2 else tiles

    def note_masks(self, seats: np.ndarray, skips_idle: bool) -> None:
        """After the engine has written theirs. With `skips_idle`, a unit that can only wait does not act."""
        _note_masks(seats, self._spans, self._engine_masks, skips_idle, self._cells, self._masks, self.n_acting)

    def acting(self, seats: np.ndarray, always: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows [N], cells [N] on their own boards, and masks [N, 78].

        :param always: a seat with no acting cell may wait in its first, since a choice of one counts as a decision
        """
        counts = np.maximum(self.n_acting[seats], int(always))
        rows = np.repeat(np.arange(len(seats)), counts)
        places = (seats[rows], np.arange(len(rows)) - (counts.cumsum() - counts)[rows])
        cells = self._cells[places]
        masks = self._masks[places]
        if always:
            only_waits = self.n_acting[seats[rows]] == 0
            cells[only_waits] = 0
            masks[only_waits] = np.arange(_N_OPTIONS) == NOOP
        return rows, cells, masks

    def write_actions(self, actions: np.ndarray, may_score: np.ndarray) -> bool:
        """Those of the seats that act, from the top left of actions [S, H, W, 7]. Returns whether all are in range.

        :param may_score: [S], set for those seats to whether any of their orders could earn a reward
        """
        seats = np.flatnonzero(self.n_acting)
        return _write_actions(seats, self._spans, self.shapes, actions, self._actions, may_score)
