"""The parts of an evaluation, played in several processes and gathered in their order."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TypeVar

from sb3_ext.util.errors import InputError, as_count, import_users_module

MAX_JOBS = 1024
Part = TypeVar("Part")
Result = TypeVar("Result")


def _start(lifeline: Connection, packages: Sequence[str]) -> None:
    def end_when_cut() -> None:
        lifeline.poll(None)  # nothing is ever sent: it returns once the other end is closed, or its process is gone
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's business
    threading.Thread(target=end_when_cut, daemon=True).start()
    for package in packages:
        import_users_module(package)


@dataclass(frozen=True)
class Jobs:
    """:param packages: the user's modules, which register their games in each process"""

    count: int = 1
    packages: Sequence[str] = ()

    def __post_init__(self) -> None:
        as_count("--jobs", self.count, 1, MAX_JOBS)

    def map(self, function: Callable[[Part], Result], parts: Sequence[Part]) -> Generator[Result, None, None]:
        """Closing the iterator ends the processes at once."""
        n_processes = min(self.count, len(parts))
        if n_processes <= 1:
            yield from map(function, parts)
            return
        context = multiprocessing.get_context("spawn")  # a fork would inherit torch's threads and the JVM's
        lifeline, own_end = context.Pipe(duplex=False)
        with lifeline, ProcessPoolExecutor(n_processes, context, _start, (lifeline, self.packages)) as pool, own_end:
            try:
                futures = [pool.submit(function, part) for part in parts]
                for future in futures:
                    yield future.result()
            except BrokenProcessPool:
                raise InputError("A process of --jobs has died. If memory ran out, lower --jobs.") from None


ONE_JOB = Jobs()
