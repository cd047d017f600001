"""Gym-µRTS's planes, and the fog over them."""

import numpy as np
from gymnasium import spaces
from numba import njit

from sb3_ext.core.spaces import MultiDiscreteArray, mask_space
from sb3_ext.games.boards import Boards, board_in
from sb3_ext.games.microrts.actions import DEPENDS_ON, NVEC

# Where each one-hot group of planes starts. Each begins with its "none".
HIT_POINTS, CARGO, OWNER, TYPE, ACTIVITY, N_PLANES = 0, 5, 10, 13, 21, 27
HIDDEN, SEEN = N_PLANES, N_PLANES + 1  # only in fog
_EMPTY = np.isin(np.arange(N_PLANES), (HIT_POINTS, CARGO, OWNER, TYPE, ACTIVITY)).astype(np.uint8)
_SIGHT = np.array([0, 5, 3, 3, 2, 2, 3])  # of each type of unit


def spaces_for(grid: tuple[int, ...], partial_observability: bool) -> tuple[spaces.Dict, MultiDiscreteArray]:
    actions = MultiDiscreteArray(grid, NVEC, DEPENDS_ON)
    board = spaces.Box(0, 1, (*grid, N_PLANES + 2 * partial_observability), np.uint8)
    return spaces.Dict(obs=board, mask=mask_space(actions)), actions


@njit(cache=True)
def _mark_seen(board: np.ndarray, y: int, x: int, sight: int) -> None:
    height, width, _ = board.shape
    for seen_y in range(max(y - sight, 0), min(y + sight + 1, height)):
        for seen_x in range(max(x - sight, 0), min(x + sight + 1, width)):
            if (seen_y - y) ** 2 + (seen_x - x) ** 2 <= sight**2:
                board[seen_y, seen_x, SEEN] = 1


@njit(cache=True)
def add_fog(boards: Boards) -> None:
    """Empty what own units cannot see, and fill in the planes "hidden" and "seen"."""
    for index in range(len(boards.starts)):
        board = board_in(boards, index)
        for y, x in np.ndindex(board.shape[:2]):
            if board[y, x, OWNER + 1]:
                _mark_seen(board, y, x, _SIGHT[board[y, x, TYPE + 1 : ACTIVITY].argmax()])
    for tile in boards.tiles:
        if not tile[SEEN]:
            for plane in range(N_PLANES):
                tile[plane] = _EMPTY[plane]
            tile[HIDDEN] = 1
