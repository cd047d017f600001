"""Rollouts for the PPO family, with a teacher's advice and credit for units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.layout import has_decision
from sb3_ext.core.packing import STATE, Packed
from sb3_ext.core.preprocessing import Observation
from sb3_ext.experience.collector import Collector, Orders, Played
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer, FinishedRollout
from sb3_ext.experience.warm_start import WarmStart
from sb3_ext.policies.policies import MaskedPolicy


@dataclass(frozen=True, kw_only=True)
class PolicyOrders(Orders):
    gae_lambda: float
    value_gae_lambda: float | None = None
    sequence_length: int | None = None
    #: The gamma and the lambda of single units, if they get credit.
    unit_discounting: tuple[float, float] | None = None
    #: Set while its bot is being cloned.
    warm_start: WarmStart | None = None
    cloned_steps: int = 0

    def can_use(self, earlier: "PolicyOrders") -> bool:
        return (self.warm_start is None) == (earlier.warm_start is None)


class PolicyCollector(Collector[PolicyOrders]):
    policy: MaskedPolicy

    def __init__(self, env: VecEnv, policy: MaskedPolicy, buffer: CompactRolloutBuffer) -> None:
        super().__init__(env, policy)
        self.buffer = buffer
        self._states: th.Tensor | None = None  # [n_envs, *state_shape] of an LSTM

    @classmethod
    def with_own_buffer(
        cls, make_buffer: Callable[..., CompactRolloutBuffer], env: VecEnv, policy: Any
    ) -> "PolicyCollector":
        return cls(env, policy, make_buffer(n_envs=env.num_envs))

    def prepare(self, orders: PolicyOrders) -> None:
        super().prepare(orders)
        buffer = self.buffer
        buffer.reset()
        buffer.gamma = orders.gamma
        buffer.gae_lambda = orders.gae_lambda
        buffer.value_gae_lambda = orders.value_gae_lambda
        buffer.discount_ticks = orders.discount_ticks
        buffer.sequence_length = orders.sequence_length
        if orders.unit_discounting is not None and self.arena is not None:
            buffer.unit_gamma, _ = orders.unit_discounting
            self.arena.report_units()

    def _forget_episodes(self) -> None:
        self.buffer.drop_open_decisions()
        shape = self.policy.actor.state_shape
        self._states = None if shape is None else th.zeros((self.env.num_envs, *shape))

    def _with_states(self, batch: Packed, seats: np.ndarray) -> Packed:
        return batch if self._states is None else batch.with_rows({STATE: self._states[seats]})

    def _pack_deciding(self, everyone: Packed, seats: np.ndarray) -> Packed:
        """A copy, since the env may reuse its arrays. Packing can be dear, so seats that wait are left out first."""
        pack = self.policy.actor.network.pack
        return pack(everyone).select(seats) if len(seats) == everyone.n_rows else pack(everyone.select(seats))

    def _advised(self, everyone: Packed, own: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """The choices [N, K] to play and those to learn, given the policy's own."""
        warm_start = self.orders.warm_start
        if warm_start is None or self.arena is None:
            return own, own
        advice = everyone.gather(self.arena.bot_actions(warm_start.bot), own.shape[1]).to(own.device)
        steps_done = self.orders.cloned_steps + self.n_steps
        by_bot = warm_start.played_by_bot(everyone.rows.numpy(), self.env.num_envs, steps_done)
        return th.where(th.as_tensor(by_bot, device=own.device)[:, None], advice, own), advice

    @th.no_grad()
    def _decide(self, observation: Observation) -> tuple[np.ndarray, int]:
        everyone = Packed.from_observation(observation)
        seats = everyone.deciding_rows()
        grid = observation["mask"].shape[1:-1]
        if not len(seats):
            self._latest = (everyone, seats, th.zeros(0), th.zeros(0))
            return everyone.spread(th.zeros((0, len(self.policy.actor.layout.nvec)), dtype=th.long), grid), 0
        batch = self._with_states(self._pack_deciding(everyone, seats), seats)
        distribution, values, states = self.policy.heads(batch)
        played, recorded = self._advised(everyone, distribution.sample())
        cell_log_probs = distribution.log_prob(recorded, per_cell=True)
        log_probs = distribution.sum_by_row(cell_log_probs).cpu()
        seat_values = values.seats.cpu()
        batch = batch.with_cells(action=recorded.cpu(), log_prob=cell_log_probs.cpu())
        if self.orders.unit_discounting is not None and values.units is not None:
            batch = batch.with_cells(unit_value=values.units.cpu())
        if self._states is not None and states is not None:
            self._states[seats] = states.cpu()
        self.buffer.add_decisions(seats, batch, seat_values.numpy(), log_probs.numpy())
        self._latest = (everyone, seats, seat_values, log_probs)
        return everyone.spread(played, grid), len(seats)

    def callback_locals(self, played: Played) -> dict[str, Any]:
        """A seat that waits has a value and a log-probability of 0."""
        everyone, seats, values, log_probs = self._latest
        if len(seats) < everyone.n_rows:
            rows = th.from_numpy(seats)
            values = th.zeros(everyone.n_rows).index_copy_(0, rows, values)
            log_probs = th.zeros(everyone.n_rows).index_copy_(0, rows, log_probs)
        obs_tensor: Any = everyone.per_row
        if not isinstance(self.last_obs, dict):
            obs_tensor = obs_tensor["obs"]
        elif "mask" in self.last_obs:
            obs_tensor = {**obs_tensor, "mask": th.from_numpy(np.ascontiguousarray(played.observation["mask"]))}
        return {"obs_tensor": obs_tensor, "values": values.unsqueeze(1), "log_probs": log_probs}

    def _credit(self, played: Played) -> None:
        self.buffer.add_rewards(played.rewards)
        if self.orders.unit_discounting is not None and self.arena is not None:
            self.buffer.add_unit_rewards(self.arena.last_units(), played.dones)

    @th.no_grad()
    def _values_of(self, seats: np.ndarray, observation: Observation, rows: np.ndarray) -> np.ndarray:
        """Of these rows of the observation, which are the seats'."""
        if not len(seats):
            return np.zeros(0, np.float32)
        batch = self.policy.actor.pack({name: values[rows] for name, values in observation.items()})
        return self.policy.predict_values(self._with_states(batch, seats))[:, 0].cpu().numpy()

    def _cut_short(self, seats: np.ndarray, last: Observation) -> None:
        can_act = has_decision(last["mask"])
        self.buffer.cut_short(seats, can_act, self._values_of(seats[can_act], last, can_act))

    def _end(self, seats: np.ndarray) -> None:
        self.buffer.close_decisions(seats)
        if self._states is not None:
            self._states[seats] = 0

    def _finish(self, is_whole: bool) -> CompactRolloutBuffer | None:
        if not is_whole:
            return None
        observation = self._observe()
        deciding = np.flatnonzero(has_decision(observation["mask"]))
        self.buffer.close_decisions(deciding, self._values_of(deciding, observation, deciding))
        self.buffer.finish()
        if self.orders.unit_discounting is not None:
            _, unit_lambda = self.orders.unit_discounting
            self.buffer.finish_units(unit_lambda)
        return self.buffer

    def for_the_wire(self, experience: CompactRolloutBuffer) -> FinishedRollout:
        return experience.finished()
