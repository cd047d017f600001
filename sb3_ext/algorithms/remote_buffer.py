"""A search's replay buffer and MuZero's reanalysing, each in a worker of its own."""

import copy
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import torch as th

from sb3_ext.core.packing import Packed
from sb3_ext.distributed.workers import Workers
from sb3_ext.experience.histories import HistoryBuffer
from sb3_ext.policies.planning import Planner

_MOST_ROOTS = 1024  # of one search, whose states would otherwise leave the cache


def reanalysed(planner: Planner, batch: Packed) -> tuple[np.ndarray, np.ndarray]:
    """Policies [B, A] and values [B], by the same search as in play."""
    shares = np.array_split(np.arange(batch.n_rows), -(-batch.n_rows // _MOST_ROOTS))
    _, policies, values = zip(*(planner.plan(batch.select(rows), explores=True) for rows in shares), strict=True)
    return np.concatenate(policies), np.concatenate(values)


class _Server:
    """Calls functions on what it holds. All travels as bytes, since Ray hands over arrays read-only."""

    def __init__(self, held: bytes) -> None:
        th.set_num_threads(1)
        self.held = pickle.loads(held)

    def __call__(self, order: bytes) -> bytes:
        return cloudpickle.dumps(pickle.loads(order)(self.held), protocol=5)


class RemoteBuffer:
    """Has the methods of the `HistoryBuffer` that it takes over. If its worker dies, an empty one goes on."""

    def __init__(self, buffer: HistoryBuffer, empty: HistoryBuffer) -> None:
        plans = iter([cloudpickle.dumps(buffer, protocol=5)])
        self._workers = Workers(1, lambda _: partial(_Server, next(plans, None) or cloudpickle.dumps(empty)))
        self._reanalyser = Workers(1, lambda _: partial(_Server, pickle.dumps(None)))
        self._reanalysing: tuple[int, np.ndarray] | None = None  # the buffer's deaths so far, and the stamps

    def _call(self, function: Callable[[HistoryBuffer], Any]) -> Any:
        result = None
        while result is None:
            self._workers.give_idle_ones(cloudpickle.dumps(function, protocol=5))
            result = self._workers.next_result()
        return pickle.loads(result)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not callable(getattr(HistoryBuffer, name, None)):
            raise AttributeError(name)
        return lambda *arguments: self._call(lambda buffer: getattr(buffer, name)(*arguments))

    def reanalyse_meanwhile(self, planner: Planner, count: int) -> None:
        """Take in the last job's results, and start the next."""
        if self._reanalysing is not None:
            deaths, stamps = self._reanalysing
            result = self._reanalyser.next_result()
            if result is not None and deaths == self._workers.replaced:
                self.refresh(stamps, pickle.loads(result))
        self._reanalysing = None
        if (chosen := self.to_reanalyse(count)) is not None:
            stamps, batch = chosen
            latest = copy.deepcopy(planner).cpu()
            self._reanalyser.give_idle_ones(cloudpickle.dumps(lambda _: reanalysed(latest, batch), protocol=5))
            self._reanalysing = (self._workers.replaced, stamps)

    def fetch(self) -> HistoryBuffer:
        """A copy."""
        return self._call(lambda buffer: buffer)

    def close(self) -> None:
        self._workers.close()
        self._reanalyser.close()
