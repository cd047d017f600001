"""`ActorCritic` behind sb3-contrib's policy interface, and one named policy for each network."""

from collections.abc import Mapping
from typing import Any, ClassVar, cast

import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import (
    MaskableActorCriticCnnPolicy,
    MaskableActorCriticPolicy,
    MaskableMultiInputActorCriticPolicy,
)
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
from sb3_ext.networks.mlp import MlpNetwork, TowerNetwork, Towers
from sb3_ext.networks.network import Network
from sb3_ext.networks.resnet import ResNet
from sb3_ext.networks.unet import UNet
from sb3_ext.networks.units import UnitNetwork
from sb3_ext.networks.window import WindowNetwork
from sb3_ext.policies.actor_critic import ActorCritic, Critic, Heads
from sb3_ext.policies.base import NetworkPolicy, with_mask
from sb3_ext.policies.extractors import EXTRACTOR_SETTINGS, CnnNetwork, ExtractorNetwork, MultiInputNetwork
from sb3_ext.policies.stock_weights import are_stock, forget_moments_of_other_shapes, from_stock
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
        self.network_class = self.network_for(network_kwargs)  # type: ignore[misc]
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
        batch = self._pack(obs, action_masks)
        n_components = len(self.actor_critic.layout.nvec)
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
    """Flattens any observation, unless it is given a feature extractor; takes any action space."""

    network_class: ClassVar[type[Network]] = MlpNetwork
    #: In place of the `MlpNetwork`, under any of SB3's settings for feature extractors.
    extractor_network_class: ClassVar[type[ExtractorNetwork]] = ExtractorNetwork

    @classmethod
    def network_for(cls, policy_kwargs: Mapping[str, Any]) -> type[Network]:
        if cls.network_class is MlpNetwork and any(name in policy_kwargs for name in EXTRACTOR_SETTINGS):
            return cls.extractor_network_class
        return cls.network_class

    def _build_networks(self) -> None:
        super()._build_networks()
        self._show_extractors(self.actor.network, (self.critic or self.actor).network)

    def _show_extractors(self, actor: Network, critic: Network) -> None:
        """Under SB3's names. Assigning them would make them submodules again, and save their weights twice."""
        if not isinstance(actor, ExtractorNetwork) or not isinstance(critic, ExtractorNetwork):
            return
        for_actor = actor.features_extractor
        for_critic = critic.features_extractor if critic.vf_features_extractor is None else critic.vf_features_extractor
        vars(self).update(
            features_extractor=for_actor,
            pi_features_extractor=for_actor,
            vf_features_extractor=for_critic,
            share_features_extractor=for_critic is for_actor,
            features_dim=for_actor.features_dim,
            normalize_images=actor.normalize_images,
        )

    def new_optimizer(self, module: th.nn.Module, learning_rate: float) -> th.optim.Optimizer:
        optimizer = super().new_optimizer(module, learning_rate)
        if isinstance(self.action_space, spaces.MultiBinary):
            optimizer.register_load_state_dict_post_hook(forget_moments_of_other_shapes)
        return optimizer

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """It also takes that of a stock policy with the same settings."""
        if are_stock(state_dict):
            converted = from_stock(state_dict, self.actor, self.observation_space)
            state_dict = {f"actor_critic.{name}": values for name, values in converted.items()}
        return super().load_state_dict(state_dict, *args, **kwargs)

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Any:
        """[B, F]. As in SB3, it is a pair where the critic has an extractor of its own."""
        has_own_mask = isinstance(obs, dict) and "mask" in obs
        mask = None if has_own_mask else np.ones(mask_shape(self.action_space), bool)
        batch = self._pack(obs, mask).to(self.device)
        for_actor, for_critic = cast(TowerNetwork, self.actor.network).features(batch)
        if self.critic is not None and isinstance(self.critic.network, ExtractorNetwork):
            for_critic, _ = self.critic.network.features(batch)
        return for_actor if for_critic is for_actor else (for_actor, for_critic)

    @property
    def mlp_extractor(self) -> Towers:  # type: ignore[override]
        actor = cast(TowerNetwork, self.actor.network)
        critic = cast(TowerNetwork, self.critic.network).actor if self.critic else actor.critic
        if self.lstm_hidden_size or actor.cell_codes is not None or critic is None:
            raise InputError("With an LSTM or a grid of actions, the heads do not read the two towers directly.")
        return Towers(actor.actor, critic)


class MultiInputPolicy(MlpPolicy):
    """The same, but a feature extractor always gets the whole dictionary. It convolves images only with one."""

    extractor_network_class = MultiInputNetwork
    reads_whole_dictionary = True


class CnnPolicy(MlpPolicy):
    """SB3's: its `NatureCNN`, or another `features_extractor_class`."""

    network_class = CnnNetwork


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
    policy.__name__: policy for policy in (*MaskedPolicy.__subclasses__(), *MlpPolicy.__subclasses__())
}
IN_PLACE_OF_MASKABLE: dict[type, type[MlpPolicy]] = {
    MaskableActorCriticPolicy: MlpPolicy,
    MaskableActorCriticCnnPolicy: CnnPolicy,
    MaskableMultiInputActorCriticPolicy: MultiInputPolicy,
}
