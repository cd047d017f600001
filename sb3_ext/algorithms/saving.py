"""`save` and `load`, for all our algorithms."""

import inspect
import pickle
import warnings
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import get_device

from sb3_ext.policies.base import NetworkPolicy
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.storage import checkpoints
from sb3_ext.storage.archive import Archive, Source, open_checkpoint
from sb3_ext.storage.trust import require_trust
from sb3_ext.util.errors import InputError, as_count

# What torch and SB3 raise when a file's weights are damaged, or do not go with its settings.
_MISMATCHES = (AssertionError, AttributeError, EOFError, LookupError, RuntimeError, TypeError, pickle.UnpicklingError)
_OF_THE_POLICY = (
    *("policy_class", "policy_kwargs", "observation_space", "action_space", "verbose", "n_envs"),
    *("env_id", "env_kwargs", "env_wrappers", "preprocessing", "_mask_source"),
)


def _check_essentials(archive: Archive, attributes: dict[str, Any]) -> None:
    policy_class = attributes.get("policy_class")
    is_usable = {
        "policy_class": isinstance(policy_class, type) and issubclass(policy_class, NetworkPolicy),
        "observation_space": isinstance(attributes.get("observation_space"), spaces.Space),
        "action_space": isinstance(attributes.get("action_space"), spaces.Space),
    }
    for name, is_there in is_usable.items():
        if not is_there:
            raise InputError(f"{archive.title} has no {name} that can be used, and no model can do without one.")


def _set_stats_window(attributes: dict[str, Any], size: Any) -> None:
    """The one setting that SB3 keeps under another name."""
    attributes["_stats_window_size"] = as_count("stats_window_size", size)
    for name in ("ep_info_buffer", "ep_success_buffer"):
        if attributes.get(name) is not None:
            attributes[name] = deque(attributes[name], attributes["_stats_window_size"])


class SavedAlgorithm(BaseAlgorithm):
    algo_name: ClassVar[str]
    #: Whether `load` takes the policy, and none of the settings, from another algorithm's checkpoint.
    takes_over_policies: ClassVar[bool] = False
    env_id: str | None = None

    @classmethod
    def setting_names(cls) -> set[str]:
        """All the constructor's keywords."""
        raise NotImplementedError

    @classmethod
    def _check_trust(cls, attributes: Mapping[str, Any], title: str, trusted: bool | None) -> None:
        """Refuse saved settings that would run code later on, unless the file is trusted."""

    def _before_saving(self) -> None:
        """Bring up to date what a checkpoint takes from the env."""

    def save(self, path: Source, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """As in SB3, but atomically, and with the attributes as data: see docs/checkpoints.md."""
        self._before_saving()
        state_dict_names, variable_names = self._get_torch_save_params()
        left_out = {*(exclude or ()), *self._excluded_save_params()} - set(include or ())
        left_out |= {name.partition(".")[0] for name in (*state_dict_names, *variable_names)}
        attributes = {name: value for name, value in vars(self).items() if name not in left_out}
        variables = {name: recursive_getattr(self, name) for name in variable_names}
        checkpoints.write_checkpoint(
            path, attributes, self.get_parameters(), variables, algo=self.algo_name, env_id=self.env_id
        )

    @classmethod
    def _check_keywords(cls, keywords: Iterable[str], attributes: Iterable[str]) -> None:
        """SB3 makes an attribute of any keyword, so a misspelt setting would pass without a word."""
        for name in sorted(set(keywords) - {*attributes, *cls.setting_names(), *dir(cls)}):
            warnings.warn(f"load() got {name!r}, which is no setting of {cls.__name__}.", stacklevel=3)

    @classmethod
    def _policy_of(cls, attributes: dict[str, Any], finding: str) -> dict[str, Any]:
        """Of another algorithm's attributes, those that its policy needs in order to act."""
        policy_class = attributes.get("policy_class")
        if not (isinstance(policy_class, type) and issubclass(policy_class, MaskedPolicy)):
            raise InputError(f"{finding}. {cls.__name__} takes its own, and those of the PPO family.")
        return {name: value for name, value in attributes.items() if name in _OF_THE_POLICY}

    @classmethod
    def load(
        cls,
        path: Source,
        env: GymEnv | None = None,
        device: th.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        *,
        trusted: bool | None = None,
        **kwargs: Any,
    ) -> Self:
        """As in SB3. Where the network allows, the env's board may have another size than the saved one.

        :param trusted: False refuses a file that holds code. By default it is true, except under `--untrusted`.
        """
        if not isinstance(custom_objects, dict | None):
            raise InputError(f"custom_objects must be a dict or None, got {custom_objects!r}.")
        with open_checkpoint(path) as archive:
            algo = archive.manifest()["algo"]
            is_own = algo == cls.algo_name
            if not is_own and not cls.takes_over_policies:
                raise InputError(f"{archive.title} holds a model of {algo}, not of {cls.algo_name}.")
            attributes = checkpoints.read_attributes(archive, None, custom_objects, get_device(device), trusted)
            if not is_own:
                attributes = cls._policy_of(attributes, f"{archive.title} holds a model of {algo}")
            weights = checkpoints.weights_only(archive, attributes)
        _check_essentials(archive, attributes)
        for name in attributes:
            if inspect.isroutine(getattr(cls, name, None)):
                require_trust(archive.title, f"its entry {name!r} would replace a method of the model", trusted)
        cls._check_trust({name: x for name, x in attributes.items() if name not in kwargs}, archive.title, trusted)
        cls._check_keywords(kwargs, attributes)
        if "stats_window_size" in kwargs:
            _set_stats_window(attributes, kwargs.pop("stats_window_size"))

        if env is not None:
            env = cls._wrap_env(env)
            checkpoints.check_fits(attributes, env.observation_space, env.action_space, archive.title)
            for name in {"observation_space", "action_space"} - set(custom_objects or ()):
                attributes[name] = getattr(env, name)
        try:
            return super().load(weights, env, device, attributes, print_system_info, force_reset, **kwargs)
        except (InputError, th.OutOfMemoryError):
            raise
        except (*_MISMATCHES, ValueError) as error:
            cause = "its weights are not plain tensors" if isinstance(error, pickle.UnpicklingError) else str(error)
            raise InputError(
                f"No model can be built from {archive.title} ({type(error).__name__}: {cause})."
            ) from error
