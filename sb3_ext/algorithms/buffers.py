"""A rollout buffer that keeps decisions, not ticks, and acting cells, not boards."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3.common.utils import get_device

from sb3_ext.algorithms.maths import gae, standardized
from sb3_ext.algorithms.unit_credit import UnitLedger
from sb3_ext.arena_link import UnitRewards
from sb3_ext.capacity import check_memory
from sb3_ext.layout import has_decision
from sb3_ext.packing import STARTS, Packed
from sb3_ext.policies.base import with_mask
from sb3_ext.spaces import action_layout

_NONE = -1
_LEDGER = np.dtype([(name, "f4") for name in ("value", "log_prob", "reward", "discount")])
_CHUNK = 256  # decisions in one pass that needs no gradient
_RECORDED = ("action", "log_prob", "lag", "unit_value", "unit_advantage", "unit_return")
_NO_CELLS = (np.zeros(0, np.int64), np.zeros(0, np.int64), 0)


def shuffled_batches(count: int, batch_size: int) -> list[np.ndarray]:
    """Indices below `count`, in minibatches of nearly equal size: the nearest to `batch_size` that covers them."""
    return np.array_split(np.random.permutation(count), max(1, round(count / batch_size))) if count else []


def in_order(batch: Packed) -> Iterator[Packed]:
    """In chunks, for one pass of a network over all of it."""
    return (batch.select(rows) for rows in np.array_split(np.arange(batch.n_rows), batch.n_rows // _CHUNK + 1))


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
    columns: np.ndarray  # [4, B] values, log-probabilities, advantages and returns
    sequences: list[np.ndarray]


class CompactRolloutBuffer(MaskableRolloutBuffer):
    """Also a `rollout_buffer_class` for stock `MaskablePPO`.

    A decision stays open until its seat decides again or its episode ends, and collects the rewards
    between. One that is still waiting when a rollout ends is held over to the next.
    """

    #: For the returns, if not that of the advantages.
    value_gae_lambda: float | None = None
    #: If set, minibatches are runs of up to so many decisions in a row of one seat.
    sequence_length: int | None = None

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
        self.buffer_size, self.n_envs, self.device = buffer_size, n_envs, get_device(device)
        self.observation_space, self.action_space = observation_space, action_space
        self.gamma, self.gae_lambda, self.discount_ticks = gamma, gae_lambda, discount_ticks
        self._n_components = len(action_layout(action_space).nvec)
        # A rollout may overshoot by a tick, and may begin with a held-over decision for each seat.
        capacity = (buffer_size + 2) * n_envs
        self._check_memory(0)
        self._is_checked = False
        self._ledger = np.zeros(capacity, _LEDGER)
        self._successors = np.zeros(capacity, np.int64)
        self._open = np.full(n_envs, _NONE)  # each seat's open decision
        self._parts: list[Packed] = []
        self.reset()

    def _check_memory(self, bytes_a_decision: float) -> None:
        """`finish` joins the parts into a copy, so for a moment all is there twice."""
        n_bytes = 2 * self.buffer_size * self.n_envs * (_LEDGER.itemsize + bytes_a_decision)
        check_memory("The rollout buffer", n_bytes, "n_steps or n_envs")

    def drop_open_decisions(self) -> None:
        """For when the env has been reset under them."""
        self._open[:] = _NONE

    def _whole(self) -> Packed:
        return self._parts[0] if len(self._parts) == 1 else Packed.concatenate(self._parts)

    def reset(self) -> None:
        seats = np.flatnonzero(self._open != _NONE)
        held = self._open[seats]
        self._parts = [self._whole().select(held)] if len(held) else []
        for part in self._parts:  # `finish_units` gives these anew
            part.per_cell.pop("unit_advantage", None)
            part.per_cell.pop("unit_return", None)
        self._ledger[: len(held)] = self._ledger[held]
        self._successors[:] = _NONE
        self._open[seats] = np.arange(len(held))
        self.pos, self.full = len(held), False
        self._units, self._n_cells = UnitLedger(self.n_envs), sum(len(part.rows) for part in self._parts)
        self._latest = _NO_CELLS

    def add_decisions(self, seats: np.ndarray, batch: Packed, values: np.ndarray, log_probs: np.ndarray) -> None:
        """Open one decision for each of seats [B]. The batch must hold their "action" [N, K], and is not copied."""
        if len(seats) and not self._is_checked:  # only now is it known what the network keeps
            self._check_memory(batch.nbytes / len(seats))
            self._is_checked = True
        new = slice(self.pos, self.pos + len(seats))
        indices, previous = np.arange(new.start, new.stop), self._open[seats]
        self._successors[previous[previous != _NONE]] = indices[previous != _NONE]
        self._open[seats] = indices
        entries = self._ledger[new]
        entries["value"], entries["log_prob"], entries["reward"], entries["discount"] = values, log_probs, 0, 1
        self._parts.append(batch)
        self._latest = seats[batch.rows.numpy()], batch.per_cell["cell"].numpy(), self._n_cells
        self.pos, self._n_cells = new.stop, self._n_cells + len(batch.rows)

    def add_unit_rewards(self, units: UnitRewards, dones: np.ndarray) -> None:
        """Credit what units earned in one tick to the cells of that tick's decisions."""
        self._units.add(units, dones, *self._latest)
        self._latest = _NO_CELLS

    def add_rewards(self, rewards: np.ndarray) -> None:
        """Credit one tick's rewards [n_envs] to each seat's open decision."""
        is_open = self._open != _NONE
        entries, discounts = self._open[is_open], self._ledger["discount"]
        self._ledger["reward"][entries] += rewards[is_open] * (discounts[entries] if self.discount_ticks else 1)
        discounts[entries] = self.gamma * (discounts[entries] if self.discount_ticks else 1)

    def close_decisions(self, seats: np.ndarray, future_values: np.ndarray | float = 0.0) -> None:
        """End these seats' open decisions, with what the rest of the episode is worth."""
        entries = self._open[seats]
        futures, entries = np.broadcast_to(future_values, entries.shape)[entries != _NONE], entries[entries != _NONE]
        self._ledger["reward"][entries] += self._ledger["discount"][entries] * futures
        self._ledger["discount"][entries] = 0
        self._open[seats] = _NONE

    def finish(self) -> None:
        """Compute advantages and returns for every decision that is not still open."""
        ledger, waiting = self._ledger[: self.pos], self._open[self._open != _NONE]
        # A waiting decision counts as worth exactly its value, which its predecessors bootstrap from.
        rewards = ledger["reward"].copy()
        rewards[waiting] = ledger["value"][waiting]
        trace = rewards, ledger["discount"], ledger["value"], self._successors[: self.pos]
        self._ready = np.setdiff1d(np.arange(self.pos), waiting)
        self.values, self.log_probs = ledger["value"][self._ready], ledger["log_prob"][self._ready]
        self.advantages = errors = gae(*trace, self.gae_lambda)[self._ready]
        if self.value_gae_lambda is not None:
            errors = gae(*trace, self.value_gae_lambda)[self._ready]
        self.returns = errors + self.values
        self._parts = [self._whole()]
        self._sequences = self._find_sequences(self.sequence_length) if self.sequence_length else []
        self.full = True

    def finish_units(self, gamma: float, gae_lambda: float) -> None:
        """After `finish`, add each cell's "unit_advantage" and "unit_return" from its "unit_value"."""
        (batch,) = self._parts
        values = batch.per_cell["unit_value"]
        advantages = th.from_numpy(self._units.advantages(values.numpy(), gamma, gae_lambda))
        self._parts = [batch.with_cells(unit_advantage=advantages, unit_return=values + advantages)]

    def finished(self) -> FinishedRollout:
        columns = np.stack([self.values, self.log_probs, self.advantages, self.returns])
        return FinishedRollout(self._parts[0].select(self._ready), columns, self._sequences)

    def fill(self, rollouts: Sequence[FinishedRollout]) -> None:
        """Hold what other buffers have finished, ready for `get`."""
        starts = np.cumsum([0, *(rollout.batch.n_rows for rollout in rollouts)])
        self.values, self.log_probs, self.advantages, self.returns = np.hstack([each.columns for each in rollouts])
        self._parts, self._ready = [Packed.concatenate([each.batch for each in rollouts])], np.arange(starts[-1])
        self._sequences = [run + start for each, start in zip(rollouts, starts, strict=False) for run in each.sequences]
        self.full = True

    def note_lags(self, log_probs_now: Callable[[Packed], th.Tensor]) -> None:
        """After `fill`, add each cell's "lag": how far its action's log-probability has risen since it was played."""
        (batch,) = self._parts
        now = th.cat([log_probs_now(chunk.to(self.device)).cpu() for chunk in in_order(batch)])
        self._parts = [batch.with_cells(lag=now - batch.per_cell["log_prob"])]

    def standardize_advantages(self) -> None:
        """Over the whole rollout."""
        self.advantages = standardized(th.from_numpy(self.advantages)).numpy()
        if "unit_advantage" in (cells := self._parts[0].per_cell):
            cells["unit_advantage"] = standardized(cells["unit_advantage"])

    def _find_sequences(self, length: int) -> list[np.ndarray]:
        """Each is positions among the ready decisions."""
        sequences: list[list[int]] = []
        continues: dict[int, list[int]] = {}  # by the decision that would come next in it
        for position, (index, successor) in enumerate(zip(self._ready, self._successors[self._ready], strict=True)):
            sequence = continues.pop(index, None)
            if sequence is None or len(sequence) == length:
                sequences.append(sequence := [])
            sequence.append(position)
            continues[successor] = sequence
        return [np.array(sequence) for sequence in sequences]

    def _minibatches(self, batch_size: int) -> Iterator[tuple[np.ndarray, Packed]]:
        if not self._sequences:
            for chosen in shuffled_batches(len(self._ready), batch_size):
                yield chosen, self._parts[0].select(self._ready[chosen])
            return
        n_batches = min(max(1, round(len(self._ready) / batch_size)), len(self._sequences))
        for group in np.array_split(np.random.permutation(len(self._sequences)), n_batches):
            sequences = [self._sequences[index] for index in group]
            chosen, starts = np.concatenate(sequences), np.concatenate([run == run[0] for run in sequences])
            yield chosen, self._parts[0].select(self._ready[chosen]).with_rows({STARTS: th.from_numpy(starts)})

    def get(self, batch_size: int | None = None) -> Iterator[Samples]:  # type: ignore[override]
        for chosen, batch in self._minibatches(batch_size or self.buffer_size * self.n_envs):
            batch, columns = batch.to(self.device), (self.values, self.log_probs, self.advantages, self.returns)
            values, log_probs, advantages, returns = (self.to_torch(x[chosen], copy=False) for x in columns)
            yield Samples(batch, batch.per_cell["action"], values, log_probs, advantages, returns)

    def observations_only(self) -> Packed:
        """A copy of the ready decisions, in the order of `returns`, with only what a network reads."""
        (batch,) = self._parts
        cells = {name: x for name, x in batch.per_cell.items() if name not in _RECORDED}
        return Packed(batch.n_rows, batch.per_row, cells, batch.rows).select(self._ready)

    @property
    def nbytes(self) -> int:
        return self._ledger.nbytes + self._successors.nbytes + sum(part.nbytes for part in self._parts)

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
        self.close_decisions(np.arange(self.n_envs), last_values.flatten().cpu().numpy() * ~dones.astype(bool))
        self.finish()
