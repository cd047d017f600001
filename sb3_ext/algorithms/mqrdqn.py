"""Masked Quantile Regression DQN (arXiv:1710.10044)."""

from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from sb3_contrib import QRDQN
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import LinearSchedule, polyak_update
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, is_vecenv_wrapped

from sb3_ext.algorithms.maths import quantile_loss
from sb3_ext.algorithms.off_policy import MaskedOffPolicyAlgorithm
from sb3_ext.algorithms.settings import count, number
from sb3_ext.errors import InputError, as_count, as_mapping
from sb3_ext.experience.replay_buffer import CompactReplayBuffer, Transitions, through
from sb3_ext.layout import has_decision, sample_legal
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.policies.quantile import QuantilePolicy, best_legal
from sb3_ext.preprocessing import Observation

_EXPLORATION = ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction")


class MQRDQN(MaskedOffPolicyAlgorithm, QRDQN):  # type: ignore[misc]
    """QR-DQN whose warm-up, exploration, greedy choice and target all keep to the mask.

    It takes `QRDQN`'s arguments, which count decisions; `gamma` may be a schedule too.

    :param discount_per: whether a seat that waits is discounted for each "tick", or once a "decision"
    """

    algo_name = "mqrdqn"
    checks: ClassVar = {
        **MaskedOffPolicyAlgorithm.checks,
        **dict.fromkeys(("tau", *_EXPLORATION), number(1)),
        "target_update_interval": count(),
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
        self.discount_per, policy_kwargs = discount_per, as_mapping("policy_kwargs", policy_kwargs)
        if not (isinstance(policy, type) and issubclass(policy, QuantilePolicy)):
            policy, policy_kwargs["network_class"] = QuantilePolicy, self._policy_class(policy).network_class
        if "batch_size" in kwargs:  # the parent divides by it
            kwargs["batch_size"] = as_count("batch_size", kwargs["batch_size"])
        if "optimizer_kwargs" in policy_kwargs:  # or the parent would replace them
            policy_kwargs.setdefault("optimizer_class", th.optim.Adam)
        super().__init__(policy, env, *args, policy_kwargs=policy_kwargs, **kwargs)  # type: ignore[misc]

    def _take_up(self, name: str) -> None:
        super()._take_up(name)
        if name in _EXPLORATION:
            self.exploration_schedule = LinearSchedule(*(getattr(self, each) for each in _EXPLORATION))

    def _adopt(self, env: VecEnv) -> None:
        super()._adopt(env)
        stacks = self.preprocessing.n_frames > 1 or is_vecenv_wrapped(env, VecFrameStack)
        if stacks and self.preprocessing.mean_and_std:
            raise InputError("MQRDQN normalises what it replays anew, which it cannot do under frame_stack. Drop one.")

    # Acting

    def _explore(self, observation: Observation, rate: float) -> np.ndarray:
        """Epsilon-greedy actions [B]; each row tosses its own coin."""
        mask = observation["mask"]
        explores = np.random.random(len(mask)) < rate
        if not explores.any():
            return self.policy.actor.act(observation)[:, 0]
        actions = sample_legal(self.policy.actor.layout, mask, np.random)[:, 0]  # type: ignore[arg-type]
        if not explores.all():
            actions[~explores] = self.policy.actor.act({name: x[~explores] for name, x in observation.items()})[:, 0]
        return actions

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The best legal action; unless `deterministic`, a random legal one at the exploration rate."""
        if deterministic:
            return super().predict(observation, state, episode_start, True, action_masks)
        self.policy.set_training_mode(False)
        batch, is_batch = self.policy.as_batch(observation, action_masks)
        actions = self._explore(batch, self.exploration_rate)
        return (actions if is_batch else actions.squeeze(axis=0)).astype(self.action_space.dtype), state

    def _forget_episodes(self) -> None:
        self.replay_buffer.drop_open_decisions(self.n_envs)

    def _decide(self, env: VecEnv, observation: Observation) -> tuple[np.ndarray, int]:
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        packed = self._packed(observation)
        actions = self._explore(packed, 1 if self.num_timesteps < self.learning_starts else self.exploration_rate)
        if (normalizer := self._vec_normalize_env) is not None and self.preprocessing.mean_and_std:
            packed = through(lambda _: normalizer.get_original_obs(), observation, self.observation_space)
            packed["mask"] = observation["mask"]
        if len(seats := np.flatnonzero(has_decision(packed["mask"]))):
            self.replay_buffer.add_decisions(seats, {name: x[seats] for name, x in packed.items()}, actions[seats])
        return actions, len(seats)

    def _record_tick(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict]) -> None:
        normalizer = self._vec_normalize_env
        self.replay_buffer.add_rewards(rewards if normalizer is None else normalizer.get_original_reward())

    def _record_ends(self, seats: np.ndarray, cut_short: np.ndarray, last: Observation) -> None:
        if len(cut_short):
            if self._vec_normalize_env is not None:
                last = through(self._vec_normalize_env.unnormalize_obs, last, self.observation_space)
            self.replay_buffer.cut_short(cut_short, self._packed(last))
        self.replay_buffer.close_decisions(seats)

    def _follow_schedules(self) -> None:
        self.replay_buffer.gamma, self.replay_buffer.n_steps = self._scheduled(self.gamma), self.n_steps
        self.replay_buffer.discount_ticks = self.discount_per == "tick"

    def _after_tick(self, steps_before: int) -> None:
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        if steps_before // self.target_update_interval != self.num_timesteps // self.target_update_interval:
            polyak_update(self.quantile_net.parameters(), self.quantile_net_target.parameters(), self.tau)
            polyak_update(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)

    # Learning

    @th.no_grad()
    def target_quantiles(self, transitions: Transitions) -> th.Tensor:
        """[B, Q]"""
        quantiles = self.quantile_net_target(transitions.next_observations)
        best = best_legal(quantiles, transitions.next_observations.per_cell["mask"])
        return transitions.rewards[:, None] + transitions.discounts[:, None] * _of_actions(quantiles, best)

    def loss(self, transitions: Transitions) -> th.Tensor:
        quantiles = _of_actions(self.quantile_net(transitions.observations), transitions.actions)
        return quantile_loss(quantiles, self.target_quantiles(transitions))

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if not self.replay_buffer.can_sample():
            return
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        losses = []
        for _ in range(gradient_steps):
            loss = self.loss(self.replay_buffer.sample(batch_size, self._vec_normalize_env))
            self._step_optimizer(self.policy.optimizer, {"loss": loss})
            losses.append(loss.item())
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", np.mean(losses))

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
        return super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)

    def resume_state(self) -> dict[str, Any]:
        return {"replay_buffer": self.replay_buffer}


def _of_actions(quantiles: th.Tensor, actions: th.Tensor) -> th.Tensor:
    """[B, Q] from [B, Q, A] and [B]."""
    return quantiles.gather(2, actions[:, None, None].expand(-1, quantiles.shape[1], 1))[..., 0]
