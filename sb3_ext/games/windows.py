"""Windows for `Game.acting_units`, from an engine that gives nothing but boards."""

import numpy as np
from numba import njit


@njit(cache=True)
def cut_windows(boards: np.ndarray, rows: np.ndarray, cells: np.ndarray, size: int, planes: int) -> np.ndarray:
    """[N, values] around these cells [N] of these rows [N] of boards [B, H, W, C], laid out as `Window` says."""
    _, height, width, n_planes = boards.shape
    windows = np.zeros((len(cells), size * size * planes + n_planes - planes), boards.dtype)
    reach = size // 2
    for unit in range(len(cells)):
        y, x = divmod(cells[unit], width)
        for tile_y in range(max(y - reach, 0), min(y + reach + 1, height)):
            for tile_x in range(max(x - reach, 0), min(x + reach + 1, width)):
                start = ((tile_y - y + reach) * size + tile_x - x + reach) * planes
                for plane in range(planes):
                    windows[unit, start + plane] = boards[rows[unit], tile_y, tile_x, plane]
        for plane in range(planes, n_planes):
            windows[unit, (size * size - 1) * planes + plane] = boards[rows[unit], y, x, plane]
    return windows
