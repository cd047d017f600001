"""A side's view of a match: byte planes, a short vector of globals, and the mask.

It reads only what the official observation holds, so an exported agent sees the same.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from sb3_ext.games.lux.actions import N_OPTIONS, encode_mask
from sb3_ext.games.lux.board import borrowing, factory_side, is_dangerous, is_day, lichen_side, on_map, turns_left
from sb3_ext.games.lux.state import (
    DIG,
    DIRECTION,
    DX,
    DY,
    HEAVY,
    ICE,
    KIND,
    LIGHT,
    METAL,
    MOVE,
    NONE,
    POWER,
    WATER,
    Factory,
    Match,
    Robot,
)
from sb3_ext.games.lux.survey import TARGET_NAMES, TO_HOME, TO_RUBBLE, Survey, survey

FULL = 200  # a plane's highest value; with 255, SB3 would take the board for an image
GLOBALS_BOUND = 5.0

_DIRECTIONS = ("up", "right", "down", "left")
# The first group says what is on a tile. The others describe a robot or a factory, on its tile alone.
TERRAIN_PLANES = (
    *("on_map", "rubble", "ice", "ore", "rubble_blocking_lichen"),
    *(f"{owner}_{thing}" for thing in ("lichen", "factory", "robot") for owner in ("own", "enemy")),
)
_ROBOT_PLANES = (
    *("light", "heavy", "cargo_ice", "cargo_ore", "cargo_water", "cargo_metal", "power", "digs_left", "queued_dig"),
    *(f"queued_{direction}" for direction in _DIRECTIONS),
    *(f"danger_{direction}" for direction in ("here", *_DIRECTIONS)),
)
_FACTORY_PLANES = (  # at a factory's centre; an own robot shows those of its home
    *("factory_water", "factory_thirst", "factory_water_for_game", "factory_power", "factory_metal"),
    *("factory_lichen_tiles", "factory_lichen_height", "factory_lights", "factory_heavies"),
)
_OFFSET_PLANES = tuple(f"{target}_{direction}" for target in TARGET_NAMES for direction in ("near", *_DIRECTIONS))
PLANES = (*TERRAIN_PLANES, "factory_centre", *_ROBOT_PLANES, *_FACTORY_PLANES, *_OFFSET_PLANES)
N_PLANES = len(PLANES)
N_TERRAIN_PLANES = len(TERRAIN_PLANES)
_ON_MAP, _RUBBLE, _ICE, _ORE, _BLOCKING = range(5)
_LICHEN, _FACTORY, _ROBOT, _CENTRE, _WEIGHT, _CARGO, _POWER, _QUEUED, _DANGER, _HOME, _OFFSETS = map(
    PLANES.index,
    (
        *("own_lichen", "own_factory", "own_robot", "factory_centre", "light", "cargo_ice", "power"),
        *("queued_dig", "danger_here", "factory_water", "home_near"),
    ),
)

_CLOCK = ("progress", "last_300_turns", "last_100_turns", "day", "cycle_sin", "cycle_cos", "lichen_lead")
_TOTALS = ("factories", "lights", "heavies", "lichen", "lichen_tiles", "water", "thirst", "power")
GLOBALS = (*_CLOCK, *(f"{owner}_{total}" for owner in ("own", "enemy") for total in _TOTALS))
N_GLOBALS, _N_CLOCK, _N_TOTALS = len(GLOBALS), len(_CLOCK), len(_TOTALS)


@njit(cache=True)
def _level(share: float) -> int:
    return math.ceil(FULL * min(max(share, 0.0), 1.0))


@njit(cache=True)
def _thirst(factory: Factory) -> float:
    return max(0.0, 1 - factory.cargo[WATER] / 150)


@borrowing
def _describe_factory(match: Match, index: int, near: Survey, cell: np.ndarray) -> None:
    factory = match.factories[index]
    water = factory.cargo[WATER] + factory.cargo[ICE] // match.rules.ice_water_ratio
    cell[_HOME] = _level(math.sqrt(water / 4000))
    cell[_HOME + 1] = _level(_thirst(factory))
    cell[_HOME + 2] = _level(water / (water + turns_left(match) + 1))
    cell[_HOME + 3] = _level(math.sqrt(factory.cargo[POWER] / 4000))
    cell[_HOME + 4] = _level(factory.cargo[METAL] / 150)
    cell[_HOME + 5] = _level(math.sqrt(factory.lichen_tiles / 150))
    cell[_HOME + 6] = _level(factory.lichen / max(factory.lichen_tiles, 1) / match.rules.max_lichen_per_tile)
    cell[_HOME + 7] = _level(near.crew[index, LIGHT] / 8)
    cell[_HOME + 8] = _level(math.sqrt(near.crew[index, HEAVY] / 3))


@borrowing
def _describe_robot(match: Match, robot: Robot, cell: np.ndarray) -> None:
    rules = match.robot_rules[robot.weight]
    cell[_WEIGHT + robot.weight] = FULL
    for resource in range(POWER):
        cell[_CARGO + resource] = _level(math.sqrt(robot.cargo[resource] / rules.cargo_space))
    cell[_POWER] = _level(robot.cargo[POWER] / rules.battery_capacity)
    cell[_POWER + 1] = _level(robot.cargo[POWER] / (6 * rules.dig_cost))
    kind, direction = robot.queue[0, KIND], robot.queue[0, DIRECTION]
    if robot.queue_length and (kind == DIG or (kind == MOVE and direction)):
        cell[_QUEUED + direction] = FULL


@borrowing
def _describe_surroundings(match: Match, index: int, near: Survey, cell: np.ndarray) -> None:
    """For an own robot: where it could be crushed, and for each target how near it is, and which way."""
    robot = match.robots[index]
    for direction in range(5):
        x, y = robot.x + DX[direction], robot.y + DY[direction]
        cell[_DANGER + direction] = FULL * (on_map(match, x, y) and is_dangerous(match, robot, x, y))
    for target in range(len(TARGET_NAMES)):
        dx, dy, first = near.offsets[index, target, 0], near.offsets[index, target, 1], _OFFSETS + 5 * target
        if dx or dy:
            cell[first] = _level(0.7 - (abs(dx) + abs(dy)) / 20)
        elif target == TO_HOME or near.targets[robot.x, robot.y] >> target & 1:
            cell[first] = FULL
        for direction, steps in enumerate((-dy, dx, dy, -dx)):
            if steps > 0:
                cell[first + 1 + direction] = _level(0.4 + 0.6 / steps)


@njit(cache=True)
def factory_centred_at(match: Match, x: int, y: int) -> int:
    """Its index, or NONE."""
    index = match.factory_at[x, y]
    if index != NONE and match.factories[index].x == x and match.factories[index].y == y:
        return index
    return NONE


@borrowing
def describe_occupants(match: Match, near: Survey, x: int, y: int, cell: np.ndarray) -> None:
    """Fill the planes of a tile's cell that follow the terrain's."""
    factory = factory_centred_at(match, x, y)
    if factory != NONE:
        cell[_CENTRE] = FULL
        _describe_factory(match, factory, near, cell)
    robot = match.robot_at[x, y]
    if robot != NONE:
        _describe_robot(match, match.robots[robot], cell)
        if near.home[robot] != NONE:
            _describe_factory(match, near.home[robot], near, cell)
            _describe_surroundings(match, robot, near, cell)


@borrowing
def write_terrain(
    match: Match, side: int, targets: np.ndarray, x: int, first_y: int, stop_y: int, out: np.ndarray, step: int
) -> None:
    """Write the terrain's planes for a run of tiles into flat zeros, `step` apart."""
    rubble_scale = FULL / match.rules.max_rubble
    lichen_scale = FULL / match.rules.max_lichen_per_tile
    row: Any = np.uint64(x)  # an unsigned index is not checked for counting from the end
    for along in range(stop_y - first_y):
        y: Any = np.uint64(first_y + along)
        tile = out[np.uint64(along * step) :]
        tile[_ON_MAP] = FULL
        tile[_RUBBLE] = int(match.rubble[row, y] * rubble_scale)
        tile[_ICE] = FULL * match.ice[row, y]
        tile[_ORE] = FULL * match.ore[row, y]
        tile[_BLOCKING] = FULL * (targets[row, y] >> TO_RUBBLE & 1)
        if match.strain[row, y] != NONE:
            tile[_LICHEN + (lichen_side(match, row, y) != side)] = int(match.lichen[row, y] * lichen_scale)
        if match.factory_at[row, y] != NONE:
            tile[_FACTORY + (factory_side(match, row, y) != side)] = FULL
        if match.robot_at[row, y] != NONE:
            robot = match.robots[match.robot_at[row, y]]
            tile[_ROBOT + (robot.side != side)] = FULL if robot.weight == HEAVY else FULL // 3


@njit(cache=True)
def encode_board(match: Match, side: int, board: np.ndarray) -> None:
    """Fill board [size, size, N_PLANES], which starts as zeros."""
    near = survey(match, side)
    size = match.rules.map_size
    for x in range(size):
        write_terrain(match, side, near.targets, x, 0, size, board[x].reshape(-1), N_PLANES)
    for factory in match.factories[: match.n_factories]:
        if factory.alive:
            describe_occupants(match, near, factory.x, factory.y, board[factory.x, factory.y])
    for robot in match.robots[: match.n_robots]:
        describe_occupants(match, near, robot.x, robot.y, board[robot.x, robot.y])


@njit(cache=True)
def encode_globals(match: Match, side: int, out: np.ndarray) -> None:
    """Fill out [N_GLOBALS], which starts as zeros."""
    totals = out[_N_CLOCK:].reshape(2, _N_TOTALS)
    for factory in match.factories[: match.n_factories]:
        owner = totals[int(factory.side != side)]
        owner[3] += factory.lichen / 10_000
        owner[4] += factory.lichen_tiles / 200
        if factory.alive:
            owner[0] += 1 / 5
            owner[5] += factory.cargo[WATER] / 3000
            owner[6] = max(owner[6], _thirst(factory))
            owner[7] += factory.cargo[POWER] / 20_000
    for robot in match.robots[: match.n_robots]:
        totals[int(robot.side != side), 1 + robot.weight] += 1 / 6 if robot.weight == HEAVY else 1 / 30

    angle = 2 * math.pi * match.turn / match.rules.cycle_length
    out[0] = match.turn / match.rules.max_episode_length
    out[1] = max(0.0, 1 - turns_left(match) / 300)
    out[2] = max(0.0, 1 - turns_left(match) / 100)
    out[3], out[4], out[5] = is_day(match), math.sin(angle), math.cos(angle)
    out[6] = (totals[0, 3] - totals[1, 3]) / (totals[0, 3] + totals[1, 3] + 0.1)
    for index in range(N_GLOBALS):
        out[index] = min(out[index], GLOBALS_BOUND)


@njit(cache=True)
def _encode(matches: np.ndarray, seats: np.ndarray, boards: np.ndarray, masks: np.ndarray, vectors: np.ndarray) -> None:
    for row, seat in enumerate(seats):
        match, side = matches[seat // 2], seat % 2
        # Clearing each row just before it is written keeps it in cache.
        boards[row].reshape(-1)[:] = 0
        masks[row].reshape(-1)[:] = False
        encode_board(match, side, boards[row])
        encode_mask(match, side, masks[row])
        encode_globals(match, side, vectors[row])


def observe(matches: np.ndarray, seats: np.ndarray) -> dict[str, np.ndarray]:
    """Observations [B, ...] for seats [B]; seat `2 * match + side`."""
    size = int(matches["rules"]["map_size"][0])
    boards = np.empty((len(seats), size, size, N_PLANES), np.uint8)
    masks = np.empty((len(seats), size, size, N_OPTIONS), np.bool_)
    vectors = np.zeros((len(seats), N_GLOBALS), np.float32)
    _encode(matches, seats, boards, masks, vectors)
    return {"globals": vectors, "mask": masks, "obs": boards}
