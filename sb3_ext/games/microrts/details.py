"""What the paper's 27 planes leave out: walls, where and when orders end, and a side's stock.

Fights are decided by timing. A moving unit stands on its old tile until it arrives, so whoever
comes up beside it with more than an attack's five ticks to spare strikes for nothing.
"""

import json
from functools import cache
from typing import Any

import numpy as np
from gymnasium import spaces
from numba import njit

from sb3_ext.games.microrts import java
from sb3_ext.games.microrts.actions import ATTACK, HARVEST, MOVE, NOOP, PRODUCE, RETURN, UNIT_TYPES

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

_PLAYER, _TYPE, _Y, _X, _HEALTH, _ORDER, _ISSUED, _DIRECTION, _GOAL_Y, _GOAL_X, _PRODUCT = range(11)
_COST, _MAX_HEALTH, _PRODUCE_TIME, _MOVE_TIME, _HARVEST_TIME, _ATTACK_TIME = range(6)
_RESOURCE, _BASE, _BARRACKS, _WORKER = range(4)
_IDLE = (NOOP, 0, 0, 0, 0, 0)
_TYPE_NUMBERS = {name: number for number, name in enumerate(UNIT_TYPES)}


def detailed_space(plain: spaces.Dict) -> spaces.Dict:
    ones = plain["obs"].high  # type: ignore[attr-defined]
    high = np.concatenate([ones, np.full((*ones.shape[:2], N_DETAILS), FULL, np.uint8)], axis=-1)
    summary = spaces.Box(-GLOBALS_BOUND, GLOBALS_BOUND, (N_GLOBALS,), np.float32)
    return spaces.Dict(obs=spaces.Box(0, high, dtype=np.uint8), mask=plain["mask"], globals=summary)


@cache
def _rules() -> np.ndarray:
    names = ("cost", "hp", "produceTime", "moveTime", "harvestTime", "attackTime")
    return np.array([[getattr(kind, name) for name in names] for kind in java.unit_types().getUnitTypes()])


def _read(state: Any) -> tuple[np.ndarray, list[int]]:
    """Units [U, 11], and each player's resources. One call for all is far cheaper than ten for each unit."""
    text = java.java_class("java.io.StringWriter")()
    state.toJSON(text)
    parsed = json.loads(bytes(text.toString().getBytes()))
    orders = {}
    for entry in parsed["actions"]:
        order = entry["action"]
        goal = order.get("parameter", 0), order.get("y", 0), order.get("x", 0)
        orders[entry["ID"]] = (order["type"], entry["time"], *goal, _TYPE_NUMBERS[order.get("unitType", "Resource")])
    units = [
        (u["player"], _TYPE_NUMBERS[u["type"]], u["y"], u["x"], u["hitpoints"], *orders.get(u["ID"], _IDLE))
        for u in parsed["pgs"]["units"]
    ]
    return np.array(units, np.int64).reshape(-1, 11), [player["resources"] for player in parsed["pgs"]["players"]]


@njit(cache=True)
def _duration(unit: np.ndarray, rules: np.ndarray) -> int:
    order, own = unit[_ORDER], rules[unit[_TYPE]]
    if order in (MOVE, RETURN):
        return own[_MOVE_TIME]
    if order == PRODUCE:
        return rules[unit[_PRODUCT], _PRODUCE_TIME]
    return own[_HARVEST_TIME] if order == HARVEST else own[_ATTACK_TIME] if order == ATTACK else 0


@njit(cache=True)
def _nearest(units: np.ndarray, origin: np.ndarray, player: int, low: int, high: int) -> tuple[int, int, int]:
    """The distance and offset to the player's nearest unit whose type is within bounds."""
    best = (1000, 0, 0)
    for unit in units:
        dy, dx = unit[_Y] - origin[_Y], unit[_X] - origin[_X]
        if unit[_PLAYER] == player and low <= unit[_TYPE] <= high and abs(dy) + abs(dx) < best[0]:
            best = (abs(dy) + abs(dx), dy, dx)
    return best


@njit(cache=True)
def _mark_orders(units: np.ndarray, side: int, time: int, rules: np.ndarray, planes: np.ndarray) -> None:
    for unit in units:
        left = max(unit[_ISSUED] + _duration(unit, rules) - time, 0)
        planes[unit[_Y], unit[_X], TICKS_LEFT] = min(left, 20) * FULL // 20
        planes[unit[_Y], unit[_X], STAYS] = FULL * (left > 5)
        if unit[_ORDER] == ATTACK:
            planes[unit[_GOAL_Y], unit[_GOAL_X], TARGETED] = FULL
        elif unit[_ORDER] == MOVE or unit[_ORDER] == PRODUCE:
            plane = OWN_CLAIM if unit[_PLAYER] == side else ENEMY_CLAIM + (left > 5) + (left > 9)
            direction = unit[_DIRECTION]
            planes[unit[_Y] + (-1, 0, 1, 0)[direction], unit[_X] + (0, 1, 0, -1)[direction], plane] = FULL


@njit(cache=True)
def _mark_bearings(units: np.ndarray, side: int, planes: np.ndarray) -> None:
    height, width, _ = planes.shape
    goals = ((1 - side, _WORKER, 9), (1 - side, _BASE, _BARRACKS), (-1, _RESOURCE, _RESOURCE), (side, _BASE, _BASE))
    to_resource = np.full(len(units), 1000)
    for index, unit in enumerate(units):
        if unit[_PLAYER] != side:
            continue
        tile = planes[unit[_Y], unit[_X]]
        tile[PLACE], tile[PLACE + 1] = FULL * unit[_Y] // height, FULL * unit[_X] // width
        for number, (player, low, high) in enumerate(goals):
            distance, dy, dx = _nearest(units, unit, player, low, high)
            for direction, steps in enumerate((-dy, dx, dy, -dx)):
                if steps > 0:  # the first step counts for much, so that the sign is plain
                    tile[BEARINGS + 4 * number + direction] = min(30 + 10 * steps, FULL)
            if player < 0 and unit[_TYPE] == _WORKER:
                to_resource[index] = distance
    for rank, index in enumerate(np.argsort(to_resource, kind="mergesort")[:2]):
        if to_resource[index] < 1000:
            planes[units[index, _Y], units[index, _X], RANK + rank] = FULL


@njit(cache=True)
def _sum_up(units: np.ndarray, side: int, time: int, held: int, rules: np.ndarray, summary: np.ndarray) -> None:
    by_type, free = summary[5:].reshape(2, 2, -1), held
    for unit in units:
        if unit[_PLAYER] < 0:
            continue
        counts, kind = by_type[int(unit[_PLAYER] != side)], unit[_TYPE]
        counts[0, kind - 1] += unit[_HEALTH] / rules[kind, _MAX_HEALTH] / (4 if kind == _WORKER else 1)
        if unit[_ORDER] == PRODUCE:
            counts[1, unit[_PRODUCT] - 1] += 0.5 + 0.5 * (time - unit[_ISSUED]) / _duration(unit, rules)
            free -= rules[unit[_PRODUCT], _COST] * (unit[_PLAYER] == side)
    summary[0], summary[1], summary[2], summary[3], summary[4] = time / 1000, held / 10, free >= 1, free >= 2, free >= 5
    np.minimum(summary, GLOBALS_BOUND, summary)


@njit(cache=True)
def _write(
    units: np.ndarray, side: int, time: int, held: int, rules: np.ndarray, planes: np.ndarray, summary: np.ndarray
) -> None:
    if side:
        units[:, _DIRECTION] ^= 2
        for column, size in ((_Y, 0), (_GOAL_Y, 0), (_X, 1), (_GOAL_X, 1)):
            units[:, column] = planes.shape[size] - 1 - units[:, column]
    _mark_orders(units, side, time, rules, planes)
    _mark_bearings(units, side, planes)
    _sum_up(units, side, time, held, rules, summary)


def write_details(state: Any, side: int, time: int, walls: np.ndarray, planes: np.ndarray, summary: np.ndarray) -> None:
    """Fill zeroed planes [H, W, N_DETAILS] and summary [N_GLOBALS], from the side's point of view."""
    units, resources = _read(state)
    planes[..., WALL] = FULL * (walls[::-1, ::-1] if side else walls)
    _write(units, side, time, resources[side], _rules(), planes, summary)
