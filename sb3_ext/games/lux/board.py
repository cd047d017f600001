"""Questions about tiles and robots that the rules, the encoding and the bots all ask."""

import math

from numba import njit

from sb3_ext.games.lux.state import DX, DY, NONE, POWER, Match, Robot

#: Compiles a function that makes no array. It then counts no references, which cost more than a small function's work.
borrowing = njit(cache=True, _nrt=False)  # type: ignore[call-overload]


@njit(cache=True)
def on_map(match: Match, x: int, y: int) -> bool:
    return 0 <= x < match.rules.map_size and 0 <= y < match.rules.map_size


@njit(cache=True)
def factory_side(match: Match, x: int, y: int) -> int:
    index = match.factory_at[x, y]
    return NONE if index == NONE else match.factories[index].side


@njit(cache=True)
def lichen_side(match: Match, x: int, y: int) -> int:
    strain = match.strain[x, y]
    return NONE if strain == NONE else match.factories[strain].side


@njit(cache=True)
def robot_side(match: Match, x: int, y: int) -> int:
    index = match.robot_at[x, y]
    return NONE if index == NONE else match.robots[index].side


@njit(cache=True)
def can_enter(match: Match, side: int, x: int, y: int) -> bool:
    return on_map(match, x, y) and factory_side(match, x, y) != 1 - side


@njit(cache=True)
def blocks_lichen(match: Match, side: int, x: int, y: int) -> bool:
    """Whether only rubble keeps this side's lichen off the tile."""
    if match.rubble[x, y] == 0 or match.ice[x, y] or match.ore[x, y]:
        return False
    for direction in range(1, 5):
        nx, ny = x + DX[direction], y + DY[direction]
        if on_map(match, nx, ny) and (lichen_side(match, nx, ny) == side or factory_side(match, nx, ny) == side):
            return True
    return False


@njit(cache=True)
def move_cost(match: Match, robot: Robot, x: int, y: int) -> int:
    rules = match.robot_rules[robot.weight]
    return math.floor(rules.move_cost + rules.rubble_movement_cost * match.rubble[x, y])


@njit(cache=True)
def room_for(match: Match, robot: Robot, resource: int) -> int:
    rules = match.robot_rules[robot.weight]
    return (rules.battery_capacity if resource == POWER else rules.cargo_space) - robot.cargo[resource]


@njit(cache=True)
def is_day(match: Match) -> bool:
    return match.turn % match.rules.cycle_length < match.rules.day_length


@njit(cache=True)
def turns_left(match: Match) -> int:
    return match.rules.max_episode_length - match.turn


@njit(cache=True)
def is_dangerous(match: Match, robot: Robot, x: int, y: int) -> bool:
    """Whether an enemy that would win the collision can be on this tile next turn."""
    if factory_side(match, x, y) == robot.side:
        return False
    for direction in range(5):
        nx, ny = x + DX[direction], y + DY[direction]
        if on_map(match, nx, ny) and robot_side(match, nx, ny) == 1 - robot.side:
            enemy = match.robots[match.robot_at[nx, ny]]
            if (enemy.weight, enemy.cargo[POWER]) > (robot.weight, robot.cargo[POWER]):
                return True
    return False


@njit(cache=True)
def steps_from_wall(dx: int, dy: int) -> int:
    """Steps from a factory's nearest tile to a tile at this offset from its centre."""
    return max(abs(dx) - 1, 0) + max(abs(dy) - 1, 0)
