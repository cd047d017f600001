"""Signal handlers that last for a block, and the request to stop that a signal makes."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
TERMINATED = 128 + signal.SIGTERM  # the exit status that shells and schedulers know


def ignore_stop_signals() -> None:
    """For a worker. Ctrl-C and a scheduler's SIGTERM go to every process, and it must live until the run is saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def handling(handler: Any, numbers: Sequence[int]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()  # no other may set handlers
    previous = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)


class StopRequest:
    """Notes Ctrl-C and SIGTERM, so that work can stop where its state is whole. A second Ctrl-C stops it at once."""

    def __init__(self) -> None:
        self._received: set[int] = set()

    def _note(self, number: int, _: Any) -> None:
        # A second SIGTERM is no sign of impatience: a scheduler and a wrapper script may each send one.
        if number == signal.SIGINT and self.is_made:
            raise KeyboardInterrupt
        self._received.add(number)

    @property
    def is_made(self) -> bool:
        return bool(self._received)

    def listening(self) -> AbstractContextManager[None]:
        return handling(self._note, STOP_SIGNALS)

    def exit_if_terminated(self) -> None:
        """Once all is saved. A scheduler would take the status 0 for a finished job."""
        if signal.SIGTERM in self._received:
            raise SystemExit(TERMINATED)
