"""Data-parallel training, as the model sees it. Its own process is the first learner, and leads the others."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch as th

from sb3_ext.algorithms.learner import Learner, Update
from sb3_ext.algorithms.share import Kept, Playing, Seating, Share
from sb3_ext.core.packing import Packed
from sb3_ext.distributed.torchrun import team_of
from sb3_ext.experience.collector import Collector
from sb3_ext.experience.env_copies import Statistics, shares_of
from sb3_ext.experience.env_part import MakeCollector, weights_of, write_to_monitor_file
from sb3_ext.experience.shared_pool import PoolOwner
from sb3_ext.util.errors import blaming


class JointTick(NamedTuple):
    """One step of all the learners' seats."""

    n_decisions: int
    rewards: np.ndarray  # [n_envs]
    dones: np.ndarray  # [n_envs]
    infos: list[dict[str, Any]]  # empty but where an episode ended


class Learners:
    """Between its calls the other learners wait, so callbacks may evaluate, save or stop at any point.

    :param local: the model's own collector, which plays nothing but has the orders, the pool and the normalisation
    """

    def __init__(
        self, local: Collector, learner: Learner, make_collector: MakeCollector, kept: Kept, count: int
    ) -> None:
        self.local = local
        self.count = count
        self._learner = learner
        self._pool = None if local.arena is None else PoolOwner(local.arena.pools[0])
        self._playings: list[Playing] = []
        self._kept_names = list(kept)
        seeds = np.random.randint(2**32 - 1, size=count, dtype=np.int64).tolist()
        seating = Seating(make_collector, shares_of(local.env, count, "learners"), seeds, kept)
        self._first_rows = [first_row for first_row, _ in seating.parts]
        saved_learner = io.BytesIO()
        with blaming("learners need a policy that can be pickled"):
            th.save(learner, saved_learner, cloudpickle)  # unlike a plain pickle, this can be loaded on another GPU
        with ExitStack() as resources:
            self._team = team_of(count)
            resources.callback(self._team.dismiss)
            device = learner.policy.device
            self._team.hire(partial(Share.of_follower, seating, saved_learner.getvalue(), device, th.get_num_threads()))
            self.own = Share(seating, learner, self._team.group)
            resources.callback(self.own.close)
            self._resources = resources.pop_all()

    def _call(self, method: str, *args: Any) -> list[Any]:
        return self._team.call(methodcaller(method, *args), self.own)

    def play(self) -> float:
        """One rollout by each, under the model's orders. Returns how many seconds this process's games took."""
        statistics = Statistics.of(self.local.env)
        news = None if self._pool is None else self._pool.news()
        self._playings = self._call("play", self.local.orders, weights_of(self._learner.policy), statistics, news)
        if statistics is not None:
            for playing in self._playings:
                statistics.add(playing.account.moments)
        if self._pool is not None:
            self._pool.record([playing.outcomes for playing in self._playings])
        if self.local.arena is not None:
            self.local.arena.record_matches([info for each in self._playings for info in each.account.episodes])
        return self._playings[0].account.game_seconds

    def ticks(self) -> Iterator[JointTick]:
        """Those of the latest rollout. Each one's episodes go to the monitor file as it is given."""
        n_envs = self.local.env.num_envs
        parts = [playing.account.ticks for playing in self._playings]
        for index in range(max(map(len, parts))):  # where seats take turns, some parts need fewer
            n_decisions = 0
            rewards = np.zeros(n_envs, np.float32)
            dones = np.zeros(n_envs, bool)
            episodes: dict[int, dict[str, Any]] = {}
            for first_row, ticks in zip(self._first_rows, parts, strict=True):
                if index < len(ticks):
                    tick = ticks[index]
                    n_decisions += tick.n_decisions
                    rewards[first_row : first_row + len(tick.rewards)] = tick.rewards
                    episodes |= tick.episodes
            if episodes:
                dones[list(episodes)] = True
                write_to_monitor_file(self.local.env, list(episodes.values()))
            yield JointTick(n_decisions, rewards, dones, [episodes.get(row, {}) for row in range(n_envs)])

    def values_and_returns(self) -> tuple[np.ndarray, np.ndarray]:
        """Both [D], of the whole of the latest rollout."""
        values = np.concatenate([playing.values for playing in self._playings])
        returns = np.concatenate([playing.returns for playing in self._playings])
        return values, returns

    def update(self, settings: Any) -> Update:
        sizes = [len(playing.returns) for playing in self._playings]
        if not all(sizes):  # that learner would leave out phases that the others run
            return Update({}, 0)
        settings = replace(settings, **dict.fromkeys(self._kept_names))  # each has its own
        rates = [optimizer.param_groups[0]["lr"] for optimizer in self._learner.optimizers()]
        usual_size = self.local.orders.length.frequency * self.local.env.num_envs
        updates = self._call("update", settings, rates, sum(sizes), usual_size)
        figures = {
            name: float(np.mean([update.figures[name] for update in updates if name in update.figures]))
            for name in updates[0].figures
        }
        return Update(figures, updates[0].n_epochs)

    @property
    def is_in_step(self) -> bool:
        """False once a call has failed or been interrupted, after which the others cannot be asked anything."""
        return self._team.is_in_step

    def kept(self) -> Kept:
        """All the learners', joined, so that any number of learners can go on from them."""
        if not self._kept_names:
            return {}
        shares = self._call("kept")
        return {
            name: [Packed.concatenate(parts) for parts in zip(*(share[name] for share in shares), strict=True)]
            for name in self._kept_names
        }

    def close(self) -> None:
        self._resources.close()
