"""The weights of SB3's and sb3-contrib's actor-critic policies, as ours hold them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_ext.core.spaces import entries_of
from sb3_ext.policies.actor_critic import ActorCritic
from sb3_ext.policies.extractors import ExtractorNetwork
from sb3_ext.util.errors import InputError

_PLACES = {
    "features_extractor.": "network.features_extractor.",
    "pi_features_extractor.": "network.features_extractor.",  # SB3 saves that one under both names
    "vf_features_extractor.": "network.vf_features_extractor.",
    "mlp_extractor.policy_net.": "network.actor.",
    "mlp_extractor.value_net.": "network.critic.",
}


def are_stock(weights: Mapping[str, Any]) -> bool:
    return "action_net.weight" in weights and "actor_critic.value_net.weight" not in weights


def flattens_as_sb3(observation_space: spaces.Space) -> bool:
    """The mask apart. Unlike SB3, `MlpNetwork` sorts the entries, scales all bytes and shifts discrete values."""
    entries = {name: space for name, space in entries_of(observation_space).items() if name != "mask"}
    if list(entries) != sorted(entries):
        return False
    has_bytes = any(isinstance(space, spaces.Box) and space.dtype == np.uint8 for space in entries.values())
    return not has_bytes and not any(np.any(getattr(space, "start", 0)) for space in entries.values())


def _renamed(name: str, shares_extractor: bool) -> str:
    if shares_extractor and name.startswith("vf_features_extractor."):
        name = name.removeprefix("vf_")
    for theirs, ours in _PLACES.items():
        if name.startswith(theirs):
            return ours + name.removeprefix(theirs)
    return name


def from_stock(weights: Mapping[str, Any], actor: ActorCritic, observation_space: spaces.Space) -> dict[str, Any]:
    """A state dict for the actor, with which it computes what the stock policy did."""
    shares_extractor = getattr(actor.network, "vf_features_extractor", None) is None
    converted = {_renamed(name, shares_extractor): values for name, values in weights.items()}
    if not isinstance(actor.network, ExtractorNetwork):
        if not flattens_as_sb3(observation_space):
            raise InputError(
                "This policy reads its observation otherwise than SB3's, so their weights differ in meaning. "
                "Name a features_extractor_class among its policy_kwargs, or open the stock zip with MPPO.load."
            )
        converted |= dict(actor.named_buffers())
    if set(actor.layout.nvec) == {2} and len(converted["action_net.bias"]) == len(actor.layout.nvec):
        # PPO has one logit for each switch of a MultiBinary, and we have two: softmax(0, x) is sigmoid(x).
        for name in ("action_net.weight", "action_net.bias"):
            converted[name] = th.stack([th.zeros_like(converted[name]), converted[name]], dim=1).flatten(0, 1)
    return converted


def forget_moments_of_other_shapes(optimizer: th.optim.Optimizer) -> None:
    """Those of the head that `from_stock` widens."""
    for weight, state in list(optimizer.state.items()):
        if any(th.is_tensor(values) and values.ndim and values.shape != weight.shape for values in state.values()):
            del optimizer.state[weight]
