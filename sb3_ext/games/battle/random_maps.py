"""Layouts that are drawn anew for each match: blocks of wall, mirrored so that both teams meet the same."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from sb3_ext.games.battle.maps import BUNDLED, MAX_SIZE, MIN_SIZE, Map, empty_field, load_map
from sb3_ext.util.errors import as_count

_NAME = re.compile(r"random(\d{1,9})x(\d{1,9})")
_CELLS_A_BLOCK = 32  # at the densest
_WIDEST_BLOCK = 4
_MOST_DRAFTS = 50


def load_or_plan(name: str | Path, team_size: int) -> Map:
    """For a name like "random10x14", an open field of so many rows and columns, on which `draw_walls` builds."""
    if (found := _NAME.fullmatch(str(name))) is None:
        return load_map(name, team_size)
    rows, columns = (as_count(f"Each side of {name}", side, MIN_SIZE - 2, MAX_SIZE - 2) for side in found.groups())
    field = empty_field(str(name), (rows, columns), team_size, setting=str(name))
    return replace(field, is_random=True)


@cache
def _bundled_walls() -> list[np.ndarray]:
    return [load_map(name, 1).walls for name in BUNDLED]


def _draft(field: Map, rng: np.random.Generator) -> Map:
    walls = field.walls.copy()
    floor = walls[1:-1, 1:-1]
    rows, columns = floor.shape
    for _ in range(rng.integers(1, max(floor.size // _CELLS_A_BLOCK, 1), endpoint=True)):
        height = rng.integers(1, min(2 * rows // 3, 12), endpoint=True)
        width = rng.integers(1, _WIDEST_BLOCK, endpoint=True)
        top = rng.integers(1 - height, rows)
        left = rng.integers(columns // 6, (columns + 1) // 2)
        floor[max(top, 0) : top + height, left : left + width] = True
    return replace(field, walls=walls | walls[:, ::-1])


def _is_fit(draft: Map, team_size: int) -> bool:
    """The bundled layouts are never drawn, so that they can test an agent."""
    is_connected = ndimage.label(~draft.walls)[1] == 1
    is_bundled = any(np.array_equal(draft.walls, walls) for walls in _bundled_walls())
    return is_connected and len(draft.spawns) >= team_size and not is_bundled


def draw_walls(field: Map, team_size: int, rng: np.random.Generator) -> Map:
    """The field stays open if the teams leave no room for a wall."""
    drafts = (_draft(field, rng) for _ in range(_MOST_DRAFTS))
    return next((draft for draft in drafts if _is_fit(draft, team_size)), field)
