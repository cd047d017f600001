"""The `rollout_workers` setting: a model's rollouts come from collectors on Ray."""

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext.algorithms.base import MaskedAlgorithm, steps_by_tick
from sb3_ext.experience.collector import Rollout
from sb3_ext.experience.env_copies import shares_of
from sb3_ext.experience.env_part import MakeCollector
from sb3_ext.experience.workers import Report, RolloutWorkers


class AlgorithmWithWorkers(MaskedAlgorithm):
    """The workers start with the first rollout of `learn`, and end with it."""

    rollout_workers = 0
    max_staleness: float = 0
    _workers: RolloutWorkers | None = None

    def _collector_for_workers(self) -> MakeCollector:
        raise NotImplementedError

    def _take_reports(self, reports: list[Report]) -> None:
        raise NotImplementedError

    def check_workers(self) -> None:
        if self.rollout_workers and self.env is not None:
            shares_of(self.env, self.rollout_workers, "rollout_workers")

    def _start_workers(self) -> RolloutWorkers:
        return RolloutWorkers(self._collector, self._collector_for_workers(), self.rollout_workers)

    def _dismiss_workers(self) -> None:
        if self._workers is not None:
            self._workers.close()
        self._workers = None

    def _end_learning(self) -> None:
        self._dismiss_workers()
        super()._end_learning()

    def _play_rollout(self, callback: BaseCallback) -> Rollout:
        if self.rollout_workers:
            return self._collect_from_workers(callback)
        return super()._play_rollout(callback)

    def _collect_from_workers(self, callback: BaseCallback) -> Rollout:
        self._workers = self._workers or self._start_workers()
        orders = self._collector.orders
        harvest = self._workers.collect(orders, self.max_staleness)
        self._game_seconds += harvest.seconds_waited
        for name, figure in harvest.figures.items():
            self.logger.record(f"workers/{name}", figure)
        episodes = [info for report in harvest.kept + harvest.dropped for info in report.episodes]
        self._note_episodes(episodes, np.ones(len(episodes), bool))
        self._take_reports(harvest.kept)
        n_dropped = sum(report.n_steps for report in harvest.dropped)
        n_kept = sum(report.n_steps for report in harvest.kept)
        self.num_timesteps += n_dropped
        goes_on = True
        for n_steps in steps_by_tick(n_kept, orders.length.frequency):
            self._count_steps(n_steps)
            if not (goes_on := callback.on_step()):
                break
        return Rollout(n_kept + n_dropped, len(episodes), goes_on, None)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_workers"]
