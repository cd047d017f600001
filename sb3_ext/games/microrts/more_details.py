"""What `details` leaves out, which matters most on large maps and on those with walls.

The paper's planes stop counting health and resources at 4. The bearings of `details.py` point straight through walls,
and its counts of fighters stop at 4 too.
"""

import numpy as np
from gymnasium import spaces
from numba import njit

from sb3_ext.games.boards import Boards, board_in
from sb3_ext.games.microrts.actions import ATTACK, MOVE, NOOP, STEPS, UNIT_TYPES
from sb3_ext.games.microrts.details import FULL, GLOBALS_BOUND, N_DETAILS, WALL, Details, seen_units
from sb3_ext.games.microrts.unit_rules import BARRACKS, BASE, DAMAGE, RANGE, RESOURCE, WORKER, unit_rules
from sb3_ext.games.microrts.unit_table import CARGO, DIRECTION, HEALTH, ORDER, PLAYER, TYPE, UnitTable, X, Y

# Before the planes of `details.py`, so that a window can take them in. On any tile: its unit's health; the resources
# on it; the damage that enemies could deal there once their moves end; whether its unit's order points up, right, down
# or left.
EXACT_HEALTH, STOCK, DANGER, HEADING, N_BEFORE = 0, 1, 2, 3, 7
# After them. For counting from afar: an own building, worker or fighter, and then an enemy's. On an own unit's tile,
# for the nearest enemy that moves, enemy building, resource and own base: whether a step up, right, down or left is on
# a shortest way there, around walls, buildings and resources. Last, how short each of those four ways is.
KINDS, ROUTES, NEARNESS, N_AFTER = 0, 6, 22, 26
# The time; the map's longer side; the resources left on it; the enemy's stock, but 0 in fog; then for each side and
# type, how many stand. All but the first two are logarithms.
N_MORE_GLOBALS = 4 + 2 * (len(UNIT_TYPES) - 1)

_N_GOALS = N_AFTER - NEARNESS
_OPEN, _BLOCKED = -1, -2  # in place of a distance


def more_detailed_space(detailed: spaces.Dict) -> spaces.Dict:
    high = detailed["obs"].high  # type: ignore[attr-defined]
    more = np.full((*high.shape[:2], N_BEFORE + N_AFTER), FULL, np.uint8)
    n_globals = detailed["globals"].shape[0] + N_MORE_GLOBALS  # type: ignore[index]
    return spaces.Dict(
        obs=spaces.Box(0, np.concatenate([high, more], axis=-1), dtype=np.uint8),  # all from the details on are `FULL`
        mask=detailed["mask"],
        globals=spaces.Box(-GLOBALS_BOUND, GLOBALS_BOUND, (n_globals,), np.float32),
    )


@njit(cache=True)
def _mark_danger(enemy: np.ndarray, rules: np.ndarray, danger: np.ndarray) -> None:
    dy, dx = STEPS[enemy[DIRECTION]] if enemy[ORDER] == MOVE else (0, 0)
    y = enemy[Y] + dy
    x = enemy[X] + dx
    reach = rules[enemy[TYPE], RANGE]
    for hit_y in range(max(y - reach, 0), min(y + reach + 1, danger.shape[0])):
        for hit_x in range(max(x - reach, 0), min(x + reach + 1, danger.shape[1])):
            if 0 < (hit_y - y) ** 2 + (hit_x - x) ** 2 <= reach**2:
                danger[hit_y, hit_x] = min(danger[hit_y, hit_x] + 20 * rules[enemy[TYPE], DAMAGE], FULL)


@njit(cache=True)
def _mark_units(units: np.ndarray, side: int, rules: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
    for unit in units:
        y, x = unit[Y], unit[X]
        before[y, x, STOCK] = min(round(25 * np.log1p(unit[CARGO])), FULL)
        if unit[TYPE] == RESOURCE:
            continue
        before[y, x, EXACT_HEALTH] = min(10 * unit[HEALTH], FULL)
        if NOOP < unit[ORDER] < ATTACK:
            before[y, x, HEADING + unit[DIRECTION]] = FULL
        is_enemy = unit[PLAYER] != side
        after[y, x, KINDS + 3 * is_enemy + (unit[TYPE] >= WORKER) + (unit[TYPE] > WORKER)] = FULL
        if is_enemy and unit[TYPE] >= WORKER:
            _mark_danger(unit, rules, before[:, :, DANGER])


@njit(cache=True)
def _goal_of(unit: np.ndarray, side: int) -> int:
    """Which of the routes leads to such a unit, or -1."""
    if unit[TYPE] == RESOURCE:
        return 2
    if unit[PLAYER] != side:
        return 0 if unit[TYPE] >= WORKER else 1
    return 3 if unit[TYPE] == BASE else -1


@njit(cache=True)
def _spread(distances: np.ndarray, queue: np.ndarray, n_goals: int, stride: int) -> None:
    """Breadth first over the open tiles of a flat board with a blocked rim, from the first tiles of the queue."""
    done = 0
    end = n_goals
    while done < end:
        tile = queue[done]
        done += 1
        for neighbour in (tile - stride, tile + 1, tile + stride, tile - 1):
            if distances[neighbour] == _OPEN:
                distances[neighbour] = distances[tile] + 1
                queue[end] = neighbour
                end += 1


@njit(cache=True)
def _mark_route(distances: np.ndarray, tile: int, stride: int, goal: int, planes: np.ndarray) -> None:
    """It looks only at the neighbours, so a building has a route too: that of what it produces."""
    best = len(distances)
    for dy, dx in STEPS:
        if distances[tile + dy * stride + dx] >= 0:
            best = min(best, distances[tile + dy * stride + dx])
    if best == len(distances):
        return
    planes[NEARNESS + goal] = max(4 * FULL // (4 + best), 1)
    for direction, (dy, dx) in enumerate(STEPS):
        if distances[tile + dy * stride + dx] == best:
            planes[ROUTES + len(STEPS) * goal + direction] = FULL


@njit(cache=True)
def _mark_routes(units: np.ndarray, side: int, walls: np.ndarray, after: np.ndarray) -> None:
    height, width = walls.shape
    stride = width + 2
    ground = np.full((height + 2) * stride, _BLOCKED)
    for y, x in np.ndindex(height, width):
        if not walls[y, x]:
            ground[(y + 1) * stride + x + 1] = _OPEN
    tiles = np.empty(len(units), np.int64)
    for index, unit in enumerate(units):
        tiles[index] = (unit[Y] + 1) * stride + unit[X] + 1
        if unit[TYPE] <= BARRACKS:
            ground[tiles[index]] = _BLOCKED
    queue = np.empty_like(ground)
    for goal in range(_N_GOALS):
        distances = ground.copy()
        n_goals = 0
        for index, unit in enumerate(units):
            if _goal_of(unit, side) == goal:
                distances[tiles[index]] = 0
                queue[n_goals] = tiles[index]
                n_goals += 1
        _spread(distances, queue, n_goals, stride)
        for index, unit in enumerate(units):
            if unit[PLAYER] == side and _goal_of(unit, side) != goal:
                _mark_route(distances, tiles[index], stride, goal, after[unit[Y], unit[X]])


@njit(cache=True)
def _mark_boards(
    boards: Boards, first: int, places: np.ndarray, sides: np.ndarray, table: UnitTable, rules: np.ndarray
) -> None:
    for index, place in enumerate(places):
        if place < 0:
            continue
        planes = board_in(boards, place)[:, :, first:]
        after = planes[:, :, N_BEFORE + N_DETAILS :]
        units = seen_units(table, index, sides[index], planes.shape[0], planes.shape[1])
        _mark_units(units, sides[index], rules, planes, after)
        _mark_routes(units, sides[index], planes[:, :, N_BEFORE + WALL], after)


@njit(cache=True)
def _count(sides: np.ndarray, table: UnitTable, is_foggy: bool) -> np.ndarray:
    """[R, N_MORE_GLOBALS - 2]"""
    counts = np.zeros((len(sides), N_MORE_GLOBALS - 2))
    for index, side in enumerate(sides):
        counts[index, 1] = 0 if is_foggy else table.resources[index, 1 - side]
        for unit in table.units[table.bounds[index] : table.bounds[index + 1]]:
            if unit[TYPE] == RESOURCE:
                counts[index, 0] += unit[CARGO]
            else:
                counts[index, 1 + unit[TYPE] + (len(UNIT_TYPES) - 1) * (unit[PLAYER] != side)] += 1
    return counts


def encode_all(details: Details, boards: Boards, board_of_row: np.ndarray, first: int, is_foggy: bool) -> np.ndarray:
    """As `Details.encode`, with these planes around its own, and these globals after its own."""
    summaries = details.encode(boards, board_of_row, first + N_BEFORE)
    more = np.zeros((len(summaries), N_MORE_GLOBALS), np.float32)
    if len(details.rows):
        _mark_boards(boards, first, board_of_row[details.rows], details.sides, details.table, unit_rules())
        more[details.rows, 0] = details.times / 4000
        more[details.rows, 1] = [max(walls.shape) / 32 for walls in details.walls]
        more[details.rows, 2:] = np.log1p(_count(details.sides, details.table, is_foggy)) / 3
    return np.concatenate([summaries, more.clip(max=GLOBALS_BOUND)], axis=1)
