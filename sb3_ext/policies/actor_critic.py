"""A network with its heads."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch as th
from torch import nn

from sb3_ext.core.distributions import MaskedDistribution
from sb3_ext.core.layout import ActionLayout
from sb3_ext.core.packing import Packed
from sb3_ext.networks.network import Network
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.memory import Memory


class Values(NamedTuple):
    seats: th.Tensor  # [B]
    units: th.Tensor | None  # [N] what the unit in each acting cell will earn


class Heads(NamedTuple):
    distribution: MaskedDistribution
    values: Values
    states: th.Tensor | None  # [B, *state_shape] after this decision


def _add_value_heads(owner: nn.Module, network: Network, layout: ActionLayout) -> None:
    owner.value_net = nn.Linear(network.board_features, 1)
    own_features = network.cell_features - network.passed_on
    owner.unit_value_net = nn.Linear(own_features, 1) if layout.is_grid and network.unit_values else None  # type: ignore[assignment]


def _values(owner: "ActorCritic | Critic", cells: th.Tensor, board: th.Tensor) -> Values:
    units = None
    if owner.unit_value_net is not None:
        own = cells[:, : owner.unit_value_net.in_features] if owner.network.passed_on else cells
        units = owner.unit_value_net(own).squeeze(1)
    return Values(owner.value_net(board).squeeze(1), units)


def _initialize(gains: Mapping[nn.Module, float]) -> None:
    for part, gain in gains.items():
        for layer in part.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.orthogonal_(layer.weight, gain)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)


class ActorCritic(Actor):
    #: It never samples, since it was trained to play its best option.
    is_greedy = False
    value_net: nn.Linear
    unit_value_net: nn.Linear | None

    def __init__(
        self, network: Network, layout: ActionLayout, ortho_init: bool = True, lstm_hidden_size: int = 0
    ) -> None:
        super().__init__(network, layout)
        self.action_net = network.make_policy_head(layout.n_options)
        _add_value_heads(self, network, layout)
        self.memory = None
        if lstm_hidden_size:
            self.memory = Memory(network.cell_features - network.passed_on, network.board_features, lstm_hidden_size)
            self.state_shape = self.memory.state_shape
        if ortho_init:
            outputs = getattr(self.action_net, "outputs", (self.action_net,))
            hidden = [network] if self.action_net in outputs else [network, self.action_net]
            _initialize({**dict.fromkeys(hidden, math.sqrt(2)), **dict.fromkeys(outputs, 0.01), self.value_net: 1.0})

    def forward(self, batch: Packed) -> Heads:
        batch = self.network.pack(batch).to(self.value_net.weight.device)
        cells, board = self.network(batch)
        states = None
        if self.memory is not None:
            cells, board, states = self.memory(cells, board, batch)
        logits = self.action_net(cells)
        distribution = MaskedDistribution(self.layout, logits, batch.per_cell["mask"], batch.rows, batch.n_rows)
        return Heads(distribution, _values(self, cells, board), states)

    def decide(self, everyone: Packed, deterministic: bool = False, states: np.ndarray | None = None) -> th.Tensor:
        is_greedy = deterministic or self.is_greedy
        if is_greedy and self.memory is None and (best := self.network.best_options(everyone)) is not None:
            return best
        return super().decide(everyone, deterministic, states)

    def choose(self, batch: Packed, deterministic: bool) -> tuple[th.Tensor, th.Tensor | None]:
        distribution, _, states = self(batch)
        return distribution.mode() if deterministic or self.is_greedy else distribution.sample(), states


class Critic(nn.Module):
    """A network for values alone."""

    value_net: nn.Linear
    unit_value_net: nn.Linear | None

    def __init__(self, network: Network, layout: ActionLayout, ortho_init: bool = True) -> None:
        super().__init__()
        self.network = network
        _add_value_heads(self, network, layout)
        if ortho_init:
            _initialize({network: math.sqrt(2), self.value_net: 1.0})

    def forward(self, batch: Packed) -> Values:
        return _values(self, *self.network(self.network.pack(batch).to(self.value_net.weight.device)))
