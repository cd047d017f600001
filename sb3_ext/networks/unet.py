"""A U-net (arXiv:1505.04597) whose critic is pooled at the bottom."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch as th
from torch import nn

from sb3_ext.networks.convolutional import ConvolutionalNetwork, conv
from sb3_ext.networks.network import Input
from sb3_ext.util.errors import as_counts


class UNet(ConvolutionalNetwork):
    """:param channels: widths from the full board down; each further one halves the board"""

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        channels: Sequence[int] = (32, 64, 128, 256, 512),
        head_width: int = 128,
        mixed_precision: bool = False,
    ) -> None:
        channels = as_counts("channels", channels, shortest=2)
        super().__init__(inputs, grid, channels[0], channels[-1], head_width, mixed_precision)
        levels = list(pairwise(channels))
        self.top = conv(channels[0], channels[0])
        self.downs = nn.ModuleList(conv(fine, coarse) for fine, coarse in levels)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, stride=2) for fine, coarse in levels[::-1])
        self.merges = nn.ModuleList(conv(2 * fine, fine) for fine, _ in levels[::-1])

    def body(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        features, skips = self.top(features), []
        for down in self.downs:
            skips.append(features)
            features = down(nn.functional.max_pool2d(features, 2, ceil_mode=True))
        bottom = features
        for up, merge, skip in zip(self.ups, self.merges, skips[::-1], strict=True):
            enlarged = up(features)[:, :, : skip.shape[2], : skip.shape[3]]  # odd sizes were rounded up
            features = merge(th.cat([enlarged, skip], dim=1))
        return features, bottom
