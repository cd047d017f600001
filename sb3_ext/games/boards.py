"""Boards of any sizes laid end to end, and the windows that `Game.acting_units` cuts from them."""

from typing import NamedTuple

import numpy as np
from numba import njit


class Boards(NamedTuple):
    """B boards with T tiles in all."""

    tiles: np.ndarray  # [T, C], each board's by rows
    starts: np.ndarray  # [B] each board's first tile
    shapes: np.ndarray  # [B, 2]


def blank_boards(shapes: np.ndarray, n_planes: int) -> Boards:
    """Of bytes."""
    sizes = shapes[:, 0] * shapes[:, 1]
    return Boards(np.zeros((sizes.sum(), n_planes), np.uint8), sizes.cumsum() - sizes, shapes)


@njit(cache=True)
def board_in(boards: Boards, index: int) -> np.ndarray:
    """A view [H, W, C]."""
    height, width = boards.shapes[index]
    start = boards.starts[index]
    return boards.tiles[start : start + height * width].reshape(height, width, boards.tiles.shape[1])


def stacked(boards: Boards, grid: tuple[int, ...]) -> np.ndarray:
    """[B, *grid, C] from boards that have no gaps between them. A smaller one lies at the top left, among zeros."""
    shape = (len(boards.starts), *grid, boards.tiles.shape[1])
    if (boards.shapes == grid).all():
        return boards.tiles.reshape(shape)
    whole = np.zeros(shape, boards.tiles.dtype)
    for index, (height, width) in enumerate(boards.shapes.tolist()):
        whole[index, :height, :width] = board_in(boards, index)
    return whole


@njit(cache=True)
def cut_windows(boards: Boards, owners: np.ndarray, cells: np.ndarray, size: int, planes: int) -> np.ndarray:
    """[N, values] around these cells [N], each counted on its owner's board [N], laid out as `Window` says."""
    n_planes = boards.tiles.shape[1]
    windows = np.zeros((len(cells), size * size * planes + n_planes - planes), boards.tiles.dtype)
    reach = size // 2
    for unit in range(len(cells)):
        board = board_in(boards, owners[unit])
        height, width, _ = board.shape
        y, x = divmod(cells[unit], width)
        for tile_y in range(max(y - reach, 0), min(y + reach + 1, height)):
            for tile_x in range(max(x - reach, 0), min(x + reach + 1, width)):
                tile = board[tile_y, tile_x]
                seen = windows[unit, ((tile_y - y + reach) * size + tile_x - x + reach) * planes :]
                for plane in range(planes):
                    seen[plane] = tile[plane]
        windows[unit, size * size * planes :] = board[y, x, planes:]
    return windows
