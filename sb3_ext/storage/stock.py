"""The attributes in a zip of sb3-contrib's `MaskablePPO` or SB3's `PPO`, as those of an `MPPO`."""

from collections.abc import Collection, Mapping
from typing import Any

from gymnasium import spaces
from stable_baselines3.common import policies as sb3_policies

from sb3_ext.core.preprocessing import Preprocessing
from sb3_ext.core.spaces import action_layout, has_mask
from sb3_ext.policies.policies import IN_PLACE_OF_MASKABLE, CnnPolicy, MaskedPolicy, MlpPolicy, MultiInputPolicy
from sb3_ext.policies.stock_weights import flattens_as_sb3
from sb3_ext.storage.archive import Archive
from sb3_ext.storage.entries import is_pickled, unpickle
from sb3_ext.storage.trust import require_trust
from sb3_ext.util.errors import InputError, as_mapping

ADD_STATISTICS = (
    "It is a stock zip that was trained under VecNormalize, whose statistics it lacks. To add them, open it with "
    "MPPO.load and that env, and save it again."
)
_POLICIES: dict[type, type[MlpPolicy]] = {
    **IN_PLACE_OF_MASKABLE,
    sb3_policies.ActorCriticPolicy: MlpPolicy,
    sb3_policies.ActorCriticCnnPolicy: CnnPolicy,
    sb3_policies.MultiInputActorCriticPolicy: MultiInputPolicy,
}
_OF_THE_POLICY = ("policy_class", "policy_kwargs", "observation_space", "action_space")
_LEFT_OUT = ("rollout_buffer_class", "rollout_buffer_kwargs", "_last_obs", "_last_original_obs", "lr_schedule")
# All but the first are for continuous actions.
_IDLE_POLICY_KWARGS = ("device", "use_sde", "log_std_init", "full_std", "use_expln", "squash_output")


def _convert_policy(archive: Archive, attributes: dict[str, Any]) -> None:
    """In place. What is missing is left for `load` to report."""
    stock_class, _, observation_space, action_space = map(attributes.get, _OF_THE_POLICY)
    if not isinstance(stock_class, type) or issubclass(stock_class, MaskedPolicy):
        return
    if stock_class not in _POLICIES:
        raise InputError(
            f"{archive.title} has the policy {stock_class.__name__}, which may compute anything. Of stock zips, only "
            "those of MlpPolicy, CnnPolicy and MultiInputPolicy load, with any policy_kwargs."
        )
    if not isinstance(observation_space, spaces.Space) or not isinstance(action_space, spaces.Space):
        raise InputError(f"{archive.title} has no gymnasium spaces. Load it with its own class, and save it again.")
    action_layout(action_space)  # refuses continuous actions
    policy_class = _POLICIES[stock_class]
    given = as_mapping("policy_kwargs", attributes.get("policy_kwargs"))
    kwargs = {name: value for name, value in given.items() if name not in _IDLE_POLICY_KWARGS}
    if isinstance(observation_space, spaces.Dict) and "features_extractor_class" in kwargs:
        policy_class = MultiInputPolicy  # whose extractor gets the whole dictionary, as this one did
    # Our own MLP is the quicker, but it never reads the mask, which SB3 takes for one more entry.
    is_ours_the_same = flattens_as_sb3(observation_space) and not has_mask(observation_space)
    if policy_class is not CnnPolicy and not is_ours_the_same:
        kwargs.setdefault("features_extractor_class", policy_class.extractor_network_class.default_extractor)
    attributes["policy_class"] = policy_class
    attributes["policy_kwargs"] = kwargs


def read_attributes(
    archive: Archive,
    nodes: Mapping[str, Any],
    wanted: Collection[str],
    replacements: Mapping[str, Any],
    trusted: bool | None,
) -> dict[str, Any]:
    """At least those that are wanted."""
    require_trust(archive.title, "it is a stock zip, whose entries are pickled", trusted)
    if any(name in wanted for name in _OF_THE_POLICY):
        wanted = {*wanted, *_OF_THE_POLICY} - replacements.keys()
    attributes: dict[str, Any] = {}
    for name, node in nodes.items():
        if name in wanted and name not in _LEFT_OUT:
            attributes |= unpickle(archive, name, node) if is_pickled(node) else {name: node}
    attributes |= replacements
    _convert_policy(archive, attributes)
    # SB3 keeps that observation only under a `VecNormalize`.
    attributes["preprocessing"] = Preprocessing(lacks_statistics=nodes.get("_last_original_obs") is not None)
    return attributes
