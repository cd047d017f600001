"""Sockets between the leader and its followers on one machine. Each use raises `ConnectionError` if one has ended."""

import os
import select
import socket
import time
from collections.abc import Sequence

_SECONDS_AWAKE = 0.02  # longer than learners usually wait for each other
_LENGTH_BYTES = 8


def _receive(line: socket.socket, n_bytes: int) -> bytearray:
    """It stays awake for a short wait, since a core that has slept is slow to come back. Other work goes first."""
    arrival = select.poll()
    arrival.register(line, select.POLLIN)
    bedtime = time.perf_counter() + _SECONDS_AWAKE
    while not arrival.poll(0) and time.perf_counter() < bedtime:
        os.sched_yield()
    contents = bytearray(n_bytes)
    missing = memoryview(contents)
    while missing:
        n_received = line.recv_into(missing)
        if not n_received:
            raise ConnectionResetError
        missing = missing[n_received:]
    return contents


def _send(line: socket.socket, contents: bytes) -> None:
    line.sendall(contents, socket.MSG_NOSIGNAL)


class Lines:
    """:param sockets: connected: the leader's to each follower, or a follower's one to the leader"""

    def __init__(self, sockets: Sequence[socket.socket]) -> None:
        self._sockets = sockets

    def meet(self) -> None:
        """Returns once all have come here. The last follower need not wait for word of its own arrival."""
        *others, last = self._sockets
        for line in others:
            _receive(line, 1)
        _send(last, b".")
        _receive(last, 1)
        for line in others:
            _send(line, b".")

    def send(self, contents: bytes) -> None:
        """On every line."""
        for line in self._sockets:
            _send(line, len(contents).to_bytes(_LENGTH_BYTES))
            _send(line, contents)

    def receive(self, index: int) -> bytearray:
        line = self._sockets[index]
        return _receive(line, int.from_bytes(_receive(line, _LENGTH_BYTES)))
