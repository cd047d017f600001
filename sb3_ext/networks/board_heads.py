"""What reads a convolutional encoder's planes: at each acting cell of a grid of actions, or once for flat actions.

Both heads take an `Encoded`, and give features [N, width] for the actor and an overview [B, size] for the critic.
"""

from typing import NamedTuple

import torch as th
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.networks.network import mlp
from sb3_ext.networks.padding import padded
from sb3_ext.util.errors import InputError, check_choice

_SUMMED_AXIS = {"tiles": None, "rows": 2, "columns": 1}  # of scores [B, H, W]


class Encoded(NamedTuple):
    board: th.Tensor  # [B, H, W, C] as it was observed
    planes: th.Tensor  # [B, channels, H, W]
    pooled: th.Tensor  # [B, pooled_channels]
    summary: th.Tensor  # [B, G + 1] the globals


class Sizes(NamedTuple):
    """The second axis of each part of an `Encoded`, and the board's shape."""

    board: tuple[int, ...]
    planes: int
    pooled: int
    summary: int


class CellHead(nn.Sequential):
    """A 3x3 convolution and one more layer, evaluated at the acting cells alone. No weight depends on H or W."""

    passed_on = 0

    def __init__(self, sizes: Sizes, width: int, padding_mode: str) -> None:
        super().__init__(*mlp((9 * sizes.planes + sizes.board[2] + sizes.summary, width, width)))
        self.padding_mode = padding_mode
        self.overview_size = sizes.pooled + sizes.summary

    def forward(self, encoded: Encoded, batch: Packed) -> tuple[th.Tensor, th.Tensor]:  # type: ignore[override]
        _, height, width, _ = encoded.board.shape
        cell = batch.per_cell["cell"]
        rows = batch.rows
        planes = padded(encoded.planes.permute(0, 2, 3, 1), 1, self.padding_mode).flatten(0, 2)
        reach = th.arange(3, device=cell.device)
        corner = (rows * (height + 2) + cell // width) * (width + 2) + cell % width
        tiles = corner[:, None] + (reach[:, None] * (width + 2) + reach).flatten()  # [N, 9]
        around = planes.index_select(0, tiles.flatten()).view(cell.shape[0], 9 * planes.shape[1]).float()
        own_planes = encoded.board.flatten(0, 2).index_select(0, rows * (height * width) + cell)
        cells = super().forward(th.cat([around, own_planes, encoded.summary.index_select(0, rows)], dim=1))
        return cells, th.cat([encoded.pooled, encoded.summary], dim=1)


class FlatHead(nn.Module):
    """Narrows each tile to a few channels and lays them end to end, so that it knows where things are.

    With `points_at`, it passes on a score for each tile, row or column too, from weights that all tiles share.
    """

    def __init__(self, sizes: Sizes, width: int, channels: int, points_at: str | None) -> None:
        super().__init__()
        n_rows, n_columns, _ = sizes.board
        self.overview_size = n_rows * n_columns * channels + sizes.pooled + sizes.summary
        self.narrow = mlp((sizes.planes, channels))
        self.trunk = mlp((self.overview_size, width))
        self.points_at = points_at
        self.passed_on = 0
        if points_at is not None:
            check_choice("points_at", points_at, _SUMMED_AXIS)
            self.passed_on = {"tiles": n_rows * n_columns, "rows": n_rows, "columns": n_columns}[points_at]
            # No `Linear`, which the policy would fill with random weights.
            self.tile_weights = nn.Parameter(th.zeros(sizes.planes))

    def forward(self, encoded: Encoded, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        tiles = encoded.planes.permute(0, 2, 3, 1).float()
        overview = th.cat([self.narrow(tiles).flatten(1), encoded.pooled, encoded.summary], dim=1)
        features = self.trunk(overview)
        if self.points_at is not None:
            scores = tiles @ self.tile_weights  # [B, H, W]
            axis = _SUMMED_AXIS[self.points_at]
            features = th.cat([features, scores.flatten(1) if axis is None else scores.sum(dim=axis)], dim=1)
        return features.index_select(0, batch.rows), overview


class PlaceScores(nn.Module):
    """A linear head over all options, to the first of which it adds the scores that a `FlatHead` passes on."""

    def __init__(self, width: int, n_places: int, n_options: int, depth: int) -> None:
        super().__init__()
        if n_options < n_places:
            raise InputError(
                f"points_at finds {n_places} places on the board, but the actions have only {n_options} options. "
                "Check channels_first, which says how the board is read."
            )
        self.linear = nn.Linear(width, depth * n_options)
        self.n_others = n_options - n_places
        self.depth = depth

    def forward(self, cells: th.Tensor) -> th.Tensor:
        """[N, depth * n_options]"""
        width = self.linear.in_features
        scores = nn.functional.pad(cells[:, width:], (0, self.n_others))
        return self.linear(cells[:, :width]) + scores.repeat(1, self.depth)
