"""How much power a job takes."""

from sb3_ext.games.lux.board import turns_left
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import Crew, Option
from sb3_ext.games.lux.jobs.queries import as_power, has_rival_near, steps_between, steps_to_wall, way_home
from sb3_ext.games.lux.jobs.terms import (
    CARRY_POWER,
    CARRY_WATER,
    CLEAR,
    DENY,
    GIVE_POWER,
    GUARD,
    HUNT,
    MINE_ICE,
    MINE_ORE,
    MOVE_HOME,
    PAVE,
    RAID,
    WAIT,
)
from sb3_ext.games.lux.state import HEAVY, LIGHT, POWER, Match, Robot

_NO_RETURN_TURNS = (140, 70)  # with so few left, a light or a heavy raider keeps no power for the way home
_USUAL_STEP = 35  # a heavy's power, where no way has been mapped
_DIGS_IN_A_STINT = 25


@inner
def is_one_way(match: Match, robot: Robot, job: int) -> bool:
    return job in (RAID, WAIT) and turns_left(match) < _NO_RETURN_TURNS[robot.weight]


@inner
def power_to_keep(match: Match, crew: Crew, robot: Robot, task: Option, x: int, y: int) -> int:
    """For the way home from the tile. A robot that may be chased must change its queue at every step."""
    if is_one_way(match, robot, task.job):
        return 0
    power = way_home(match, crew, robot, task.home, x, y)
    if task.job in (HUNT, RAID, DENY) or has_rival_near(match, robot, x, y, 2, robot.weight):
        steps = steps_to_wall(match.factories[task.home], x, y)
        power += power // 5 + match.robot_rules[robot.weight].action_queue_power_cost * (6 + steps)
    return power


@inner
def power_kept_back(match: Match, robot: Robot) -> int:
    """By a robot that gives its power to its factory."""
    return match.robot_rules[robot.weight].battery_capacity // 8


@inner
def power_to_reach(match: Match, crew: Crew, robot: Robot, task: Option) -> int:
    """The target from where the robot is: a guess from the mapped ways to both."""
    ways = crew.bases[task.home].ways
    there = ways[task.x, task.y]
    here = ways[robot.x, robot.y]
    guess = max(there - here, min(there + here, _USUAL_STEP * steps_between(robot, task.x, task.y)))
    return as_power(match, robot, guess)


@inner
def least_for_work(match: Match, robot: Robot, job: int, travel: int) -> int:
    """The power without which it does not pay to go, if going costs `travel`."""
    dig = match.robot_rules[robot.weight].dig_cost
    if job in (MINE_ICE, MINE_ORE, CLEAR, PAVE):
        return max(2 * dig, travel // 2)
    if job == RAID:
        return dig + travel // 4
    if job in (HUNT, DENY):
        return 2 * dig + travel // 2
    return 8 * dig if job in (CARRY_POWER, GUARD) else 0


@inner
def power_wanted(match: Match, robot: Robot, task: Option, round_trip: int) -> int:
    """What it takes from the factory, if that has so much."""
    rules = match.robot_rules[robot.weight]
    most = rules.battery_capacity - 2 * rules.charge
    if task.job in (WAIT, MOVE_HOME):
        return 0
    if robot.weight == LIGHT or task.job in (HUNT, RAID, DENY, GUARD):
        return most
    if has_rival_near(match, robot, task.x, task.y, 3, HEAVY):  # the one with more power wins a collision
        return most
    n_digs = 8 if task.job in (CLEAR, PAVE, CARRY_WATER) else _DIGS_IN_A_STINT
    stint = 2 * round_trip + n_digs * rules.dig_cost
    return min(max(stint, match.factories[task.home].cargo[POWER] // 2), most)


@inner
def budget(match: Match, crew: Crew, robot: Robot, task: Option, depot: int) -> tuple[int, int, int]:
    """The least power for going straight to the job, the least for leaving the depot for it, and the power wanted."""
    if task.job in (WAIT, GIVE_POWER):
        return 0, 0, 0
    back = power_to_keep(match, crew, robot, task, task.x, task.y)
    straight = power_to_reach(match, crew, robot, task)
    out = as_power(match, robot, crew.bases[depot].ways[task.x, task.y])
    from_here = straight + least_for_work(match, robot, task.job, straight) + back
    from_depot = out + least_for_work(match, robot, task.job, out) + back
    return from_here, from_depot, max(power_wanted(match, robot, task, out + back), from_depot)
