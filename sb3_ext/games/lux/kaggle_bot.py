"""A competition bot in its own process, spoken to in line-delimited JSON."""

import contextlib
import json
import logging
import queue
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path
from typing import IO, Any

from sb3_ext.games.lux import official
from sb3_ext.games.lux.early_game import first_turn
from sb3_ext.games.lux.rules import score
from sb3_ext.games.lux.state import Match
from sb3_ext.processes import guard

# The competition's clock: time beyond a turn's allowance comes out of one reserve for the match.
SECONDS_PER_TURN, RESERVE_SECONDS = 3.0, 60.0


def _converse(stdin: IO[bytes], stdout: IO[bytes], questions: queue.Queue, answers: queue.Queue) -> None:
    """Runs in a thread, because a bot that hangs can block the writing as well as the reading."""
    with contextlib.suppress(OSError), stdin, stdout:
        for question in iter(questions.get, None):
            stdin.write(question)
            stdin.flush()
            answers.put(stdout.readline())
    answers.put(b"")


def _stop(process: subprocess.Popen, its_guard: subprocess.Popen, questions: queue.Queue) -> None:
    its_guard.communicate()  # many bots are a script that starts a compiled program
    process.kill()
    process.wait()
    questions.put(None)


class KaggleBot:
    """Runs `python main.py` in the bot's folder for one match. Its error output goes to ours."""

    def __init__(self, path: str, side: int) -> None:
        self._path, self._side = path, side
        self._reserve = RESERVE_SECONDS
        self._previous: dict[str, Any] | None = None
        self._has_forfeited = False
        script, pipe = Path(path).resolve(), subprocess.PIPE
        process = subprocess.Popen([sys.executable, "-u", str(script)], cwd=script.parent, stdin=pipe, stdout=pipe)
        self._questions: queue.Queue[bytes | None] = queue.Queue()
        self._answers: queue.Queue[bytes] = queue.Queue()
        pipes = (process.stdin, process.stdout, self._questions, self._answers)
        threading.Thread(target=_converse, args=pipes, daemon=True).start()
        self.close = weakref.finalize(self, _stop, process, guard([process.pid]), self._questions)

    def act(self, match: Match) -> Any:
        """The bot's official action, or None, which forfeits."""
        if self._has_forfeited:
            return None
        obs = official.write_observation(match)
        message = {
            "obs": obs if self._previous is None else official.board_changes(obs, self._previous),
            "step": int(match.turn - first_turn(match)),
            "remainingOverageTime": self._reserve,
            "player": official.PLAYERS[self._side],
            "reward": float(score(match, self._side)),
            "info": {"env_cfg": official.write_config(match)} if self._previous is None else {},
        }
        self._previous = obs
        started = time.monotonic()
        self._questions.put(official.to_json(message).encode() + b"\n")
        try:
            line = self._answers.get(timeout=SECONDS_PER_TURN + self._reserve)
            self._reserve = max(self._reserve - max(time.monotonic() - started - SECONDS_PER_TURN, 0), 0)
            return json.loads(line)
        except queue.Empty:
            self.forfeit("it did not answer in time")
        except ValueError:
            self.forfeit(f"it answered {line[:80]!r}, which is not JSON" if line else "it crashed or exited")
        return None

    def forfeit(self, reason: str) -> None:
        if not self._has_forfeited:
            self._has_forfeited = True
            logging.getLogger(__name__).warning("%s forfeits: %s.", self._path, reason)
            self.close()
