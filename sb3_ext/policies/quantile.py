"""A network with a head of return quantiles, and its target copy behind sb3-contrib's `QRDQNPolicy` interface."""

import copy
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib.qrdqn.policies import QRDQNPolicy
from stable_baselines3.common.type_aliases import Schedule

from sb3_ext.core.distributions import without_nans
from sb3_ext.core.layout import ActionLayout
from sb3_ext.core.packing import Packed
from sb3_ext.core.spaces import action_layout
from sb3_ext.networks.budget import WeightBudget
from sb3_ext.networks.mlp import MlpNetwork
from sb3_ext.networks.network import Network
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.base import NetworkPolicy, with_mask
from sb3_ext.policies.extractors import ExtractorNetwork
from sb3_ext.util.errors import as_count

_MOST_QUANTILES = 10_000


def best_legal(quantiles: th.Tensor, mask: th.Tensor) -> th.Tensor:
    """[B] from quantiles [B, Q, A] and a mask [B, A]."""
    return quantiles.mean(dim=1).where(mask, -th.inf).argmax(dim=1)


class QuantileNetwork(Actor):
    def __init__(self, network: Network, layout: ActionLayout, n_quantiles: int) -> None:
        super().__init__(network, layout)
        network.use_one_tower("pi")
        self.n_quantiles = n_quantiles
        self.head = network.make_head(layout.n_options, n_quantiles)

    def forward(self, batch: Packed | th.Tensor | dict[str, th.Tensor]) -> th.Tensor:
        """[B, Q, A], for a batch in which every row has a legal action. As in SB3, it may be `obs_to_tensor`'s."""
        if not isinstance(batch, Packed):
            everything = np.ones(self.layout.n_options, bool)
            batch = Packed.from_observation(with_mask(batch, spaces.Discrete(len(everything)), everything))
        features, _ = self.network(self.network.pack(batch).to(next(self.head.parameters()).device))
        return self.head(features).view(features.shape[0], self.n_quantiles, -1)

    def choose(self, batch: Packed, deterministic: bool) -> tuple[th.Tensor, None]:
        """Always greedy: exploring is the algorithm's business."""
        quantiles = without_nans(self(batch))
        return best_legal(quantiles, batch.per_cell["mask"].to(quantiles.device))[:, None], None


class QuantilePolicy(NetworkPolicy, QRDQNPolicy):  # type: ignore[override]
    """`MQRDQN` builds this around the network of the policy that it is given."""

    quantile_net: QuantileNetwork  # type: ignore[assignment]
    quantile_net_target: QuantileNetwork  # type: ignore[assignment]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        network_class: type[Network] = MlpNetwork,
        n_quantiles: int = 200,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        **network_kwargs: Any,
    ) -> None:
        self.network_class = network_class  # type: ignore[misc]
        if network_class is MlpNetwork or issubclass(network_class, ExtractorNetwork):
            network_kwargs.setdefault("activation_fn", th.nn.ReLU)  # as in sb3-contrib
        self._setup(observation_space, action_space, optimizer_class, optimizer_kwargs, network_kwargs)
        self.n_quantiles = as_count("n_quantiles", n_quantiles, 1, _MOST_QUANTILES)
        with WeightBudget():
            self.quantile_net = QuantileNetwork(self._new_network(), action_layout(action_space), self.n_quantiles)
        self.quantile_net_target = copy.deepcopy(self.quantile_net).eval().requires_grad_(False)
        self.optimizer = self.new_optimizer(self.quantile_net, lr_schedule(1))

    @property
    def actor(self) -> Actor:
        return self.quantile_net

    def set_training_mode(self, mode: bool) -> None:
        if mode != self.training:  # walking the modules would cost more than a step
            self.quantile_net.train(mode)
            self.training = mode

    def _predict(self, obs: Any, deterministic: bool = True) -> th.Tensor:
        return self.quantile_net.choose(self._pack(obs), deterministic)[0][:, 0]
