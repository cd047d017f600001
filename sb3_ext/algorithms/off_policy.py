"""What the algorithms with a replay buffer share."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv, RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.algorithms.settings import MOST_SAMPLES, MOST_STEPS_AHEAD, check_buffer_kwargs, count, number, optional
from sb3_ext.errors import InputError, as_count, check_choice
from sb3_ext.experience.replay_buffer import CompactReplayBuffer
from sb3_ext.networks.network import Network
from sb3_ext.preprocessing import Observation


def _as_train_freq(name: str, value: Any) -> TrainFreq:
    if isinstance(value, TrainFreq):
        return value
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    frequency, unit = value if is_pair else (value, "step")
    check_choice(f"unit of {name}", unit, ("step", "episode"))
    return TrainFreq(as_count(name, frequency), TrainFrequencyUnit(unit))


class MaskedOffPolicyAlgorithm(MaskedAlgorithm):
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
        n_steps, self.n_steps = self.n_steps, 1  # the parent would warn that it ignores them
        super()._build()
        self.n_steps = n_steps
        self.replay_buffer.pack = self._packed  # type: ignore[attr-defined]

    def _packed(self, observation: Observation) -> Observation:
        """With only what the network reads."""
        if type(self.policy.actor.network).pack is Network.pack:
            return observation
        entries = self.policy.actor.pack(observation).per_row
        return {"mask": observation["mask"], **{name: values.numpy() for name, values in entries.items()}}

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        return self.policy.predict(observation, state, episode_start, deterministic, action_masks)

    def _end_episodes(self, dones: np.ndarray, infos: list[dict], masks: np.ndarray) -> None:
        super()._end_episodes(dones, infos, masks)
        self._episode_num += int(dones.sum())

    def _follow_schedules(self) -> None:
        """Before each rollout."""

    def _after_tick(self, steps_before: int) -> None:
        """For what falls due by the count of steps."""

    def _log_if_due(self, episodes_before: int, log_interval: int | None) -> None:
        if log_interval and episodes_before // log_interval != self._episode_num // log_interval:
            self.dump_logs()

    def _play_rollout(self, env: VecEnv, callback: BaseCallback, train_freq: TrainFreq, log_interval: Any) -> bool:
        first_step, first_episode, goes_on = self.num_timesteps, self._episode_num, True
        while goes_on and should_collect_more_steps(
            train_freq, (self.num_timesteps - first_step) // env.num_envs, self._episode_num - first_episode
        ):
            steps, episodes = self.num_timesteps, self._episode_num
            goes_on = self._play_tick(env, callback)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._after_tick(steps)
            self._log_if_due(episodes, log_interval)
        return goes_on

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
        self.policy.set_training_mode(False)
        self._update_env(env, self.num_timesteps)
        self._rollout_progress = self._current_progress_remaining
        self._follow_schedules()
        callback.on_rollout_start()
        first_step, first_episode = self.num_timesteps, self._episode_num
        if goes_on := self._play_rollout(env, callback, train_freq, log_interval):
            callback.on_rollout_end()
        return RolloutReturn(self.num_timesteps - first_step, self._episode_num - first_episode, goes_on)

    def load_replay_buffer(self, *args: Any, **kwargs: Any) -> None:
        OffPolicyAlgorithm.load_replay_buffer(self, *args, **kwargs)  # type: ignore[arg-type]
        self.replay_buffer.drop_open_decisions(self.n_envs)  # type: ignore[attr-defined]
