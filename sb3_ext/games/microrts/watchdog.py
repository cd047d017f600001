"""Running the bots' Java code in a second thread, so that we can leave one that hangs behind."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sb3_ext.games.microrts import java

_STOP_ATTEMPTS = 10  # a busy thread can miss being stopped
_STOP_SECONDS = 0.3


class Failure(NamedTuple):
    """Stands in for the result of a call that threw or hung."""

    reason: str


class _Batch:
    """Calls that are handed over together, since each handing-over costs as much as a bot's move."""

    def __init__(self, calls: Sequence[Callable[[], Any]]) -> None:
        self.calls = calls
        self.results: list[Any] = []
        self.error: Exception | None = None  # of our own code
        self.call_began = time.monotonic()
        self.is_abandoned = False
        self.unfinished = threading.Lock()
        self.unfinished.acquire()

    def run(self) -> None:
        try:
            for call in self.calls:
                if self.is_abandoned:
                    break
                try:
                    result = call()
                except java.java_class("java.lang.Throwable") as error:
                    result = Failure(f"it threw {error.toString()}")
                self.call_began = time.monotonic()
                self.results.append(result)
        except Exception as error:
            self.error = error
        self.unfinished.release()

    def wait(self, seconds: float) -> bool:
        """Whether it finished, with no call that took longer than this."""
        while (left := self.call_began + seconds - time.monotonic()) > 0:
            if self.unfinished.acquire(timeout=left):
                return True
        return self.unfinished.acquire(blocking=False)


class _Worker:
    def __init__(self) -> None:
        self.batches: queue.SimpleQueue[_Batch | None] = queue.SimpleQueue()
        self._java_thread: Any = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        self._java_thread = java.java_class("java.lang.Thread").currentThread()
        for batch in iter(self.batches.get, None):
            batch.run()

    def abandon(self, batch: _Batch) -> None:
        batch.is_abandoned = True
        self.batches.put(None)
        # Java 20 and later cannot stop a thread. There it runs on, on a state that no match uses any more.
        with suppress(AttributeError, java.java_class("java.lang.UnsupportedOperationException")):
            for _ in range(_STOP_ATTEMPTS):
                self._java_thread.stop()
                self._thread.join(_STOP_SECONDS)
                if not self._thread.is_alive():
                    break


_idle_workers: list[_Worker] = []


def run_watched(calls: Sequence[Callable[[], Any]], seconds: float) -> list[Any]:
    """Each call's result, or a `Failure` if it throws or takes longer than `seconds`."""
    results: list[Any] = []
    while len(results) < len(calls):
        worker = _idle_workers.pop() if _idle_workers else _Worker()
        batch = _Batch(calls[len(results) :])
        worker.batches.put(batch)
        if batch.wait(seconds):
            _idle_workers.append(worker)
            if batch.error is not None:
                raise batch.error
            results += batch.results
        else:
            results += [*batch.results, Failure(f"it did not answer in time ({seconds:g} seconds)")]
            worker.abandon(batch)
    return results[: len(calls)]  # the last call may have ended just as we gave up
