"""Workers that each do one job at a time in a process of their own, and are replaced when they die."""

from collections.abc import Callable
from typing import Any

from sb3_ext.distributed.cluster import connect

Worker = Callable[[Any], Any]  # from an order to its result
_DEATHS_IN_A_ROW = 5  # of one worker, with no result between


class _Host:
    def work(self, order: Any, build: Callable[[], Worker] | None) -> Any:
        # Not in the constructor, where a mistake in the settings would pass for a death.
        if build is not None:
            self._worker = build()
        return self._worker(order)


class Workers:
    """:param plan: called here with a worker's index, at its start and each replacement. What it returns builds the
    worker, in the worker's process.
    """

    def __init__(self, count: int, plan: Callable[[int], Callable[[], Worker]]) -> None:
        self._ray = connect()
        self._plan = plan
        self.count = count
        # With no claim on a CPU, a replacement always finds a place on the nodes that are left.
        # They claim one byte, since Ray places actors that claim nothing at random, whatever their strategy.
        self._host_class = self._ray.remote(num_cpus=0, memory=1, scheduling_strategy="SPREAD")(_Host)
        self._hosts: dict[int, Any] = {}
        self._jobs: dict[Any, int] = {}  # oldest first, which is how ties are served
        self._deaths = [0] * count
        self.replaced = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def give_idle_ones(self, order: Any) -> None:
        if idle := [index for index in range(self.count) if index not in self._jobs.values()]:
            shared = self._ray.put(order)
            for index in idle:
                build = None if index in self._hosts else self._plan(index)
                if build is not None:
                    self._hosts[index] = self._host_class.remote()
                self._jobs[self._hosts[index].work.remote(shared, build)] = index

    def next_result(self) -> Any | None:
        """That of the first worker to finish, or None if it died. Either way, it is idle afterwards."""
        (job,), _ = self._ray.wait(list(self._jobs))
        index = self._jobs.pop(job)
        errors = self._ray.exceptions
        try:
            result = self._ray.get(job)
        except errors.RayTaskError as error:
            raise error.cause from error
        except (errors.RayActorError, errors.ObjectLostError, errors.OutOfMemoryError) as error:
            self._ray.kill(self._hosts.pop(index))
            self._deaths[index] += 1
            self.replaced += 1
            if self._deaths[index] >= _DEATHS_IN_A_ROW:
                raise RuntimeError(f"Worker {index} has died {_DEATHS_IN_A_ROW} times in a row.") from error
            return None
        self._deaths[index] = 0
        return result

    def close(self) -> None:
        for host in self._hosts.values():
            self._ray.kill(host)
