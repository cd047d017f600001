"""Epsilon-greedy play into a replay buffer."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_ext.core.layout import has_decision, sample_legal
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.wrappers import moments_of
from sb3_ext.experience.collector import Collector, Orders, Played, kept_part
from sb3_ext.experience.replay_buffer import CompactReplayBuffer, through
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.base import NetworkPolicy


def epsilon_greedy(actor: Actor, observation: Observation, rate: float) -> np.ndarray:
    """Legal actions [B]; each row tosses its own coin."""
    mask = observation["mask"]
    explores = np.random.random(len(mask)) < rate
    if not explores.any():
        return actor.act(observation)[:, 0]
    actions = sample_legal(actor.layout, mask, np.random)[:, 0]  # type: ignore[arg-type]
    if not explores.all():
        actions[~explores] = actor.act({name: x[~explores] for name, x in observation.items()})[:, 0]
    return actions


class QuantileCollector(Collector[Orders]):
    """The buffer gets observations and rewards as they were before any `VecNormalize`."""

    #: It may change on any tick.
    exploration_rate = 1.0

    def __init__(self, env: VecEnv, policy: NetworkPolicy, buffer: CompactReplayBuffer) -> None:
        super().__init__(env, policy)
        self.buffer = buffer
        self._normalizer = unwrap_vec_normalize(env)

    def prepare(self, orders: Orders) -> None:
        super().prepare(orders)
        self.buffer.gamma = orders.gamma
        self.buffer.discount_ticks = orders.discount_ticks

    def _forget_episodes(self) -> None:
        self.buffer.drop_open_decisions(self.env.num_envs)

    def _decide(self, observation: Observation) -> tuple[np.ndarray, int]:
        kept = kept_part(self.policy.actor, observation)
        actions = epsilon_greedy(self.policy.actor, kept, self.exploration_rate)
        if self._normalizer is not None and moments_of(self._normalizer):
            original = self._normalizer.get_original_obs()
            kept = through(lambda _: original, observation, self.env.observation_space)
            kept["mask"] = observation["mask"]
        seats = np.flatnonzero(has_decision(kept["mask"]))
        if len(seats):
            self.buffer.add_decisions(seats, {name: x[seats] for name, x in kept.items()}, actions[seats])
        return actions, len(seats)

    def callback_locals(self, played: Played) -> dict[str, Any]:
        return super().callback_locals(played) | {"buffer_actions": played.actions}

    def _credit(self, played: Played) -> None:
        self.buffer.add_rewards(played.rewards if self._normalizer is None else self._normalizer.get_original_reward())

    def _cut_short(self, seats: np.ndarray, last: Observation) -> None:
        if self._normalizer is not None:
            last = through(self._normalizer.unnormalize_obs, last, self.env.observation_space)
        self.buffer.cut_short(seats, kept_part(self.policy.actor, last))

    def _end(self, seats: np.ndarray) -> None:
        self.buffer.close_decisions(seats)

    def _finish(self, is_whole: bool) -> CompactReplayBuffer:
        return self.buffer
