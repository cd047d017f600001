"""Masked Quantile Regression DQN (arXiv:1710.10044)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from sb3_contrib import QRDQN
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, TrainFreq
from stable_baselines3.common.utils import LinearSchedule, polyak_update
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, is_vecenv_wrapped

from sb3_ext.algorithms.learner import Learner, Losses, Phase, Settings
from sb3_ext.algorithms.maths import quantile_loss
from sb3_ext.algorithms.off_policy import MaskedOffPolicyAlgorithm
from sb3_ext.algorithms.settings import count, number
from sb3_ext.experience.collector import Orders
from sb3_ext.experience.quantile_collector import QuantileCollector, epsilon_greedy
from sb3_ext.experience.replay_buffer import CompactReplayBuffer, Transitions
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.policies.quantile import QuantilePolicy, best_legal
from sb3_ext.util.errors import InputError, as_count, as_mapping

_EXPLORATION = ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction")


def _of_actions(quantiles: th.Tensor, actions: th.Tensor) -> th.Tensor:
    """[B, Q] from [B, Q, A] and [B]."""
    return quantiles.gather(2, actions[:, None, None].expand(-1, quantiles.shape[1], 1))[..., 0]


@dataclass(frozen=True, kw_only=True)
class QuantileSettings(Settings):
    gradient_steps: int
    batch_size: int
    normalizer: VecNormalize | None  # under whose latest statistics transitions are replayed


class QuantileLearner(Learner[QuantileSettings]):
    settings_class = QuantileSettings
    policy: QuantilePolicy

    def phases(self, buffer: CompactReplayBuffer) -> Iterator[Phase]:
        settings = self.settings

        def minibatches() -> Iterator[Transitions]:
            return (buffer.sample(settings.batch_size, settings.normalizer) for _ in range(settings.gradient_steps))

        yield Phase(self.losses, self.policy.optimizer, minibatches)

    @th.no_grad()
    def target_quantiles(self, transitions: Transitions) -> th.Tensor:
        """[B, Q]"""
        quantiles = self.policy.quantile_net_target(transitions.next_observations)
        best = best_legal(quantiles, transitions.next_observations.per_cell["mask"])
        return transitions.rewards[:, None] + transitions.discounts[:, None] * _of_actions(quantiles, best)

    def losses(self, transitions: Transitions) -> Losses:
        quantiles = _of_actions(self.policy.quantile_net(transitions.observations), transitions.actions)
        return {"loss": quantile_loss(quantiles, self.target_quantiles(transitions))}


class MQRDQN(MaskedOffPolicyAlgorithm, QRDQN):  # type: ignore[misc]
    """QR-DQN whose warm-up, exploration, greedy choice and target all keep to the mask.

    It takes `QRDQN`'s arguments, which count decisions; `gamma` may be a schedule too.

    :param discount_per: whether a seat that waits is discounted for each "tick", or once a "decision"
    """

    algo_name = "mqrdqn"
    trains_critic = False
    learner_class = QuantileLearner
    checks: ClassVar = {
        **MaskedOffPolicyAlgorithm.checks,
        **dict.fromkeys(("tau", *_EXPLORATION), number(1)),
        "target_update_interval": count(),
    }
    search_space: ClassVar = {
        **MaskedOffPolicyAlgorithm.search_space,
        "batch_size": [32, 64, 128, 256],
        "n_steps": {"int": [1, 5]},
        "target_update_interval": [250, 1000, 4000, 16_000],
        "exploration_fraction": {"uniform": [0.02, 0.5]},
        "exploration_final_eps": {"uniform": [0.01, 0.15]},
    }
    policy: QuantilePolicy
    replay_buffer: CompactReplayBuffer

    def __init__(
        self,
        policy: str | type[MaskedPolicy] | type[QuantilePolicy],
        env: GymEnv | str,
        *args: Any,
        discount_per: str = "tick",
        policy_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.discount_per = discount_per
        policy_kwargs = as_mapping("policy_kwargs", policy_kwargs)
        if not (isinstance(policy, type) and issubclass(policy, QuantilePolicy)):
            policy_kwargs["network_class"] = self._policy_class(policy).network_for(policy_kwargs)
            policy = QuantilePolicy
        if "batch_size" in kwargs:  # the parent divides by it
            kwargs["batch_size"] = as_count("batch_size", kwargs["batch_size"])
        if "optimizer_kwargs" in policy_kwargs:  # or the parent would replace them
            policy_kwargs.setdefault("optimizer_class", th.optim.Adam)
        super().__init__(policy, env, *args, policy_kwargs=policy_kwargs, **kwargs)  # type: ignore[misc]

    def _take_up(self, name: str) -> None:
        super()._take_up(name)
        if name in _EXPLORATION:
            self.exploration_schedule = LinearSchedule(*(getattr(self, each) for each in _EXPLORATION))

    def _new_collector(self, env: VecEnv) -> QuantileCollector:
        return QuantileCollector(env, self.policy, self.replay_buffer)

    def _adopt(self, env: VecEnv) -> None:
        super()._adopt(env)
        self._collector.buffer = self.replay_buffer  # it may have been loaded since
        stacks = self.preprocessing.n_frames > 1 or is_vecenv_wrapped(env, VecFrameStack)
        if stacks and self.preprocessing.mean_and_std:
            raise InputError("MQRDQN normalises what it replays anew, which it cannot do under frame_stack. Drop one.")

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
        *,
        simulations: int | None = None,
        env: VecEnv | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The best legal action; unless `deterministic`, a random legal one at the exploration rate."""
        if deterministic or simulations:
            return super().predict(
                observation, state, episode_start, True, action_masks, simulations=simulations, env=env
            )
        self.policy.set_training_mode(False)
        batch, is_batch = self.policy.as_batch(observation, action_masks)
        actions = epsilon_greedy(self.policy.actor, batch, self.exploration_rate)
        return (actions if is_batch else actions.squeeze(axis=0)).astype(self.action_space.dtype), state

    def _orders(self, length: TrainFreq, use_masking: bool) -> Orders:
        self._collector.buffer = self.replay_buffer
        self.replay_buffer.n_steps = self.n_steps
        self._follow_exploration()
        return super()._orders(length, use_masking)

    def _follow_exploration(self) -> None:
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        is_warming_up = self.num_timesteps < self.learning_starts
        self._collector.exploration_rate = 1 if is_warming_up else self.exploration_rate

    def _on_step(self) -> None:
        self._follow_exploration()
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        interval = self.target_update_interval
        if self._steps_before_tick // interval != self.num_timesteps // interval:
            polyak_update(self.quantile_net.parameters(), self.quantile_net_target.parameters(), self.tau)
            polyak_update(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if not self.replay_buffer.can_sample():
            return
        given = {"gradient_steps": gradient_steps, "batch_size": batch_size, "normalizer": self._vec_normalize_env}
        self._update(self.replay_buffer, self._settings(**given))
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 100,
        tb_log_name: str = "MQRDQN",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """`log_interval` counts episodes."""
        super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)
        self._end_learning()
        return self

    def resume_state(self) -> dict[str, Any]:
        return {"replay_buffer": self.replay_buffer}
