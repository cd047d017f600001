"""What the speed benchmarks share: our recipes built by hand, and our games as stock tools need them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnvWrapper

from sb3_ext import MPPO, make_vec_env
from sb3_ext.util.yaml_text import read_yaml

_ZOO_KEYS = ("n_envs", "n_timesteps", "num_threads", "env_kwargs", "evaluation")


def read_recipe(path: Path, env_id: str) -> dict[str, Any]:
    return read_yaml(path)[env_id]


def build(recipe: dict[str, Any], env_id: str, seed: int = 0) -> MPPO:
    env = make_vec_env(env_id, recipe["n_envs"], seed, **recipe["env_kwargs"])
    return MPPO(env=env, seed=seed, **{key: value for key, value in recipe.items() if key not in _ZOO_KEYS})


def rate(count: int, work: Callable[[], Any]) -> float:
    """A second of this process's CPU time."""
    started = time.process_time()
    work()
    return count / (time.process_time() - started)


class Flattened(VecEnvWrapper):
    """One flat `MultiDiscrete`, and the mask from `action_masks()` alone."""

    def __init__(self, venv: Any) -> None:
        entries = {name: space for name, space in venv.observation_space.items() if name != "mask"}
        super().__init__(venv, spaces.Dict(entries), spaces.MultiDiscrete(venv.action_space.nvec.ravel()))

    def _unmasked(self, observation: Any) -> dict[str, np.ndarray]:
        return {name: values for name, values in observation.items() if name != "mask"}

    def reset(self) -> Any:
        return self._unmasked(self.venv.reset())

    def step_wait(self) -> Any:
        observation, *rest = self.venv.step_wait()
        return self._unmasked(observation), *rest
