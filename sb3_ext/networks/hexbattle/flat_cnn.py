"""vcmi-gym's network for the hex battle: one linear map for every stack's record, and one for every hex's."""

from collections.abc import Mapping

import torch as th
from torch import nn

from sb3_ext.core.hexes import HEX_VALUES, N_HEXES, N_RECORDS, STACK_VALUES
from sb3_ext.core.packing import Packed
from sb3_ext.networks.hexbattle.battle_features import check_is_battle, records_of
from sb3_ext.networks.network import Input, Network, mlp
from sb3_ext.util.errors import as_count


class FlatCnn(Network):
    """:param residual_blocks: after the trunk, each of two layers"""

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        stack_channels: int = 8,
        hex_channels: int = 4,
        width: int = 512,
        residual_blocks: int = 0,
    ) -> None:
        super().__init__()
        check_is_battle("FlatCnnPolicy", inputs, grid)
        self.cell_features = self.board_features = width = as_count("width", width)
        # The same as a Conv1d whose kernel and stride are a record's length, and much faster.
        self.stacks = nn.Linear(STACK_VALUES, as_count("stack_channels", stack_channels))
        self.hexes = nn.Linear(HEX_VALUES, as_count("hex_channels", hex_channels))
        self.trunk = mlp(
            (N_RECORDS * self.stacks.out_features + N_HEXES * self.hexes.out_features, width), nn.LeakyReLU
        )
        self.branches = nn.ModuleList(
            mlp((width, width), nn.LeakyReLU).append(nn.Linear(width, width))
            for _ in range(as_count("residual_blocks", residual_blocks, 0))
        )

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        stacks, hexes = records_of(batch.per_row["obs"])
        joined = th.cat([self.stacks(stacks).flatten(1), self.hexes(hexes).flatten(1)], dim=1)
        features = self.trunk(nn.functional.leaky_relu(joined))
        for branch in self.branches:
            features = features + branch(features) * (2 * len(self.branches)) ** -0.5
        return features.index_select(0, batch.rows), features
