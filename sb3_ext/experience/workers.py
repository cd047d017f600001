"""Collectors in other processes, each with its share of the seats and a copy of the policy."""

import copy
import pickle
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch as th
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.distributed.workers import Workers
from sb3_ext.experience.collector import Collector, Orders
from sb3_ext.experience.env_copies import Moments, Statistics, shares_of
from sb3_ext.experience.env_part import EnvPart, MakeCollector, Weights, weights_of, write_to_monitor_file
from sb3_ext.experience.shared_pool import state_on_cpu
from sb3_ext.policies.base import NetworkPolicy


class Job(NamedTuple):
    version: int  # how many updates the weights have had
    weights: Weights
    statistics: Statistics | None
    orders: Orders


class Report(NamedTuple):
    """A worker's rollout. Of its `Account`, the ticks stay behind, since nothing replays them."""

    version: int
    orders: Orders
    first_row: int
    n_steps: int
    experience: Any
    episodes: list[dict[str, Any]]  # the infos of those that ended
    moments: list[Moments]  # of what it saw
    seconds: float


class Harvest(NamedTuple):
    """What came in for one update."""

    kept: list[Report]
    dropped: list[Report]  # too old to learn from
    seconds_waited: float
    figures: dict[str, float]


class _Worker(EnvPart):
    def __init__(
        self,
        make_collector: MakeCollector,
        policy: NetworkPolicy,
        first_row: int,
        build_env: Callable[[], VecEnv],
        pool: Any,
        seed: int,
    ) -> None:
        th.set_num_threads(1)
        set_random_seed(seed)
        super().__init__(make_collector, policy, first_row, build_env, seed)
        if self.collector.arena is not None:  # from here on it takes its own snapshots, at the same steps as the others
            for own in self.collector.arena.pools:
                own.restore(pool)

    def __call__(self, job: Job) -> bytes:
        started = time.perf_counter()
        self.take_weights(job.weights)
        rollout, account = self.play(job.orders, job.statistics)
        report = Report(
            job.version,
            job.orders,
            self.first_row,
            rollout.n_steps,
            self.collector.for_the_wire(rollout.experience),
            account.episodes,
            account.moments,
            time.perf_counter() - started,
        )
        return cloudpickle.dumps(report, protocol=5)


class RolloutWorkers:
    """An update takes as many rollouts as there are workers, from whichever are first.

    :param local: the learner's own collector, which plays nothing but has the policy, the pool and the normalisation
    """

    def __init__(self, local: Collector, make_collector: MakeCollector, count: int) -> None:
        self._local = local
        self._make_collector = make_collector
        self._shares = shares_of(local.env, count, "rollout_workers")
        self._workers = Workers(count, self._plan)
        self._version = 0
        self._n_dropped = 0

    def _plan(self, index: int) -> Callable[[], _Worker]:
        seed = int(np.random.randint(2**32 - 1, dtype=np.int64))
        # The memo leaves the optimiser out of the copy.
        policy = copy.deepcopy(self._local.policy, {id(self._local.policy.optimizer): None}).cpu()
        pool = None if self._local.arena is None else state_on_cpu(self._local.arena.pools[0])
        return partial(_Worker, self._make_collector, policy, *self._shares[index], pool, seed)

    def collect(self, orders: Orders, max_staleness: float) -> Harvest:
        job = Job(self._version, weights_of(self._local.policy), Statistics.of(self._local.env), orders)
        kept: list[Report] = []
        dropped: list[Report] = []
        sizes = []
        seconds_waited = 0.0
        while len(kept) < self._workers.count:
            if max_staleness or not kept or not self._workers.is_busy:
                self._workers.give_idle_ones(job)
            started = time.perf_counter()
            contents = self._workers.next_result()
            seconds_waited += time.perf_counter() - started
            if contents is None:
                continue
            report = pickle.loads(contents)
            self._take_in(report, job.statistics)
            sizes.append(len(contents))
            is_fresh = self._version - report.version <= max_staleness
            if is_fresh and orders.can_use(report.orders):
                kept.append(report)
            else:
                dropped.append(report)
        if max_staleness:  # they play on while the learner trains
            self._workers.give_idle_ones(job)

        staleness = [self._version - report.version for report in kept]
        self._n_dropped += len(dropped)
        self._version += 1
        figures = {
            "staleness": float(np.mean(staleness)),
            "max_staleness": max(staleness),
            "dropped": self._n_dropped,
            "replaced": self._workers.replaced,
            "rollout_kb": float(np.mean(sizes)) / 1000,
            "rollout_seconds": float(np.mean([report.seconds for report in kept + dropped])),
        }
        return Harvest(kept, dropped, seconds_waited, figures)

    def _take_in(self, report: Report, statistics: Statistics | None) -> None:
        """Even a rollout that is too old to learn from counts for the normalisation, the monitor file and the maps."""
        if statistics is not None:
            statistics.add(report.moments)
        write_to_monitor_file(self._local.env, report.episodes)
        if self._local.arena is not None:
            self._local.arena.record_matches(report.episodes)

    def close(self) -> None:
        self._workers.close()
