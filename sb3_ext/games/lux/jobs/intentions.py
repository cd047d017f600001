"""Where a worker is bound in this turn, and what it does there."""

from numba import njit

from sb3_ext.games.lux.board import factory_side, on_map, robot_side, room_for, turns_left
from sb3_ext.games.lux.jobs.budgets import is_one_way, power_kept_back
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import (
    AT_WALL,
    BESIDE_TILE,
    FUELLING,
    ON_FACTORY,
    ON_TILE,
    PARKED,
    UNLOADING,
    WORKING,
    Crew,
    Worker,
)
from sb3_ext.games.lux.jobs.queries import (
    find_robot,
    has_rival_near,
    nearest_base,
    nearest_intruder,
    power_on_offer,
    steps_between,
    steps_to_wall,
    way_home,
)
from sb3_ext.games.lux.jobs.tasks import gift_of, is_on_site, load_of, must_deliver
from sb3_ext.games.lux.jobs.terms import (
    CARRY_POWER,
    CARRY_WATER,
    CLEAR,
    DENY,
    GIVE_POWER,
    GUARD,
    HUNT,
    MINE_ICE,
    MOVE_HOME,
    PAVE,
    RAID,
    WAIT,
)
from sb3_ext.games.lux.state import (
    AMOUNT,
    CENTRE,
    DIG,
    DIRECTION,
    HEAVY,
    ICE,
    KIND,
    LIGHT,
    MOVE,
    NONE,
    ORE,
    PICKUP,
    POWER,
    REPEAT,
    RESOURCE,
    SELF_DESTRUCT,
    TIMES,
    TRANSFER,
    WATER,
    Match,
    Robot,
)

_GUARDED_STEPS = 4
_WATER_CARRIED = 100


@inner
def _aim(worker: Worker, goal: int, x: int, y: int) -> None:
    worker.goal = goal
    worker.goal_x, worker.goal_y = x, y


@inner
def _act(match: Match, worker: Worker, kind: int, resource: int, amount: int, times: int) -> None:
    """A transfer's direction is set once it is known where the robot will stand."""
    worker.action[KIND] = kind
    worker.action[DIRECTION] = CENTRE
    worker.action[RESOURCE] = resource
    worker.action[AMOUNT] = min(max(amount, 0), match.rules.max_transfer_amount)
    worker.action[REPEAT] = 0
    worker.action[TIMES] = min(max(times, 1), 999)


@inner
def fuel_to_take(match: Match, crew: Crew, worker: Worker, power: int) -> int:
    """For a robot that has so much when it gets there."""
    robot = match.robots[worker.index]
    lacking = max(worker.wanted - power, 0)
    if robot.weight == HEAVY and worker.task.job == MINE_ICE:
        return lacking
    return min(lacking, power_on_offer(match, crew, robot, worker.task.job, worker.depot))


@inner
def _intend_at_depot(match: Match, crew: Crew, worker: Worker) -> None:
    robot = match.robots[worker.index]
    depot = match.factories[worker.depot]
    _aim(worker, ON_FACTORY, depot.x, depot.y)
    if worker.phase == UNLOADING:
        if worker.has_fuelled or steps_to_wall(depot, robot.x, robot.y) == 1:
            _aim(worker, AT_WALL, depot.x, depot.y)
        resource = load_of(robot, worker.task.job)
        _act(match, worker, TRANSFER, resource, match.robot_rules[robot.weight].cargo_space, 1)
    elif worker.phase == FUELLING:
        _act(match, worker, PICKUP, POWER, fuel_to_take(match, crew, worker, robot.cargo[POWER]), 999)
    else:
        amount = min(_WATER_CARRIED, room_for(match, robot, WATER), depot.cargo[WATER] // 2)
        _act(match, worker, PICKUP, WATER, amount, 1)


@inner
def _intend_mining(match: Match, worker: Worker) -> None:
    robot = match.robots[worker.index]
    task = worker.task
    resource = ICE if task.job == MINE_ICE else ORE
    _act(match, worker, DIG, 0, 0, 999)
    if is_on_site(robot, task) and steps_to_wall(match.factories[task.home], task.x, task.y) == 1:
        is_queued = robot.queue_length > 0 and robot.queue[0, KIND] == TRANSFER and robot.cargo[resource] > 0
        if is_queued or must_deliver(match, robot, task.home):
            resource = resource if is_queued else load_of(robot, task.job)
            _act(match, worker, TRANSFER, resource, match.robot_rules[robot.weight].cargo_space, 1)


@inner
def _intend_raid(match: Match, worker: Worker) -> None:
    """Blowing itself up takes a whole tile at once, which pays if digging cannot finish it in time."""
    robot = match.robots[worker.index]
    rules = match.robot_rules[robot.weight]
    n_digs = -(-(match.lichen[worker.task.x, worker.task.y] + 2) // max(rules.dig_lichen_removed, 1))
    _act(match, worker, DIG, 0, 0, n_digs + 2)
    if robot.weight == LIGHT and is_on_site(robot, worker.task) and n_digs > 1:
        left = turns_left(match)
        power = robot.cargo[POWER] - rules.action_queue_power_cost
        is_spent = left < 40 and power + left * rules.charge // 2 < n_digs * rules.dig_cost + rules.self_destruct_cost
        is_last_chance = power < rules.self_destruct_cost + rules.dig_cost
        if left <= 2 or (is_spent and is_last_chance):
            _act(match, worker, SELF_DESTRUCT, 0, 0, 1)


@inner
def _intend_denial(match: Match, worker: Worker) -> None:
    """Lurk beside the ice, and run over whoever stands on it or on other ice nearby."""
    task = worker.task
    _aim(worker, BESIDE_TILE, task.x, task.y)
    for x in range(task.x - 2, task.x + 3):
        for y in range(task.y - 2, task.y + 3):
            if (
                on_map(match, x, y)
                and match.ice[x, y]
                and robot_side(match, x, y) == 1 - match.robots[worker.index].side
            ):
                is_heavy = match.robots[match.robot_at[x, y]].weight == HEAVY
                if is_heavy or worker.goal != ON_TILE:
                    _aim(worker, ON_TILE, x, y)


@inner
def _chase(match: Match, worker: Worker, quarry: Robot) -> None:
    """From afar it keeps to its path while the quarry stays near the end of that."""
    has_strayed = steps_between(quarry, worker.goal_x, worker.goal_y)
    distance = steps_between(match.robots[worker.index], quarry.x, quarry.y)
    if worker.goal != ON_TILE or 2 * has_strayed >= distance - 1:
        _aim(worker, ON_TILE, quarry.x, quarry.y)


@inner
def _needs_shelter(match: Match, crew: Crew, worker: Worker) -> bool:
    """A heavy with nothing to do would spend its last power on dodging a rival, and then be crushed."""
    robot = match.robots[worker.index]
    is_idle = worker.is_free or (worker.task.job in (WAIT, MOVE_HOME) and worker.phase == WORKING)
    if robot.weight == LIGHT or not is_idle or not has_rival_near(match, robot, robot.x, robot.y, 3, HEAVY):
        return False
    spare = 6 * match.robot_rules[HEAVY].dig_cost
    return robot.cargo[POWER] < spare + way_home(match, crew, robot, worker.task.home, robot.x, robot.y)


@njit(cache=True)
def intend(match: Match, crew: Crew, worker: Worker) -> None:
    """Set where the worker is bound, and what it does there."""
    robot = match.robots[worker.index]
    task = worker.task
    home = match.factories[task.home]
    _act(match, worker, MOVE, 0, 0, 1)  # which rests
    if _needs_shelter(match, crew, worker):
        shelter = match.factories[nearest_base(match, crew, robot.x, robot.y)]
        _aim(worker, ON_FACTORY, shelter.x, shelter.y)
    elif worker.is_free and factory_side(match, robot.x, robot.y) == crew.side:
        _aim(worker, PARKED, home.x, home.y)
    elif worker.is_free:
        _aim(worker, ON_TILE, robot.x, robot.y)
    elif worker.phase != WORKING:
        _intend_at_depot(match, crew, worker)
    elif task.job == WAIT and is_one_way(match, robot, WAIT) and steps_to_wall(home, robot.x, robot.y) > 7:
        _aim(worker, ON_TILE, robot.x, robot.y)
    elif task.job in (WAIT, MOVE_HOME):
        _aim(worker, PARKED if task.job == WAIT else AT_WALL, home.x, home.y)
    elif task.job == CARRY_POWER:
        _aim(worker, BESIDE_TILE, task.x, task.y)
        _act(match, worker, TRANSFER, POWER, gift_of(match, crew, worker), 1)
    elif task.job == GIVE_POWER:
        _aim(worker, AT_WALL, home.x, home.y)
        _act(match, worker, TRANSFER, POWER, robot.cargo[POWER] - power_kept_back(match, robot), 1)
    elif task.job == CARRY_WATER:
        _aim(worker, AT_WALL, match.factories[task.subject].x, match.factories[task.subject].y)
        _act(match, worker, TRANSFER, WATER, robot.cargo[WATER], 1)
    elif task.job == GUARD:
        intruder = nearest_intruder(match, crew, task.home, HEAVY, _GUARDED_STEPS)
        if intruder == NONE:
            _aim(worker, PARKED, home.x, home.y)
        else:
            _chase(match, worker, match.robots[intruder])
    elif task.job == HUNT:
        _chase(match, worker, match.robots[find_robot(match, task.subject)])
    elif task.job == DENY:
        _intend_denial(match, worker)
    else:
        _aim(worker, ON_TILE, task.x, task.y)
        if task.job == RAID:
            _intend_raid(match, worker)
        elif task.job in (CLEAR, PAVE):
            removed = max(match.robot_rules[robot.weight].dig_rubble_removed, 1)
            _act(match, worker, DIG, 0, 0, -(-match.rubble[task.x, task.y] // removed))
        else:
            _intend_mining(match, worker)
