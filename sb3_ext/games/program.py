"""An outside program that answers each line of JSON with one of its own. It can neither hang us nor flood us."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from sb3_ext.util.errors import InputError
from sb3_ext.util.processes import guard, set_off

MAX_ANSWER_BYTES = 2**22
MAX_NESTING = 16
MAX_RELAYED_BYTES = 2**16  # of its error output
_KEPT_BYTES = 2000  # of the end of its error output
_LAST_WORDS_SECONDS = 2


class ProgramFailed(Exception):
    """Its text says what the program did, as in "it crashed"."""


def is_program(name: str) -> bool:
    """Whether this is the path of a Python script or of an executable."""
    path = Path(name)
    if not os.path.isfile(path):  # noqa: PTH113, since `Path.is_file` raises where a name is too long
        return False
    if path.suffix.lower() == ".py":
        return True
    with path.open("rb") as file:
        start = file.read(4)
    if path.suffix.lower() in (".zip", ".onnx") or start.startswith(b"PK"):  # on some drives every file is executable
        return False
    if start.startswith((b"#!", b"\x7fELF")) and not os.access(path, os.X_OK):
        raise InputError(f"{name} looks like a program, but is not executable. Run: chmod +x {name}")
    return os.access(path, os.X_OK)


def _converse(stdin: IO[bytes], stdout: IO[bytes], questions: queue.Queue, answers: queue.Queue) -> None:
    """Runs in a thread, because a program that hangs can block the writing as well as the reading."""
    with suppress(OSError), stdin, stdout:
        for question in iter(questions.get, None):
            stdin.write(question)
            stdin.flush()
            answers.put(stdout.readline(MAX_ANSWER_BYTES + 1))
    answers.put(b"")


def _relay(stderr: IO[bytes], name: str, ending: bytearray) -> None:
    """Pass the start of the error output on to ours, and keep its end. All is read, or the program would block."""
    n_read = 0
    with suppress(OSError), stderr:
        while chunk := os.read(stderr.fileno(), MAX_RELAYED_BYTES):
            ending[:] = (ending + chunk)[-_KEPT_BYTES:]
            room = MAX_RELAYED_BYTES - n_read
            n_read += len(chunk)
            if room < 0:
                continue
            text = chunk[:room].decode(errors="replace")
            if len(chunk) > room:
                text += f"\n{name} has printed {MAX_RELAYED_BYTES:,} bytes; the rest of this match's are not shown.\n"
            with suppress(OSError, ValueError):  # ours may be closed
                sys.stderr.write(text)


def _stop(process: subprocess.Popen, its_guard: subprocess.Popen, questions: queue.Queue) -> None:
    set_off(its_guard)  # many bots are a script that starts a compiled program
    if os.name == "posix":  # also those that were orphaned before the guard saw them
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
    questions.put(None)


def _is_nested_too_deeply(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        containers = [each for each in level if isinstance(each, list | dict)]
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return any(isinstance(each, list | dict) for each in level)


def _parse(line: bytes) -> Any:
    if len(line) > MAX_ANSWER_BYTES:
        raise ProgramFailed(f"its answer was longer than {MAX_ANSWER_BYTES:,} bytes")
    too_deep = f"its answer was nested more than {MAX_NESTING} deep"
    try:
        answer = json.loads(line)
    except RecursionError:
        raise ProgramFailed(too_deep) from None
    except ValueError:
        raise ProgramFailed(f"it answered {line[:80]!r}, which is not JSON") from None
    if _is_nested_too_deeply(answer):
        raise ProgramFailed(too_deep)
    return answer


class Program:
    """Runs in its own folder until `close`. A Python script gets our interpreter."""

    def __init__(self, name: str) -> None:
        path = Path(name).resolve()
        command = [sys.executable, "-u", str(path)] if Path(name).suffix.lower() == ".py" else [str(path)]
        pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            # In a session of its own, Ctrl-C does not reach it, and so is not taken for its crash.
            process = subprocess.Popen(command, cwd=path.parent, start_new_session=True, **pipes)
        except OSError as error:
            raise InputError(f"Cannot start {name}: {error.strerror}. A script needs a #! line that works.") from None
        self._questions: queue.Queue[bytes | None] = queue.Queue()
        self._answers: queue.Queue[bytes] = queue.Queue()
        self._error_ending = bytearray()
        conversation = (process.stdin, process.stdout, self._questions, self._answers)
        threading.Thread(target=_converse, args=conversation, daemon=True).start()
        self._relay = threading.Thread(target=_relay, args=(process.stderr, name, self._error_ending), daemon=True)
        self._relay.start()
        self.close = weakref.finalize(self, _stop, process, guard([process.pid]), self._questions)

    def ask(self, question: str, seconds: float) -> Any:
        """Its answer, or `ProgramFailed`."""
        self._questions.put(question.encode() + b"\n")
        try:
            line = self._answers.get(timeout=seconds)
        except queue.Empty:
            raise ProgramFailed(f"it did not answer in time ({seconds:.3g} seconds)") from None
        if not line:
            self._relay.join(_LAST_WORDS_SECONDS)  # it may still be saying why
            raise ProgramFailed("it crashed or exited")
        return _parse(line)

    def last_words(self) -> str:
        """Close it, and return the end of its error output."""
        self.close()
        self._relay.join(_LAST_WORDS_SECONDS)
        return self._error_ending.decode(errors="replace").strip()
