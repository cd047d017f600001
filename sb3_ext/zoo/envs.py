"""The zoo's `make_vec_env`, taught to build our games as one batch."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from sb3_ext.registry import check_env_settings, game_ids, make_vec_env
from sb3_ext.spaces import has_mask
from sb3_ext.wrappers import MaskInObservation, VecObsFrameStack, find_mask

Wrapper = Callable[[gym.Env], gym.Env]


def game_id_of(make_env: Any) -> str | None:
    """The zoo passes a closure over the env's spec, not its id."""
    spec = inspect.getclosurevars(make_env).nonlocals.get("spec") if inspect.isfunction(make_env) else None
    return spec.id if spec is not None and spec.id in game_ids() else None


def env_maker(stock: Callable[..., VecEnv]) -> Callable[..., VecEnv]:
    def make(make_env: Any, *args: Any, **kwargs: Any) -> VecEnv:
        env_id = game_id_of(make_env)
        if env_id is None:
            return stock(make_env, *args, **kwargs)
        if kwargs.get("vec_env_cls") not in (None, DummyVecEnv):
            print(f"{env_id} runs in this process: piping its boards between processes costs more than stepping them.")
        if kwargs.get("wrapper_class") is not None:  # a gymnasium wrapper needs an env of its own for each seat
            return stock(make_env, *args, **{**kwargs, "vec_env_cls": DummyVecEnv, "vec_env_kwargs": None})
        check_env_settings(kwargs["env_kwargs"] or {})
        folder = kwargs.get("monitor_dir")
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
        return make_vec_env(
            env_id,
            kwargs["n_envs"],
            kwargs["seed"],
            monitor_path=folder and str(Path(folder, "0")),
            monitor_keywords=(kwargs.get("monitor_kwargs") or {}).get("info_keywords", ()),
            **(kwargs["env_kwargs"] or {}),
        )

    return make


def with_mask_lifted(wrapper: Wrapper | None) -> Wrapper:
    """The zoo's evaluation and playback pass no masks, so an env's own must travel in the observation."""

    def wrap(env: gym.Env) -> gym.Env:
        env = env if wrapper is None else wrapper(env)
        if has_mask(env.observation_space):
            return env
        # Only a reset shows whether the mask comes in the info.
        return env if find_mask(env, *env.reset(seed=0)) is None else MaskInObservation(env)

    return wrap


def stack_frames(env: VecEnv, n_stack: int) -> VecEnv:
    return VecObsFrameStack(env, n_stack) if has_mask(env.observation_space) else VecFrameStack(env, n_stack)
