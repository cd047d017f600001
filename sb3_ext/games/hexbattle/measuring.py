"""Armies' win rates under `stupid` against itself, kept in SQLite.

Battles come in numbered batches, each with its own seed. A batch and its results are committed
together, so an interrupted run loses at most one, and processes that share a file count none twice.
"""

import hashlib
import sqlite3
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sb3_ext.games.hexbattle.batch import BOT_NAMES, play_out
from sb3_ext.games.hexbattle.state import BATTLE, CREATURES
from sb3_ext.util.database import open_database, transaction
from sb3_ext.util.errors import InputError, as_count

FORMAT_VERSION = 1
BATCH = 1000
_SCHEMA = (  # the first two are vcmi-gym's
    "CREATE TABLE stats (id INTEGER PRIMARY KEY, lhero INTEGER, rhero INTEGER, wins INTEGER, games INTEGER,"
    " UNIQUE (lhero, rhero))",
    "CREATE TABLE stats_md (side INTEGER)",
    "CREATE TABLE batches (seed INTEGER, number INTEGER, battles INTEGER, PRIMARY KEY (seed, number))",
    "CREATE TABLE map (sha256 TEXT)",
    "INSERT INTO stats_md VALUES (0)",
)
_ADD = (
    "INSERT INTO stats (lhero, rhero, wins, games) VALUES (?, ?, ?, 1)"
    " ON CONFLICT (lhero, rhero) DO UPDATE SET wins = wins + excluded.wins, games = games + 1"
)


class Results(NamedTuple):
    """Of each army [A], on both sides. A battle that times out counts for the defender."""

    wins: np.ndarray
    games: np.ndarray

    @property
    def rates(self) -> np.ndarray:
        """Of the armies that have played."""
        return self.wins[self.games > 0] / self.games[self.games > 0]

    @property
    def spread(self) -> float:
        """The standard deviation of the true win rates: that of the measured ones, less their sampling noise."""
        games = self.games[self.games > 1]
        if len(games) < 2:
            return float("nan")
        rates = self.wins[self.games > 1] / games
        return float(np.sqrt(max(rates.var(ddof=1) - np.mean(rates * (1 - rates) / (games - 1)), 0)))


def _play_batch(armies: np.ndarray, seed: int, number: int, first: int, last: int) -> list[list[int]]:
    """Rows of (left, right, left won). Armies are shuffled and paired again and again, so all play as often."""
    per_shuffle = len(armies) // 2
    battles = np.arange(BATCH * number + first, BATCH * number + last)
    shuffles, places = np.divmod(battles, per_shuffle)
    orders = [
        np.random.default_rng([seed, 0, n]).permutation(len(armies)) for n in range(shuffles[0], shuffles[-1] + 1)
    ]
    pairs = np.array(orders)[(shuffles - shuffles[0])[:, None], 2 * places[:, None] + np.arange(2)]
    seeds = np.random.default_rng([seed, 1, number]).integers(2**63, size=BATCH)[first:last]
    winners = play_out(np.zeros(1, BATTLE), CREATURES, armies[pairs], seeds, np.full(2, BOT_NAMES.index("stupid")))
    return np.column_stack([pairs, winners == 0]).tolist()


def _claim(database: sqlite3.Connection, armies: np.ndarray, path: Path | str) -> None:
    digest = hashlib.sha256(armies.astype("<i8").tobytes()).hexdigest()
    database.execute("INSERT INTO map SELECT ? WHERE NOT EXISTS (SELECT * FROM map)", (digest,))
    if database.execute("SELECT sha256 FROM map").fetchone() != (digest,):
        raise InputError(f"{path} holds the results of other armies. Name another file with --db, or delete it.")


def _fill(database: sqlite3.Connection, armies: np.ndarray, battles: int, seed: int) -> None:
    def done(number: int) -> int:
        query = "SELECT battles FROM batches WHERE seed = ? AND number = ?"
        return (database.execute(query, (seed, number)).fetchone() or (0,))[0]

    # Each process takes its own order, so that they seldom play the same batch.
    for number in np.random.default_rng().permutation(-(-battles // BATCH)).tolist():
        while (first := done(number)) < (last := min(BATCH, battles - BATCH * number)):
            rows = _play_batch(armies, seed, number, first, last)
            with transaction(database):
                if done(number) == first:
                    database.execute("REPLACE INTO batches VALUES (?, ?, ?)", (seed, number, last))
                    database.executemany(_ADD, rows)


def measure(armies: np.ndarray, battles: int, seed: int = 0, path: Path | str = ":memory:") -> Results:
    """Bring the file up to so many battles with this seed. Returns all that it holds."""
    battles = as_count("battles", battles, 0, 10**9)
    seed = as_count("seed", seed, 0, 2**53)
    with open_database(path, _SCHEMA, FORMAT_VERSION) as database:
        _claim(database, armies, path)
        _fill(database, armies, battles, seed)
        if not (rows := database.execute("SELECT lhero, rhero, wins, games FROM stats").fetchall()):
            raise InputError(f"{path} holds no battles.")
    left, right, wins, games = np.array(rows).T
    both = np.concatenate([left, right])
    return Results(*(np.bincount(both, np.concatenate(x), len(armies)) for x in ([wins, games - wins], [games, games])))
