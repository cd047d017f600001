"""A `FarView`'s counts, from whole boards."""

from typing import Any

import torch as th
from torch import nn

from sb3_ext.core.unit_lists import FAR_LEVELS, FarView, Window
from sb3_ext.util.errors import InputError, as_count, as_counts

#: Brings the level of one tile to about 1/3, and that of a thousand to 3.5.
LEVEL_SCALE = 1 / 72
_MOST_BLOCKS = 8
_LARGEST_BLOCK = 9999


def parse_far_view(window: Window, planes: Any, blocks: Any, n_planes: int) -> FarView | None:
    """None if no planes are named."""
    if not isinstance(planes, list | tuple):
        raise InputError(f"far_planes must be a list of the numbers of planes, got {planes!r}.")
    planes = tuple(as_count("Each entry of far_planes", plane, 0, n_planes - 1) for plane in planes)
    blocks = as_counts("far_blocks", blocks, shortest=1)
    if len(blocks) > _MOST_BLOCKS or any(side % 2 == 0 or side > _LARGEST_BLOCK for side in blocks):
        raise InputError(f"far_blocks takes up to {_MOST_BLOCKS} odd sides of up to {_LARGEST_BLOCK:,}, got {blocks}.")
    return FarView(window, planes, blocks) if planes else None


def far_levels(view: FarView, board: th.Tensor, rows: th.Tensor, cells: th.Tensor) -> th.Tensor:
    """Bytes [N, view.n_values] for these cells [N] of these rows [N] of a board [B, H, W, C]."""
    _, height, width, _ = board.shape
    is_set = board.index_select(3, th.tensor(view.planes, device=board.device)) > 0
    sums = is_set.int().cumsum(1, dtype=th.int32).cumsum(2, dtype=th.int32)
    sums = nn.functional.pad(sums, (0, 0, 1, 0, 1, 0))  # [B, H + 1, W + 1, P] above and to the left of each corner
    edges = th.tensor(view.edges, device=board.device)
    ys = ((cells // width)[:, None, None] + edges).clamp(0, height)  # [N, blocks, 4]
    xs = ((cells % width)[:, None, None] + edges).clamp(0, width)
    places = ((rows[:, None, None] * (height + 1) + ys) * (width + 1))[:, :, :, None] + xs[:, :, None, :]
    corners = sums.flatten(0, 2).index_select(0, places.flatten()).view(-1, len(view.blocks), 4, 4, len(view.planes))
    strips = corners[:, :, 1:] - corners[:, :, :-1]
    counts = strips[:, :, :, 1:] - strips[:, :, :, :-1]
    levels = th.tensor(FAR_LEVELS, device=board.device)
    return levels.index_select(0, counts.long().flatten().clamp(max=len(FAR_LEVELS) - 1)).view(-1, view.n_values)
