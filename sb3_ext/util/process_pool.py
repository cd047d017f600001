"""Worker processes that end with the block that started them, or with its process."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection

MAX_JOBS = 1024


def _start(lifeline: Connection, prepare: Callable[[], None]) -> None:
    def end_when_cut() -> None:
        lifeline.poll(None)  # nothing is ever sent: it returns once the other end is closed, or its process is gone
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's business
    threading.Thread(target=end_when_cut, daemon=True).start()
    prepare()


@contextmanager
def process_pool(count: int, prepare: Callable[[], None]) -> Iterator[ProcessPoolExecutor]:
    """Leaving the block ends the processes at once. Each first calls `prepare`, which must be picklable."""
    context = multiprocessing.get_context("spawn")  # a fork would inherit torch's threads and the JVM's
    lifeline, own_end = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(count, context, _start, (lifeline, prepare)) as pool, own_end:
        yield pool
