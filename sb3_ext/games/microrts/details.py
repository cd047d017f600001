"""What the paper's 27 planes leave out: walls, where and when orders end, and a side's stock.

Fights are decided by timing. A moving unit stands on its old tile until it arrives, so whoever
comes up beside it with more than an attack's five ticks to spare strikes for nothing.
"""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from numba import njit

from sb3_ext.games.boards import Boards, board_in
from sb3_ext.games.microrts.actions import ATTACK, HARVEST, MOVE, PRODUCE, RETURN, STEPS, UNIT_TYPES
from sb3_ext.games.microrts.unit_rules import (
    ATTACK_TIME,
    BARRACKS,
    BASE,
    COST,
    HARVEST_TIME,
    MAX_HEALTH,
    MOVE_TIME,
    PRODUCE_TIME,
    RESOURCE,
    WORKER,
    unit_rules,
)
from sb3_ext.games.microrts.unit_table import (
    DIRECTION,
    GOAL_X,
    GOAL_Y,
    HEALTH,
    ISSUED,
    ORDER,
    PLAYER,
    PRODUCT,
    TYPE,
    UnitTable,
    X,
    Y,
)

FULL = 100
# On any tile: a wall; claimed by an own move or product; by an enemy's, ending in up to 5, 6-9, or 10 or more ticks;
# its unit's ticks left, and whether they exceed 5; the target of an attack.
WALL, OWN_CLAIM, ENEMY_CLAIM, TICKS_LEFT, STAYS, TARGETED = 0, 1, 2, 5, 6, 7
# On an own unit's tile: how far up, right, down and left lie the nearest enemy that moves, enemy building, resource
# and own base; whether it is the worker nearest a resource, or the second; its y and x.
BEARINGS, RANK, PLACE, N_DETAILS = 8, 24, 26, 28
# The time; resources held, and whether those not promised reach 1, 2 and 5; then for each side and type, how many
# stand (weighted by health), and how far along their production is.
N_GLOBALS, GLOBALS_BOUND = 5 + 2 * 2 * (len(UNIT_TYPES) - 1), 4


def detailed_space(plain: spaces.Dict) -> spaces.Dict:
    ones = plain["obs"].high  # type: ignore[attr-defined]
    high = np.concatenate([ones, np.full((*ones.shape[:2], N_DETAILS), FULL, np.uint8)], axis=-1)
    summary = spaces.Box(-GLOBALS_BOUND, GLOBALS_BOUND, (N_GLOBALS,), np.float32)
    return spaces.Dict(obs=spaces.Box(0, high, dtype=np.uint8), mask=plain["mask"], globals=summary)


@njit(cache=True)
def _duration(unit: np.ndarray, rules: np.ndarray) -> int:
    order, own = unit[ORDER], rules[unit[TYPE]]
    if order in (MOVE, RETURN):
        return own[MOVE_TIME]
    if order == PRODUCE:
        return rules[unit[PRODUCT], PRODUCE_TIME]
    return own[HARVEST_TIME] if order == HARVEST else own[ATTACK_TIME] if order == ATTACK else 0


@njit(cache=True)
def _nearest(units: np.ndarray, origin: np.ndarray, player: int, low: int, high: int) -> tuple[int, int, int]:
    """The distance and offset to the player's nearest unit whose type is within bounds."""
    best = (1000, 0, 0)
    for unit in units:
        dy, dx = unit[Y] - origin[Y], unit[X] - origin[X]
        if unit[PLAYER] == player and low <= unit[TYPE] <= high and abs(dy) + abs(dx) < best[0]:
            best = (abs(dy) + abs(dx), dy, dx)
    return best


@njit(cache=True)
def _mark_orders(units: np.ndarray, side: int, time: int, rules: np.ndarray, planes: np.ndarray) -> None:
    for unit in units:
        left = max(unit[ISSUED] + _duration(unit, rules) - time, 0)
        planes[unit[Y], unit[X], TICKS_LEFT] = min(left, 20) * FULL // 20
        planes[unit[Y], unit[X], STAYS] = FULL * (left > 5)
        if unit[ORDER] == ATTACK:
            planes[unit[GOAL_Y], unit[GOAL_X], TARGETED] = FULL
        elif unit[ORDER] == MOVE or unit[ORDER] == PRODUCE:
            plane = OWN_CLAIM if unit[PLAYER] == side else ENEMY_CLAIM + (left > 5) + (left > 9)
            dy, dx = STEPS[unit[DIRECTION]]
            planes[unit[Y] + dy, unit[X] + dx, plane] = FULL


@njit(cache=True)
def _mark_bearings(units: np.ndarray, side: int, planes: np.ndarray) -> None:
    height, width, _ = planes.shape
    goals = ((1 - side, WORKER, 9), (1 - side, BASE, BARRACKS), (-1, RESOURCE, RESOURCE), (side, BASE, BASE))
    to_resource = np.full(len(units), 1000)
    for index, unit in enumerate(units):
        if unit[PLAYER] != side:
            continue
        tile = planes[unit[Y], unit[X]]
        tile[PLACE], tile[PLACE + 1] = FULL * unit[Y] // height, FULL * unit[X] // width
        for number, (player, low, high) in enumerate(goals):
            distance, dy, dx = _nearest(units, unit, player, low, high)
            for direction, steps in enumerate((-dy, dx, dy, -dx)):
                if steps > 0:  # the first step counts for much, so that the sign is plain
                    tile[BEARINGS + 4 * number + direction] = min(30 + 10 * steps, FULL)
            if player < 0 and unit[TYPE] == WORKER:
                to_resource[index] = distance
    for rank, index in enumerate(np.argsort(to_resource, kind="mergesort")[:2]):
        if to_resource[index] < 1000:
            planes[units[index, Y], units[index, X], RANK + rank] = FULL


@njit(cache=True)
def _sum_up(units: np.ndarray, side: int, time: int, held: int, rules: np.ndarray, summary: np.ndarray) -> None:
    by_type, free = summary[5:].reshape(2, 2, -1), held
    for unit in units:
        if unit[PLAYER] < 0:
            continue
        counts, kind = by_type[int(unit[PLAYER] != side)], unit[TYPE]
        counts[0, kind - 1] += unit[HEALTH] / rules[kind, MAX_HEALTH] / (4 if kind == WORKER else 1)
        if unit[ORDER] == PRODUCE:
            counts[1, unit[PRODUCT] - 1] += 0.5 + 0.5 * (time - unit[ISSUED]) / _duration(unit, rules)
            free -= rules[unit[PRODUCT], COST] * (unit[PLAYER] == side)
    summary[0], summary[1], summary[2], summary[3], summary[4] = time / 1000, held / 10, free >= 1, free >= 2, free >= 5
    np.minimum(summary, GLOBALS_BOUND, summary)


@njit(cache=True)
def _mark_walls(walls: np.ndarray, side: int, planes: np.ndarray) -> None:
    """From the engine's own [H * W]."""
    for tile, is_wall in enumerate(walls):
        if is_wall:
            y, x = divmod(len(walls) - 1 - tile if side else tile, planes.shape[1])
            planes[y, x, WALL] = FULL


@njit(cache=True)
def seen_units(table: UnitTable, index: int, side: int, height: int, width: int) -> np.ndarray:
    """Those of one state, from the side's point of view."""
    units = table.units[table.bounds[index] : table.bounds[index + 1]]
    if side == 0:
        return units
    units = units.copy()
    for unit in units:
        unit[DIRECTION] ^= 2
        for column, size in ((Y, height), (GOAL_Y, height), (X, width), (GOAL_X, width)):
            unit[column] = size - 1 - unit[column]
    return units


class Details(NamedTuple):
    """All that they are made from, for R of a batch's B rows."""

    rows: np.ndarray  # [R]
    sides: np.ndarray  # [R]
    times: np.ndarray  # [R]
    table: UnitTable
    walls: list[np.ndarray]  # each [H, W]

    def encode(self, boards: Boards, board_of_row: np.ndarray, first: int) -> np.ndarray:
        """Fill in the boards' planes from `first` on, and return the globals [B, N_GLOBALS]. Other rows are left 0.

        :param board_of_row: [B] its place among the boards, or -1 for a row that needs only its globals
        """
        summaries = np.zeros((len(board_of_row), N_GLOBALS), np.float32)
        if len(self.rows):
            _sum_up_rows(self.rows, self.sides, self.times, self.table, unit_rules(), summaries)
            walls = np.concatenate(self.walls, axis=None)
            ends = np.cumsum([each.size for each in self.walls])
            places = board_of_row[self.rows]
            _mark_boards(boards, first, places, self.sides, self.times, self.table, walls, ends, unit_rules())
        return summaries


@njit(cache=True)
def _sum_up_rows(
    rows: np.ndarray, sides: np.ndarray, times: np.ndarray, table: UnitTable, rules: np.ndarray, summaries: np.ndarray
) -> None:
    for index, row in enumerate(rows):
        units = table.units[table.bounds[index] : table.bounds[index + 1]]
        side = sides[index]
        _sum_up(units, side, times[index], table.resources[index, side], rules, summaries[row])


@njit(cache=True)
def _mark_boards(
    boards: Boards,
    first: int,
    places: np.ndarray,
    sides: np.ndarray,
    times: np.ndarray,
    table: UnitTable,
    walls: np.ndarray,
    ends: np.ndarray,
    rules: np.ndarray,
) -> None:
    """:param walls: those of all R maps in one row, in which each ends at its entry of `ends` [R]"""
    for index, place in enumerate(places):
        if place < 0:
            continue
        planes = board_in(boards, place)[:, :, first:]
        height, width, _ = planes.shape
        side = sides[index]
        units = seen_units(table, index, side, height, width)
        _mark_walls(walls[ends[index] - height * width : ends[index]], side, planes)
        _mark_orders(units, side, times[index], rules, planes)
        _mark_bearings(units, side, planes)
