"""Where a `VecEnv` keeps its masks, and reading them from there on each tick."""

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, unwrap_vec_normalize

from sb3_ext.core.spaces import as_mask, entries_of, has_mask, is_one_mask
from sb3_ext.core.wrappers import hider_of_mask, layers_of, moments_of
from sb3_ext.util.errors import InputError, warn

# A model's checkpoint keeps these words.
OBSERVATION = "observation"  # its "mask"
ENTRY = "entry"  # its "action_mask", which the network reads too
METHOD = "method"  # or anywhere else that `predict` cannot see
NOWHERE = "none"
_TICKS_COMPARED = 100
_ADVICE = "Wrap the env in sb3_ext.MaskInObservation"


def _value_of(owner: Any, name: str) -> Any:
    found = getattr(owner, name)
    return found() if callable(found) else found


def _reader_of(env: VecEnv, name: str) -> Callable[[], Any] | None:
    """Of a method or an attribute: the batch's own, or else each env's."""
    for layer in layers_of(env):
        if name in vars(layer) or hasattr(type(layer), name):
            return partial(_value_of, layer, name)
    if not env.has_attr(name):
        return None
    if isinstance(env.unwrapped, DummyVecEnv) and not callable(env.get_attr(name, 0)[0]):
        return partial(env.get_attr, name)
    return partial(env.env_method, name)


def mask_entry_in(names: Container[str]) -> str | None:
    """The key under which an observation or an info has its mask, other than "mask"."""
    return next((name for name in ("action_mask", "action_masks") if name in names), None)


class _ByItsSpaces(type):
    def __instancecheck__(cls, wrapper: Any) -> bool:
        return hider_of_mask([wrapper, wrapper.env]) is not None


class _Hider(metaclass=_ByItsSpaces):
    """Any wrapper that hides a mask. `env_is_wrapped` is the one safe way to ask this in another process."""


class MaskSource:
    """Made just after a reset. It looks in the observation, in `action_masks()`, and then for an `action_mask`."""

    def __init__(self, env: VecEnv, is_game: bool = False) -> None:
        self._env = env
        self._infos: Sequence[dict[str, Any]] = list(env.unwrapped.reset_infos)
        self._read = _reader_of(env, "action_masks")
        self._ticks_to_compare = 0
        self._info_key: str | None = None
        self._looks_at_infos = False
        self.kind = METHOD
        if has_mask(env.observation_space):
            self.kind = OBSERVATION
            self._ticks_to_compare = _TICKS_COMPARED if self._read and not is_game else 0
        elif self._read is None:
            self.kind = self._look_further()

    def _look_further(self) -> str:
        env = self._env
        if (entry := mask_entry_in(entries_of(env.observation_space))) is not None:
            return self._try_entry(entry)
        # Taxi gives its mask in the info, and has an `action_mask` method that needs a state.
        self._info_key = mask_entry_in(self._infos[0])
        self._read = self._from_infos if self._info_key else _reader_of(env, "action_mask")
        if self._read is None:
            self._looks_at_infos = True
            self._warn_if_hidden()
            return NOWHERE
        try:
            if self._info_key is None and isinstance(env.unwrapped, SubprocVecEnv):
                # To take a method for an attribute, or the other way round, could end the env's process.
                raise InputError(f"In other processes it cannot be read. {_ADVICE}.")
            self._masks()
        except (InputError, TypeError) as error:
            warn(f"This env's action_mask is ignored, so every action counts as legal. {error}")
            return NOWHERE
        warn(f"Training keeps to this env's action_mask, but predict and evaluation cannot see it. {_ADVICE}.")
        return METHOD

    def _try_entry(self, entry: str) -> str:
        env = self._env
        if entry in moments_of(unwrap_vec_normalize(env)):
            cause = "VecNormalize changes it"
        elif not is_one_mask(entries_of(env.observation_space)[entry].shape or (), env.action_space):
            cause = f"its shape does not fit {env.action_space}"
        else:
            return ENTRY
        warn(f"The observation's {entry} is ignored, since {cause}. {_ADVICE}.")
        return NOWHERE

    def _warn_if_hidden(self) -> None:
        layers = list(layers_of(self._env))
        base = layers[-1]
        if isinstance(base, DummyVecEnv):
            layers += layers_of(base.envs[0])
        hider = hider_of_mask(layers)
        if hider is None and isinstance(base, SubprocVecEnv) and base.env_is_wrapped(_Hider, 0)[0]:  # type: ignore[arg-type]
            hider = "A wrapper"
        if hider is not None:
            warn(f"{hider} hides the mask in this env's observation, so every action counts as legal. {_ADVICE} first.")

    def _from_infos(self) -> list[Any]:
        assert self._info_key is not None
        if any(self._info_key not in info for info in self._infos):
            raise InputError(f"This env gave an {self._info_key} in its info at first, and has now left it out.")
        return [info[self._info_key] for info in self._infos]

    def _masks(self) -> np.ndarray:
        assert self._read is not None
        masks = as_mask(self._read(), self._env.action_space)
        if len(masks) != self._env.num_envs:
            raise InputError(f"There are {self._env.num_envs} envs, but their masks only make up {len(masks)}.")
        return masks

    def _compare(self, taken: np.ndarray) -> None:
        try:
            agrees = np.array_equal(taken.astype(bool), self._masks())
        except InputError:
            agrees = False
        self._ticks_to_compare = self._ticks_to_compare - 1 if agrees else 0
        if not agrees:
            warn(
                "The observation's 'mask' is taken for the action mask, but action_masks() says otherwise. "
                "If that entry is something else, rename it."
            )

    def note_step(self, dones: np.ndarray, infos: Sequence[dict[str, Any]]) -> None:
        if self._info_key is not None:
            after_reset = self._env.unwrapped.reset_infos
            self._infos = [after_reset[row] if dones[row] else info for row, info in enumerate(infos)]
        elif self._looks_at_infos:
            self._looks_at_infos = False
            if key := mask_entry_in(infos[0]):
                warn(f"The {key} in this env's info is ignored, since reset() gives none. Give it there too.")

    def masks(self, observation: Any) -> np.ndarray | None:
        """[n_envs, *mask_shape] for the env's latest observation, or None if it has none or holds them as "mask"."""
        if self.kind == METHOD:
            return self._masks()
        if self.kind == ENTRY:
            return as_mask(observation[mask_entry_in(observation)], self._env.action_space)
        if self._ticks_to_compare:
            self._compare(observation["mask"])
        return None
