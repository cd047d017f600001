"""Boards of any sizes laid end to end, and the views that `Game.acting_units` cuts from them."""

from typing import NamedTuple

import numpy as np
from numba import njit

from sb3_ext.core.unit_lists import FAR_LEVELS, FarView, Window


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
def _cut_windows(boards: Boards, owners: np.ndarray, cells: np.ndarray, size: int, planes: int) -> np.ndarray:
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
        for plane in range(planes, n_planes):
            windows[unit, (size * size - 1) * planes + plane] = board[y, x, plane]
    return windows


@njit(cache=True)
def _running_counts(board: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """[H + 1, W + 1, P] how many tiles above and to the left of each corner have each plane set."""
    height, width, _ = board.shape
    sums = np.zeros((height + 1, width + 1, len(planes)), np.int32)
    for y in range(height):
        for x in range(width):
            for index, plane in enumerate(planes):
                others = sums[y, x + 1, index] + sums[y + 1, x, index] - sums[y, x, index]
                sums[y + 1, x + 1, index] = others + (board[y, x, plane] > 0)
    return sums


@njit(cache=True)
def _count_blocks(
    boards: Boards, owners: np.ndarray, cells: np.ndarray, planes: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    n_blocks = edges.shape[1] - 1
    counts = np.zeros((len(cells), len(edges), n_blocks, n_blocks, len(planes)), np.int32)
    sums = np.zeros((0, 0, 0), np.int32)
    for unit, owner in enumerate(owners):
        if unit == 0 or owner != owners[unit - 1]:
            sums = _running_counts(board_in(boards, owner), planes)
        height, width = boards.shapes[owner]
        y, x = divmod(cells[unit], width)
        for scale, row, column in np.ndindex(len(edges), n_blocks, n_blocks):
            top = min(max(y + edges[scale, row], 0), height)
            bottom = min(max(y + edges[scale, row + 1], 0), height)
            left = min(max(x + edges[scale, column], 0), width)
            right = min(max(x + edges[scale, column + 1], 0), width)
            for plane in range(len(planes)):
                to_the_right = sums[bottom, right, plane] - sums[top, right, plane]
                to_the_left = sums[bottom, left, plane] - sums[top, left, plane]
                counts[unit, scale, row, column, plane] = to_the_right - to_the_left
    return counts


def cut_view(boards: Boards, owners: np.ndarray, cells: np.ndarray, view: Window | FarView) -> np.ndarray:
    """[N, values] around these cells [N], each counted on its owner's board [N]. The boards are of bytes."""
    if isinstance(view, Window):
        return _cut_windows(boards, owners, cells, *view)
    if not all(0 <= plane < boards.tiles.shape[1] for plane in view.planes):
        raise ValueError(f"These boards have {boards.tiles.shape[1]} planes, and the view asks for {view.planes}.")
    counts = _count_blocks(boards, owners, cells, np.array(view.planes), view.edges)
    levels = FAR_LEVELS.take(counts, mode="clip").reshape(len(cells), view.n_values)
    return np.concatenate([_cut_windows(boards, owners, cells, *view.window), levels], axis=1)
