"""Processes joined by gloo, which sum tensors and pass messages."""

import pickle
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import torch as th
import torch.distributed as dist

from sb3_ext.distributed.shared_sums import SharedSums

T = TypeVar("T")
LOOPBACK = "127.0.0.1"
# The others wait while the first evaluates, however long that takes. A death shows at once, as a closed connection.
PATIENCE = timedelta(days=20)
_FIRST_PART = 8192  # bytes, with the length in front. Most messages fit, and so take one exchange and not two.
_LENGTH_BYTES = 8


class BrokenGroupError(Exception):
    """Another process of the group has ended."""


def _complete(start: Any, *args: Any) -> None:
    try:
        start(*args).wait()
    except RuntimeError as error:  # gloo has no error of its own
        raise BrokenGroupError(str(error)) from None


def _over_lines(exchange: Callable[..., T], *args: Any) -> T:
    try:
        return exchange(*args)
    except ConnectionError as error:
        raise BrokenGroupError(str(error)) from None


def _pickled(message: Any) -> bytes:
    return cloudpickle.dumps(message, protocol=5)


def _parts_of(message: Any) -> list[th.Tensor]:
    contents = _pickled(message)
    framed = bytearray(len(contents).to_bytes(_LENGTH_BYTES) + contents).ljust(_FIRST_PART)
    whole = th.frombuffer(framed, dtype=th.uint8)
    return [part for part in (whole[:_FIRST_PART], whole[_FIRST_PART:]) if len(part)]


def _read_message(fill: Any) -> Any:
    first = np.empty(_FIRST_PART, np.uint8)
    fill(th.from_numpy(first))
    n_bytes = _LENGTH_BYTES + int.from_bytes(first[:_LENGTH_BYTES].tobytes())
    whole = np.empty(max(n_bytes, _FIRST_PART), np.uint8)
    whole[:_FIRST_PART] = first
    if n_bytes > _FIRST_PART:
        fill(th.from_numpy(whole[_FIRST_PART:]))
    return pickle.loads(whole[_LENGTH_BYTES:n_bytes].data)


class Group:
    """Rank 0 leads. This is not torch's default group, which stays free for the user's own code.

    :param sums: a quicker way for messages and for tensors on the CPU, if all the processes are on one machine
    :param place: the one address ("hostname") or network "interface" that this process listens on
    """

    def __init__(self, store: dist.Store, rank: int, count: int, sums: SharedSums | None = None, **place: str) -> None:
        gloo: Any = dist.ProcessGroupGloo
        options = gloo._Options()
        options._devices = [gloo.create_device(**place)]
        options._timeout = PATIENCE
        options._threads = 1
        self._gloo = gloo(store, rank, count, options)
        self._sums = sums
        self.rank = rank
        self.count = count

    def add_up(self, values: th.Tensor) -> None:
        """Replace `values` by their sum over the group. Every process gets the same bits."""
        if self._sums is None or not values.is_cpu:
            _complete(self._gloo.allreduce, [values])
        else:
            _over_lines(self._sums.add_up, values)

    def announce(self, message: Any) -> None:
        """From the leader to all the others, which `listen`."""
        if self._sums is not None:
            _over_lines(self._sums.lines.send, _pickled(message))
            return
        for part in _parts_of(message):
            _complete(self._gloo.broadcast, part, 0)

    def listen(self) -> Any:
        if self._sums is not None:
            return pickle.loads(_over_lines(self._sums.lines.receive, 0))
        return _read_message(lambda part: _complete(self._gloo.broadcast, part, 0))

    def answer(self, message: Any) -> None:
        """To the leader, which asks for the `answer_of` each."""
        if self._sums is not None:
            _over_lines(self._sums.lines.send, _pickled(message))
            return
        for part in _parts_of(message):
            _complete(self._gloo.send, [part], 0, 0)

    def answer_of(self, rank: int) -> Any:
        if self._sums is not None:
            return pickle.loads(_over_lines(self._sums.lines.receive, rank - 1))
        return _read_message(lambda part: _complete(self._gloo.recv, [part], rank, 0))

    def close(self) -> None:
        """Its connections close, so that nobody goes on waiting for this process."""
        self._gloo = None
