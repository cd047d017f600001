"""Residual blocks (arXiv:1603.05027) at the board's resolution, around a coarse middle that sees further."""

from collections.abc import Mapping
from typing import Any

import torch as th
from torch import nn

from sb3_ext.networks.convolutional import ConvolutionalNetwork, conv
from sb3_ext.networks.network import Input
from sb3_ext.networks.padding import same_size_conv
from sb3_ext.util.errors import as_count

_GRID_SIZES = {"channels": 64, "blocks": 4, "coarse_blocks": 4}
_FLAT_SIZES = {"channels": 32, "blocks": 2, "coarse_blocks": 0}


class ResidualBlocks(nn.Module):
    def __init__(self, width: int, n_blocks: int, padding_mode: str = "zeros") -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(nn.ReLU(), conv(width, width, padding_mode), same_size_conv(width, width, padding_mode))
            for _ in range(n_blocks)
        )

    def forward(self, features: th.Tensor) -> th.Tensor:
        for branch in self.branches:
            # With no normalisation layers, this keeps the sum's scale the same at any depth.
            features = features + branch(features) * (2 * len(self.branches)) ** -0.5
        return features


class ResNet(ConvolutionalNetwork):
    """The sizes have smaller defaults for flat actions, whose boards are small and whose head sees all of the board.

    :param blocks: residual blocks on the full board
    :param coarse_blocks: those after them on a board `stride` times smaller, with twice the channels. For flat
        actions, 0 leaves the whole coarse middle out.
    """

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        channels: int | None = None,
        blocks: int | None = None,
        coarse_blocks: int | None = None,
        stride: int = 4,
        **settings: Any,
    ) -> None:
        defaults = _GRID_SIZES if grid else _FLAT_SIZES
        channels = as_count("channels", defaults["channels"] if channels is None else channels)
        blocks = as_count("blocks", defaults["blocks"] if blocks is None else blocks, 0)
        n_coarse = as_count("coarse_blocks", defaults["coarse_blocks"] if coarse_blocks is None else coarse_blocks, 0)
        stride = as_count("stride", stride)
        has_middle = bool(grid or n_coarse)
        super().__init__(inputs, grid, channels, 2 * channels if has_middle else channels, **settings)
        self.fine = ResidualBlocks(channels, blocks, self.padding_mode)
        self.coarse = None
        if has_middle:
            self.coarse = nn.Sequential(
                nn.MaxPool2d(stride, ceil_mode=True),
                conv(channels, 2 * channels, self.padding_mode),
                ResidualBlocks(2 * channels, n_coarse, self.padding_mode),
            )
            self.up = nn.ConvTranspose2d(2 * channels, channels, stride, stride=stride)

    def body(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        fine = self.fine(features)
        if self.coarse is None:
            fine = fine.relu()
            return fine, fine
        coarse = self.coarse(fine)
        return (fine + self.up(coarse)[:, :, : fine.shape[2], : fine.shape[3]]).relu(), coarse
