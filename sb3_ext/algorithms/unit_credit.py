"""Credit for the unit that earned it.

With thirty robots behind one reward, each one's gradient is mostly the others' noise. Where a game
says which unit did what, every unit also gets an advantage of its own, along its own life.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_ext.algorithms.maths import gae
from sb3_ext.arena_link import UnitRewards
from sb3_ext.errors import check_keys, keywords_of
from sb3_ext.schedules import Schedule, parse_schedule


@dataclass(frozen=True)
class UnitCredit:
    """A cell's advantage is `share` its unit's, and the rest its seat's. Each setting may be a schedule."""

    share: float | Schedule = 0.8
    gamma: float | Schedule = 0.98
    gae_lambda: float | Schedule = 0.8

    @classmethod
    def parse(cls, spec: Any) -> "UnitCredit | None":
        if spec is None or isinstance(spec, cls):
            return spec
        check_keys("unit_credit setting", spec, keywords_of(cls))
        return cls(**{name: parse_schedule(f"unit_credit's {name}", value, 0, 1) for name, value in spec.items()})


class UnitLedger:
    """One rollout's ticks of every unit, joined to the buffer's acting cells."""

    def __init__(self, n_seats: int) -> None:
        self._episodes = np.arange(n_seats)  # a number for each seat's episode, since ids start anew in each
        self._ticks: list[tuple[np.ndarray, ...]] = []

    def add(self, units: UnitRewards, dones: np.ndarray, seats: np.ndarray, cells: np.ndarray, first: int) -> None:
        """Record a tick. Its acting cells [N], ordered by seat and cell, are the buffer's from index `first`."""
        owners, ids, places, rewards, ended = units
        acting, wanted = np.append(seats << 32 | cells, np.iinfo(np.int64).max), owners << 32 | places.astype(np.int64)
        found = np.searchsorted(acting, wanted)
        records = np.where((acting[found] == wanted) & (places >= 0), first + found, -1)
        self._ticks.append((self._episodes[owners] << 32 | ids.astype(np.int64), records, rewards, ended))
        self._episodes[dones] += len(dones)

    def advantages(self, values: np.ndarray, gamma: float, gae_lambda: float) -> np.ndarray:
        """For the buffer's cells, from their values. A living unit's last one only serves to bootstrap, and gets 0."""
        units, records, rewards, ended = map(np.concatenate, zip(*self._ticks, strict=True))
        order = np.argsort(units, kind="stable")
        units, records, rewards, ended = units[order], records[order], rewards[order], ended[order]

        # As with seats, the ticks in which a unit does not act fold into its latest decision.
        starts = np.flatnonzero(records >= 0)
        advantages = np.zeros_like(values)
        if not len(starts):
            return advantages
        decision = np.cumsum(records >= 0) - 1
        ticks = np.flatnonzero((decision >= 0) & (units == units[starts[decision]]))
        decision = decision[ticks]
        folded = np.bincount(decision, rewards[ticks] * gamma ** (ticks - starts[decision]))
        has_next = np.append(units[starts[1:]] == units[starts[:-1]], False)
        is_known = has_next | (np.bincount(decision, ended[ticks]) > 0)

        own_values = values[records[starts]]
        discounts, successors = has_next * gamma ** np.bincount(decision), np.arange(1, len(starts) + 1)
        rewards = np.where(is_known, folded, own_values)
        advantages[records[starts]] = gae(
            rewards, discounts, own_values, np.where(has_next, successors, -1), gae_lambda
        )
        return advantages
