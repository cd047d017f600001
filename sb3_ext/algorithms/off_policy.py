"""What the algorithms with a replay buffer share."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.algorithms.settings import MOST_SAMPLES, MOST_STEPS_AHEAD, check_buffer_kwargs, count, number, optional
from sb3_ext.algorithms.with_workers import AlgorithmWithWorkers
from sb3_ext.experience.collector import Played, Rollout, kept_part
from sb3_ext.experience.replay_buffer import CompactReplayBuffer
from sb3_ext.util.errors import InputError, as_count, check_choice


def _as_train_freq(name: str, value: Any) -> TrainFreq:
    if isinstance(value, TrainFreq):
        return value
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    frequency, unit = value if is_pair else (value, "step")
    check_choice(f"unit of {name}", unit, ("step", "episode"))
    return TrainFreq(as_count(name, frequency), TrainFrequencyUnit(unit))


class MaskedOffPolicyAlgorithm(AlgorithmWithWorkers):
    """Comes before SB3's `OffPolicyAlgorithm`, or a subclass of it."""

    checks: ClassVar = {
        **MaskedAlgorithm.checks,
        "learning_starts": count(0),
        "batch_size": count(1, MOST_SAMPLES),
        "gradient_steps": count(-1, MOST_SAMPLES),
        "n_steps": count(1, MOST_STEPS_AHEAD),
        "train_freq": _as_train_freq,
        "max_grad_norm": optional(number()),
    }
    buffer_class: ClassVar[type[CompactReplayBuffer]] = CompactReplayBuffer
    buffer_size: int
    replay_buffer: Any
    replay_buffer_class: Any
    replay_buffer_kwargs: dict[str, Any]
    train_freq: Any
    n_steps: int

    @classmethod
    def _wrap_env(cls, env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if not isinstance(env.action_space, spaces.Discrete):
            raise InputError(
                f"{cls.__name__} needs Discrete actions, since it values each whole action; this env has "
                f"{env.action_space}. mppo, mppg, mppo_dna and mppo_lstm take MultiDiscrete and MultiDiscreteArray."
            )
        return MaskedAlgorithm._wrap_env(env, verbose, monitor_wrapper)

    def _build(self) -> None:
        self.buffer_size = as_count("buffer_size", self.buffer_size)
        self.optimize_memory_usage = False  # the buffer keeps each observation once in any case
        self.replay_buffer_class = self.replay_buffer_class or self.buffer_class
        if not issubclass(self.replay_buffer_class, self.buffer_class):
            raise InputError(f"replay_buffer_class must be {self.buffer_class.__name__} or a subclass of it.")
        check_buffer_kwargs("replay_buffer_kwargs", self.replay_buffer_kwargs, self.replay_buffer_class)
        n_steps = self.n_steps
        self.n_steps = 1  # the parent would warn that it ignores more
        super()._build()
        self.n_steps = n_steps
        self.replay_buffer.pack = partial(kept_part, self.policy.actor)

    def _note_episodes(self, infos: list[dict[str, Any]], dones: np.ndarray) -> None:
        super()._note_episodes(infos, dones)
        self._episode_num += int(dones.sum())

    def _on_recorded(self, played: Played) -> None:
        episodes_before = self._episode_num
        super()._on_recorded(played)
        self._steps_before_tick = self.num_timesteps - played.n_decisions
        self._follow_progress(episodes_before)

    def _collect_from_workers(self, callback: BaseCallback) -> Rollout:
        episodes_before = self._episode_num
        rollout = super()._collect_from_workers(callback)
        self._follow_progress(episodes_before)
        return rollout

    def _follow_progress(self, episodes_before: int) -> None:
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        self._on_step()  # type: ignore[attr-defined]
        interval = self._log_interval
        if interval and episodes_before // interval != self._episode_num // interval:
            self.dump_logs()

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: Any = None,
        log_interval: int | None = None,
        **_: Any,
    ) -> RolloutReturn:
        """Step the env until its seats have made `train_freq` decisions each on average, or ended so many episodes."""
        self._log_interval = log_interval
        callback.update_locals(locals())
        rollout = self._collect(env, callback, train_freq)
        return RolloutReturn(rollout.n_steps, rollout.n_episodes, rollout.is_whole)

    def load_replay_buffer(self, *args: Any, **kwargs: Any) -> None:
        OffPolicyAlgorithm.load_replay_buffer(self, *args, **kwargs)  # type: ignore[arg-type]
        self.replay_buffer.drop_open_decisions(self.n_envs)
        self.replay_buffer.pack = partial(kept_part, self.policy.actor)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_log_interval", "_steps_before_tick"]
