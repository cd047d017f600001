"""Gym-µRTS's planes, and the fog over them."""

import numpy as np
from gymnasium import spaces

from sb3_ext.core.spaces import MultiDiscreteArray, mask_space
from sb3_ext.games.microrts.actions import DEPENDS_ON, NVEC

# Where each one-hot group of planes starts. Each begins with its "none".
HIT_POINTS, CARGO, OWNER, TYPE, ACTIVITY, N_PLANES = 0, 5, 10, 13, 21, 27
_EMPTY = np.isin(np.arange(N_PLANES), (HIT_POINTS, CARGO, OWNER, TYPE, ACTIVITY)).astype(np.uint8)
_SIGHT = np.array([0, 5, 3, 3, 2, 2, 3])  # of each type of unit


def spaces_for(grid: tuple[int, ...], partial_observability: bool) -> tuple[spaces.Dict, MultiDiscreteArray]:
    actions = MultiDiscreteArray(grid, NVEC, DEPENDS_ON)
    board = spaces.Box(0, 1, (*grid, N_PLANES + 2 * partial_observability), np.uint8)
    return spaces.Dict(obs=board, mask=mask_space(actions)), actions


def with_fog(boards: np.ndarray) -> np.ndarray:
    """[B, H, W, 27] to 29 planes: what own units cannot see is emptied, and the last two say "hidden" and "seen"."""
    rows, ys, xs = np.nonzero(boards[..., OWNER + 1])
    sight = _SIGHT[boards[rows, ys, xs, TYPE + 1 : ACTIVITY].argmax(axis=1)]
    dy, dx = np.arange(boards.shape[1]) - ys[:, None], np.arange(boards.shape[2]) - xs[:, None]
    units, *tiles = np.nonzero(dy[:, :, None] ** 2 + dx[:, None, :] ** 2 <= sight[:, None, None] ** 2)
    seen = np.zeros((*boards.shape[:3], 1), bool)
    seen[rows[units], *tiles] = True
    return np.concatenate([np.where(seen, boards, _EMPTY), ~seen, seen], axis=-1)
