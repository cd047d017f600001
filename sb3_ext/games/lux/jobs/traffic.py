"""Who steps where in this turn: away from enemies that would win, onto those that would lose, never onto a friend."""

from numba import njit

from sb3_ext.games.lux.board import factory_side, on_map, robot_side, turns_left
from sb3_ext.games.lux.jobs.budgets import power_to_keep
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import FUELLING, ON_FACTORY, WORKING, Crew, Worker
from sb3_ext.games.lux.jobs.paths import is_goal, is_walkable, steps_to_goal
from sb3_ext.games.lux.jobs.queries import has_rival_near, water_of
from sb3_ext.games.lux.jobs.queues import plan_step, power_after_step, queued_direction
from sb3_ext.games.lux.jobs.terms import DENY, GUARD, HUNT, MINE_ICE, RAID
from sb3_ext.games.lux.state import CENTRE, DX, DY, HEAVY, LIGHT, NONE, POWER, Match, Robot

_BACK = (0, 3, 4, 1, 2)  # the opposite of each direction
# Chances that an enemy does something. It may replace its queue, which we see only afterwards.
_AS_QUEUED = 0.9
_ONTO_A_SITTING_TARGET = 0.6
_OUT_OF_ITS_WAY = 0.25
_FAILS_TO_DODGE = 0.3


@inner
def _next_direction(match: Match, enemy: Robot) -> int:
    direction = queued_direction(enemy)
    return direction if direction != CENTRE and power_after_step(match, enemy, direction) >= 0 else CENTRE


@inner
def _is_stranded(match: Match, enemy: Robot) -> bool:
    for direction in range(1, 5):  # noqa: SIM110, since numba compiles no generator expression
        if power_after_step(match, enemy, direction) >= 0:
            return False
    return True


@inner
def _prospects(match: Match, robot: Robot, direction: int, power: int) -> tuple[float, float]:
    """The chances of being crushed and of crushing, after this step. A lighter victim counts for less."""
    x, y = robot.x + DX[direction], robot.y + DY[direction]
    if factory_side(match, x, y) == robot.side:
        return 0.0, 0.0
    risk = gain = 0.0
    for outwards in range(5):
        nx, ny = x + DX[outwards], y + DY[outwards]
        if not on_map(match, nx, ny) or robot_side(match, nx, ny) != 1 - robot.side:
            continue
        enemy = match.robots[match.robot_at[nx, ny]]
        is_coming = _next_direction(match, enemy) == _BACK[outwards]
        value = 1.0 if enemy.weight == robot.weight else 0.2
        if outwards == CENTRE:
            if enemy.weight > robot.weight:
                risk += _AS_QUEUED if is_coming else _OUT_OF_ITS_WAY
            elif is_coming:
                gain += value if _is_stranded(match, enemy) else value * _FAILS_TO_DODGE
            else:
                gain += value * 0.05
            continue
        enemy_power = power_after_step(match, enemy, _BACK[outwards])
        if enemy_power < 0:
            continue
        outmatches = enemy.weight == robot.weight and direction != CENTRE and power > enemy_power
        if enemy.weight < robot.weight or outmatches:
            gain += value * _FAILS_TO_DODGE / 2 if is_coming else 0.0
        elif is_coming:
            risk += _AS_QUEUED
        else:
            risk += _ONTO_A_SITTING_TARGET if direction == CENTRE else _OUT_OF_ITS_WAY
    return risk, gain


@inner
def _nerve(match: Match, worker: Worker) -> float:
    """The risk that keeping to its job is worth."""
    left = turns_left(match)
    if worker.task.job == RAID and left < 30:
        return 0.7 if left < 10 else 0.3
    if worker.goal == ON_FACTORY and worker.hindered >= 3:  # dodging for ever would drain it
        return 0.3
    water = water_of(match, match.factories[worker.task.home])
    return 0.7 if worker.task.job == MINE_ICE and water < min(left, 6) else 0.1


@inner
def _mover_to(crew: Crew, x: int, y: int) -> int:
    return crew.mover[x, y] if crew.move_stamps[x, y] == crew.move_stamp else NONE


@inner
def _best_direction(match: Match, crew: Crew, worker: Worker) -> int:
    """Among the tiles that no friend has booked. CENTRE also if there is none."""
    robot = match.robots[worker.index]
    intended_x, intended_y = robot.x + DX[worker.intended], robot.y + DY[worker.intended]
    is_contested = has_rival_near(match, robot, robot.x, robot.y, 2, LIGHT)
    if not is_contested and _mover_to(crew, intended_x, intended_y) == NONE:
        return worker.intended

    ways = crew.bases[worker.task.home].ways
    best = CENTRE
    best_score = -100.0
    for direction in range(5):
        x, y = robot.x + DX[direction], robot.y + DY[direction]
        if direction != CENTRE and not is_walkable(match, robot.side, x, y):
            continue
        power = robot.cargo[POWER] if direction == CENTRE else power_after_step(match, robot, direction)
        if (
            direction == worker.intended != CENTRE
            and worker.plan_length != NONE
            and queued_direction(robot) == direction
        ):
            power -= match.robot_rules[robot.weight].action_queue_power_cost
        if power < 0 or _mover_to(crew, x, y) != NONE:
            continue
        score = _nerve(match, worker) if direction == worker.intended else 0.0
        if direction != CENTRE:
            is_detour = steps_to_goal(worker, x, y) >= steps_to_goal(worker, robot.x, robot.y)
            score += (-0.01 if is_detour else 0.01) - 0.02 * match.rubble[x, y] / match.rules.max_rubble
            score -= 0.03 if robot_side(match, x, y) == robot.side and direction != worker.intended else 0.0
        if is_contested:
            risk, gain = _prospects(match, robot, direction, power)
            if power < power_to_keep(match, crew, robot, worker.task, x, y):
                gain = gain if gain > _AS_QUEUED else 0.0
                score += 0.02 if ways[x, y] < ways[robot.x, robot.y] else 0.0
            is_fighting = worker.phase == WORKING and worker.task.job in (HUNT, DENY, GUARD)
            score += (gain if is_fighting or gain > _AS_QUEUED else gain / 2) - risk
        if score > best_score:
            best = direction
            best_score = score
    return best


@inner
def _book(match: Match, crew: Crew, place: int) -> None:
    """Book a tile for the worker. If it cannot leave a tile that a friend has booked, that friend chooses again."""
    while place != NONE:
        worker = crew.workers[place]
        robot = match.robots[worker.index]
        worker.direction = _best_direction(match, crew, worker)
        x, y = robot.x + DX[worker.direction], robot.y + DY[worker.direction]
        displaced = _mover_to(crew, x, y)
        crew.move_stamps[x, y] = crew.move_stamp
        crew.mover[x, y] = place
        place = displaced


@njit(cache=True)
def direct_traffic(match: Match, crew: Crew) -> None:
    """Settle each worker's direction, and change the plans of those that cannot do as they intended.

    Heavies book before lights, so a light makes way. Within a weight, those that stay book first.
    """
    crew.move_stamp += 1
    for weight in (HEAVY, LIGHT):
        for stays in (True, False):
            for place in range(crew.n_workers):
                worker = crew.workers[place]
                if match.robots[worker.index].weight == weight and (worker.intended == CENTRE) == stays:
                    _book(match, crew, place)

    for worker in crew.workers[: crew.n_workers]:
        robot = match.robots[worker.index]
        if worker.direction != worker.intended:
            plan_step(match, worker, worker.direction)
            worker.hindered += 1
        elif worker.phase == FUELLING and not worker.is_free and is_goal(match, crew, worker, robot.x, robot.y):
            worker.has_fuelled = True
        worker.is_standing = worker.direction == CENTRE
