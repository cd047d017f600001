"""A job's course: its phases, where each leads and what is done there, and when it is over."""

from numba import njit

from sb3_ext.games.lux.board import factory_side, lichen_side, on_map, robot_side, room_for, turns_left
from sb3_ext.games.lux.jobs.budgets import budget, is_one_way, power_to_keep
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import (
    AT_WALL,
    BESIDE_TILE,
    FUELLING,
    LOADING_WATER,
    ON_FACTORY,
    ON_TILE,
    PARKED,
    UNLOADING,
    WORKING,
    Crew,
    Option,
    Worker,
)
from sb3_ext.games.lux.jobs.queries import (
    find_robot,
    has_rival_near,
    is_taken,
    nearest_base,
    nearest_intruder,
    power_on_offer,
    steps_between,
    steps_to_wall,
    water_of,
    way_home,
)
from sb3_ext.games.lux.jobs.terms import (
    CARRY_POWER,
    CARRY_WATER,
    CLEAR,
    DENY,
    GUARD,
    HUNT,
    MINE_ICE,
    MINE_ORE,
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

# Turns after which a robot is asked again, counted from setting out. For a job far away, the walk is added.
#           wait ice ore clear pave power water move guard hunt raid deny
_LONGEST = (12, 30, 30, 60, 60, 40, 20, 20, 15, 10, 30, 25)
_LONGEST_AT_DEPOT = 60
_MOST_HINDRANCES = 5
_GUARDED_STEPS = 4
_LOW_WATER = 35
_WATER_CARRIED = 100
_FED_POWER = 1200  # a miner with more needs no carrier


@inner
def is_on_site(robot: Robot, task: Option) -> bool:
    return robot.x == task.x and robot.y == task.y


@inner
def _load_of(robot: Robot, job: int) -> int:
    """A resource to leave at the factory before this job, or NONE."""
    for resource in (ICE, ORE, WATER):
        if robot.cargo[resource] > 0 and not (resource == WATER and job == CARRY_WATER):
            return resource
    return NONE


@inner
def _must_deliver(match: Match, robot: Robot, home: int) -> bool:
    space = match.robot_rules[robot.weight].cargo_space
    factory = match.factories[home]
    steps = steps_to_wall(factory, robot.x, robot.y)
    if max(robot.cargo[ICE], robot.cargo[ORE]) >= (space if robot.weight == LIGHT or steps > 5 else space // 2):
        return True
    if water_of(match, factory) < steps + 8:
        return robot.cargo[ICE] >= match.rules.ice_water_ratio * (2 if steps <= 1 else steps)
    is_pressing = water_of(match, factory) < _LOW_WATER + steps or turns_left(match) < 25 + steps
    return is_pressing and robot.cargo[ICE] >= space * (1 + steps // 2) // 10


@inner
def depot_for(match: Match, crew: Crew, worker: Worker, option: Option) -> int:
    """Its present home, unless it can go straight to its next."""
    robot = match.robots[worker.index]
    has_load = _load_of(robot, option.job) != NONE
    can_go = robot.cargo[POWER] >= way_home(match, crew, robot, option.home, robot.x, robot.y)
    return option.home if can_go and not has_load else worker.task.home


@inner
def _set_out(match: Match, worker: Worker) -> None:
    robot = match.robots[worker.index]
    needs_water = worker.task.job == CARRY_WATER and robot.cargo[WATER] == 0
    worker.phase = LOADING_WATER if needs_water else WORKING
    worker.began = match.turn + steps_between(robot, worker.task.x, worker.task.y)


@njit(cache=True)
def begin_task(match: Match, crew: Crew, worker: Worker, option: Option) -> None:
    robot = match.robots[worker.index]
    worker.depot = depot_for(match, crew, worker, option)
    from_here, worker.needed, worker.wanted = budget(match, crew, robot, option, worker.depot)
    is_dry = robot.cargo[POWER] < from_here

    load = _load_of(robot, option.job)
    mines_on = option.job == worker.task.job and option.job in (MINE_ICE, MINE_ORE) and option.home == worker.task.home
    can_keep_load = (mines_on or option.job == HUNT) and not _must_deliver(match, robot, worker.depot)
    unloads = load != NONE and (is_dry or not can_keep_load)

    steps = steps_to_wall(match.factories[worker.depot], robot.x, robot.y)
    passes_by = steps == 0 or (unloads and steps > 1) or (steps <= 2 and not mines_on and option.job != HUNT)
    on_offer = power_on_offer(match, crew, robot, option.job, worker.depot)
    tops_up = passes_by and min(worker.wanted - robot.cargo[POWER], on_offer) > worker.wanted // 4 > 0
    worker.has_fuelled = not (is_dry or tops_up)

    worker.task = option
    worker.is_free = False
    worker.hindered = 0
    worker.began = match.turn
    if unloads:
        worker.phase = UNLOADING
    elif worker.has_fuelled:
        _set_out(match, worker)
    else:
        worker.phase = FUELLING


@inner
def _leaves_depot(match: Match, crew: Crew, worker: Worker) -> bool:
    """An ice miner with little power waits for more, because each trip to the factory costs a dig."""
    robot = match.robots[worker.index]
    enough = worker.needed
    if robot.weight == HEAVY and water_of(match, match.factories[worker.task.home]) > _LOW_WATER:
        stint = 8 * match.robot_rules[HEAVY].dig_cost
        enough = min(enough + stint, worker.wanted * 9 // 10) if worker.task.job == MINE_ICE else enough
    return worker.has_fuelled and robot.cargo[POWER] >= max(enough, worker.needed)


@inner
def _advance_at_depot(match: Match, crew: Crew, worker: Worker) -> bool:
    """Go on to the next phase where one is done. Returns whether the job has failed."""
    robot = match.robots[worker.index]
    job = worker.task.job
    if worker.phase == UNLOADING and _load_of(robot, job) == NONE:
        worker.phase = FUELLING
        if worker.has_fuelled:
            _set_out(match, worker)
    elif (worker.phase == FUELLING and _leaves_depot(match, crew, worker)) or (
        worker.phase == LOADING_WATER and robot.cargo[WATER] > 0
    ):
        _set_out(match, worker)
    if worker.phase == FUELLING and match.factory_at[robot.x, robot.y] == worker.depot:
        waits_for_power = robot.weight == HEAVY and job == MINE_ICE
        power = robot.cargo[POWER] + power_on_offer(match, crew, robot, job, worker.depot)
        if power < worker.needed and not waits_for_power:
            return True
    return match.turn - worker.began > _LONGEST_AT_DEPOT


@inner
def _miner_to_feed(match: Match, crew: Crew, task: Option) -> int:
    """The index of the robot that a carrier serves, while that works at the target; or NONE."""
    index = find_robot(match, task.subject)
    if index == NONE or not is_on_site(match.robots[index], task):
        return NONE
    miner = crew.workers[crew.worker_of[index]]
    return index if miner.phase == WORKING and miner.task.job in (MINE_ICE, MINE_ORE) else NONE


@inner
def _has_lost_its_point(match: Match, crew: Crew, worker: Worker) -> bool:
    task = worker.task
    if task.job in (MINE_ICE, MINE_ORE, CLEAR, PAVE, RAID) and is_taken(match, crew, worker, task.x, task.y):
        return True
    if task.job in (CLEAR, PAVE):
        return match.rubble[task.x, task.y] == 0
    if task.job == RAID:
        return lichen_side(match, task.x, task.y) != 1 - crew.side
    if task.job in (CARRY_WATER, DENY):
        return not match.factories[task.subject].alive
    if task.job == CARRY_POWER:
        miner = _miner_to_feed(match, crew, task)
        return miner == NONE or match.robots[miner].cargo[POWER] > _FED_POWER
    if task.job == HUNT:
        index = find_robot(match, task.subject)
        return index == NONE or match.factory_at[match.robots[index].x, match.robots[index].y] != NONE
    return False


@inner
def _has_done_its_work(match: Match, crew: Crew, worker: Worker) -> bool:
    robot = match.robots[worker.index]
    task = worker.task
    steps_home = steps_to_wall(match.factories[task.home], robot.x, robot.y)
    if match.turn - worker.began >= _LONGEST[task.job]:
        return True
    if task.job == WAIT:
        return False
    if task.job == CARRY_WATER:
        return robot.cargo[WATER] == 0
    if task.job == MOVE_HOME:
        return steps_home <= 2
    if task.job in (MINE_ICE, MINE_ORE) and steps_home > 1 and _must_deliver(match, robot, task.home):
        return True
    is_on_its_way = task.job not in (HUNT, DENY, GUARD) and not is_on_site(robot, task) and worker.hindered == 0
    if is_on_its_way or is_one_way(match, robot, task.job):
        return False
    spare = match.robot_rules[robot.weight].dig_cost * (3 if task.job == GUARD else 1)
    return robot.cargo[POWER] < spare + power_to_keep(match, crew, robot, task, robot.x, robot.y)


@njit(cache=True)
def advance_task(match: Match, crew: Crew, worker: Worker) -> None:
    """Move to the next phase where one is done, and free the worker if its job is over or something has happened."""
    if not match.factories[worker.depot].alive or _has_lost_its_point(match, crew, worker):
        worker.is_free = True
    elif worker.phase != WORKING:
        worker.is_free = _advance_at_depot(match, crew, worker)
    elif worker.task.job == CARRY_POWER and _gift(match, crew, worker) < 4 * match.robot_rules[LIGHT].dig_cost:
        worker.phase = FUELLING
        worker.has_fuelled = False
    else:
        is_fighting = worker.task.job in (HUNT, DENY, GUARD)
        is_stuck = worker.hindered >= _MOST_HINDRANCES and not is_fighting
        worker.is_free = is_stuck or _has_done_its_work(match, crew, worker)


@inner
def _gift(match: Match, crew: Crew, worker: Worker) -> int:
    robot = match.robots[worker.index]
    return robot.cargo[POWER] - way_home(match, crew, robot, worker.task.home, worker.task.x, worker.task.y)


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
        resource = _load_of(robot, worker.task.job)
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
        if is_queued or _must_deliver(match, robot, task.home):
            resource = resource if is_queued else _load_of(robot, task.job)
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
        _act(match, worker, TRANSFER, POWER, _gift(match, crew, worker), 1)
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
