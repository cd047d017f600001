"""Evaluating each new checkpoint of a source, once."""

import hashlib
import json
import re
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from sb3_ext.evaluation.contest import Contest
from sb3_ext.evaluation.isolation import CallFailed, Isolated
from sb3_ext.evaluation.jobs import Jobs
from sb3_ext.evaluation.matches import evaluate_all
from sb3_ext.evaluation.playback import play
from sb3_ext.evaluation.sources import Source
from sb3_ext.evaluation.tracking import Tracker, metrics_of
from sb3_ext.registry import TEST_SEEDS
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.util.database import open_database, transaction
from sb3_ext.util.errors import InputError, import_users_module

FORMAT_VERSION = 1
ATTEMPTS = 3
_SCHEMA = (
    "CREATE TABLE checkpoints (id INTEGER PRIMARY KEY, name TEXT, digest TEXT, terms TEXT, step INTEGER,"
    " is_logged INTEGER DEFAULT 0, is_written_back INTEGER DEFAULT 0, UNIQUE (name, digest, terms))",
    "CREATE TABLE results (checkpoint INTEGER REFERENCES checkpoints, map TEXT, opponent TEXT, episodes INTEGER,"
    " wins INTEGER, draws INTEGER, losses INTEGER, mean_length REAL, mean_reward REAL, json TEXT)",
    "CREATE TABLE failures (name TEXT, digest TEXT, terms TEXT, reason TEXT)",
)
_COLUMNS = ("map", "opponent", "episodes", "wins", "draws", "losses", "mean_length", "mean_reward")
_SAME = "name = ? AND digest = ? AND terms = ?"
Key = tuple[str, str, str]


@dataclass(frozen=True)
class Terms:
    """How every checkpoint is evaluated. Under other terms, a checkpoint is new again."""

    contest: Contest  # its model and opponent are filled in
    opponents: list[str] | None
    maps: list[str] | None
    episodes: int

    def as_key(self) -> str:
        """A part of each row's key. A field that stored rows lack, here or in `Contest`, stays out at its default."""
        fields = asdict(self)
        if self.contest.first_seed == TEST_SEEDS:
            del fields["contest"]["first_seed"]
        return json.dumps(fields, sort_keys=True, default=str)


@dataclass(frozen=True)
class Shard:
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        found = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
        if found is None or int(found[1]) >= int(found[2]):
            raise InputError(
                f"--shard takes i/N, with N below a million and i from 0 to N - 1, such as 0/3; got {text!r}."
            )
        return cls(int(found[1]), int(found[2]))

    def owns(self, name: str) -> bool:
        """By the name alone, so that shards agree without a word, whatever else each has seen."""
        return int(hashlib.sha256(name.encode()).hexdigest(), 16) % self.count == self.index


def _evaluate(path: Path, terms: Terms, jobs: Jobs, gif: Path | None) -> tuple[int, list[dict[str, Any]]]:
    for package in jobs.packages:
        import_users_module(package)
    contest = replace(terms.contest, model=str(path))
    results = list(evaluate_all(contest, terms.opponents, terms.episodes, terms.maps, jobs))
    if gif is not None:
        try:
            play(contest.on_map(terms.maps and terms.maps[0]).against(results[0]["opponent"]), gif)
        except (NotImplementedError, OSError, InputError) as error:  # the results stand without it
            print(f"No GIF for {gif.stem}: {error}", flush=True)
    return read_settings(path, "num_timesteps")["num_timesteps"], results


@dataclass
class Watcher:
    source: Source
    terms: Terms
    output: Path  # gets results.db, tensorboard/ and gifs/
    shard: Shard
    tracker: Tracker
    timeout: float
    makes_gifs: bool
    jobs: Jobs

    def run(self, poll_seconds: float | None) -> int:
        """Until stopped; or, with no `poll_seconds`, one pass. Returns how many checkpoints were not seen through."""
        self._attempts = Counter[Key]()  # a restarted watcher tries again, since the cause may have been mended
        self.output.mkdir(parents=True, exist_ok=True)
        self._terms = self.terms.as_key()
        with (
            open_database(self.output / "results.db", _SCHEMA, FORMAT_VERSION) as database,
            closing(Isolated()) as evaluator,
        ):
            while True:
                if (listing := self.source.listing(self.shard.owns)) is None and poll_seconds is None:
                    raise InputError("The source could not be listed.")
                left = sum(not self._see_to(database, evaluator, (*each, self._terms)) for each in listing or ())
                if poll_seconds is None:
                    return left
                time.sleep(poll_seconds)

    def _see_to(self, database: sqlite3.Connection, evaluator: Isolated, key: Key) -> bool:
        """Returns whether all is done for it."""
        find = f"SELECT id, step, is_logged, is_written_back FROM checkpoints WHERE {_SAME}"
        while (found := database.execute(find, key).fetchone()) is None:
            if self._attempts[key] >= ATTEMPTS:
                return False
            with tempfile.TemporaryDirectory() as folder:
                if (path := self.source.fetch(*key[:2], Path(folder))) is None:
                    return False
                call = partial(_evaluate, path, self.terms, self.jobs, self._gif(key))
                try:
                    self._record(database, key, *evaluator.call(call, self.timeout))
                except CallFailed as failure:  # a half-written file too: once whole, it has another digest
                    reason = str(failure).replace(str(path), key[0])
                    self._attempts[key] += 1
                    print(f"{key[0]} failed: {reason}", flush=True)
                    database.execute("INSERT INTO failures VALUES (?, ?, ?, ?)", (*key, reason))
        number, step, is_logged, is_written_back = found
        if is_written_back:
            return True
        # After the commit, so that a kill can repeat these but never the record.
        rows = database.execute("SELECT json FROM results WHERE checkpoint = ?", (number,))
        results = [json.loads(text) for (text,) in rows]
        if not is_logged:
            self._log(key, step, results)
            database.execute("UPDATE checkpoints SET is_logged = 1 WHERE id = ?", (number,))
        is_written_back = self.source.write_back(key[0], results)
        database.execute("UPDATE checkpoints SET is_written_back = ? WHERE id = ?", (is_written_back, number))
        return is_written_back

    def _record(self, database: sqlite3.Connection, key: Key, step: int, results: list[dict[str, Any]]) -> None:
        with transaction(database):
            add = "INSERT OR IGNORE INTO checkpoints (name, digest, terms, step) VALUES (?, ?, ?, ?)"
            if (added := database.execute(add, (*key, step))).rowcount:  # or a twin of this shard was first
                rows = [(added.lastrowid, *(row[name] for name in _COLUMNS), json.dumps(row)) for row in results]
                database.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        rates = ", ".join(_rate_of(row) for row in results)
        print(f"{key[0]}, step {step:,}: {rates}", flush=True)

    def _gif(self, key: Key) -> Path | None:
        return self.output / "gifs" / f"{_file_name(key[0].removesuffix('.zip'))}.gif" if self.makes_gifs else None

    def _log(self, key: Key, step: int, results: list[dict[str, Any]]) -> None:
        name = key[0]
        metrics = metrics_of(results)
        run = name.rpartition(":")[0] if re.search(r":v\d+$", name) else str(PurePosixPath(name).parent)
        with SummaryWriter(str(self.output / "tensorboard" / _file_name(run))) as writer:
            for tag, value in metrics.items():
                writer.add_scalar(tag, value, step)
        self.tracker.log({str(PurePosixPath(run, tag)): value for tag, value in metrics.items()}, step)
        if (gif := self._gif(key)) is not None and gif.exists():
            self.tracker.log_video(gif, step)


def _rate_of(row: dict[str, Any]) -> str:
    forfeits = f" ({row['forfeits']} more forfeited)" if row["forfeits"] else ""
    return f"{row['win_rate']:.0%} against {row['opponent']} on {row['map']}{forfeits}"


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".")
