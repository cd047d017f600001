"""Env wrappers for observations that hold a mask."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    VecTransposeImage,
    unwrap_vec_normalize,
    unwrap_vec_wrapper,
)

from sb3_ext.errors import InputError, as_count
from sb3_ext.preprocessing import Observation, Preprocessing, stack_frames
from sb3_ext.spaces import action_layout, as_mask, mask_space

_MASK_KEYS = ("mask", "action_mask")


def find_mask(env: gym.Env, observation: Any, info: Mapping[str, Any]) -> Any:
    """The mask in whichever usual place the env keeps it, as it is there, or None."""
    for key in _MASK_KEYS:
        if isinstance(observation, Mapping) and key in observation:
            return observation[key]
    # Taxi gives its mask in the info, and has an `action_mask` method that needs a state.
    for name in ("action_masks", *(() if "action_mask" in info else ("action_mask",))):
        if env.has_wrapper_attr(name):
            return found() if callable(found := env.get_wrapper_attr(name)) else found
    return info.get("action_mask")


def masked_space(observation_space: spaces.Space, action_space: spaces.Space) -> spaces.Dict:
    """Our form of an observation space, which `with_lifted_mask` gives."""
    entries = observation_space.spaces if isinstance(observation_space, spaces.Dict) else observation_space
    return spaces.Dict({**_entries(entries), "mask": mask_space(action_space)})


def _entries(observation: Any) -> dict[str, Any]:
    if not isinstance(observation, Mapping):
        return {"obs": observation}
    renamed: dict[Any, Any] = {} if "obs" in observation else {"observation": "obs"}  # PettingZoo's name
    return {str(renamed.get(name, name)): value for name, value in observation.items() if name not in _MASK_KEYS}


def as_flat_mask(mask: Any) -> np.ndarray:
    """Gymnasium gives a `MultiDiscrete` a tuple of masks."""
    return np.concatenate(mask) if isinstance(mask, tuple) and np.ndim(mask[0]) else np.asarray(mask)


def with_lifted_mask(observation: Any, mask: Any, action_space: spaces.Space) -> dict[str, Any]:
    return {**_entries(observation), "mask": as_mask(as_flat_mask(mask), action_space)[0].copy()}


class MaskInObservation(gym.Wrapper):
    """Lifts an env's mask into its observation, so that every `predict(obs)` is masked.

    It comes from the observation's "action_mask", `action_masks()`, `action_mask()` or `info["action_mask"]`.
    """

    _mask: np.ndarray

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = masked_space(env.observation_space, env.action_space)

    def _lift(self, observation: Any, info: Mapping[str, Any], is_over: bool = False) -> dict[str, Any]:
        mask = find_mask(self.env, observation, info)
        if mask is None and not is_over:
            raise InputError(f"{self.env} gives no action_masks(), action_mask(), or action_mask in its info.")
        lifted = with_lifted_mask(observation, self._mask if mask is None else mask, self.action_space)
        self._mask = lifted["mask"]
        return lifted

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._lift(observation, info), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._lift(observation, info, terminated or truncated), reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        return self._mask


def stacked_space(space: spaces.Space, n_frames: int) -> spaces.Space:
    if n_frames == 1:
        return space
    if not (isinstance(space, spaces.Dict) and isinstance(box := space.spaces.get("obs"), spaces.Box)):
        raise InputError(f"frame_stack needs a Box under the key 'obs', got {space}.")
    low, high = np.tile(np.minimum(box.low, 0), n_frames), np.tile(np.maximum(box.high, 0), n_frames)
    return spaces.Dict({**space.spaces, "obs": spaces.Box(low, high, dtype=box.dtype.type)})


class VecObsFrameStack(VecEnvWrapper):
    """Stacks the `obs` entry over each seat's last `n_stack` decisions, and leaves the others alone."""

    def __init__(self, venv: VecEnv, n_stack: int) -> None:
        self.n_stack = as_count("frame_stack", n_stack)
        super().__init__(venv, stacked_space(venv.observation_space, self.n_stack))
        self._histories: list[Any] = []

    def _stack(self, observation: Any) -> Observation:
        observation, self._histories = stack_frames(observation, self._histories, self.n_stack)
        return observation

    def reset(self) -> Observation:
        self._histories = [None] * self.num_envs
        return self._stack(self.venv.reset())

    def step_wait(self) -> tuple[Observation, np.ndarray, np.ndarray, list[dict]]:
        observation, rewards, dones, infos = self.venv.step_wait()
        for row in np.flatnonzero(dones):
            last = {name: value[None] for name, value in infos[row]["terminal_observation"].items()}
            last, _ = stack_frames(last, [self._histories[row]], self.n_stack)
            infos[row]["terminal_observation"] = {name: value[0] for name, value in last.items()}
            self._histories[row] = None
        return self._stack(observation), rewards, dones, infos


def untransposed(env: VecEnv) -> VecEnv:
    """SB3 takes a board of bytes for an image, and transposes it behind the backs of our networks and opponents."""
    if isinstance(env, VecTransposeImage) and (env.has_attr("bind_learner") or action_layout(env.action_space).is_grid):
        return env.venv
    return env


def moments_of(normalizer: VecNormalize | None) -> dict[str, RunningMeanStd]:
    """By the observation entry that they normalise."""
    if normalizer is None or not normalizer.norm_obs:
        return {}
    return normalizer.obs_rms if isinstance(normalizer.obs_rms, dict) else {"obs": normalizer.obs_rms}


def preprocessing_of(env: VecEnv) -> Preprocessing:
    """A copy of what the env's wrappers do to observations now."""
    stacker, normalizer = unwrap_vec_wrapper(env, VecObsFrameStack), unwrap_vec_normalize(env)
    n_frames = stacker.n_stack if isinstance(stacker, VecObsFrameStack) else 1
    if normalizer is None or not (moments := moments_of(normalizer)):
        return Preprocessing(n_frames=n_frames)
    if "mask" in moments:
        raise InputError("VecNormalize would corrupt the mask: give it norm_obs_keys=['obs'].")
    mean_and_std = {name: (rms.mean.copy(), np.sqrt(rms.var + normalizer.epsilon)) for name, rms in moments.items()}
    return Preprocessing(mean_and_std, normalizer.clip_obs, n_frames)
