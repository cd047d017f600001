"""Rollouts for the PPO family, with a teacher's advice and credit for units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.deferred import Deferred, DeferredDict
from sb3_ext.core.layout import has_decision
from sb3_ext.core.packing import STATE, Packed
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.unit_lists import Choices, View
from sb3_ext.core.wrappers import ignores_observations
from sb3_ext.experience.collector import Collector, Orders, Played
from sb3_ext.experience.players import Adviser
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer, FinishedRollout
from sb3_ext.experience.warm_start import WarmStart
from sb3_ext.networks.training_pass import training_pass
from sb3_ext.policies.distribution_kernels import log_probs_and_entropy, sample_with_log_probs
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


class _Decided(NamedTuple):
    """By the B seats that had a decision in one tick."""

    seats: np.ndarray  # [B]
    values: th.Tensor  # [B]
    log_probs: th.Tensor  # [B]


def _for_all_seats(figures: th.Tensor, seats: np.ndarray, shape: tuple[int, ...]) -> th.Tensor:
    """With 0 for a seat that waits."""
    return th.zeros(shape[0]).index_copy_(0, th.from_numpy(seats), figures).view(shape)


def _as_tensors(observation: Observation, env_obs: Any) -> Any:
    """With the entries of the env's own observation, or bare if that is."""
    if not isinstance(env_obs, dict):
        return th.from_numpy(np.ascontiguousarray(observation["obs"]))
    return {name: th.from_numpy(np.ascontiguousarray(x)) for name, x in observation.items() if name in env_obs}


class PolicyCollector(Collector[PolicyOrders]):
    """It takes the sparse path if the game can list what the network reads, and no wrapper needs more."""

    policy: MaskedPolicy

    def __init__(self, env: VecEnv, policy: MaskedPolicy, buffer: CompactRolloutBuffer) -> None:
        super().__init__(env, policy)
        self.buffer = buffer
        self._states: th.Tensor | None = None  # [n_envs, *state_shape] of an LSTM
        self._view: View | None = None  # on the sparse path
        self._adviser: Adviser | None = None

    @classmethod
    def with_own_buffer(
        cls, make_buffer: Callable[..., CompactRolloutBuffer], env: VecEnv, policy: Any
    ) -> "PolicyCollector":
        return cls(env, policy, make_buffer(n_envs=env.num_envs))

    def prepare(self, orders: PolicyOrders) -> None:
        super().prepare(orders)
        self._view = self._view_to_list()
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

    def adviser_for(self, warm_start: WarmStart) -> Adviser:
        assert self.arena is not None
        if self._adviser is None or self._adviser.players != warm_start.bot:
            self._adviser = Adviser(warm_start.bot, self.arena)
        return self._adviser

    def _view_to_list(self) -> View | None:
        view = self.policy.actor.network.view()
        if view is None or self.arena is None or not self.orders.use_masking:
            return None
        return view if self.arena.can_list(view) and ignores_observations(self.env) else None

    def _is_listed(self, observation: Any) -> bool:
        """One that a callback has read may have been changed by it, so then it is used as it stands."""
        return self._view is not None and isinstance(observation, DeferredDict) and observation.is_untouched

    def _observe(self) -> Observation:
        return self.last_obs if self._is_listed(self.last_obs) else super()._observe()

    def _forget_episodes(self) -> None:
        self.buffer.drop_open_decisions()
        if self._adviser is not None:
            self._adviser.forget(range(self.env.num_envs))
        shape = self.policy.actor.state_shape
        self._states = None if shape is None else th.zeros((self.env.num_envs, *shape))

    def _with_states(self, batch: Packed, seats: np.ndarray) -> Packed:
        return batch if self._states is None else batch.with_rows({STATE: self._states[seats]})

    def _packed(self, observation: Observation) -> Packed:
        """Of the env's latest observation."""
        if self.arena is not None and self._view is not None and self._is_listed(observation):
            return Packed.from_units(self.arena.acting_units(self._view))
        return Packed.from_observation(observation)

    def _pack_deciding(self, everyone: Packed, seats: np.ndarray, is_listed: bool) -> Packed:
        """With arrays of its own, since an env may reuse those of its observations."""
        pack = self.policy.actor.network.pack
        if len(seats) < everyone.n_rows:
            batch = pack(everyone.select(seats))  # packing can be dear, so seats that wait are left out first
        elif is_listed:
            batch = pack(everyone)
        elif (batch := pack(everyone)) is everyone:
            batch = everyone.with_own_rows()
        else:
            batch = batch.select(seats)
        return self._with_states(batch, seats)

    def _advised(self, everyone: Packed, seats: np.ndarray, own: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """The choices [N, K] to play and those to learn, given the policy's own."""
        warm_start = self.orders.warm_start
        if warm_start is None or self.arena is None:
            return own, own
        advice = everyone.gather(self.adviser_for(warm_start).actions(seats), own.shape[1]).to(own.device)
        steps_done = self.orders.cloned_steps + self.n_steps
        by_bot = warm_start.played_by_bot(everyone.rows.numpy(), self.env.num_envs, steps_done)
        return th.where(th.as_tensor(by_bot, device=own.device)[:, None], advice, own), advice

    def _decide(self, observation: Observation) -> tuple[np.ndarray | Choices, int]:
        everyone = self._packed(observation)
        seats = everyone.deciding_rows()
        if len(seats):
            options = self._choose(everyone, seats, self._is_listed(observation))
        else:
            options = th.zeros((0, len(self.policy.actor.layout.nvec)), dtype=th.long)
            self._latest = _Decided(seats, th.zeros(0), th.zeros(0))
        if self._view is None:
            return everyone.spread(options, observation["mask"].shape[1:-1]), len(seats)
        return Choices(everyone.rows.numpy(), everyone.per_cell["cell"].numpy(), options.cpu().numpy()), len(seats)

    @th.no_grad()
    def _choose(self, everyone: Packed, seats: np.ndarray, is_listed: bool) -> th.Tensor:
        """Record these seats' decisions. Returns the options [N, K] to play."""
        batch = self._pack_deciding(everyone, seats, is_listed)
        with training_pass():
            distribution, values, states = self.policy.heads(batch)
        own, cell_log_probs = sample_with_log_probs(distribution)
        played, recorded = self._advised(everyone, seats, own)
        if recorded is not own:
            cell_log_probs, _ = log_probs_and_entropy(distribution, recorded)
        is_grid = self.policy.actor.layout.is_grid
        log_probs = (distribution.sum_by_row(cell_log_probs) if is_grid else cell_log_probs).cpu()
        seat_values = values.seats.cpu()
        batch = batch.with_cells(action=recorded.cpu(), log_prob=cell_log_probs.cpu())
        if self.orders.unit_discounting is not None and values.units is not None:
            batch = batch.with_cells(unit_value=values.units.cpu())
        if self._states is not None and states is not None:
            self._states[seats] = states.cpu()
        self.buffer.add_decisions(seats, batch, seat_values.numpy(), log_probs.numpy())
        self._latest = _Decided(seats, seat_values, log_probs)
        return played

    def callback_locals(self, played: Played) -> dict[str, Any]:
        seats, values, log_probs = self._latest
        n_envs = self.env.num_envs
        shown = super().callback_locals(played)
        shown["obs_tensor"] = Deferred(_as_tensors, played.observation, self.last_obs)
        shown["values"] = Deferred(_for_all_seats, values, seats, (n_envs, 1))
        shown["log_probs"] = Deferred(_for_all_seats, log_probs, seats, (n_envs,))
        if isinstance(played.actions, Choices):
            dtype = np.min_scalar_type(self.policy.actor.layout.n_options)
            shown["actions"] = Deferred(played.actions.spread, n_envs, self.env.action_space.shape, dtype)
        return shown

    def _credit(self, played: Played) -> None:
        self.buffer.add_rewards(played.rewards)
        if self.orders.unit_discounting is not None and self.arena is not None:
            self.buffer.add_unit_rewards(self.arena.last_units(), played.dones)

    @th.no_grad()
    def _values_of(self, everyone: Packed, rows: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """Of these rows, which are the seats'."""
        if not len(seats):
            return np.zeros(0, np.float32)
        batch = self.policy.actor.network.pack(everyone if len(rows) == everyone.n_rows else everyone.select(rows))
        return self.policy.predict_values(self._with_states(batch, seats))[:, 0].cpu().numpy()

    def _cut_short(self, seats: np.ndarray, last: Observation) -> None:
        can_act = has_decision(last["mask"])
        values = self._values_of(Packed.from_observation(last), np.flatnonzero(can_act), seats[can_act])
        self.buffer.cut_short(seats, can_act, values)

    def _end(self, seats: np.ndarray) -> None:
        self.buffer.close_decisions(seats)
        if self._adviser is not None:
            self._adviser.forget(seats.tolist())
        if self._states is not None:
            self._states[seats] = 0

    def _finish(self, is_whole: bool) -> CompactRolloutBuffer | None:
        if not is_whole:
            return None
        everyone = self._packed(self._observe())
        deciding = everyone.deciding_rows()
        self.buffer.close_decisions(deciding, self._values_of(everyone, deciding, deciding))
        self.buffer.finish()
        if self.orders.unit_discounting is not None:
            _, unit_lambda = self.orders.unit_discounting
            self.buffer.finish_units(unit_lambda)
        return self.buffer

    def for_the_wire(self, experience: CompactRolloutBuffer) -> FinishedRollout:
        rollout = experience.finished()
        return rollout._replace(batch=self.policy.actor.network.shrink(rollout.batch))

    def from_the_wire(self, rollout: FinishedRollout) -> FinishedRollout:
        return rollout._replace(batch=self.policy.actor.network.restore(rollout.batch))
