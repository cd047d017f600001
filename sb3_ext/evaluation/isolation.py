"""Calls in a second process, so that one that hangs or crashes costs only itself."""

import faulthandler
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from sb3_ext.util.errors import InputError


class CallFailed(Exception):
    pass


def _serve(calls: Connection) -> None:
    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's business
    threading.Thread(target=end_with_parent, daemon=True).start()
    while True:
        try:
            function, seconds = calls.recv()
        except EOFError:
            return
        # This watchdog needs no interpreter lock, so it ends a hang in compiled code too, and shows where it was.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            answer = function()
        except Exception as error:
            answer = CallFailed(str(error) if isinstance(error, InputError) else repr(error))
        faulthandler.cancel_dump_traceback_later()
        calls.send(answer)


class Isolated:
    """The process is kept from call to call, since starting it takes longer than a short evaluation."""

    def __init__(self) -> None:
        self._process: Any = None

    def call(self, function: Callable[[], Any], seconds: float) -> Any:
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._calls, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,))
            self._process.start()
            theirs.close()
        try:
            self._calls.send((function, seconds))
            answer = self._calls.recv()
        except (EOFError, OSError):
            self.close()
            raise CallFailed(f"It crashed, or took over {seconds:g} seconds.") from None
        if isinstance(answer, CallFailed):
            raise answer
        return answer

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
        self._process = None
