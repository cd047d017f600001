"""What each of several learners holds and does: some of the seats, a copy of the learner, and its part of each step."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.utils import set_random_seed, update_learning_rate
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.gradient import Peers
from sb3_ext.algorithms.learner import Learner, Update
from sb3_ext.algorithms.shared_rollout import SharedRollout
from sb3_ext.core.packing import Packed
from sb3_ext.distributed.group import Group
from sb3_ext.distributed.torchrun import local_rank
from sb3_ext.experience.collector import Orders
from sb3_ext.experience.env_copies import Statistics
from sb3_ext.experience.env_part import Account, EnvPart, MakeCollector, Weights
from sb3_ext.experience.shared_pool import Outcomes, PoolCopy, PoolNews

#: Decisions that outlast an update, such as PPG's auxiliary buffer, by the names of the settings that hold them.
Kept = dict[str, list[Packed]]


class Seating(NamedTuple):
    """Each list has an entry for each learner."""

    make_collector: MakeCollector
    parts: list[tuple[int, Callable[[], VecEnv]]]  # the first row, and what builds the part of the env
    seeds: list[int]
    kept: Kept  # whole: each learner takes its own rows


class Playing(NamedTuple):
    """What a share tells the leader after a rollout."""

    account: Account
    outcomes: Outcomes
    values: np.ndarray  # [D] of its settled decisions
    returns: np.ndarray  # [D]


class _GroupPeers(Peers):
    def __init__(self, group: Group) -> None:
        self.count = group.count
        self._group = group

    def add_up(self, values: th.Tensor) -> None:
        self._group.add_up(values)


class Share:
    def __init__(self, seating: Seating, learner: Learner, group: Group) -> None:
        self._is_leader = group.rank == 0
        self._learner = learner
        policy = learner.policy
        self._part = EnvPart(seating.make_collector, policy, *seating.parts[group.rank], seating.seeds[group.rank])
        collector: Any = self._part.collector
        self.buffer = collector.buffer
        self.buffer.device = policy.device
        self._pool = PoolCopy([] if collector.arena is None else collector.arena.pools, policy.device)
        self._kept = {
            name: [batch.select(np.arange(group.rank, batch.n_rows, group.count)) for batch in batches]
            for name, batches in seating.kept.items()
        }
        learner.peers = _GroupPeers(group)

    @classmethod
    def of_follower(
        cls, seating: Seating, saved_learner: bytes, device: th.device, n_threads: int, group: Group
    ) -> "Share":
        """:param device: the leader's. The other learners of a machine take its GPUs in turn from there."""
        th.set_num_threads(n_threads)
        set_random_seed(seating.seeds[group.rank])
        places = {}
        if device.type == "cuda":
            index = (device.index + local_rank(group)) % th.cuda.device_count()
            th.cuda.set_device(index)
            places[str(device)] = f"cuda:{index}"
        return cls(seating, th.load(io.BytesIO(saved_learner), places, weights_only=False), group)

    def play(self, orders: Orders, weights: Weights, statistics: Statistics | None, news: PoolNews | None) -> Playing:
        if not self._is_leader:  # a callback may have changed them, and batch norm's statistics are in no gradient
            self._part.take_weights(weights)
        if news is not None:
            self._pool.take(news)
        _, account = self._part.play(orders, statistics)
        return Playing(account, self._pool.outcomes(), self.buffer.values, self.buffer.returns)

    def update(self, settings: Any, rates: list[float], n_decisions: int, usual_size: int) -> Update:
        for optimizer, rate in zip(self._learner.optimizers(), rates, strict=True):
            update_learning_rate(optimizer, rate)
        settings = replace(settings, **self._kept)
        rollout = SharedRollout(self.buffer, self._learner.peers, settings, n_decisions, usual_size)
        with self._learner.register_forward_hook(lambda _, __, losses: rollout.weighted(losses)):
            return self._learner.update(rollout, rollout.settings)

    def kept(self) -> Kept:
        return self._kept

    def close(self) -> None:
        self._learner.peers = Peers()
        self._part.collector.env.close()
