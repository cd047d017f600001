"""A learned model that acts by searching, and MuZero's policy around it."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from sb3_ext.core.distributions import without_nans
from sb3_ext.core.layout import ActionLayout
from sb3_ext.core.packing import Packed
from sb3_ext.core.spaces import action_layout
from sb3_ext.networks.budget import WeightBudget
from sb3_ext.networks.latent import DenseModel, LatentModel, ResidualModel, ResidualTower
from sb3_ext.networks.mlp import MlpNetwork
from sb3_ext.networks.network import Network
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.base import NetworkPolicy
from sb3_ext.search.findings import Finding, findings_in
from sb3_ext.search.search import Estimate, Found, Search
from sb3_ext.util.errors import as_count, as_number

_MOST_BINS = 10_000


def _squash(values: th.Tensor) -> th.Tensor:
    return values.sign() * ((values.abs() + 1).sqrt() - 1)


class Support(nn.Module):
    """Numbers up to `limit` either way, as weights on the two nearest of `n_bins`, on a square-root scale."""

    centres: th.Tensor  # [n_bins] on that scale

    def __init__(self, n_bins: int, limit: float) -> None:
        super().__init__()
        self.register_buffer("centres", th.linspace(-1, 1, n_bins) * _squash(th.tensor(limit)))

    def encode(self, values: th.Tensor) -> th.Tensor:
        """[..., n_bins]"""
        places = _squash(values).clamp(self.centres[0], self.centres[-1])[..., None]
        return (1 - (places - self.centres).abs() / (self.centres[1] - self.centres[0])).clamp(min=0)

    def decode(self, logits: th.Tensor) -> th.Tensor:
        """[...] from [..., n_bins]."""
        places = logits.softmax(dim=-1) @ self.centres
        return places.abs().add_(2).mul_(places)


class Planner(Actor):
    """`MuZero` keeps `search` and `discount` up to date, and snapshots keep their own."""

    def __init__(self, network: Network, layout: ActionLayout, model: LatentModel, support: Support) -> None:
        super().__init__(network, layout)
        self.model = model
        self.support = support
        self.search = Search()
        self.discount = 1.0

    def follow(self, search: Search, gamma: float, alternating: bool) -> None:
        """Where turns alternate, the next position's value is the opponent's."""
        self.search = search
        self.discount = -gamma if alternating else gamma

    def represent(self, batch: Packed) -> th.Tensor:
        return self.model.represent(self.network.pack(batch).to(self.support.centres.device))

    def estimate(self, states: th.Tensor) -> Estimate:
        logits, value_logits = self.model.predict(states)
        return Estimate(states, logits, self.support.decode(value_logits))

    def _imagine(self, states: th.Tensor, actions: th.Tensor) -> tuple[th.Tensor, Estimate]:
        states, reward_logits = self.model.advance(states, actions)
        return self.support.decode(reward_logits), self.estimate(states)

    @th.no_grad()
    def plan(self, batch: Packed, explores: bool, trees: np.ndarray | None = None) -> Found:
        """For a batch in which every row has a legal action."""
        root = self.estimate(without_nans(self.represent(batch)))
        legal = batch.per_cell["mask"].cpu().numpy()
        return self.search(root, legal, self._imagine, self.discount, explores, trees=trees)

    def examine(self, batch: Packed, explores: bool) -> list[Finding]:
        """As `plan`, with all that each search has found."""
        trees = self.search.new_trees(batch.n_rows)
        return findings_in(trees, self.plan(batch, explores, trees))

    def choose(self, batch: Packed, deterministic: bool) -> tuple[th.Tensor, None]:
        return th.from_numpy(self.plan(batch, not deterministic).actions.astype(np.int64))[:, None], None


class PlanningPolicy(NetworkPolicy):
    """`MuZero` builds this around the network of the policy that it is given.

    :param latent_size: of a state, unless the network is residual
    :param hidden_size: of the dynamics and of the heads
    :param value_limit: the largest return that it can predict
    :param saved_search: the planner's search and discount, for a policy that was saved without its model
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        network_class: type[Network] = MlpNetwork,
        latent_size: int = 64,
        hidden_size: int = 128,
        n_bins: int = 41,
        value_limit: float = 300,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        saved_search: tuple[Search, float] | None = None,
        **network_kwargs: Any,
    ) -> None:
        self.network_class = network_class  # type: ignore[misc]
        if network_class is MlpNetwork:
            network_kwargs = {"net_arch": [128], "activation_fn": nn.ReLU, **network_kwargs}
        self._setup(observation_space, action_space, optimizer_class, optimizer_kwargs, network_kwargs)
        self.latent_size = as_count("latent_size", latent_size)
        self.hidden_size = as_count("hidden_size", hidden_size)
        self.n_bins = as_count("n_bins", n_bins, 3, _MOST_BINS)
        self.value_limit = as_number("value_limit", value_limit, 1e-3)
        layout = action_layout(action_space)
        model: LatentModel
        with WeightBudget():
            network = self._new_network()
            if isinstance(network, ResidualTower):
                model = ResidualModel(network, layout.n_options, self.n_bins, self.hidden_size)
            else:
                model = DenseModel(network, layout.n_options, self.n_bins, self.latent_size, self.hidden_size)
        self.planner = Planner(network, layout, model, Support(self.n_bins, self.value_limit))
        self.optimizer = self.new_optimizer(self.planner, lr_schedule(1))
        if saved_search is not None:
            self.planner.search, self.planner.discount = saved_search

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"saved_search": (self.planner.search, self.planner.discount)}

    @property
    def actor(self) -> Planner:
        return self.planner

    def _predict(self, obs: Any, deterministic: bool = False) -> th.Tensor:
        return self.planner.choose(self._pack(obs), deterministic)[0][:, 0]
