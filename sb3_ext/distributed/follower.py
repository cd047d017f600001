"""A process that does as its group's leader says. Run as a module, it is one that `LocalTeam` has started."""

import os
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import cloudpickle
import torch.distributed as dist

from sb3_ext.distributed.group import LOOPBACK, BrokenGroupError, Group
from sb3_ext.distributed.shared_sums import SharedSums
from sb3_ext.util.signals import ignore_stop_signals

ERROR_KEY = "error"  # in the store
ABANDONED = 3  # the exit status of a follower that is not at fault: another process ended first


def ready_key(rank: int) -> str:
    return f"ready/{rank}"


def _work(group: Group, build: Callable[[Group], Any]) -> None:
    with closing(build(group)) as member:
        while (call := group.listen()) is not None:
            group.answer(call(member))
    group.answer(None)  # it has closed, and the process may be ended


def _leave_word(store: dist.Store, rank: int, error: Exception) -> None:
    """For the leader to raise, as it would had the error been its own."""
    error.add_note(f"In the learner of rank {rank}:\n{''.join(traceback.format_tb(error.__traceback__))}")
    try:
        contents = cloudpickle.dumps(error)
        cloudpickle.loads(contents)
    except Exception:  # a user's own class of error may not survive pickling
        contents = cloudpickle.dumps(RuntimeError("".join(traceback.format_exception(error))))
    with suppress(RuntimeError):  # the store may have ended with the leader
        store.set(ERROR_KEY, contents)


def follow(group: Group, store: dist.Store) -> int:
    """Be one member after another, until the leader ends. Returns the exit status."""
    while True:
        is_at_work = False
        try:
            build = group.listen()
            is_at_work = True
            _work(group, build)
        except BrokenGroupError:
            return ABANDONED if is_at_work else 0
        except Exception as error:
            _leave_word(store, group.rank, error)
            return 1


def _main(store_file: str, rank: int, count: int, memory: int | None = None, line: int | None = None) -> None:
    ignore_stop_signals()
    sums = None if memory is None else SharedSums(memory, [socket.socket(fileno=line)], rank, count)
    store = dist.FileStore(store_file)
    store.set(ready_key(rank), "")
    status = follow(Group(store, rank, count, sums, hostname=LOOPBACK), store)
    os._exit(status)  # the others learn of it only when the connections close, and Python takes a second to end


if __name__ == "__main__":
    _main(sys.argv[1], *map(int, sys.argv[2:]))
