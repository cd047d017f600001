"""A U-net (arXiv:1505.04597) whose critic is pooled at the bottom."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch as th
from torch import nn

from sb3_ext.networks.convolutional import ConvolutionalNetwork, conv
from sb3_ext.networks.network import Input
from sb3_ext.util.errors import as_counts

_GRID_CHANNELS = (32, 64, 128, 256, 512)
_FLAT_CHANNELS = (16, 32, 64)


class UNet(ConvolutionalNetwork):
    """:param channels: widths from the full board down; each further one halves the board"""

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        channels: Sequence[int] | None = None,
        **settings: Any,
    ) -> None:
        if channels is None:
            channels = _GRID_CHANNELS if grid else _FLAT_CHANNELS
        channels = as_counts("channels", channels, shortest=2)
        super().__init__(inputs, grid, channels[0], channels[-1], **settings)
        levels = list(pairwise(channels))
        self.top = conv(channels[0], channels[0], self.padding_mode)
        self.downs = nn.ModuleList(conv(fine, coarse, self.padding_mode) for fine, coarse in levels)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, stride=2) for fine, coarse in levels[::-1])
        self.merges = nn.ModuleList(conv(2 * fine, fine, self.padding_mode) for fine, _ in levels[::-1])

    def body(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        features = self.top(features)
        skips = []
        for down in self.downs:
            skips.append(features)
            features = down(nn.functional.max_pool2d(features, 2, ceil_mode=True))
        bottom = features
        for up, merge, skip in zip(self.ups, self.merges, skips[::-1], strict=True):
            enlarged = up(features)[:, :, : skip.shape[2], : skip.shape[3]]  # odd sizes were rounded up
            features = merge(th.cat([enlarged, skip], dim=1))
        return features, bottom
