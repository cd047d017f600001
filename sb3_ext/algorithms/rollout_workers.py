"""Rollouts played elsewhere, by copies of the model.

A copy's `play_share` plays one, and the learner's `take_shares` gets the results, each with its worker's first row.
"""

import copy
import io
import pickle
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, unwrap_vec_wrapper

from sb3_ext.algorithms.env_copies import all_moments, env_builder, moments_between
from sb3_ext.distributed.workers import Workers
from sb3_ext.errors import InputError

_COUNTERS = ("num_timesteps", "_total_timesteps", "_current_progress_remaining", "cloned_steps")
_EPISODE_KEYS = ("episode", "is_success", "match")


class Order(NamedTuple):
    version: int  # how many updates the weights have had
    weights: dict[str, np.ndarray]
    attributes: dict[str, Any]  # of the model
    moments: list[Any]
    use_masking: bool


class Rollout(NamedTuple):
    version: int
    is_cloned: bool
    n_steps: int
    share: tuple[int, Any]
    episodes: list[dict[str, Any]]  # the infos of those that ended
    moments: list[tuple[np.ndarray, np.ndarray, float]]  # of what it saw
    seconds: float


class _EpisodeRecorder(BaseCallback):
    episodes: list[dict[str, Any]]

    def _on_step(self) -> bool:
        ended = (self.locals["infos"][seat] for seat in np.flatnonzero(self.locals["dones"]))
        self.episodes += [{name: info[name] for name in _EPISODE_KEYS if name in info} for info in ended]
        return True


class _Worker:
    def __init__(
        self, algorithm: Any, saved: bytes, first_row: int, build_env: Callable[[], VecEnv], pool: Any, seed: int
    ) -> None:
        th.set_num_threads(1)
        self.first_row = first_row
        quiet = {"verbose": 0, "tensorboard_log": None, "rollout_workers": 0}
        self.model = algorithm.load(io.BytesIO(saved), build_env(), "cpu", seed=seed, **quiet)
        if pool is not None:  # from here on it takes its own snapshots, at the same steps as all the others
            self.model._arena.pools[0].restore(pool)
        self.recorder = _EpisodeRecorder()

    def __call__(self, order: Order) -> bytes:
        model = self.model
        model.policy.load_state_dict({name: th.tensor(values) for name, values in order.weights.items()})
        moments = all_moments(model.get_vec_normalize_env())
        for own, learners in zip(moments, order.moments, strict=True):
            own.__class__, own.__dict__ = type(learners), copy.deepcopy(vars(learners))  # a board's are by plane
        if model._last_obs is None:
            model._setup_learn(0, self.recorder, False)
        vars(model).update(order.attributes)
        started, first_step, self.recorder.episodes = time.perf_counter(), model.num_timesteps, []
        played = model.play_share(self.recorder, order.use_masking)
        rollout = Rollout(
            order.version,
            model._rollout_is_cloned,
            model.num_timesteps - first_step,
            (self.first_row, played),
            self.recorder.episodes,
            [moments_between(*pair) for pair in zip(order.moments, moments, strict=True)],
            time.perf_counter() - started,
        )
        return pickle.dumps(rollout, protocol=5)


def builders_for(model: Any) -> list[tuple[int, Callable[[], VecEnv]]]:
    """Each worker's first row, and what builds its share of the env."""
    if (count := model.rollout_workers) > model.n_envs:
        raise InputError(f"{count} rollout_workers share the n_envs seats, and there are only {model.n_envs}.")
    starts = [index * model.n_envs // count for index in range(count + 1)]
    return [(start, env_builder(model.env, range(start, stop))) for start, stop in pairwise(starts)]


class RolloutWorkers:
    """Shares out the model's seats. An update takes as many rollouts as there are workers, from whichever are first."""

    def __init__(self, model: Any) -> None:
        self.model, self._builders, count = model, builders_for(model), model.rollout_workers
        self._workers, self._version, self._dropped = Workers(count, self._plan), 0, 0

    def _plan(self, index: int) -> Callable[[], _Worker]:
        model, seed = self.model, int(np.random.randint(2**32 - 1, dtype=np.int64))
        model.save(file := io.BytesIO())
        pool = model._arena.pools[0].state() if model.env_id else None
        return partial(_Worker, type(model), file.getvalue(), *self._builders[index], pool, seed)

    def _order(self, use_masking: bool) -> Order:
        model = self.model
        weights = {name: values.cpu().numpy() for name, values in model.policy.state_dict().items()}
        attributes = {name: getattr(model, name) for name in (*_COUNTERS, *model.schedules)}
        return Order(self._version, weights, attributes, all_moments(model.get_vec_normalize_env()), use_masking)

    def collect(self, callback: BaseCallback, n_ticks: int, use_masking: bool = True) -> bool:
        """Fill the model's buffer. Returns whether training should go on."""
        model, order, kept = self.model, self._order(use_masking), list[Rollout]()
        while len(kept) < self._workers.count:
            if model.max_staleness or not kept or not self._workers.is_busy:
                self._workers.give_idle_ones(order)
            started = time.perf_counter()
            contents = self._workers.next_result()
            model._game_seconds += time.perf_counter() - started
            if contents is None:
                continue
            rollout = pickle.loads(contents)
            self._take_in(rollout, len(contents))
            if self._version - rollout.version <= model.max_staleness and rollout.is_cloned == model._rollout_is_cloned:
                kept.append(rollout)
            else:
                self._dropped += 1
                model.num_timesteps += rollout.n_steps
        if model.max_staleness:  # they play on while the learner trains
            self._workers.give_idle_ones(order)

        model.take_shares([rollout.share for rollout in kept])
        staleness = [self._version - rollout.version for rollout in kept]
        figures = {"staleness": np.mean(staleness), "max_staleness": max(staleness), "dropped": self._dropped}
        for name, figure in (figures | {"replaced": self._workers.replaced}).items():
            model.logger.record(f"workers/{name}", figure)
        self._version += 1
        return self._count_steps(sum(rollout.n_steps for rollout in kept), n_ticks, callback)

    def _take_in(self, rollout: Rollout, n_bytes: int) -> None:
        """Even a rollout that is too old to learn from has its episodes logged."""
        model = self.model
        for moments, seen in zip(all_moments(model.get_vec_normalize_env()), rollout.moments, strict=True):
            moments.update_from_moments(*seen)
        model._update_info_buffer(rollout.episodes, np.ones(len(rollout.episodes), bool))
        model._match_log.add(rollout.episodes)
        model._episode_num += len(rollout.episodes)
        if (writer := _results_writer(model.env)) is not None:
            for episode in (info["episode"] for info in rollout.episodes if "episode" in info):
                writer.write_row(episode)
        model.logger.record_mean("workers/rollout_kb", n_bytes / 1000)
        model.logger.record_mean("workers/rollout_seconds", rollout.seconds)

    def _count_steps(self, n_steps: int, n_ticks: int, callback: BaseCallback) -> bool:
        """In so many ticks, since callbacks time themselves by their calls."""
        model = self.model
        model.cloned_steps += n_steps * model._rollout_is_cloned
        for share in np.diff(np.linspace(0, n_steps, n_ticks + 1).round()):
            model.num_timesteps += int(share)
            if not callback.on_step():
                return False
        return True

    def close(self) -> None:
        self._workers.close()


def _results_writer(env: VecEnv) -> Any:
    """That of the learner's monitor file, if it has one."""
    if isinstance(monitor := unwrap_vec_wrapper(env, VecMonitor), VecMonitor):
        return monitor.results_writer
    return env.get_attr("results_writer", 0)[0] if env.has_attr("results_writer") else None
