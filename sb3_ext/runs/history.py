"""`history.jsonl`: what a run has logged on its way, and the CPU time that it had cost by then."""

import json
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext.runs.callbacks import FigureWriter
from sb3_ext.util.cpu_time import cpu_seconds
from sb3_ext.util.files import atomic_write

HISTORY_FILE = "history.jsonl"
_ENTRIES_A_RUN = 200
_QUIET_SECONDS = 1.0  # before an entry without figures, since reading the CPU time takes milliseconds


class Entry(NamedTuple):
    steps: int
    cpu_seconds: float | None  # unknown if the run began without a history
    figures: dict[str, float]  # the latest of each that was logged since the entry before

    @classmethod
    def parse(cls, line: bytes) -> "Entry":
        saved = json.loads(line)
        seconds = None if saved["cpu_seconds"] is None else float(saved["cpu_seconds"])
        return cls(int(saved["steps"]), seconds, {name: float(x) for name, x in saved["figures"].items()})


def _as_lines(entries: Iterable[Entry]) -> bytes:
    return "".join(f"{json.dumps(entry._asdict())}\n" for entry in entries).encode()


def read_history(run_dir: Path) -> list[Entry]:
    """Empty for a run that has none."""
    path = run_dir / HISTORY_FILE
    if not path.is_file():
        return []
    entries = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # a kill may have cut the line short
            entries.append(Entry.parse(line))
    return entries


class HistoryCallback(BaseCallback):
    """Adds entries, evenly over the run. A resumed run goes on from those that led to its weights."""

    def __init__(self, run_dir: Path, n_timesteps: int) -> None:
        super().__init__()
        self.run_dir = run_dir
        self.interval = math.ceil(n_timesteps / _ENTRIES_A_RUN)
        self._due_step = 0
        self._due_time = 0.0
        self._figures: dict[str, float] = {}
        self._clock_origin: float | None = None

    def _on_training_start(self) -> None:
        self.logger.output_formats.append(FigureWriter(self._note))
        if self.num_timesteps:
            kept = [entry for entry in read_history(self.run_dir) if entry.steps <= self.num_timesteps]
        else:
            kept = [Entry(0, 0.0, {})]
        with atomic_write(self.run_dir / HISTORY_FILE) as file:
            file.write(_as_lines(kept))
        spent = kept[-1].cpu_seconds if kept else None
        self._clock_origin = None if spent is None else cpu_seconds() - spent
        self._wait_for_next()

    def _wait_for_next(self) -> None:
        self._due_step = self.model.num_timesteps + self.interval
        self._due_time = time.monotonic() + _QUIET_SECONDS

    def _note(self, figures: dict[str, Any], step: int) -> None:
        self._figures |= {name: float(x) for name, x in figures.items() if math.isfinite(x)}

    def _add_entry(self) -> None:
        seconds = None if self._clock_origin is None else round(cpu_seconds() - self._clock_origin, 2)
        with (self.run_dir / HISTORY_FILE).open("ab") as file:
            file.write(_as_lines([Entry(int(self.model.num_timesteps), seconds, self._figures)]))
        self._figures = {}
        self._wait_for_next()

    def _on_step(self) -> bool:
        if self.num_timesteps >= self._due_step and (self._figures or time.monotonic() >= self._due_time):
            self._add_entry()
        return True

    def _on_training_end(self) -> None:
        self._add_entry()
