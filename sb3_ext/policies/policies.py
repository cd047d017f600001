"""`ActorCritic` behind sb3-contrib's policy interface, and one named policy for each network."""

from typing import Any, cast

import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule

from sb3_ext.core.distributions import MaskedDistribution
from sb3_ext.core.packing import Packed
from sb3_ext.core.spaces import action_layout, mask_shape
from sb3_ext.networks.budget import WeightBudget
from sb3_ext.networks.gridnet import GridNet, LinearActorNet, LinearCriticNet
from sb3_ext.networks.hexbattle.attention import AttentionNetwork
from sb3_ext.networks.hexbattle.flat_cnn import FlatCnn
from sb3_ext.networks.hexbattle.influence import InfluenceNetwork
from sb3_ext.networks.mlp import MlpNetwork, Towers
from sb3_ext.networks.resnet import ResNet
from sb3_ext.networks.unet import UNet
from sb3_ext.networks.units import UnitNetwork
from sb3_ext.networks.window import WindowNetwork
from sb3_ext.policies.actor_critic import ActorCritic, Critic, Heads
from sb3_ext.policies.base import NetworkPolicy, with_mask
from sb3_ext.util.errors import InputError, as_count, check_flag


class MaskedPolicy(NetworkPolicy, MaskableActorCriticPolicy):  # type: ignore[override]
    """The base of our policies. A subclass names its `network_class`, which takes all other keywords.

    :param separate_critic: a second network gives the values. `MPPG` and `MPPODNA` set this.
    :param lstm_hidden_size: for `MPPOLSTM`
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        ortho_init: bool = True,
        optimizer_class: type[th.optim.Optimizer] = th.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        separate_critic: bool = False,
        lstm_hidden_size: int = 0,
        **network_kwargs: Any,
    ) -> None:
        self._setup(observation_space, action_space, optimizer_class, optimizer_kwargs, network_kwargs)
        self.ortho_init = check_flag("ortho_init", ortho_init)
        self.separate_critic = separate_critic
        self.lstm_hidden_size = as_count("lstm_hidden_size", lstm_hidden_size, 0)
        with WeightBudget():
            self._build_networks()
        self.optimizer = self.new_optimizer(self.actor_critic, lr_schedule(1))

    def _build_networks(self) -> None:
        layout = action_layout(self.action_space)
        network = self._new_network()
        if self.separate_critic:
            network.use_one_tower("pi")  # so that its own value head shapes the features that the actor reads
        self.actor_critic = ActorCritic(network, layout, self.ortho_init, self.lstm_hidden_size)
        self.critic = None
        if self.separate_critic:
            network = self._new_network()
            network.use_one_tower("vf")
            self.critic = Critic(network, layout, self.ortho_init)

    @property
    def actor(self) -> ActorCritic:
        return self.actor_critic

    @property
    def action_net(self) -> th.nn.Module:  # type: ignore[override]
        return self.actor_critic.action_net

    @property
    def value_net(self) -> th.nn.Linear:  # type: ignore[override]
        return (self.critic or self.actor_critic).value_net

    def heads(self, batch: Packed) -> Heads:
        """With the separate critic's values, if there is one."""
        heads = self.actor_critic(batch)
        return heads if self.critic is None else heads._replace(values=self.critic(batch))

    def forward(self, obs: Any, deterministic: bool = False, action_masks: Any = None) -> tuple[th.Tensor, ...]:  # type: ignore[override]
        """Actions [B, *action_space.shape], values [B, 1] and log-probabilities [B]."""
        observation = with_mask(obs, self.action_space, action_masks)
        batch = self.actor_critic.pack(observation)
        distribution, values, _ = self.heads(batch)
        choices = distribution.mode() if deterministic else distribution.sample()
        actions = self._as_actions(batch.spread(choices, observation["mask"].shape[1:-1]))
        return th.from_numpy(actions).to(self.device), values.seats[:, None], distribution.log_prob(choices)

    def evaluate_actions(self, obs: Any, actions: th.Tensor, action_masks: Any = None) -> tuple[th.Tensor, ...]:  # type: ignore[override]
        """Values [B, 1], log-probabilities [B] and entropies [B].

        With a `Packed` batch, as our buffer gives, `actions` are those of its acting cells.
        """
        batch, n_components = self._pack(obs, action_masks), len(self.actor_critic.layout.nvec)
        choices = actions if batch is obs else batch.gather(actions.cpu().numpy(), n_components)
        distribution, values, _ = self.heads(batch)
        log_prob = distribution.log_prob(choices.reshape(-1, n_components).to(self.device))
        return values.seats[:, None], log_prob, distribution.entropy()

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskedDistribution:  # type: ignore[override]
        return self.actor_critic(self._pack(obs, action_masks)).distribution

    def predict_values(self, obs: Any) -> th.Tensor:
        batch = self._pack(obs)
        return (self.actor_critic(batch).values if self.critic is None else self.critic(batch)).seats[:, None]

    def _predict(self, observation: Any, deterministic: bool = False, action_masks: Any = None) -> th.Tensor:
        return self(observation, deterministic, action_masks)[0]


class MlpPolicy(MaskedPolicy):
    """Flattens any observation; takes any action space."""

    network_class = MlpNetwork

    def extract_features(self, obs: Any, features_extractor: Any = None) -> th.Tensor:
        """The flattened observation [B, F], as SB3's `FlattenExtractor` gives it."""
        everything = np.ones(mask_shape(self.action_space), bool)
        return cast(MlpNetwork, self.actor.network).flattened(self._pack(obs, everything).to(self.device))

    @property
    def mlp_extractor(self) -> Towers:  # type: ignore[override]
        actor = cast(MlpNetwork, self.actor.network)
        critic = cast(MlpNetwork, self.critic.network).actor if self.critic else actor.critic
        if self.lstm_hidden_size or actor.cell_codes is not None or critic is None:
            raise InputError("With an LSTM or a grid of actions, the heads do not read the two towers directly.")
        return Towers(actor.actor, critic)


class WindowPolicy(MaskedPolicy):
    """Reads only the window around each acting cell: the fast choice on a CPU."""

    network_class = WindowNetwork


class UnitPolicy(MaskedPolicy):
    """Reads the set of deciding units and their candidate targets, and points at one target for each."""

    network_class = UnitNetwork


class UNetPolicy(MaskedPolicy):
    network_class = UNet


class ResNetPolicy(MaskedPolicy):
    network_class = ResNet


class GridNetPolicy(MaskedPolicy):
    """The encoder-decoder of the Gym-µRTS paper."""

    network_class = GridNet


class LinearCriticPolicy(MaskedPolicy):
    network_class = LinearCriticNet


class LinearActorPolicy(MaskedPolicy):
    network_class = LinearActorNet


class FlatCnnPolicy(MaskedPolicy):
    """vcmi-gym's network for the hex battle."""

    network_class = FlatCnn


class AttentionPolicy(MaskedPolicy):
    """For the hex battle: attention among the stacks, and heads that score each hex from its own features."""

    network_class = AttentionNetwork


class InfluencePolicy(MaskedPolicy):
    """The best for the hex battle: as `AttentionPolicy`, and each hex learns what the stacks around it mean."""

    network_class = InfluenceNetwork


POLICIES: dict[str, type[BasePolicy]] = {
    "MultiInputPolicy": MlpPolicy,  # SB3's name for an MLP over a dictionary
    **{policy.__name__: policy for policy in MaskedPolicy.__subclasses__()},
}
