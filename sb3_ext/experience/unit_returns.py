"""Each unit's own decisions through one rollout, joined to the buffer's acting cells."""

from typing import NamedTuple

import numpy as np

from sb3_ext.core.arena_link import UnitRewards
from sb3_ext.experience.advantages import Trace
from sb3_ext.experience.ledger import Ledger, Settled


class ActingCells(NamedTuple):
    """The N cells that acted in one tick, ordered by seat and cell."""

    seats: np.ndarray  # [N]
    cells: np.ndarray  # [N]
    first_place: int  # among the buffer's cells


class UnitReturns:
    """A unit's decision lasts until it acts again. One that outlives the rollout only serves to bootstrap."""

    def __init__(self, n_seats: int, gamma: float) -> None:
        self._ledger = Ledger(0, np.float64, np.float64)
        self._ledger.gamma = gamma
        self._episodes = np.arange(n_seats)  # a number for each seat's episode, since ids start anew in each
        self._owners: dict[int, int] = {}  # the ledger's number for each episode and id
        self._settled: list[Settled] = []

    def _owners_of(self, units: UnitRewards) -> np.ndarray:
        keys = self._episodes[units.rows] << 32 | units.ids.astype(np.int64)
        owners = self._owners
        numbers = np.array([owners.setdefault(key, len(owners)) for key in keys.tolist()], np.int64)
        if len(owners) > len(self._ledger.places):
            self._ledger.make_room(2 * len(owners))
        return numbers

    def add(self, units: UnitRewards, dones: np.ndarray, acting: ActingCells) -> None:
        """Record a tick."""
        owners = self._owners_of(units)
        acting_keys = np.append(acting.seats << 32 | acting.cells, np.iinfo(np.int64).max)
        unit_keys = units.rows << 32 | units.cells.astype(np.int64)
        found = np.searchsorted(acting_keys, unit_keys)
        has_acted = (acting_keys[found] == unit_keys) & (units.cells >= 0)
        self._settled.append(self._ledger.decide(owners[has_acted], acting.first_place + found[has_acted]))
        self._ledger.credit(units.rewards, owners)
        self._settled.append(self._ledger.end(owners[units.ended.astype(bool)]))
        self._episodes[dones] += len(dones)

    def advantages(self, values: np.ndarray, gae_lambda: float) -> np.ndarray:
        """[N] for the buffer's cells, from their values. A cell whose outcome is not known gets 0."""
        return Trace.of(len(values), self._settled).advantages(values, gae_lambda)
