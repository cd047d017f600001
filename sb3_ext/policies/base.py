"""What our SB3 policies share: building a network from the spaces, and a masked `predict`."""

import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose

from sb3_ext.core.mask_sources import ENTRY, METHOD, NOWHERE, mask_entry_in
from sb3_ext.core.packing import Packed
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.spaces import as_flags, as_mask, check_observation_space, entries_of, has_mask, mask_shape
from sb3_ext.networks.convolutional import ConvolutionalNetwork
from sb3_ext.networks.mlp import MlpNetwork
from sb3_ext.networks.network import Input, Network
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.extractors import ExtractorNetwork
from sb3_ext.policies.soap import SOAP
from sb3_ext.util.errors import InputError, check_choice, check_flag, check_keys, keywords_of, warn

_ACTIVATIONS = ("ELU", "GELU", "LeakyReLU", "ReLU", "SiLU", "Tanh")
_OPTIMIZERS = {each.__name__: each for each in (th.optim.Adam, th.optim.AdamW, th.optim.RMSprop, th.optim.SGD, SOAP)}


def _describe(space: spaces.Space) -> Input:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        lowest = np.minimum(space.start, 0).ravel()
        stops = np.ravel(space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec))
        n_classes = tuple((stops - lowest).tolist())
        return Input(space.shape or (), n_classes=n_classes, lowest=tuple(lowest.tolist()) if lowest.any() else ())
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape:
        return Input(space.shape, byte_limits=space.high.reshape(-1, space.shape[-1]).max(axis=0))
    return Input(space.shape or ())


def _settings_of(network_class: type[Network]) -> set[str]:
    """With its parent's keyword-only ones, where it hands `**settings` on to a `ConvolutionalNetwork`."""
    own = inspect.signature(network_class).parameters.values()
    names = keywords_of(network_class) - {"inputs", "grid"}
    if issubclass(network_class, ConvolutionalNetwork) and any(each.kind == each.VAR_KEYWORD for each in own):
        names |= set(inspect.getfullargspec(ConvolutionalNetwork.__init__).kwonlyargs)
    return names


def _warn_of_flat_images(observation_space: spaces.Space) -> None:
    """SB3 flattens an image that is the whole observation, but never one in a dictionary."""
    if not isinstance(observation_space, spaces.Dict):
        return
    if names := ", ".join(repr(name) for name, space in observation_space.items() if is_image_space(space)):
        warn(
            f"This policy flattens the image {names}, which SB3's MultiInputPolicy would convolve. For SB3's network, "
            "give MultiInputPolicy the policy_kwargs {'features_extractor_class': 'CombinedExtractor'}."
        )


def with_mask(observation: Any, action_space: spaces.Space, action_masks: Any = None) -> Observation:
    """A batch as a dictionary of arrays with a boolean "mask": the one given, its own, or all legal."""
    entries = observation if isinstance(observation, dict) else {"obs": observation}
    batch = {name: np.asarray(x.cpu()) if isinstance(x, th.Tensor) else x for name, x in entries.items()}
    n_rows = len(next(iter(batch.values())))
    if action_masks is not None:
        mask = as_mask(action_masks.cpu() if isinstance(action_masks, th.Tensor) else action_masks, action_space)
        if len(mask) not in (1, n_rows):
            raise InputError(f"There are {len(mask)} masks for {n_rows} observations.")
        batch["mask"] = np.repeat(mask, n_rows, axis=0) if len(mask) == 1 else mask
    elif "mask" in batch:
        batch["mask"] = as_flags(batch["mask"])
    else:
        batch["mask"] = np.ones((n_rows, *mask_shape(action_space)), bool)
    return batch


class NetworkPolicy(BasePolicy):
    """Comes before one of sb3-contrib's policies, of which only the interface is wanted."""

    network_class: ClassVar[type[Network]] = Network
    #: Or else an observation that is only "obs" and "mask" counts as that one array.
    reads_whole_dictionary: ClassVar[bool] = False
    #: Where its masks came from in training. The algorithm sets this.
    mask_source = NOWHERE

    @classmethod
    def network_for(cls, policy_kwargs: Mapping[str, Any]) -> type[Network]:
        """The class of the network that it builds under these settings."""
        return cls.network_class

    def _setup(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        optimizer_class: Any,
        optimizer_kwargs: dict[str, Any] | None,
        network_kwargs: dict[str, Any],
    ) -> None:
        """In place of the parents' constructors."""
        if isinstance(optimizer_class, str):  # all that a YAML mapping can hold
            check_choice("optimizer_class", optimizer_class, _OPTIMIZERS)
            optimizer_class = _OPTIMIZERS[optimizer_class]
        # Another library's optimiser may take keywords that it does not name.
        if getattr(optimizer_class, "__module__", "").startswith(("torch.", "sb3_ext.")):
            keywords = keywords_of(optimizer_class) - {"params", "lr"}
            check_keys("optimizer_kwargs setting", optimizer_kwargs or {}, keywords)
            defaults = inspect.signature(optimizer_class).parameters
            for name, value in (optimizer_kwargs or {}).items():
                if isinstance(defaults[name].default, bool):
                    check_flag(f"optimizer_kwargs' {name}", value)
        if optimizer_class is th.optim.Adam:
            optimizer_kwargs = {"fused": True, **({"eps": 1e-5} if optimizer_kwargs is None else optimizer_kwargs)}
        BasePolicy.__init__(
            self, observation_space, action_space, optimizer_class=optimizer_class, optimizer_kwargs=optimizer_kwargs
        )
        self.mask_source = network_kwargs.pop("mask_source", NOWHERE)  # of a policy that was saved by itself
        settings = _settings_of(self.network_class) | keywords_of(type(self)) - {"lr_schedule"}
        check_keys("policy_kwargs setting", network_kwargs, settings - {"observation_space", "action_space"})
        if isinstance(activation := network_kwargs.get("activation_fn"), str):
            check_choice("activation_fn", activation, _ACTIVATIONS)
            network_kwargs["activation_fn"] = getattr(th.nn, activation)
        self.network_kwargs = network_kwargs

    def _network_setting(self, name: str) -> Any:
        parameters = inspect.signature(self.network_class).parameters
        if name not in parameters:
            raise AttributeError(name)
        return self.network_kwargs.get(name, parameters[name].default)

    @cached_property  # not a property, so that a subclass may assign it
    def net_arch(self) -> Any:
        return self._network_setting("net_arch")

    @cached_property
    def activation_fn(self) -> Any:
        return self._network_setting("activation_fn")

    def _new_network(self) -> Network:
        check_observation_space(self.observation_space)
        entries = entries_of(self.observation_space)
        expected = mask_shape(self.action_space)
        if "mask" in entries and (shape := entries.pop("mask").shape) != expected:
            raise InputError(
                f"The observation's mask has shape {shape}, but {self.action_space} needs {expected}. "
                "If that entry is not the action mask, rename it. Stack frames with frame_stack, which leaves it alone."
            )
        if issubclass(self.network_class, ExtractorNetwork):
            return self.network_class(self.observation_space, expected[:-1], **self.network_kwargs)
        if self.network_class is MlpNetwork and (self.reads_whole_dictionary or set(entries) != {"obs"}):
            _warn_of_flat_images(self.observation_space)
        inputs = {name: _describe(space) for name, space in entries.items()}
        return self.network_class(inputs, expected[:-1], **self.network_kwargs)

    def new_optimizer(self, module: th.nn.Module, learning_rate: float) -> th.optim.Optimizer:
        return self.optimizer_class(module.parameters(), lr=learning_rate, **self.optimizer_kwargs)  # type: ignore[call-arg]

    @property
    def actor(self) -> Actor:
        raise NotImplementedError

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in keywords_of(type(self)) if hasattr(self, name)}
        return own | self.network_kwargs | {"lr_schedule": self._dummy_schedule, "mask_source": self.mask_source}

    def _pack(self, obs: Any, action_masks: Any = None) -> Packed:
        return obs if isinstance(obs, Packed) else self.actor.pack(with_mask(obs, self.action_space, action_masks))

    def _as_actions(self, actions: np.ndarray) -> np.ndarray:
        shape = actions.shape[1:] if self.actor.layout.is_grid else self.action_space.shape or ()
        return actions.reshape(-1, *shape).astype(self.action_space.dtype)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Legal actions for one observation or a batch. `action_masks` overrides the observation's mask.

        A recurrent `state` is two arrays [1, B, hidden], as in sb3-contrib.
        """
        if self.training:
            self.set_training_mode(False)
        batch, is_batch = self.as_batch(observation, action_masks)
        states = self.as_states(len(batch["mask"]), state, episode_start)
        actions = self._as_actions(self.actor.act(batch, deterministic, states))
        if states is not None:
            state = tuple(states.swapaxes(0, 1)[:, None])
        return (actions if is_batch else actions.squeeze(axis=0)), state

    def as_states(
        self, n_rows: int, state: tuple[np.ndarray, ...] | None, episode_start: np.ndarray | None
    ) -> np.ndarray | None:
        """[B, *state_shape] from `predict`'s arguments. None unless the policy is recurrent."""
        if (shape := self.actor.state_shape) is None:
            return None
        states = np.zeros((n_rows, *shape), np.float32)
        if state is not None:
            states[:] = np.concatenate(state).swapaxes(0, 1)
        if episode_start is not None:
            states[np.asarray(episode_start, bool).reshape(-1)] = 0
        return states

    def _mask_elsewhere(self, observation: dict[str, Any]) -> Any:
        """For a caller that has passed none."""
        if has_mask(self.observation_space):
            raise InputError(
                "This policy was trained with a mask, and got none. Wrap the env in sb3_ext.MaskInObservation, "
                "or pass action_masks."
            )
        if self.mask_source == METHOD:
            warn(
                "This policy was trained with its env's action masks, and got none, so it may play illegal actions. "
                "Pass action_masks to predict; in place of SB3's evaluate_policy and EvalCallback, use sb3-contrib's "
                "maskable ones. Or train and play under sb3_ext.MaskInObservation."
            )
        return observation.get(mask_entry_in(observation) or "") if self.mask_source == ENTRY else None

    def as_batch(self, observation: Any, action_masks: Any = None) -> tuple[Observation, bool]:
        """As `obs_to_tensor`, without its copies, and for a board of any size where the network takes one."""
        if isinstance(observation, tuple):
            raise InputError("predict() takes an observation, not the (obs, info) pair that `env.reset()` returns.")
        given = observation if isinstance(observation, dict) else {"obs": observation}
        if "mask" not in given and action_masks is None:
            action_masks = self._mask_elsewhere(given)
        shapes = {"mask": mask_shape(self.action_space)} if "mask" in given else {}
        batch = {name: np.asarray(given[name]) for name in shapes}
        is_batch = False
        for name, space in entries_of(self.observation_space).items():
            if name == "mask":
                continue
            if name not in given:
                raise InputError(f"The observation has no {name!r}; the policy expects {self.observation_space}.")
            value = np.asarray(given[name])
            shapes[name] = space.shape or ()
            batch[name] = maybe_transpose(value, space) if is_image_space(space) else value
        fixed = self.network_class.fixed_shapes({"mask": mask_shape(self.action_space), **shapes})
        for name, shape in shapes.items():
            is_batch = batch[name].ndim > len(shape)
            if not is_batch:
                batch[name] = batch[name][None]
            n_free = len(shape) - len(fixed[name])
            if batch[name].shape[1 + n_free :] != fixed[name]:
                raise InputError(
                    f"The observation's {name} has shape {np.shape(given[name])}, not {shape} for each env."
                )
        return with_mask(batch, self.action_space, action_masks), is_batch
