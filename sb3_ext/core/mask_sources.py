"""Where a `VecEnv` keeps its masks, and reading them from there on each tick."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, unwrap_vec_normalize

from sb3_ext.core.spaces import as_mask, entries_of, has_mask, is_one_mask
from sb3_ext.core.wrappers import hider_of_mask, layers_of, moments_of
from sb3_ext.util.errors import InputError, warn

# A model's checkpoint keeps these words.
OBSERVATION = "observation"  # its "mask"
ENTRY = "entry"  # its "action_mask", which the network reads too
METHOD = "method"  # or anywhere else that `predict` cannot see
NOWHERE = "none"
_TICKS_COMPARED = 100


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
    # From another process, a method could only be fetched by pickling its whole env.
    if isinstance(env.unwrapped, DummyVecEnv) and not callable(env.get_attr(name, 0)[0]):
        return partial(env.get_attr, name)
    return partial(env.env_method, name)


class MaskSource:
    """Made just after a reset. It looks in the observation, in `action_masks()`, and then for an `action_mask`."""

    def __init__(self, env: VecEnv, is_game: bool = False) -> None:
        self._env = env
        self._infos: Sequence[dict[str, Any]] = list(env.unwrapped.reset_infos)
        self._read = _reader_of(env, "action_masks")
        self._ticks_to_compare = 0
        self.kind = METHOD
        if has_mask(env.observation_space):
            self.kind = OBSERVATION
            self._ticks_to_compare = _TICKS_COMPARED if self._read and not is_game else 0
        elif self._read is None:
            self.kind = self._look_further()

    def _look_further(self) -> str:
        env = self._env
        if "action_mask" in entries_of(env.observation_space):
            return self._try_entry()
        # Taxi gives its mask in the info, and has an `action_mask` method that needs a state.
        is_in_info = "action_mask" in self._infos[0]
        self._read = self._from_infos if is_in_info else _reader_of(env, "action_mask")
        if self._read is None:
            self._warn_if_hidden()
            return NOWHERE
        try:
            self._masks()
        except (InputError, TypeError) as error:
            warn(f"This env's action_mask is ignored, so every action counts as legal. {error}")
            return NOWHERE
        warn(
            "Training keeps to this env's action_mask, but predict and evaluation cannot see it. "
            "Wrap the env in sb3_ext.MaskInObservation."
        )
        return METHOD

    def _try_entry(self) -> str:
        env = self._env
        if "action_mask" in moments_of(unwrap_vec_normalize(env)):
            cause = "VecNormalize changes it"
        elif not is_one_mask(entries_of(env.observation_space)["action_mask"].shape or (), env.action_space):
            cause = f"its shape does not fit {env.action_space}"
        else:
            return ENTRY
        warn(f"The observation's action_mask is ignored, since {cause}. Wrap the env in sb3_ext.MaskInObservation.")
        return NOWHERE

    def _warn_if_hidden(self) -> None:
        layers = list(layers_of(self._env))
        if isinstance(layers[-1], DummyVecEnv):
            layers += layers_of(layers[-1].envs[0])
        if hider := hider_of_mask(layers):
            warn(
                f"{hider} hides the mask in this env's observation, so every action counts as legal. "
                f"Wrap the env in sb3_ext.MaskInObservation before {hider}."
            )

    def _from_infos(self) -> list[Any]:
        if any("action_mask" not in info for info in self._infos):
            raise InputError("This env gave an action_mask in its info at first, and has now left it out.")
        return [info["action_mask"] for info in self._infos]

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
        if self._read == self._from_infos:
            after_reset = self._env.unwrapped.reset_infos
            self._infos = [after_reset[row] if dones[row] else info for row, info in enumerate(infos)]

    def masks(self, observation: Any) -> np.ndarray | None:
        """[n_envs, *mask_shape] for the env's latest observation, or None if it has none or holds them as "mask"."""
        if self.kind == METHOD:
            return self._masks()
        if self.kind == ENTRY:
            return as_mask(observation["action_mask"], self._env.action_space)
        if self._ticks_to_compare:
            self._compare(observation["mask"])
        return None
