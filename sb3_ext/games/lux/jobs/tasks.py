"""A job's course: how it begins, its phases, and when it is over."""

from numba import njit

from sb3_ext.games.lux.board import lichen_side, turns_left
from sb3_ext.games.lux.jobs.budgets import budget, is_one_way, power_kept_back, power_to_keep
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import FUELLING, LOADING_WATER, UNLOADING, WORKING, Crew, Option, Worker
from sb3_ext.games.lux.jobs.queries import (
    find_robot,
    is_taken,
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
    GIVE_POWER,
    GUARD,
    HUNT,
    JOB_NAMES,
    MINE_ICE,
    MINE_ORE,
    MOVE_HOME,
    PAVE,
    RAID,
    WAIT,
)
from sb3_ext.games.lux.state import HEAVY, ICE, LIGHT, NONE, ORE, POWER, WATER, Match, Robot

# Turns after which a robot is asked again, counted from setting out. For a job far away, the walk is added.
_LONGEST_BY_NAME = {
    **{"wait": 12, "mine_ice": 30, "mine_ore": 30, "clear": 60, "pave": 60, "carry_power": 40, "give_power": 10},
    **{"carry_water": 20, "move_home": 20, "guard": 15, "hunt": 10, "raid": 30, "deny": 25},
}
_LONGEST = tuple(_LONGEST_BY_NAME[name] for name in JOB_NAMES)
_LONGEST_AT_DEPOT = 60
_MOST_HINDRANCES = 5
_LOW_WATER = 35
_FED_POWER = 1200  # a miner with more needs no carrier


@inner
def is_on_site(robot: Robot, task: Option) -> bool:
    return robot.x == task.x and robot.y == task.y


@inner
def load_of(robot: Robot, job: int) -> int:
    """A resource to leave at the factory before this job, or NONE."""
    for resource in (ICE, ORE, WATER):
        if robot.cargo[resource] > 0 and not (resource == WATER and job == CARRY_WATER):
            return resource
    return NONE


@inner
def must_deliver(match: Match, robot: Robot, home: int) -> bool:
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
    has_load = load_of(robot, option.job) != NONE
    can_go = robot.cargo[POWER] >= way_home(match, crew, robot, option.home, robot.x, robot.y)
    return option.home if can_go and not has_load else worker.task.home


@inner
def _set_out(match: Match, worker: Worker) -> None:
    robot = match.robots[worker.index]
    needs_water = worker.task.job == CARRY_WATER and robot.cargo[WATER] == 0
    worker.phase = LOADING_WATER if needs_water else WORKING
    walk = 0 if worker.task.job == WAIT else steps_between(robot, worker.task.x, worker.task.y)
    worker.began = match.turn + walk


@njit(cache=True)
def begin_task(match: Match, crew: Crew, worker: Worker, option: Option) -> None:
    robot = match.robots[worker.index]
    worker.depot = depot_for(match, crew, worker, option)
    from_here, worker.needed, worker.wanted = budget(match, crew, robot, option, worker.depot)
    is_dry = robot.cargo[POWER] < from_here

    load = load_of(robot, option.job)
    mines_on = option.job == worker.task.job and option.job in (MINE_ICE, MINE_ORE) and option.home == worker.task.home
    can_keep_load = (mines_on or option.job == HUNT) and not must_deliver(match, robot, worker.depot)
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
    if worker.phase == UNLOADING and load_of(robot, job) == NONE:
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
    if task.job == WAIT:
        is_charging = robot.weight == LIGHT and robot.cargo[POWER] < match.robot_rules[LIGHT].battery_capacity // 2
        return match.turn - worker.began >= _LONGEST[WAIT] * (2 if is_charging else 1)
    if match.turn - worker.began >= _LONGEST[task.job]:
        return True
    if task.job == GIVE_POWER:
        return robot.cargo[POWER] <= 2 * power_kept_back(match, robot)
    if task.job == CARRY_WATER:
        return robot.cargo[WATER] == 0
    if task.job == MOVE_HOME:
        return steps_home <= 2
    if task.job in (MINE_ICE, MINE_ORE) and steps_home > 1 and must_deliver(match, robot, task.home):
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
    elif worker.task.job == CARRY_POWER and gift_of(match, crew, worker) < 4 * match.robot_rules[LIGHT].dig_cost:
        worker.phase = FUELLING
        worker.has_fuelled = False
    else:
        is_stuck = worker.hindered >= _MOST_HINDRANCES and worker.task.job not in (HUNT, DENY, GUARD, WAIT)
        worker.is_free = is_stuck or _has_done_its_work(match, crew, worker)


@inner
def gift_of(match: Match, crew: Crew, worker: Worker) -> int:
    robot = match.robots[worker.index]
    return robot.cargo[POWER] - way_home(match, crew, robot, worker.task.home, worker.task.x, worker.task.y)
