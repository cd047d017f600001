"""The envs that a recipe describes, wrapped in the zoo's order."""

import multiprocessing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common import env_util
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecNormalize

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.core import sight
from sb3_ext.core.spaces import action_layout, has_mask
from sb3_ext.core.wrappers import with_stacked_frames, wrapped_with_mask
from sb3_ext.registry import check_env_settings, make_vec_env
from sb3_ext.runs.normalization import normalize_by_plane
from sb3_ext.runs.resolved import Call, Recipe
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError, blaming, warn, without_traceback
from sb3_ext.util.signals import ignore_stop_signals

_BYTES_A_PROCESS = 100 * 2**20  # at least, since each imports torch


def make_batch(
    env_id: str,
    n_envs: int,
    seed: int | None,
    env_kwargs: Mapping[str, Any],
    monitor_dir: str | Path | None,
    monitor_kwargs: Mapping[str, Any],
) -> VecEnv:
    """One of our games, with the monitor file that SB3's `make_vec_env` would give its first env."""
    check_env_settings(dict(env_kwargs))
    if ignored := sorted(monitor_kwargs.keys() - {"info_keywords"}):
        warn(f"monitor_kwargs' {', '.join(ignored)} has no effect on {env_id}, which takes only info_keywords.")
    monitor_path = None
    if monitor_dir is not None:
        Path(monitor_dir).mkdir(parents=True, exist_ok=True)
        monitor_path = str(Path(monitor_dir, "0"))
    keywords = monitor_kwargs.get("info_keywords", ())
    return make_vec_env(env_id, n_envs, seed, monitor_path=monitor_path, monitor_keywords=keywords, **env_kwargs)


def _wrapped(env: Any, wrappers: Sequence[Call]) -> Any:
    for call in wrappers:
        with blaming(f"Cannot apply the wrapper {getattr(call[0], '__name__', call[0])}"):
            env = sight.wrap(env, [call])
    return env


def _in_worker(make_env: Callable[[], gym.Env], env_id: str) -> gym.Env:
    with without_traceback(), blaming(f"Cannot build {env_id}"):
        env = make_env()
    ignore_stop_signals()
    return env


def subprocess_envs(env_id: str, makers: list[Callable[[], gym.Env]]) -> VecEnv:
    """A `SubprocVecEnv` that outlives signals, and must therefore be ended with `close_envs`."""
    check_memory(f"{len(makers):,} processes", len(makers) * _BYTES_A_PROCESS, "n_envs")
    earlier = set(multiprocessing.active_children())
    try:
        return SubprocVecEnv([partial(_in_worker, make_env, env_id) for make_env in makers])
    except BaseException as error:
        for worker in set(multiprocessing.active_children()) - earlier:
            worker.kill()
        if isinstance(error, EOFError | ConnectionError):
            raise InputError(f"A process that was to run {env_id} has ended, with the error above.") from None
        raise


def _unwrapped_envs(
    recipe: Recipe, n_envs: int, seed: int, env_kwargs: dict[str, Any], monitor_dir: Path | None, in_processes: bool
) -> VecEnv:
    if recipe.is_game and in_processes:
        warn(f"--vec-env subproc has no effect on {recipe.env_id}: piping its boards costs more than stepping them.")
        in_processes = False
    if recipe.is_game and not recipe.env_wrappers:  # a gymnasium wrapper needs an env of its own for each seat
        return make_batch(recipe.env_id, n_envs, seed, env_kwargs, monitor_dir, recipe.monitor_kwargs)
    vec_env_class: Any = partial(subprocess_envs, recipe.env_id) if in_processes else DummyVecEnv
    wrap = partial(_wrapped, wrappers=recipe.env_wrappers) if recipe.env_wrappers else None
    return env_util.make_vec_env(
        gym.spec(recipe.env_id).make,  # a worker's registry may lack the id
        n_envs,
        seed,
        monitor_dir=None if monitor_dir is None else str(monitor_dir),
        wrapper_class=partial(wrapped_with_mask, wrap=wrap),
        env_kwargs=env_kwargs,
        vec_env_cls=vec_env_class,
        monitor_kwargs=recipe.monitor_kwargs,
    )


def _normalized(env: VecEnv, settings: dict[str, Any]) -> VecEnv:
    if has_mask(env.observation_space):
        entries = sorted(env.observation_space.keys() - {"mask", "globals"})  # type: ignore[attr-defined]
        settings = {"norm_obs_keys": entries, **settings}
    with blaming("Cannot apply normalize"):
        normalizer = VecNormalize(env, **settings)
    if action_layout(env.action_space).is_grid:
        normalize_by_plane(normalizer)
    return normalizer


def make_envs(
    recipe: Recipe,
    n_envs: int,
    seed: int,
    env_kwargs: dict[str, Any],
    *,
    in_processes: bool,
    for_training: bool,
    monitor_dir: Path | None = None,
) -> VecEnv:
    """The caller ends them with `close_envs`."""
    with blaming(f"Cannot build {n_envs:,} of {recipe.env_id}"):
        bare = _unwrapped_envs(recipe, n_envs, seed, env_kwargs, monitor_dir, in_processes)
    try:
        env = _wrapped(bare, recipe.vec_env_wrappers)
        if not isinstance(env, VecEnv):
            raise InputError(f"vec_env_wrapper takes wrappers of a VecEnv, unlike {type(env).__name__}.")
        if recipe.normalize is not None:
            frozen = {} if for_training else {"norm_reward": False, "training": False}
            env = _normalized(env, recipe.normalize | frozen)
        env = MaskedAlgorithm._wrap_env(env)  # so that evaluation's images have the layout of training's
        if recipe.frame_stack is not None:
            with blaming("Cannot apply frame_stack"):
                env = with_stacked_frames(env, recipe.frame_stack)
    except BaseException:
        close_envs(bare)
        raise
    return env


def close_envs(env: VecEnv) -> None:
    with suppress(EOFError, ConnectionError):  # a worker has died
        env.close()
    if isinstance(env.unwrapped, SubprocVecEnv):
        for worker in env.unwrapped.processes:  # they ignore the SIGTERM with which Python would end them
            worker.kill()
