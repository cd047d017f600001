"""A rollout buffer that keeps decisions, not ticks, and acting cells, not boards."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3.common.utils import get_device

from sb3_ext.core.arena_link import UnitRewards
from sb3_ext.core.layout import has_decision
from sb3_ext.core.packing import STATE, Packed, sent_to
from sb3_ext.core.spaces import action_layout
from sb3_ext.experience.advantages import Trace, standardized
from sb3_ext.experience.ledger import NONE, Ledger, Settled
from sb3_ext.experience.minibatches import (
    CHUNK,
    find_sequences,
    grouped_sequences,
    in_order,
    selected,
    shuffled_batches,
)
from sb3_ext.experience.unit_returns import ActingCells, UnitReturns
from sb3_ext.policies.base import with_mask
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError

_BYTES_A_DECISION = 40  # beside its observation
_RECORDED = ("action", "log_prob", "lag", "unit_value", "unit_advantage", "unit_return")
_COLUMNS = ("values", "log_probs", "episode_starts", "rewards", "advantages", "returns")
_NO_SEATS = np.zeros(0, np.int64)
_NO_CELLS = ActingCells(_NO_SEATS, _NO_SEATS, 0)


class Samples(NamedTuple):
    """A minibatch of B decisions with N acting cells, under sb3-contrib's names."""

    observations: Packed
    actions: th.Tensor  # [N, K]
    old_values: th.Tensor  # [B]
    old_log_prob: th.Tensor  # [B]
    advantages: th.Tensor  # [B]
    returns: th.Tensor  # [B]
    action_masks: None = None  # they are in `observations`


class FinishedRollout(NamedTuple):
    """All that training needs of B decisions."""

    batch: Packed
    columns: np.ndarray  # [len(_COLUMNS), B]
    sequences: list[np.ndarray]


class CompactRolloutBuffer(MaskableRolloutBuffer):
    """Also a `rollout_buffer_class` for stock `MaskablePPO`.

    A decision that is still open when a rollout ends is held over to the next. Once the rollout is finished, SB3's
    arrays (`rewards`, `values`, `advantages` and the rest) have one row for each of the D settled decisions.
    """

    #: For the returns, if not that of the advantages.
    value_gae_lambda: float | None = None
    #: If set, minibatches are runs of up to so many decisions in a row of one seat.
    sequence_length: int | None = None
    #: For the rewards of single units.
    unit_gamma = 1.0

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: th.device | str = "auto",
        gae_lambda: float = 1,
        gamma: float = 0.99,
        n_envs: int = 1,
        discount_ticks: bool = True,
    ) -> None:
        # The parents' constructors would allocate whole boards, and misread a grid of actions.
        self.buffer_size = buffer_size
        self.observation_space = observation_space
        self.action_space = action_space
        self.device = get_device(device)
        self.gae_lambda = gae_lambda
        self.gamma = gamma
        self.n_envs = n_envs
        self.discount_ticks = discount_ticks
        self._n_components = len(action_layout(action_space).nvec)
        self._check_memory(0)
        self._is_checked = False
        self._ledger = Ledger(n_envs)
        self._starts_episode = np.ones(n_envs, bool)  # each seat's next decision
        self._parts: list[Packed] = []
        self._figures: list[np.ndarray] = []  # each [3, B]: values, log-probabilities and episode starts
        self.reset()

    def _check_memory(self, bytes_a_decision: float) -> None:
        """`finish` joins the parts into a copy, so for a moment all is there twice."""
        n_bytes = 2 * self.buffer_size * self.n_envs * (_BYTES_A_DECISION + bytes_a_decision)
        check_memory("The rollout buffer", n_bytes, "n_steps or n_envs")

    def _whole(self) -> Packed:
        if len(self._parts) > 1:
            self._parts = [Packed.concatenate(self._parts)]
        return self._parts[0]

    def reset(self) -> None:
        seats = np.flatnonzero(self._ledger.places != NONE)
        held = self._ledger.places[seats]
        self._ledger.places[seats] = np.arange(len(held))
        self._parts = [self._whole().select(held)] if len(held) else []
        self._figures = [np.hstack(self._figures)[:, held]] if len(held) else []
        for part in self._parts:  # `finish_units` gives these anew
            part.per_cell.pop("unit_advantage", None)
            part.per_cell.pop("unit_return", None)
        self.pos = len(held)
        self.full = False
        self._n_cells = sum(len(part.rows) for part in self._parts)
        self._settled: list[Settled] = []
        self._futures: list[tuple[np.ndarray, np.ndarray]] = []  # places, and what the rest of their episodes adds
        self._trace: Trace | None = None
        self._units: UnitReturns | None = None
        self._acting = _NO_CELLS

    # Recording

    def add_decisions(self, seats: np.ndarray, batch: Packed, values: np.ndarray, log_probs: np.ndarray) -> None:
        """Open one decision for each of seats [B]. The batch must hold their "action" [N, K], and is not copied."""
        if len(seats) and not self._is_checked:  # only now is it known what the network keeps
            self._check_memory(batch.nbytes / len(seats))
            self._is_checked = True
        self._settled.append(self._ledger.decide(seats, np.arange(self.pos, self.pos + len(seats))))
        self._parts.append(batch)
        self._figures.append(np.array([values, log_probs, self._starts_episode[seats]], np.float32))
        self._starts_episode[seats] = False
        self._acting = ActingCells(seats[batch.rows.numpy()], batch.per_cell["cell"].numpy(), self._n_cells)
        self.pos += len(seats)
        self._n_cells += len(batch.rows)

    def add_rewards(self, rewards: np.ndarray) -> None:
        """Credit one tick's rewards [n_envs] to each seat's open decision."""
        self._ledger.gamma = self.gamma
        self._ledger.discount_ticks = self.discount_ticks
        self._ledger.credit(rewards)

    def add_unit_rewards(self, units: UnitRewards, dones: np.ndarray) -> None:
        """Credit what units earned in one tick to their latest decisions."""
        self._units = self._units or UnitReturns(self.n_envs, self.unit_gamma)
        self._units.add(units, dones, self._acting)
        self._acting = _NO_CELLS

    def _add_futures(self, settled: Settled, values: np.ndarray) -> None:
        """For decisions that are followed by no place of this buffer, but by an index into `values`."""
        self._futures.append((settled.places, settled.discounts * values[settled.successors]))
        self._settled.append(settled._replace(successors=np.full(len(settled.places), NONE)))

    def close_decisions(self, seats: np.ndarray, future_values: np.ndarray | float | None = None) -> None:
        """Settle these seats' decisions, with what the rest of their episodes is worth. With None, those have ended."""
        if future_values is None:
            self._settled.append(self._ledger.end(seats))
            self._starts_episode[seats] = True
        else:
            settled = self._ledger.settle(seats, np.arange(len(seats)))
            self._add_futures(settled, np.broadcast_to(future_values, seats.shape))

    def cut_short(self, seats: np.ndarray, can_act: np.ndarray, last_values: np.ndarray) -> None:
        """The seats' episodes timed out. The values are of the last observations of those that `can_act` in them."""
        self._add_futures(self._ledger.time_out(seats, can_act, np.arange(len(last_values))), last_values)

    def drop_open_decisions(self) -> None:
        """For when the env has been reset under them."""
        self._ledger.drop()
        self._starts_episode[:] = True

    # Finishing

    def finish(self) -> None:
        """Compute advantages and returns for every decision that is settled."""
        self._trace = Trace.of(self.pos, self._settled)
        self._ready = np.flatnonzero(self._trace.is_settled)
        self._figures = [np.hstack(self._figures)]
        self.values, self.log_probs, self.episode_starts = self._figures[0][:, self._ready]
        self.rewards = self._trace.rewards[self._ready]
        self._estimate()
        self._sequences = []
        if self.sequence_length:
            self._sequences = find_sequences(self._ready, self._trace.successors[self._ready], self.sequence_length)
        self.full = True

    def _estimate(self) -> None:
        if self._trace is None:
            raise InputError("With rollout_workers, advantages cannot be computed anew: change them and the returns.")
        rewards = self._trace.rewards.copy()
        rewards[self._ready] = self.rewards
        for places, futures in self._futures:
            rewards[places] += futures
        trace = self._trace._replace(rewards=rewards)
        all_values = self._figures[0][0]
        self.advantages = trace.advantages(all_values, self.gae_lambda)[self._ready]
        errors = self.advantages
        if self.value_gae_lambda is not None:
            errors = trace.advantages(all_values, self.value_gae_lambda)[self._ready]
        self.returns = errors + self.values

    def finish_units(self, gae_lambda: float) -> None:
        """After `finish`, add each cell's "unit_advantage" and "unit_return" from its "unit_value"."""
        assert self._units is not None
        values = self._whole().per_cell["unit_value"]
        advantages = th.from_numpy(self._units.advantages(values.numpy(), gae_lambda))
        self._parts = [self._whole().with_cells(unit_advantage=advantages, unit_return=values + advantages)]

    def finished(self) -> FinishedRollout:
        columns = np.stack([getattr(self, name) for name in _COLUMNS])
        return FinishedRollout(self._whole().select(self._ready), columns, self._sequences)

    def fill(self, rollouts: Sequence[FinishedRollout]) -> None:
        """Hold what other buffers have finished, ready for `get`."""
        starts = np.cumsum([0, *(rollout.batch.n_rows for rollout in rollouts)])
        for name, column in zip(_COLUMNS, np.hstack([rollout.columns for rollout in rollouts]), strict=True):
            setattr(self, name, column)
        self._parts = [Packed.concatenate([rollout.batch for rollout in rollouts])]
        self._ready = np.arange(starts[-1])
        self._sequences = [run + start for each, start in zip(rollouts, starts, strict=False) for run in each.sequences]
        self.full = True

    def note_lags(self, log_probs_now: Callable[[Packed], th.Tensor]) -> None:
        """After `fill`, add each cell's "lag": how far its action's log-probability has risen since it was played.

        Sequences are unrolled just as training will unroll them.
        """
        batch = self._whole()
        numbered = batch.with_cells(place=th.arange(len(batch.rows)))
        chunks = in_order(numbered)
        if self._sequences:
            groups = grouped_sequences(self._sequences, np.arange(len(self._sequences)), CHUNK)
            chunks = (numbered.select(rows).with_rows(starts) for rows, starts in groups)
        now = th.empty(len(batch.rows))
        for chunk in chunks:
            now[chunk.per_cell["place"]] = log_probs_now(chunk.to(self.device)).cpu()
        self._parts = [batch.with_cells(lag=now - batch.per_cell["log_prob"])]

    def standardize_advantages(self, standardize: Callable[[th.Tensor], th.Tensor] = standardized) -> None:
        """Over the whole rollout."""
        self.advantages = standardize(th.from_numpy(self.advantages)).numpy()
        cells = self._whole().per_cell
        if "unit_advantage" in cells:
            cells["unit_advantage"] = standardize(cells["unit_advantage"])

    # Reading

    def _minibatches(self, batch_size: int) -> Iterator[tuple[np.ndarray, Packed]]:
        if not self._sequences:
            groups = shuffled_batches(len(self._ready), batch_size)
            if groups:
                batches = selected(self._whole(), [self._ready[chosen] for chosen in groups])
                yield from zip(groups, batches, strict=True)
            return
        order = np.random.permutation(len(self._sequences))
        for chosen, starts in grouped_sequences(self._sequences, order, batch_size):
            yield chosen, self._whole().select(self._ready[chosen]).with_rows(starts)

    def get(self, batch_size: int | None = None) -> Iterator[Samples]:  # type: ignore[override]
        columns = (self.values, self.log_probs, self.advantages, self.returns)
        for chosen, batch in self._minibatches(batch_size or self.buffer_size * self.n_envs):
            batch = batch.to(self.device)
            values, log_probs, advantages, returns = (sent_to(self.device, th.from_numpy(x[chosen])) for x in columns)
            yield Samples(batch, batch.per_cell["action"], values, log_probs, advantages, returns)

    def observations_only(self) -> Packed:
        """A copy of the settled decisions, in the order of `returns`, with only what a network reads."""
        batch = self._whole()
        cells = {name: x for name, x in batch.per_cell.items() if name not in _RECORDED}
        return Packed(batch.n_rows, batch.per_row, cells, batch.rows).select(self._ready)

    @property
    def observations(self) -> Any:  # type: ignore[override]
        """A copy [D, ...] of what the network keeps of them."""
        entries = {name: x.numpy() for name, x in self.observations_only().per_row.items() if name != STATE}
        return entries if isinstance(self.observation_space, spaces.Dict) else entries.get("obs", entries)

    @property
    def actions(self) -> np.ndarray:  # type: ignore[override]
        """A copy [N, K], for the acting cells. Flat actions have one for each decision."""
        return self._whole().select(self._ready).per_cell["action"].numpy()

    @property
    def action_masks(self) -> np.ndarray:  # type: ignore[override]
        """A copy [N, M]."""
        return self._whole().select(self._ready).per_cell["mask"].numpy()

    @property
    def nbytes(self) -> int:
        return self.pos * _BYTES_A_DECISION + sum(part.nbytes for part in self._parts)

    # The two methods below serve stock MaskablePPO's rollout loop.

    def add(  # type: ignore[override]
        self,
        obs: Any,
        action: np.ndarray,
        reward: np.ndarray,
        episode_start: np.ndarray,
        value: th.Tensor,
        log_prob: th.Tensor,
        action_masks: np.ndarray | None = None,
    ) -> None:
        self.close_decisions(np.flatnonzero(episode_start))
        observation = with_mask(obs, self.action_space, action_masks)
        seats = np.flatnonzero(has_decision(observation["mask"]))
        batch = Packed.from_observation(observation)
        batch = batch.with_cells(action=batch.gather(action, self._n_components)).select(seats)
        self.add_decisions(seats, batch, value.flatten().cpu().numpy()[seats], log_prob.cpu().numpy()[seats])
        self.add_rewards(reward)

    def compute_returns_and_advantage(self, last_values: th.Tensor, dones: np.ndarray) -> None:
        """Called again on a finished rollout, it takes up what a callback has changed in `rewards`."""
        if self.full:
            self._estimate()
            return
        self.close_decisions(np.arange(self.n_envs), last_values.flatten().cpu().numpy() * ~dones.astype(bool))
        self.finish()
