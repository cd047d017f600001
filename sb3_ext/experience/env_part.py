"""Some of the learner's seats, played apart from its env: by a rollout worker, or by one of several learners."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, unwrap_vec_normalize, unwrap_vec_wrapper

from sb3_ext.experience.collector import Collector, Orders, Played, Rollout
from sb3_ext.experience.env_copies import Moments, Statistics
from sb3_ext.policies.base import NetworkPolicy

MakeCollector = Callable[[VecEnv, Any], Collector]  # from an env and a policy
Weights = dict[str, np.ndarray]
_EPISODE_KEYS = ("episode", "is_success", "match", "TimeLimit.truncated")


class Tick(NamedTuple):
    n_decisions: int
    rewards: np.ndarray  # [rows of the part]
    episodes: dict[int, dict[str, Any]]  # the infos of those that ended, by their rows in the whole env


class Account(NamedTuple):
    """What the learner's own env and logs need to know of a part's rollout."""

    ticks: list[Tick]
    moments: list[Moments]  # of what it saw
    game_seconds: float

    @property
    def episodes(self) -> list[dict[str, Any]]:
        return [info for tick in self.ticks for info in tick.episodes.values()]


def weights_of(policy: NetworkPolicy) -> Weights:
    return {name: values.cpu().numpy() for name, values in policy.state_dict().items()}


class EnvPart:
    def __init__(
        self,
        make_collector: MakeCollector,
        policy: NetworkPolicy,
        first_row: int,
        build_env: Callable[[], VecEnv],
        seed: int,
    ) -> None:
        env = build_env()
        env.seed(seed)
        self.collector = make_collector(env, policy)
        self.first_row = first_row

    def take_weights(self, weights: Weights) -> None:
        self.collector.policy.load_state_dict({name: th.tensor(values) for name, values in weights.items()})

    def play(self, orders: Orders, statistics: Statistics | None) -> tuple[Rollout, Account]:
        """One rollout, whose normalisation starts from the learner's."""
        collector = self.collector
        normalizer = unwrap_vec_normalize(collector.env)
        if statistics is not None and normalizer is not None:
            statistics.copy_to(normalizer)
        if collector.last_obs is None:
            collector.seat_learner(orders.step, orders.progress_remaining)
            collector.take_map_scores(orders)
            collector.begin(collector.env.reset())
        ticks = []
        seconds = []

        def note(played: Played) -> None:
            episodes = {}
            for row in np.flatnonzero(played.dones).tolist():
                info = played.infos[row]
                episodes[self.first_row + row] = {name: info[name] for name in _EPISODE_KEYS if name in info}
            ticks.append(Tick(played.n_decisions, played.rewards.copy(), episodes))
            seconds.append(played.seconds)

        collector.prepare(orders)
        rollout = collector.collect(lambda _: True, note)
        moments = [] if statistics is None or normalizer is None else statistics.seen_since(normalizer)
        return rollout, Account(ticks, moments, sum(seconds))


def write_to_monitor_file(env: VecEnv, episodes: list[dict[str, Any]]) -> None:
    """To that of the learner's own env, if it has one."""
    writer = None
    if isinstance(monitor := unwrap_vec_wrapper(env, VecMonitor), VecMonitor):
        writer = monitor.results_writer
    elif env.has_attr("results_writer"):
        writer = env.get_attr("results_writer", 0)[0]
    for info in episodes:
        if writer is not None and "episode" in info:
            writer.write_row(info["episode"])
