"""The `learners` setting: where a model's rollouts and updates go when several processes share them."""

from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.learner import Update
from sb3_ext.algorithms.learners import Learners
from sb3_ext.algorithms.with_workers import AlgorithmWithWorkers
from sb3_ext.distributed.torchrun import take_place
from sb3_ext.experience.collector import Rollout
from sb3_ext.experience.env_copies import shares_of
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer
from sb3_ext.util.errors import InputError, warn

MOST_LEARNERS = 1024


class DataParallelAlgorithm(AlgorithmWithWorkers):
    """The other learners start with the first rollout of `learn`, and end with it."""

    #: The attributes that hold decisions from one update to the next. Each learner keeps its own rows of them.
    kept_names: ClassVar[tuple[str, ...]] = ()
    learners = 1  # checkpoints leave it out, so that a loaded model starts no process unasked
    rollout_buffer: CompactRolloutBuffer
    _learners: Learners | None = None
    _own_buffer: CompactRolloutBuffer | None = None  # while `rollout_buffer` is the first learner's
    _advantages_played: np.ndarray | None = None

    def _check_learners(self, env: VecEnv) -> None:
        if self.learners == 1:
            return
        if self.rollout_workers:
            raise InputError("learners and rollout_workers cannot be used together: each learner plays its own games.")
        totals = {name: size for name, size in vars(self).items() if name.endswith("batch_size")}
        for name, total in {"n_envs": env.num_envs, **totals}.items():
            if total is not None and total < self.learners:
                raise InputError(f"{name} is a total over the {self.learners} learners, so it cannot be {total}.")

    def _adopt(self, env: VecEnv) -> None:
        self._check_learners(env)
        super()._adopt(env)

    def check_workers(self) -> None:
        super().check_workers()
        if self.learners > 1 and self.env is not None:
            shares_of(self.env, self.learners, "learners")

    def _setup_learn(self, *args: Any) -> tuple[int, BaseCallback]:
        take_place(self.learners)
        return super()._setup_learn(*args)

    def _start_learners(self) -> Learners:
        self._check_learners(self._collector.env)
        kept = {name: getattr(self, name) for name in self.kept_names}
        learners = Learners(self._collector, self._learner, self._collector_for_workers(), kept, self.learners)
        for name in self.kept_names:
            setattr(self, name, [])
        self._own_buffer = self.rollout_buffer
        self.rollout_buffer = learners.own.buffer
        return learners

    def _dismiss_learners(self) -> None:
        learners = self._learners
        if learners is None:
            return
        assert self._own_buffer is not None
        self._learners = None
        self.rollout_buffer = self._collector.buffer = self._own_buffer
        try:
            if learners.is_in_step:
                for name, batches in learners.kept().items():
                    setattr(self, name, batches)
        finally:
            learners.close()

    def _end_learning(self) -> None:
        super()._end_learning()
        self._dismiss_learners()

    def _play_rollout(self, callback: BaseCallback) -> Rollout:
        learners = self._learners
        if learners is not None and (learners.count != self.learners or learners.local is not self._collector):
            self._dismiss_learners()  # a callback has assigned `learners`, the policy or the env
            self._collector.prepare(self._collector.orders)
        if self.learners == 1:
            return super()._play_rollout(callback)
        self._learners = self._learners or self._start_learners()
        self._game_seconds += self._learners.play()
        self._advantages_played = self.rollout_buffer.advantages.copy()
        return self._replay_ticks(self._learners, callback)

    def _replay_ticks(self, learners: Learners, callback: BaseCallback) -> Rollout:
        """So that callbacks come at the steps where they would with one learner, and see every seat's episodes."""
        n_steps = 0
        n_episodes = 0
        for index, tick in enumerate(learners.ticks()):
            self._count_steps(tick.n_decisions)
            n_steps += tick.n_decisions
            callback.update_locals(
                {"rewards": tick.rewards, "dones": tick.dones, "infos": tick.infos, "n_steps": index}
            )
            goes_on = callback.on_step()
            if tick.dones.any():
                n_episodes += int(tick.dones.sum())
                self._note_episodes(tick.infos, tick.dones)
            if not goes_on:
                return Rollout(n_steps, n_episodes, False, None)
        return Rollout(n_steps, n_episodes, True, None)

    def _run_learner(self, buffer: Any, settings: Any) -> Update:
        if self._learners is None:
            return super()._run_learner(buffer, settings)
        if not np.array_equal(self._advantages_played, buffer.advantages, equal_nan=True):  # type: ignore[arg-type]
            warn("With several learners, a change to rollout_buffer reaches only the first one's part of the rollout.")
        return self._learners.update(settings)

    def _values_and_returns(self) -> tuple[np.ndarray, np.ndarray]:
        """Both [D], of the whole of the latest rollout."""
        if self._learners is None:
            return self.rollout_buffer.values, self.rollout_buffer.returns
        return self._learners.values_and_returns()

    def resume_state(self) -> dict[str, Any]:
        if self._learners is not None:
            return self._learners.kept()
        return {name: getattr(self, name) for name in self.kept_names}

    def _excluded_save_params(self) -> list[str]:
        ours = ("learners", "_learners", "_own_buffer", "_advantages_played")
        return [*super()._excluded_save_params(), *ours, *self.kept_names]
