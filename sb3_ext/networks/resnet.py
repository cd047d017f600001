"""Residual blocks (arXiv:1603.05027) at the board's resolution, around a coarse middle that sees further."""

from collections.abc import Mapping

import torch as th
from torch import nn

from sb3_ext.networks.convolutional import ConvolutionalNetwork, conv
from sb3_ext.networks.network import Input
from sb3_ext.util.errors import as_count


class ResidualBlocks(nn.Module):
    def __init__(self, width: int, n_blocks: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(nn.ReLU(), conv(width, width), nn.Conv2d(width, width, 3, padding=1)) for _ in range(n_blocks)
        )

    def forward(self, features: th.Tensor) -> th.Tensor:
        for branch in self.branches:
            # With no normalisation layers, this keeps the sum's scale the same at any depth.
            features = features + branch(features) * (2 * len(self.branches)) ** -0.5
        return features


class ResNet(ConvolutionalNetwork):
    """:param blocks: residual blocks on the full board
    :param coarse_blocks: those after them on a board `stride` times smaller, with twice the channels
    """

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        channels: int = 64,
        blocks: int = 4,
        coarse_blocks: int = 4,
        stride: int = 4,
        head_width: int = 128,
        mixed_precision: bool = False,
    ) -> None:
        channels, stride = as_count("channels", channels), as_count("stride", stride)
        super().__init__(inputs, grid, channels, 2 * channels, head_width, mixed_precision)
        self.fine = ResidualBlocks(channels, as_count("blocks", blocks, 0))
        self.coarse = nn.Sequential(
            nn.MaxPool2d(stride, ceil_mode=True),
            conv(channels, 2 * channels),
            ResidualBlocks(2 * channels, as_count("coarse_blocks", coarse_blocks, 0)),
        )
        self.up = nn.ConvTranspose2d(2 * channels, channels, stride, stride=stride)

    def body(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        fine = self.fine(features)
        coarse = self.coarse(fine)
        return (fine + self.up(coarse)[:, :, : fine.shape[2], : fine.shape[3]]).relu(), coarse
