"""What whole-board convolutional networks share: their input, and heads only at acting cells."""

from collections.abc import Mapping

import torch as th
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.networks.network import BoardNetwork, Input, as_float, mlp
from sb3_ext.util.errors import as_count, check_flag


class ConvolutionalNetwork(BoardNetwork):
    """A 1x1 stem, the subclass's `body`, then a 3x3 convolution evaluated at the acting cells alone.

    :param width: channels into and out of the body
    :param pooled_width: channels that the body gives the critic
    :param mixed_precision: run the body in bfloat16 when on a GPU
    """

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        width: int,
        pooled_width: int,
        head_width: int,
        mixed_precision: bool,
    ) -> None:
        super().__init__(inputs, grid)
        self.mixed_precision = check_flag("mixed_precision", mixed_precision)
        head_width = as_count("head_width", head_width)
        self.cell_features, self.board_features = head_width, 128
        self.stem = nn.Linear(self.n_planes, width, bias=False)
        self.stem_globals = nn.Linear(self.n_globals + 1, width, bias=False)
        self.head = mlp((9 * width + self.n_planes + self.n_globals + 1, head_width, head_width))
        self.critic = mlp((pooled_width + self.n_globals + 1, 256, self.board_features))

    def body(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """From [B, width, H, W], features of that shape, and those [B, pooled_width, h, w] that the critic averages."""
        raise NotImplementedError

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        board, summary = as_float(batch.per_row["obs"], self.plane_scale), self.globals_of(batch)
        with th.autocast(board.device.type, th.bfloat16, enabled=self.mixed_precision and board.is_cuda):
            stem = (self.stem(board) + self.stem_globals(summary)[:, None, None]).relu()
            # Permuting [B, H, W, C] moves no memory: this is torch's channels-last format.
            features, coarse = self.body(stem.permute(0, 3, 1, 2))

        _, height, width, _ = board.shape
        cell, rows = batch.per_cell["cell"], batch.rows
        padded = nn.functional.pad(features.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).flatten(0, 2)
        reach = th.arange(3, device=cell.device)
        corner = (rows * (height + 2) + cell // width) * (width + 2) + cell % width
        tiles = corner[:, None] + (reach[:, None] * (width + 2) + reach).flatten()  # [N, 9]
        around = padded.index_select(0, tiles.flatten()).view(cell.shape[0], 9 * padded.shape[1]).float()
        own_planes = board.flatten(0, 2).index_select(0, rows * (height * width) + cell)
        cells = self.head(th.cat([around, own_planes, summary.index_select(0, rows)], dim=1))
        return cells, self.critic(th.cat([coarse.float().mean(dim=(2, 3)), summary], dim=1))


def conv(n_in: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(n_in, n_out, 3, padding=1), nn.ReLU(inplace=True))
