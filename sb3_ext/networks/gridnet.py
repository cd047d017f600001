"""Gym-µRTS's encoder-decoder (arXiv:2105.13807), and two variants that each make one half linear."""

from collections.abc import Mapping
from itertools import pairwise

import torch as th
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.networks.network import BoardNetwork, Input, as_float, mlp
from sb3_ext.util.errors import InputError, as_count, check_flag

_ENCODER = (32, 64, 128, 256)
_DECODER = (256, 128, 64, 32)
_PATCH = 2 ** len(_ENCODER)  # the side of the square of tiles that becomes one embedding


class GridEncoder(BoardNetwork):
    """Four convolutions, each max-pooled. Any globals join the board as constant planes.

    :param unit_values: add the head that `unit_credit` needs, which the paper's network lacks
    """

    def __init__(self, inputs: Mapping[str, Input], grid: tuple[int, ...], unit_values: bool = False) -> None:
        super().__init__(inputs, grid)
        self.unit_values = check_flag("unit_values", unit_values)
        layers: list[nn.Module] = []
        for sizes in pairwise((self.n_planes + self.n_globals, *_ENCODER)):
            layers += [nn.Conv2d(*sizes, 3, padding=1), nn.MaxPool2d(3, stride=2, padding=1), nn.ReLU()]
        self.encoder = nn.Sequential(*layers[:-1])

    def embed(self, batch: Packed) -> th.Tensor:
        """[B, 256, H / 16, W / 16], rounded up."""
        board = as_float(batch.per_row["obs"], self.plane_scale)
        _, height, width, _ = board.shape
        if self.n_globals:
            board = th.cat([board, batch.per_row["globals"].float()[:, None, None].expand(-1, height, width, -1)], 3)
        if height % _PATCH or width % _PATCH:
            board = nn.functional.pad(board, (0, 0, 0, -width % _PATCH, 0, -height % _PATCH))
        return self.encoder(board.permute(0, 3, 1, 2))  # channels-last, so no memory moves


class GridNet(GridEncoder):
    """The last of the decoder's four transposed convolutions is evaluated at the acting cells alone.

    A cell's features are what the kernel's nine taps read, so the action head holds exactly that layer's weights.
    """

    def __init__(self, inputs: Mapping[str, Input], grid: tuple[int, ...], unit_values: bool = False) -> None:
        super().__init__(inputs, grid, unit_values)
        self.decoder = nn.Sequential()
        for sizes in pairwise(_DECODER):
            self.decoder.extend([nn.ConvTranspose2d(*sizes, 3, stride=2, padding=1, output_padding=1), nn.ReLU()])
        self.critic = mlp((_ENCODER[-1], 128))
        self.cell_features = 9 * _DECODER[-1]
        self.board_features = 128

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        embedding = self.embed(batch)
        half = self.decoder(embedding).permute(0, 2, 3, 1)  # [B, h, w, 32], at half the board's size
        _, height, width, _ = half.shape
        cell = batch.per_cell["cell"]
        board_width = batch.per_row["obs"].shape[2]
        # With stride 2 and padding 1, tap k of output y reads input (y + 1 - k) / 2, where that is whole.
        offsets = 1 - th.arange(3, device=cell.device)
        ys = (cell // board_width)[:, None, None] + offsets[:, None]
        xs = (cell % board_width)[:, None, None] + offsets
        is_read = (ys % 2 == 0) & (xs % 2 == 0) & (ys < 2 * height) & (xs < 2 * width)  # [N, 3, 3]
        tiles = (batch.rows[:, None, None] * height + ys // 2) * width + xs // 2
        with_zeros = nn.functional.pad(half.flatten(0, 2), (0, 0, 1, 0))
        taps = with_zeros.index_select(0, ((tiles + 1) * is_read).flatten())
        return taps.view(cell.shape[0], self.cell_features), self.critic(embedding.mean(dim=(2, 3)))


class LinearCriticNet(GridNet):
    """The embedding has length 1, and the value is one affine map of it."""

    def __init__(self, inputs: Mapping[str, Input], grid: tuple[int, ...], unit_values: bool = False) -> None:
        super().__init__(inputs, grid, unit_values)
        self.critic = nn.Sequential()
        self.board_features = _ENCODER[-1]

    def embed(self, batch: Packed) -> th.Tensor:
        return nn.functional.normalize(super().embed(batch), dim=1)


class LinearActorNet(GridEncoder):
    """No decoder: each of the embedding's 256 numbers belongs to one cell, and a shared controller reads it."""

    any_board_size = False

    def __init__(
        self, inputs: Mapping[str, Input], grid: tuple[int, ...], controller_width: int = 32, unit_values: bool = False
    ) -> None:
        super().__init__(inputs, grid, unit_values)
        if grid != (_PATCH, _PATCH):
            raise InputError(
                f"LinearActorPolicy needs a 16x16 board, one cell for each of its 256 numbers; this one is "
                f"{grid[0]}x{grid[1]}. GridNetPolicy and LinearCriticPolicy take any size."
            )
        self.cell_features = as_count("controller_width", controller_width)
        self.board_features = _ENCODER[-1]
        self.controller = mlp((1, self.cell_features))

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        embedding = self.embed(batch).flatten(1)
        return self.controller(embedding[batch.rows, batch.per_cell["cell"], None]), embedding
