"""The parts of an evaluation, played in several processes and gathered in their order."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from sb3_ext.util.errors import InputError, as_count, import_users_module
from sb3_ext.util.process_pool import MAX_JOBS, process_pool

Part = TypeVar("Part")
Result = TypeVar("Result")


def _import_all(packages: Sequence[str]) -> None:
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
        with process_pool(n_processes, partial(_import_all, self.packages)) as pool:
            try:
                futures = deque(pool.submit(function, part) for part in parts)
                while futures:
                    yield futures.popleft().result()  # so that no result is kept once it is given
            except BrokenProcessPool:
                raise InputError("A process of --jobs has died. If memory ran out, lower --jobs.") from None


ONE_JOB = Jobs()
