"""Walls from a plain-text layout, and where the teams may start."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sb3_ext.games.maps import bundled_in, find_map
from sb3_ext.util.errors import InputError, as_count

BUNDLED = bundled_in(Path(__file__).with_name("maps"), ".txt")
MIN_SIZE, MAX_SIZE = 5, 200  # with the outer wall
_MAX_BYTES = 100_000


@dataclass(frozen=True)
class Map:
    name: str
    walls: np.ndarray  # [H, W], with the outer wall
    is_random: bool = False  # each match adds walls of its own

    @cached_property
    def spawns(self) -> np.ndarray:
        """[N, 2] The (y, x) in the left third that are free, and free in the mirror too."""
        return np.argwhere(~(self.walls | self.walls[:, ::-1])[:, : 1 + (self.walls.shape[1] - 2) // 3])


def empty_field(name: str, shape: tuple[int, int], team_size: int, setting: str) -> Map:
    """:param shape: of the floor
    :param setting: what the user asked for, should it be too small
    """
    field = Map(name, np.pad(np.zeros(shape, bool), 1, constant_values=True))
    if len(field.spawns) < team_size:
        raise InputError(f"{setting} has room for {len(field.spawns)} a side, and team_size is {team_size}.")
    return field


def open_field(size: int, team_size: int) -> Map:
    size = as_count("map_size", size, MIN_SIZE, MAX_SIZE)
    return empty_field(f"open{size}", (size - 2, size - 2), team_size, setting=f"map_size {size}")


def _rows_of(path: Path) -> dict[int, str]:
    """By their lines' numbers."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.") from None
    rows = {number: line.strip() for number, line in enumerate(lines, start=1) if line.strip()}
    width = len(next(iter(rows.values()), ""))
    for number, row in rows.items():
        if unknown := row.strip("#.")[:1]:
            raise InputError(f"{path}, line {number}: {unknown!r} is neither '#', a wall, nor '.', the floor.")
        if len(row) != width:
            raise InputError(f"{path}, line {number}: {len(row)} cells, where the first row has {width}.")
    if not MIN_SIZE - 2 <= min(len(rows), width) <= max(len(rows), width) <= MAX_SIZE - 2:
        raise InputError(f"{path} has {len(rows)} rows of {width}; each must be {MIN_SIZE - 2} to {MAX_SIZE - 2}.")
    return rows


def load_map(name: str | Path, team_size: int) -> Map:
    """A bundled one, or a file. The engine puts the outer wall around it."""
    rows = _rows_of(path := find_map(name, BUNDLED, _MAX_BYTES))
    field = Map(path.stem, np.pad(np.array([list(row) for row in rows.values()]) == "#", 1, constant_values=True))
    if len(spawns := field.spawns) < team_size:
        tightest = list(rows)[np.bincount(spawns[:, 0] - 1, minlength=len(rows)).argmin()]
        raise InputError(
            f"{path} has room for {len(spawns)} a side, and team_size is {team_size}. Teams start on cells that are "
            f"free in both the left and the right third, of which line {tightest} has the fewest."
        )
    return field
