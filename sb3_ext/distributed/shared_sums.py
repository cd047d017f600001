"""Sums over the processes of one machine, through shared memory.

Gloo hands each exchange from thread to thread, which on busy cores costs as much as a small network's whole step.
"""

import mmap
import os
import socket
from collections.abc import Sequence

import torch as th

from sb3_ext.distributed.lines import Lines

IS_AVAILABLE = hasattr(os, "memfd_create")
_SLOT_BYTES = 4 * 2**20  # a longer tensor goes in pieces


def new_memory(count: int) -> int:
    """A file descriptor. Its memory has no name, so nothing is left of it however the processes end."""
    descriptor = os.memfd_create("sb3_ext")
    os.ftruncate(descriptor, 2 * count * _SLOT_BYTES)
    return descriptor


class SharedSums:
    """:param lines: connected sockets: the leader's to each follower, or a follower's one to the leader"""

    def __init__(self, memory: int, lines: Sequence[socket.socket], rank: int, count: int) -> None:
        self.lines = Lines(lines)
        self._rank = rank
        # Two sets of slots take turns, so that a quick process never writes what a slow one is still reading.
        self._slots = th.frombuffer(mmap.mmap(memory, 0), dtype=th.uint8).view(2, count, _SLOT_BYTES)
        self._turn = 0

    def add_up(self, values: th.Tensor) -> None:
        """All add in the order of the ranks, and so get the same bits. Raises `ConnectionError` if one has ended."""
        for piece in values.view(-1).split(_SLOT_BYTES // values.element_size()):
            self._turn = 1 - self._turn
            slots = self._slots[self._turn, :, : piece.nbytes].view(piece.dtype).unbind()
            slots[self._rank].copy_(piece)
            self.lines.meet()
            th.add(slots[0], slots[1], out=piece)
            for slot in slots[2:]:
                piece.add_(slot)
