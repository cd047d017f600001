"""What each robot of a side has nearest to it. The observation and the scripted bot both read this."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from sb3_ext.games.lux.board import borrowing
from sb3_ext.games.lux.state import HEAVY, MAX_FACTORIES, MAX_MAP_SIZE, NONE, Match, Robot

TARGET_NAMES = ("home", "ice", "ore", "rubble", "enemy_lichen", "enemy_heavy", "field")
TO_HOME, TO_ICE, TO_ORE, TO_RUBBLE, TO_ENEMY_LICHEN, TO_ENEMY_HEAVY, TO_FIELD = range(7)
# "rubble" borders own lichen or factories. "field" is rubble worth clearing in advance: the further out, the thinner.
FIELD_REACH, FIELD_RUBBLE_PER_STEP = 8, 12
_N_TARGETS = len(TARGET_NAMES)
_NOWHERE = 1 << 30
_LOW_BIT_OF_EACH_BYTE = np.uint64(0x0101010101010101)
_GATHERS_LOW_BITS = np.uint64(0x0102040810204080)  # a product with it has those eight bits in its top byte


def _thickest_field() -> np.ndarray:
    """The most rubble that counts as field, by a tile's offset from a factory's centre, plus MAX_MAP_SIZE."""
    steps = np.maximum(abs(np.arange(-MAX_MAP_SIZE, MAX_MAP_SIZE)) - 1, 0)
    return ((FIELD_REACH + 1 - np.add.outer(steps, steps)) * FIELD_RUBBLE_PER_STEP).astype(np.int16)


_THICKEST_FIELD = _thickest_field()


class Survey(NamedTuple):
    """Rows follow `match.robots`; those of the other side's robots hold nothing."""

    home: np.ndarray  # [R] the nearest own factory, or NONE
    offsets: np.ndarray  # [R, target, 2] to the nearest one that no friend stands on; zero if there is none
    crew: np.ndarray  # [factory, weight] how many robots have it as their home
    targets: np.ndarray  # [size, MAX_MAP_SIZE] one bit a target


# The loops over y below have a fixed length and no branches, so that they vectorise. Beyond the map's edge there is
# no rubble, resource, lichen or factory.


@njit(cache=True)
def _factory_bits(match: Match, side: int) -> int:
    """Bit `index + 1` for each factory that the side has ever had, so that NONE finds a zero."""
    bits = 0
    for index in range(match.n_factories):
        if match.factories[index].side == side:
            bits |= 2 << index
    return bits


@njit(cache=True)
def _mark_targets(match: Match, side: int) -> np.ndarray:
    size = match.rules.map_size
    own = _factory_bits(match, side)
    enemy = _factory_bits(match, 1 - side)
    targets = np.empty((size, MAX_MAP_SIZE), np.uint8)
    held = np.zeros((size + 2, MAX_MAP_SIZE + 2), np.uint8)  # by own lichen or factories; it has a margin of one
    for x in range(size):
        for y in range(MAX_MAP_SIZE):
            owners = 1 << (match.strain[x, y] + 1) | 1 << (match.factory_at[x, y] + 1)
            held[x + 1, y + 1] = (owners & own != 0) & (owners & enemy == 0)
            targets[x, y] = (enemy >> (match.strain[x, y] + 1) & 1) << TO_ENEMY_LICHEN
    for x in range(size):
        for y in range(MAX_MAP_SIZE):
            borders = held[x, y + 1] | held[x + 2, y + 1] | held[x + 1, y] | held[x + 1, y + 2]
            blocks = (borders != 0) & (match.rubble[x, y] > 0) & (match.ice[x, y] | match.ore[x, y] == 0)
            targets[x, y] |= match.ice[x, y] << TO_ICE | match.ore[x, y] << TO_ORE | np.uint8(blocks) << TO_RUBBLE
    for index in range(match.n_factories):
        factory = match.factories[index]
        if not factory.alive or factory.side != side:
            continue
        for x in range(max(factory.x - FIELD_REACH - 1, 0), min(factory.x + FIELD_REACH + 2, size)):
            thickest = _THICKEST_FIELD[MAX_MAP_SIZE + x - factory.x, MAX_MAP_SIZE - factory.y :]
            row = targets[x]
            for y in range(MAX_MAP_SIZE):
                is_thin = (match.rubble[x, y] > 0) & (match.rubble[x, y] <= thickest[y])
                row[y] |= np.uint8(is_thin & (match.ice[x, y] | match.ore[x, y] == 0)) << TO_FIELD
    for index in range(match.n_robots):
        robot = match.robots[index]
        if robot.side != side and robot.weight == HEAVY:
            targets[robot.x, robot.y] |= 1 << TO_ENEMY_HEAVY
    return targets


@njit(cache=True)
def _free_targets(match: Match, side: int, targets: np.ndarray) -> np.ndarray:
    """[target, x], in which bit y is set if that tile is such a target and no friend stands on it."""
    words = targets.view(np.uint64)
    free = np.zeros((_N_TARGETS, len(targets)), np.uint64)
    for x in range(len(targets)):
        for word in range(MAX_MAP_SIZE // 8):
            eight_tiles = words[x, word]
            if eight_tiles:
                for target in range(TO_ICE, _N_TARGETS):
                    bits = (eight_tiles >> np.uint64(target) & _LOW_BIT_OF_EACH_BYTE) * _GATHERS_LOW_BITS
                    free[target, x] |= bits >> np.uint64(56) << np.uint64(8 * word)
    for index in range(match.n_robots):
        robot = match.robots[index]
        if robot.side == side:
            for target in range(TO_ICE, _N_TARGETS):
                free[target, robot.x] &= ~(np.uint64(1) << np.uint64(robot.y))
    return free


@njit(cache=True)
def _find_home(match: Match, robot: Robot) -> tuple[int, int, int]:
    """The nearest own factory, and the offset to its nearest tile."""
    best, fewest_steps = (NONE, 0, 0), 1 << 30
    for index in range(match.n_factories):
        factory = match.factories[index]
        if factory.alive and factory.side == robot.side:
            dx, dy = factory.x - robot.x, factory.y - robot.y
            dx, dy = dx - np.sign(dx), dy - np.sign(dy)
            if abs(dx) + abs(dy) < fewest_steps:
                best, fewest_steps = (index, dx, dy), abs(dx) + abs(dy)
    return best


@njit(cache=True)
def _nearest_bit(bits: np.uint64, y: int) -> int:
    """The place of the set bit that is nearest to y; of two, the lower. There must be one."""
    after = bits >> np.uint64(y)
    before = bits << np.uint64(63 - y)
    steps_on = np.int64(trailing_zeros(after))  # type: ignore[call-arg]
    steps_back = np.int64(leading_zeros(before))
    return y - steps_back if steps_back <= steps_on else y + steps_on


@borrowing
def _nearest(free: np.ndarray, rows: np.uint64, x: int, y: int) -> int:
    """Steps, x and y in one integer, a byte each, so that the least is the first of the nearest tiles.

    :param free: [x] one target's bits
    :param rows: bit x is set where that row has any
    """
    best = _NOWHERE
    while rows:
        row = _nearest_bit(rows, x)
        if abs(row - x) > best >> 16:
            break
        column = _nearest_bit(free[row], y)
        best = min(best, (abs(row - x) + abs(column - y)) << 16 | row << 8 | column)
        rows ^= np.uint64(1) << np.uint64(row)
    return best


@njit(cache=True)
def survey(match: Match, side: int) -> Survey:
    targets = _mark_targets(match, side)
    free = _free_targets(match, side, targets)
    rows = np.zeros(_N_TARGETS, np.uint64)
    for target in range(TO_ICE, _N_TARGETS):
        for x in range(len(targets)):
            rows[target] |= np.uint64(free[target, x] != 0) << np.uint64(x)
    home = np.full(match.n_robots, NONE)
    offsets = np.zeros((match.n_robots, _N_TARGETS, 2), np.int64)
    crew = np.zeros((MAX_FACTORIES, 2), np.int64)
    for index in range(match.n_robots):
        robot = match.robots[index]
        if robot.side != side:
            continue
        home[index], offsets[index, TO_HOME, 0], offsets[index, TO_HOME, 1] = _find_home(match, robot)
        if home[index] != NONE:
            crew[home[index], robot.weight] += 1
        for target in range(TO_ICE, _N_TARGETS):
            if rows[target] and not targets[robot.x, robot.y] >> target & 1:
                tile = _nearest(free[target], rows[target], robot.x, robot.y)
                offsets[index, target, 0] = (tile >> 8 & 0xFF) - robot.x
                offsets[index, target, 1] = (tile & 0xFF) - robot.y
    return Survey(home, offsets, crew, targets)
