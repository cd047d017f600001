"""The zoo's `make_vec_env`, taught to build our games as one batch, for its own algorithms and its playback."""

import inspect
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from sb3_ext.registry import game_ids
from sb3_ext.runs.envs import make_batch


def game_id_of(make_env: Any) -> str | None:
    """The zoo passes a closure over the env's spec, not its id."""
    spec = inspect.getclosurevars(make_env).nonlocals.get("spec") if inspect.isfunction(make_env) else None
    return spec.id if spec is not None and spec.id in game_ids() else None


def env_maker(stock: Callable[..., VecEnv]) -> Callable[..., VecEnv]:
    def make(make_env: Any, *args: Any, **kwargs: Any) -> VecEnv:
        env_id = game_id_of(make_env)
        if env_id is None:
            return stock(make_env, *args, **kwargs)
        if kwargs.get("wrapper_class") is not None:  # a gymnasium wrapper needs an env of its own for each seat
            return stock(make_env, *args, **{**kwargs, "vec_env_cls": DummyVecEnv, "vec_env_kwargs": None})
        env_kwargs = kwargs["env_kwargs"] or {}
        monitor_kwargs = kwargs.get("monitor_kwargs") or {}
        return make_batch(
            env_id, kwargs["n_envs"], kwargs["seed"], env_kwargs, kwargs.get("monitor_dir"), monitor_kwargs
        )

    return make
