"""A worker's action queue. A new one costs power, so it is replaced only when its next action is the wrong one."""

from numba import njit

from sb3_ext.games.lux.board import can_enter, factory_side, move_cost, on_map, room_for
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import BESIDE_TILE, FUELLING, ON_FACTORY, UNLOADING, WORKING, Crew, Worker
from sb3_ext.games.lux.jobs.intentions import fuel_to_take
from sb3_ext.games.lux.jobs.paths import find_path, is_goal, standing_weight
from sb3_ext.games.lux.jobs.queries import steps_to_wall
from sb3_ext.games.lux.jobs.terms import MINE_ICE, MINE_ORE
from sb3_ext.games.lux.state import (
    AMOUNT,
    CENTRE,
    DIG,
    DIRECTION,
    DX,
    DY,
    ICE,
    KIND,
    MAX_MAP_SIZE,
    MAX_TILES,
    MOVE,
    NONE,
    ORE,
    PICKUP,
    POWER,
    REPEAT,
    RESOURCE,
    TIMES,
    TRANSFER,
    Match,
    Robot,
)

_DIGS_IN_A_LOAD = 12  # for a miner who can unload without moving


@inner
def queued_direction(robot: Robot) -> int:
    return robot.queue[0, DIRECTION] if robot.queue_length > 0 and robot.queue[0, KIND] == MOVE else CENTRE


@inner
def power_after_step(match: Match, robot: Robot, direction: int) -> int:
    """With the price of a new queue, if it needs one. Below zero if it cannot take the step."""
    x, y = robot.x + DX[direction], robot.y + DY[direction]
    if not can_enter(match, robot.side, x, y):
        return -1
    power = robot.cargo[POWER] - move_cost(match, robot, x, y)
    if queued_direction(robot) != direction:
        power -= match.robot_rules[robot.weight].action_queue_power_cost
    return power


@inner
def _append(match: Match, worker: Worker, kind: int, direction: int, resource: int, amount: int, times: int) -> None:
    if worker.plan_length < match.rules.unit_action_queue_size:
        action = worker.plan[worker.plan_length]
        action[KIND] = kind
        action[DIRECTION] = direction
        action[RESOURCE] = resource
        action[AMOUNT] = min(amount, match.rules.max_transfer_amount)
        action[REPEAT] = 0
        action[TIMES] = times
        worker.plan_length += 1


@inner
def _receiver_direction(match: Match, crew: Crew, worker: Worker, x: int, y: int) -> int:
    """For a transfer from the tile: to the robot that it stands beside, or else to a factory."""
    for direction in range(5):
        nx, ny = x + DX[direction], y + DY[direction]
        if worker.goal == BESIDE_TILE:
            if nx == worker.goal_x and ny == worker.goal_y:
                return direction
        elif on_map(match, nx, ny) and factory_side(match, nx, ny) == crew.side:
            return direction
    return CENTRE


@inner
def _append_work(match: Match, crew: Crew, worker: Worker, x: int, y: int, power: int) -> None:
    """What it does at its goal, which it reaches with so much power, and what is sure to follow there."""
    kind = worker.action[KIND]
    task = worker.task
    rules = match.robot_rules[match.robots[worker.index].weight]
    towards = _receiver_direction(match, crew, worker, x, y)
    is_mining = worker.phase == WORKING and task.job in (MINE_ICE, MINE_ORE) and not worker.is_free
    if kind == TRANSFER:
        _append(match, worker, TRANSFER, towards, worker.action[RESOURCE], worker.action[AMOUNT], 1)
    if is_mining and steps_to_wall(match.factories[task.home], x, y) == 1:
        first = worker.plan_length
        _append(match, worker, DIG, CENTRE, 0, 0, _DIGS_IN_A_LOAD)
        _append(match, worker, TRANSFER, towards, ICE if task.job == MINE_ICE else ORE, rules.cargo_space, 1)
        for slot in range(first, worker.plan_length):
            worker.plan[slot, REPEAT] = worker.plan[slot, TIMES]
    elif worker.goal == ON_FACTORY and worker.phase in (UNLOADING, FUELLING) and not worker.is_free:
        _append(match, worker, PICKUP, CENTRE, POWER, fuel_to_take(match, crew, worker, power), worker.action[TIMES])
    elif kind != TRANSFER:
        _append(match, worker, kind, CENTRE, worker.action[RESOURCE], worker.action[AMOUNT], worker.action[TIMES])


@inner
def _has_work_queued(match: Match, crew: Crew, worker: Worker) -> bool:
    robot = match.robots[worker.index]
    kind = worker.action[KIND]
    if robot.queue_length == 0:
        return kind == MOVE
    head = robot.queue[0]
    if head[KIND] != kind or head[RESOURCE] != worker.action[RESOURCE]:
        return False
    if kind == PICKUP:
        stock = match.factories[worker.depot].cargo[head[RESOURCE]]
        queued = min(head[AMOUNT], stock)
        intended = min(worker.action[AMOUNT], stock)
        slack = match.robot_rules[robot.weight].dig_cost
        fits = queued <= room_for(match, robot, head[RESOURCE]) + slack // 2
        return fits and 3 * intended // 4 <= queued <= 5 * intended // 4 + slack
    if kind == TRANSFER:
        gives_too_much = head[RESOURCE] == POWER and head[AMOUNT] > worker.action[AMOUNT]
        return not gives_too_much and head[DIRECTION] == _receiver_direction(match, crew, worker, robot.x, robot.y)
    return head[DIRECTION] == CENTRE


@inner
def _plan_journey(match: Match, crew: Crew, worker: Worker) -> None:
    robot = match.robots[worker.index]
    end_x, end_y = find_path(match, crew, worker)
    x, y = end_x, end_y
    power = robot.cargo[POWER] - match.robot_rules[robot.weight].action_queue_power_cost
    n_steps = 0
    while x != robot.x or y != robot.y:  # the search is over, so its heap can hold the steps, last first
        direction = crew.search_step[x, y]
        crew.heap[n_steps] = direction
        n_steps += 1
        power -= move_cost(match, robot, x, y)
        x, y = x - DX[direction], y - DY[direction]

    worker.plan_length = 0
    while n_steps > 0 and worker.plan_length < match.rules.unit_action_queue_size:
        direction = crew.heap[n_steps - 1]
        times = 0
        while n_steps > 0 and crew.heap[n_steps - 1] == direction:
            n_steps -= 1
            times += 1
        _append(match, worker, MOVE, direction, 0, 0, times)
    if worker.plan_length == 0:
        plan_step(match, worker, CENTRE)
    elif is_goal(match, crew, worker, end_x, end_y):
        _append_work(match, crew, worker, end_x, end_y, max(power, 0))


@inner
def plan_step(match: Match, worker: Worker, direction: int) -> None:
    """Leave the job for a turn, to take one step or to stand still."""
    robot = match.robots[worker.index]
    worker.route = NONE
    worker.plan_length = NONE
    is_queued = queued_direction(robot) == direction and (robot.queue_length == 0 or robot.queue[0, KIND] == MOVE)
    if not is_queued:
        worker.plan_length = 0
        _append(match, worker, MOVE, direction, 0, 0, 1)


@njit(cache=True)
def plan_queue(match: Match, crew: Crew, worker: Worker) -> None:
    """Plan a new queue if the old one does not serve the worker's goal, and set the direction that it then takes."""
    robot = match.robots[worker.index]
    worker.plan_length = NONE
    worker.intended = CENTRE
    update = match.robot_rules[robot.weight].action_queue_power_cost
    if is_goal(match, crew, worker, robot.x, robot.y):
        worker.route = NONE
        if not _has_work_queued(match, crew, worker):
            worker.plan_length = 0
            _append_work(match, crew, worker, robot.x, robot.y, robot.cargo[POWER] - update)
        return

    route = worker.goal * MAX_TILES + worker.goal_x * MAX_MAP_SIZE + worker.goal_y
    direction = queued_direction(robot)
    x, y = robot.x + DX[direction], robot.y + DY[direction]
    is_on_course = route == worker.route and direction != CENTRE and can_enter(match, robot.side, x, y)
    power = robot.cargo[POWER]
    if not is_on_course or standing_weight(match, crew, robot, x, y) >= robot.weight:
        if power < update:
            return
        worker.route = route
        _plan_journey(match, crew, worker)
        direction = worker.plan[0, DIRECTION] if worker.plan_length > 0 else CENTRE
        power -= update
    if power >= move_cost(match, robot, robot.x + DX[direction], robot.y + DY[direction]):
        worker.intended = direction
