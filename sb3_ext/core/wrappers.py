"""Env wrappers for observations that hold a mask."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
    unwrap_vec_normalize,
)

from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.preprocessing import Observation, Preprocessing, stack_frames
from sb3_ext.core.spaces import action_layout, as_mask, check_observation_space, entries_of, has_mask, mask_space
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError, as_count

MASK_KEYS = ("mask", "action_mask")
MOST_FRAMES = 1024


def layers_of(env: Any) -> Iterator[Any]:
    """A gymnasium env's or a `VecEnv`'s wrappers, outermost first, and then the env itself."""
    while isinstance(env, gym.Wrapper | VecEnvWrapper):
        yield env
        env = env.env if isinstance(env, gym.Wrapper) else env.venv
    yield env


def ignores_observations(env: VecEnv) -> bool:
    """Whether all its wrappers are known neither to read nor to change observations and actions."""
    *wrappers, _ = layers_of(env)
    return all(type(each) is VecMonitor or (type(each) is VecNormalize and not each.norm_obs) for each in wrappers)


def has_mask_entry(observation_space: spaces.Space) -> bool:
    """Under our name or PettingZoo's."""
    return any(key in entries_of(observation_space) for key in MASK_KEYS)


def hider_of_mask(layers: list[Any]) -> str | None:
    """The name of the wrapper, among these layers, that leaves a mask entry out of the observation."""
    for outer, inner in pairwise(layers):
        if has_mask_entry(inner.observation_space) and not has_mask_entry(outer.observation_space):
            return type(outer).__name__
    return None


def find_mask(env: gym.Env, observation: Any, info: Mapping[str, Any]) -> Any:
    """The mask in whichever usual place the env keeps it, as it is there, or None."""
    for key in MASK_KEYS:
        if isinstance(observation, Mapping) and key in observation:
            return observation[key]
    # Taxi gives its mask in the info, and has an `action_mask` method that needs a state.
    for name in ("action_masks", *(() if "action_mask" in info else ("action_mask",))):
        if env.has_wrapper_attr(name):
            return found() if callable(found := env.get_wrapper_attr(name)) else found
    return info.get("action_mask", info.get("action_masks"))


def masked_space(observation_space: spaces.Space, action_space: spaces.Space) -> spaces.Dict:
    """Our form of an observation space, which `with_lifted_mask` gives."""
    entries = observation_space.spaces if isinstance(observation_space, spaces.Dict) else observation_space
    return spaces.Dict({**_entries(entries), "mask": mask_space(action_space)})


def _entries(observation: Any) -> dict[str, Any]:
    if not isinstance(observation, Mapping):
        return {"obs": observation}
    renamed: dict[Any, Any] = {} if "obs" in observation else {"observation": "obs"}  # PettingZoo's name
    return {str(renamed.get(name, name)): value for name, value in observation.items() if name not in MASK_KEYS}


def with_lifted_mask(observation: Any, mask: Any, action_space: spaces.Space) -> dict[str, Any]:
    return {**_entries(observation), "mask": as_mask(mask, action_space)[0].copy()}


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
            if hider := hider_of_mask(list(layers_of(self.env))):
                raise InputError(f"{hider} hides this env's mask. Put another MaskInObservation inside it.")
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


class _MaskAsMethod(gym.Wrapper):
    """Offers the observation's mask as `action_masks()`, so that the wrappers around it cannot hide it."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._mask = find_mask(self.env, observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._mask = find_mask(self.env, result[0], result[-1])
        return result

    def action_masks(self) -> Any:
        return self._mask


def wrapped_with_mask(env: gym.Env, wrap: Callable[[gym.Env], gym.Env] | None = None) -> gym.Env:
    """Under a recipe's wrappers, and with its mask, if it has one, in the observation: evaluation passes no other."""
    if wrap is not None:
        if has_mask_entry(env.observation_space) and not env.has_wrapper_attr("action_masks"):
            env = _MaskAsMethod(env)
        env = wrap(env)
    if not has_mask(env.observation_space):
        observation, info = env.reset(seed=0)  # only a reset shows whether the mask comes in the info
        if find_mask(env, observation, info) is not None:
            env = MaskInObservation(env)
    check_observation_space(env.observation_space)
    return env


#: Ours, which only move the mask.
MASK_WRAPPERS = (MaskInObservation, _MaskAsMethod)


def stacked_space(space: spaces.Space, n_frames: int) -> spaces.Space:
    if n_frames == 1:
        return space
    if not (isinstance(space, spaces.Dict) and isinstance(box := space.spaces.get("obs"), spaces.Box)):
        raise InputError(f"frame_stack needs a Box under the key 'obs', got {space}.")
    low = np.tile(np.minimum(box.low, 0), n_frames)
    high = np.tile(np.maximum(box.high, 0), n_frames)
    return spaces.Dict({**space.spaces, "obs": spaces.Box(low, high, dtype=box.dtype.type)})


def checked_frame_count(env: VecEnv, n_stack: Any) -> int:
    n_frames = as_count("frame_stack", n_stack, 1, MOST_FRAMES)
    frame = entries_of(env.observation_space).get("obs")
    if isinstance(frame, spaces.Box):
        check_memory("One tick's stacked frames", 2 * env.num_envs * n_frames * frame.low.nbytes, "frame_stack")
    return n_frames


class VecObsFrameStack(VecEnvWrapper):
    """Stacks the `obs` entry over each seat's last `n_stack` decisions, and leaves the others alone."""

    def __init__(self, venv: VecEnv, n_stack: int) -> None:
        self.n_stack = checked_frame_count(venv, n_stack)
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


def with_stacked_frames(env: VecEnv, n_stack: int) -> VecEnv:
    """SB3's wrapper would stack a mask too."""
    if has_mask(env.observation_space):
        return VecObsFrameStack(env, n_stack)
    return VecFrameStack(env, checked_frame_count(env, n_stack))


def untransposed(env: VecEnv) -> VecEnv:
    """SB3 takes a board of bytes for an image, and transposes it behind the backs of our networks and opponents."""
    if isinstance(env, VecTransposeImage) and (arena_of(env) or action_layout(env.action_space).is_grid):
        return env.venv
    return env


def moments_of(normalizer: VecNormalize | None) -> dict[str, RunningMeanStd]:
    """By the observation entry that they normalise."""
    if normalizer is None or not normalizer.norm_obs:
        return {}
    return normalizer.obs_rms if isinstance(normalizer.obs_rms, dict) else {"obs": normalizer.obs_rms}


def _stacks_channels(layer: Any) -> bool:
    """On the env's own last axis, also where that has been transposed to the front."""
    if not isinstance(layer, VecFrameStack):
        return isinstance(layer, VecObsFrameStack)
    if not isinstance(layer.observation_space, spaces.Box):
        return False
    return layer.stacked_obs.channels_first == isinstance(layer.venv, VecTransposeImage)


def carried_layers(env: VecEnv) -> tuple[VecNormalize | None, Any, VecTransposeImage | None]:
    """The normaliser, and the stacker and transposer around it, that a `Preprocessing` can stand for."""
    stacker = transposer = None
    for layer in layers_of(env):
        if isinstance(layer, VecNormalize) and layer.norm_obs:
            break
        if stacker is None and _stacks_channels(layer):
            stacker = layer
        elif isinstance(layer, VecTransposeImage) and (stacker is None or stacker.venv is layer):
            transposer = layer
    return unwrap_vec_normalize(env), stacker, transposer


def preprocessing_of(env: VecEnv) -> Preprocessing:
    """A copy of what the env's wrappers do to observations now."""
    normalizer, stacker, transposer = carried_layers(env)
    settings: dict[str, Any] = {"transposed": ()}
    if normalizer is not None and (moments := moments_of(normalizer)):
        if "mask" in moments:
            raise InputError("VecNormalize would corrupt the mask: give it norm_obs_keys=['obs'].")
        settings["clip"] = normalizer.clip_obs
        settings["mean_and_std"] = {
            name: (rms.mean.copy(), np.sqrt(rms.var + normalizer.epsilon)) for name, rms in moments.items()
        }
    if normalizer is not None and normalizer.norm_reward:
        settings["reward_std"] = float(np.sqrt(normalizer.ret_rms.var + normalizer.epsilon))
    if stacker is not None:
        is_sb3s = isinstance(stacker, VecFrameStack)
        settings["n_frames"] = stacker.stacked_obs.n_stack if is_sb3s else stacker.n_stack
        settings["oldest_first"] = is_sb3s
    if transposer is not None and not transposer.skip:
        entries = entries_of(transposer.venv.observation_space)
        settings["transposed"] = tuple(name for name, space in entries.items() if is_image_space(space))
        settings["transposes_first"] = isinstance(stacker, VecObsFrameStack) and stacker.venv is transposer
    return Preprocessing(**settings)
