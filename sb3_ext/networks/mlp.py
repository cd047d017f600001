"""SB3's two-tower MLP over a flattened observation."""

import math
from collections.abc import Mapping, Sequence

import torch as th
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.networks.network import Input, Network, as_float, byte_scale, mlp
from sb3_ext.util.errors import as_counts, check_keys

NetArch = Sequence[int] | Mapping[str, Sequence[int]] | None


class _Flatten(nn.Module):
    scale: th.Tensor
    lowest: tuple[int, ...] = ()

    def __init__(self, entry: Input) -> None:
        super().__init__()
        self.n_classes = entry.n_classes
        self.lowest = entry.lowest
        self.width = sum(entry.n_classes) or math.prod(entry.shape)
        self.register_buffer("scale", byte_scale(entry))

    def forward(self, values: th.Tensor) -> th.Tensor:
        if not self.n_classes:
            return as_float(values, self.scale).reshape(values.shape[0], -1)
        columns = values.long().reshape(values.shape[0], -1).unbind(dim=1)
        if self.lowest:
            columns = tuple(x - lowest for x, lowest in zip(columns, self.lowest, strict=True))
        one_hots = [nn.functional.one_hot(x, n) for x, n in zip(columns, self.n_classes, strict=True)]
        return th.cat(one_hots, dim=1).float()


class Towers(nn.Module):
    """A `TowerNetwork`'s two towers, under the names of SB3's `MlpExtractor`."""

    def __init__(self, policy_net: nn.Module, value_net: nn.Module) -> None:
        super().__init__()
        self.policy_net = policy_net
        self.value_net = value_net

    def forward_actor(self, features: th.Tensor) -> th.Tensor:
        return self.policy_net(features)

    def forward_critic(self, features: th.Tensor) -> th.Tensor:
        return self.value_net(features)

    def forward(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        return self.forward_actor(features), self.forward_critic(features)


class TowerNetwork(Network):
    """An MLP for the actor and one for the critic, over a vector of features that a subclass gives."""

    critic: nn.Sequential | None

    def _build_towers(
        self, width: int, grid: tuple[int, ...], net_arch: NetArch, activation_fn: type[nn.Module]
    ) -> None:
        if net_arch is None:
            net_arch = (64, 64)
        elif isinstance(net_arch, list) and len(net_arch) == 1 and isinstance(net_arch[0], Mapping):
            net_arch = net_arch[0]  # SB3's older spelling
        towers = net_arch if isinstance(net_arch, Mapping) else {"pi": net_arch, "vf": net_arch}
        check_keys("net_arch key", towers, ("pi", "vf"))
        actor_sizes, critic_sizes = ((width, *as_counts("net_arch", towers.get(key, ()))) for key in ("pi", "vf"))
        self.actor = mlp(actor_sizes, activation_fn)
        self.critic = mlp(critic_sizes, activation_fn)
        self.cell_features = actor_sizes[-1]
        self.board_features = critic_sizes[-1]
        # On a grid, each cell reads the shared features through its own gains and offsets.
        self.cell_codes = nn.Embedding(math.prod(grid), 2 * self.cell_features) if grid else None

    def use_one_tower(self, tower: str) -> None:
        if tower == "vf" and self.critic is not None:
            self.actor = self.critic
            self.cell_features = self.board_features
            if self.cell_codes is not None:
                self.cell_codes = nn.Embedding(self.cell_codes.num_embeddings, 2 * self.cell_features)
        self.critic = None
        self.board_features = self.cell_features

    def features(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        """[B, F] for the actor's tower, and for the critic's."""
        raise NotImplementedError

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        for_actor, for_critic = self.features(batch)
        cells = shared = self.actor(for_actor)
        if self.cell_codes is not None:
            gains, offsets = self.cell_codes(batch.per_cell["cell"]).chunk(2, dim=1)
            cells = shared.index_select(0, batch.rows) * gains + offsets
        elif batch.rows.shape[0] < batch.n_rows:
            cells = shared.index_select(0, batch.rows)
        return cells, shared if self.critic is None else self.critic(for_critic)


class MlpNetwork(TowerNetwork):
    """:param net_arch: layer widths of both towers, or `dict(pi=[...], vf=[...])`"""

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        net_arch: NetArch = (64, 64),
        activation_fn: type[nn.Module] = nn.Tanh,
    ) -> None:
        super().__init__()
        self.names = sorted(inputs)
        flatteners = [_Flatten(inputs[name]) for name in self.names]
        self.flatteners = nn.ModuleList(flatteners)
        self._build_towers(sum(flatten.width for flatten in flatteners), grid, net_arch, activation_fn)

    def flattened(self, batch: Packed) -> th.Tensor:
        """[B, F]"""
        parts = [flatten(batch.per_row[name]) for name, flatten in zip(self.names, self.flatteners, strict=True)]
        return parts[0] if len(parts) == 1 else th.cat(parts, dim=1)

    def features(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        flat = self.flattened(batch)
        return flat, flat
