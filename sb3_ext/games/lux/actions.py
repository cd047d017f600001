"""The action grid: which options are legal, and the orders that a choice becomes.

A factory acts from its centre tile and a robot from its own; the two use different components.
"""

import numpy as np
from numba import njit

from sb3_ext.games.lux.board import (
    borrowing,
    can_enter,
    factory_side,
    lichen_side,
    move_cost,
    on_map,
    robot_side,
    room_for,
    turns_left,
)
from sb3_ext.games.lux.lichen import watering_cost
from sb3_ext.games.lux.rules import can_build, set_queue
from sb3_ext.games.lux.state import (
    AMOUNT,
    BUILD_HEAVY,
    BUILD_LIGHT,
    CENTRE,
    DIG,
    DIRECTION,
    DX,
    DY,
    HEAVY,
    KIND,
    LIGHT,
    MAX_FACTORIES,
    MOVE,
    NONE,
    PICKUP,
    POWER,
    RECHARGE,
    REPEAT,
    RESOURCE,
    SELF_DESTRUCT,
    TIMES,
    TRANSFER,
    WATER,
    WATER_LICHEN,
    Factory,
    Match,
    Robot,
)

NVEC = (4, 6, 5, 5, 5, 5)
FACTORY_ORDER, ROBOT_KIND, MOVE_DIRECTION, TRANSFER_DIRECTION, TRANSFER_RESOURCE, PICKUP_RESOURCE = range(6)
DEPENDS_ON = {
    MOVE_DIRECTION: (ROBOT_KIND, MOVE),
    TRANSFER_DIRECTION: (ROBOT_KIND, TRANSFER),
    TRANSFER_RESOURCE: (ROBOT_KIND, TRANSFER),
    PICKUP_RESOURCE: (ROBOT_KIND, PICKUP),
}
N_OPTIONS = sum(NVEC)
# Where each component's options start in a cell's mask. A factory's option 0 is "nothing", then come its orders.
_, KINDS, MOVES, RECEIVERS, GIFTS, PICKUPS = (sum(NVEC[:component]) for component in range(6))

WATERING_RESERVE = 40  # turns of drinking water that lichen may not have
PICKUP_RESERVE = 150  # water that robots may not take


@njit(cache=True)
def _is_queued(robot: Robot, kind: int, direction: int) -> bool:
    return robot.queue_length == 1 and robot.queue[0, KIND] == kind and robot.queue[0, DIRECTION] == direction


@njit(cache=True)
def _can_pay(match: Match, robot: Robot, kind: int, direction: int, cost: int) -> bool:
    if not _is_queued(robot, kind, direction):
        cost += match.robot_rules[robot.weight].action_queue_power_cost
    return robot.cargo[POWER] >= cost


@njit(cache=True)
def _on_offer(factory: Factory, resource: int) -> int:
    return max(factory.cargo[resource] - (PICKUP_RESERVE if resource == WATER else 0), 0)


@borrowing
def mask_factory(match: Match, factory: Factory, legal: np.ndarray) -> None:
    """Set the factory's options in a cell's mask [N_OPTIONS], which starts all False."""
    legal[0] = True
    if match.robot_at[factory.x, factory.y] == NONE:
        legal[1 + BUILD_LIGHT] = can_build(match, factory, LIGHT)
        legal[1 + BUILD_HEAVY] = can_build(match, factory, HEAVY)
    # The field is measured after this turn's digging, so allow for the largest that these tiles can border.
    highest_cost = watering_cost(match, 3 * factory.lichen_tiles + 60)
    legal[1 + WATER_LICHEN] = factory.cargo[WATER] >= highest_cost + min(turns_left(match), WATERING_RESERVE)


@borrowing
def mask_robot(match: Match, robot: Robot, legal: np.ndarray) -> None:
    """Set the robot's options in a cell's mask [N_OPTIONS], which starts all False."""
    x, y, side, rules = robot.x, robot.y, robot.side, match.robot_rules[robot.weight]
    if robot.cargo[POWER] < rules.action_queue_power_cost:
        return
    legal[KINDS + RECHARGE] = True
    at_home = factory_side(match, x, y) == side

    has_receiver = legal[RECEIVERS + CENTRE] = at_home
    for direction in range(1, 5):
        nx, ny = x + DX[direction], y + DY[direction]
        if not can_enter(match, side, nx, ny):
            continue
        holds_friend = robot_side(match, nx, ny) == side
        if not holds_friend and _can_pay(match, robot, MOVE, direction, move_cost(match, robot, nx, ny)):
            legal[KINDS + MOVE] = legal[MOVES + direction] = True
        if not at_home if factory_side(match, nx, ny) == side else holds_friend:
            has_receiver = legal[RECEIVERS + direction] = True

    for resource in range(5):
        if has_receiver and robot.cargo[resource] > (rules.action_queue_power_cost if resource == POWER else 0):
            legal[KINDS + TRANSFER] = legal[GIFTS + resource] = True
        if (
            at_home
            and room_for(match, robot, resource)
            and _on_offer(match.factories[match.factory_at[x, y]], resource)
        ):
            legal[KINDS + PICKUP] = legal[PICKUPS + resource] = True

    on_enemy_lichen = lichen_side(match, x, y) == 1 - side
    if match.rubble[x, y] > 0 or match.ice[x, y] or match.ore[x, y] or on_enemy_lichen:
        legal[KINDS + DIG] = _can_pay(match, robot, DIG, CENTRE, rules.dig_cost)
    if on_enemy_lichen:
        legal[KINDS + SELF_DESTRUCT] = _can_pay(match, robot, SELF_DESTRUCT, CENTRE, rules.self_destruct_cost)


@njit(cache=True)
def encode_mask(match: Match, side: int, mask: np.ndarray) -> None:
    """Fill mask [size, size, N_OPTIONS], which starts all False."""
    for factory in match.factories[: match.n_factories]:
        if factory.alive and factory.side == side:
            mask_factory(match, factory, mask[factory.x, factory.y])
    for robot in match.robots[: match.n_robots]:
        if robot.side == side:
            mask_robot(match, robot, mask[robot.x, robot.y])


@njit(cache=True)
def _claim(match: Match, x: int, y: int) -> bool:
    """Reserve a tile for this turn; False if a friend has."""
    is_free = match.marks[x, y] != match.stamp
    match.marks[x, y] = match.stamp
    return is_free


@borrowing
def _decode_robot(match: Match, robot: Robot, choice: np.ndarray, taken: np.ndarray, action: np.ndarray) -> None:
    """Turn a cell's choice [6] into a queued action [6]. `taken` [factory, 5] is what friends pick up."""
    rules = match.robot_rules[robot.weight]
    kind, direction, resource, amount = choice[ROBOT_KIND], CENTRE, 0, 0
    if kind == MOVE:
        direction = choice[MOVE_DIRECTION]
        x, y = robot.x + DX[direction], robot.y + DY[direction]
        if direction == CENTRE or not on_map(match, x, y) or not _claim(match, x, y):
            kind, direction = RECHARGE, CENTRE
    elif kind == TRANSFER:
        direction, resource = choice[TRANSFER_DIRECTION], choice[TRANSFER_RESOURCE]
        x, y = robot.x + DX[direction], robot.y + DY[direction]
        amount = robot.cargo[resource]
        if on_map(match, x, y) and match.factory_at[x, y] == NONE and match.robot_at[x, y] != NONE:
            amount = min(amount, room_for(match, match.robots[match.robot_at[x, y]], resource))
    elif kind == PICKUP and match.factory_at[robot.x, robot.y] != NONE:
        resource, home = choice[PICKUP_RESOURCE], match.factory_at[robot.x, robot.y]
        room = room_for(match, robot, resource) + (rules.action_queue_power_cost if resource == POWER else 0)
        amount = min(room, _on_offer(match.factories[home], resource) - taken[home, resource])
        taken[home, resource] += amount
    action[KIND], action[DIRECTION], action[RESOURCE] = kind, direction, resource
    action[AMOUNT] = min(amount, match.rules.max_transfer_amount)
    # An amount is right for one turn only. Everything else repeats, so choosing it again is free.
    action[REPEAT], action[TIMES] = kind != TRANSFER and kind != PICKUP, 1


@njit(cache=True)
def decode_actions(match: Match, side: int, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orders from an action grid [size, size, 6].

    Returns each factory's order [F], and each robot's new one-action queue [R, 6]; an order or a
    kind of NONE changes nothing. Of friends bound for one tile, a new robot has it first, then the
    oldest heavy, then the oldest light; the others wait.
    """
    match.stamp += 1
    orders = np.full(match.n_factories, NONE)
    for index in range(match.n_factories):
        factory = match.factories[index]
        if factory.alive and factory.side == side:
            orders[index] = np.int64(grid[factory.x, factory.y, FACTORY_ORDER]) - 1
            if orders[index] == BUILD_LIGHT or orders[index] == BUILD_HEAVY:
                _claim(match, factory.x, factory.y)

    queues = np.full((match.n_robots, 6), NONE, np.int32)
    taken = np.zeros((MAX_FACTORIES, 5), np.int64)
    for weight in (HEAVY, LIGHT):
        for index in range(match.n_robots):
            robot, action = match.robots[index], queues[index]
            if robot.side != side or robot.weight != weight:
                continue
            if robot.cargo[POWER] >= match.robot_rules[weight].action_queue_power_cost:
                _decode_robot(match, robot, grid[robot.x, robot.y], taken, action)
                if action[KIND] == RECHARGE and robot.queue_length == 0:
                    action[KIND] = NONE
                if action[REPEAT] and _is_queued(robot, action[KIND], action[DIRECTION]):
                    action[KIND] = NONE
    return orders, queues


@njit(cache=True)
def give_orders(match: Match, orders: np.ndarray, queues: np.ndarray) -> None:
    """Apply what `decode_actions` returned."""
    for index in range(len(orders)):
        if orders[index] != NONE:
            match.factories[index].order = orders[index]
    for index in range(len(queues)):
        if queues[index, KIND] != NONE:
            set_queue(match, match.robots[index], queues[index : index + 1])
