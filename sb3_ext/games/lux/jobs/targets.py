"""Where each job could be done: a robot's options, at most a few for each job."""

from numba import njit

from sb3_ext.games.lux.board import lichen_side, on_map, robot_side, room_for, turns_left
from sb3_ext.games.lux.jobs.budgets import power_kept_back
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import WORKING, Crew, Question, Worker
from sb3_ext.games.lux.jobs.offers import offer
from sb3_ext.games.lux.jobs.queries import (
    as_power,
    claimant_of,
    clamp,
    has_rival_near,
    is_ours,
    is_taken,
    is_theirs,
    nearest_intruder,
    steps_between,
    steps_to_wall,
    water_of,
)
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
from sb3_ext.games.lux.state import DX, DY, HEAVY, ICE, LIGHT, METAL, NONE, ORE, POWER, WATER, Match, Robot

_WATER_TO_SHARE = 160
_WATER_LACKING = 90
_HUNGRY_MINER = 700
_INTRUDING_STEPS = 7
_HUNTING_STEPS = 8
_ROAD_RUBBLE = 10  # less is not worth clearing


@inner
def _offer_mines(
    match: Match, crew: Crew, worker: Worker, question: Question, home: int, resource: int, n_wanted: int
) -> None:
    """The cheapest free deposits. The last one offered is one that no rival is near."""
    robot = match.robots[worker.index]
    base = crew.bases[home]
    for place in range(base.n_deposits[resource]):
        x, y = base.deposits[resource, place, 0], base.deposits[resource, place, 1]
        if is_taken(match, crew, worker, x, y):
            continue
        if n_wanted == 1 and place > 0 and has_rival_near(match, robot, x, y, 2, robot.weight):
            continue
        is_bare = 1 - match.rubble[x, y] / match.rules.max_rubble
        if resource == ICE:
            at_wall = 1.0 if steps_to_wall(match.factories[home], x, y) == 1 else 0.0
            offer(match, crew, worker, question, MINE_ICE, x, y, home, NONE, is_bare, at_wall)
        else:
            metal = min(match.factories[home].cargo[METAL] / 100, 2.0)
            offer(match, crew, worker, question, MINE_ORE, x, y, home, NONE, is_bare, metal)
        n_wanted -= 1
        if n_wanted == 0:
            return


@inner
def _offer_clearing(match: Match, crew: Crew, worker: Worker, question: Question) -> None:
    """The frontier tile that is cheapest to clear from here, and the one that opens the most ground for its cost."""
    robot = match.robots[worker.index]
    home = worker.task.home
    base = crew.bases[home]
    removed = max(match.robot_rules[robot.weight].dig_rubble_removed, 1)
    offered = NONE
    for opening_weight in (15.0, 60.0):
        best = NONE
        best_cost = 1e9
        for place in range(base.n_frontier):
            x, y = base.frontier[place, 0], base.frontier[place, 1]
            if match.rubble[x, y] == 0 or place == offered or is_taken(match, crew, worker, x, y):
                continue
            cost = -(-match.rubble[x, y] // removed) * removed - opening_weight * base.beyond[place]
            cost += 3 * steps_to_wall(match.factories[home], x, y) + (1 + 6 * robot.weight) * steps_between(robot, x, y)
            if cost < best_cost:
                best = place
                best_cost = cost
        if best != NONE:
            offered = best
            x, y = base.frontier[best, 0], base.frontier[best, 1]
            is_soft = 1 - match.rubble[x, y] / match.rules.max_rubble
            offer(match, crew, worker, question, CLEAR, x, y, home, NONE, is_soft, float(base.beyond[best]))


@inner
def _offer_paving(match: Match, crew: Crew, worker: Worker, question: Question, resource: int) -> None:
    """The rubble nearest the factory on the way to its best deposit."""
    home = worker.task.home
    base = crew.bases[home]
    if base.n_deposits[resource] == 0:
        return
    x, y = int(base.deposits[resource, 0, 0]), int(base.deposits[resource, 0, 1])
    shortness = 1 - steps_to_wall(match.factories[home], x, y) / 10
    best_x = best_y = NONE
    while base.ways[x, y] > 0:
        if match.rubble[x, y] >= _ROAD_RUBBLE and claimant_of(crew, x, y) == NONE:
            best_x, best_y = x, y
        from_x, from_y = x, y
        for direction in range(1, 5):
            nx, ny = from_x + DX[direction], from_y + DY[direction]
            if on_map(match, nx, ny) and base.ways[nx, ny] < base.ways[x, y]:
                x, y = nx, ny
        if x == from_x and y == from_y:  # under rules in which a step is free
            break
    if best_x != NONE:
        is_used = 1.0 if base.busy[HEAVY, MINE_ICE + resource] > 0 else 0.0
        offer(match, crew, worker, question, PAVE, best_x, best_y, home, NONE, shortness, is_used)


@inner
def _n_assigned(crew: Crew, job: int, subject: int) -> int:
    count = 0
    for other in crew.workers[: crew.n_workers]:
        count += other.task.subject == subject and other.task.job == job and not other.is_free
    return count


@inner
def _offer_carrying_power(match: Match, crew: Crew, worker: Worker, question: Question) -> None:
    home = worker.task.home
    for other in crew.workers[: crew.n_workers]:
        if other.task.home != home or other.task.job not in (MINE_ICE, MINE_ORE) or other.phase != WORKING:
            continue
        miner = match.robots[other.index]
        is_hungry = miner.weight == HEAVY and miner.cargo[POWER] < _HUNGRY_MINER
        if not is_hungry or steps_between(miner, other.task.x, other.task.y) > 0:
            continue
        steps = steps_to_wall(match.factories[home], miner.x, miner.y)
        if _n_assigned(crew, CARRY_POWER, other.id) < min(steps, 3):
            hunger = 1 - miner.cargo[POWER] / _HUNGRY_MINER
            on_ice = 1.0 if other.task.job == MINE_ICE else 0.0
            offer(match, crew, worker, question, CARRY_POWER, miner.x, miner.y, home, other.id, hunger, on_ice)
            return


@inner
def _n_robots(crew: Crew, home: int, weight: int) -> int:
    count = 0
    for job in range(crew.bases[home].busy.shape[1]):
        count += crew.bases[home].busy[weight, job]
    return count


@inner
def _offer_other_factories(match: Match, crew: Crew, worker: Worker, question: Question) -> None:
    """Ice or water for the driest of them, and a move to the one with the most power for each robot."""
    robot = match.robots[worker.index]
    home = worker.task.home
    driest = richest = NONE
    least_water = 1e9
    most_power = -1e9
    for index in range(match.n_factories):
        factory = match.factories[index]
        if index == home or not is_ours(crew, factory):
            continue
        steps = steps_to_wall(factory, robot.x, robot.y)
        water = water_of(match, factory) + 3 * steps + 150 * crew.bases[index].busy[HEAVY, MINE_ICE]
        if water < least_water and steps <= water_of(match, factory):
            driest = index
            least_water = water
        power = factory.cargo[POWER] - 40 * steps - 300 * crew.bases[index].busy[robot.weight, MOVE_HOME]
        if power > most_power:
            richest = index
            most_power = power

    if driest != NONE:
        factory = match.factories[driest]
        _offer_mines(match, crew, worker, question, driest, ICE, 1)
        water = water_of(match, factory) + _WATER_LACKING * _n_assigned(crew, CARRY_WATER, driest)
        if water < min(_WATER_LACKING, turns_left(match)) and match.factories[home].cargo[WATER] > _WATER_TO_SHARE:
            lack = 1 - water / _WATER_LACKING
            is_unmanned = 1.0 if crew.bases[driest].busy[HEAVY, MINE_ICE] == 0 else 0.0
            offer(match, crew, worker, question, CARRY_WATER, factory.x, factory.y, home, driest, lack, is_unmanned)
    if richest != NONE:
        factory = match.factories[richest]
        more_power = clamp((factory.cargo[POWER] - match.factories[home].cargo[POWER]) / 2000, -2, 2)
        fewer = _n_robots(crew, home, robot.weight) - _n_robots(crew, richest, robot.weight)
        fewer_robots = clamp(fewer / (3 if robot.weight == HEAVY else 10), -2, 2)
        offer(match, crew, worker, question, MOVE_HOME, factory.x, factory.y, richest, NONE, more_power, fewer_robots)


@inner
def _exhaustion(match: Match, crew: Crew, enemy: Robot) -> float:
    """Above 0 if a chase would drain it before it gets home, and 1 if it cannot move at all."""
    steps = match.rules.map_size
    for factory in match.factories[: match.n_factories]:
        if is_theirs(crew, factory):
            steps = min(steps, steps_to_wall(factory, enemy.x, enemy.y))
    return max(1 - enemy.cargo[POWER] / max(as_power(match, enemy, 45 * steps), 1), -1.0)


@inner
def _offer_hunt(match: Match, crew: Crew, worker: Worker, question: Question, enemy: Robot) -> None:
    if _n_assigned(crew, HUNT, enemy.id) >= 1 + enemy.weight:
        return
    robot = match.robots[worker.index]
    home = worker.task.home
    value = 1.0 if enemy.weight == robot.weight else 0.25
    exhaustion = _exhaustion(match, crew, enemy)
    intrusion = max(1 - steps_to_wall(match.factories[home], enemy.x, enemy.y) / (_INTRUDING_STEPS + 1), 0.0)
    intrusion += 0.5 if lichen_side(match, enemy.x, enemy.y) == crew.side else 0.0
    worth = value * exhaustion if exhaustion > 0 else exhaustion / 4
    offer(match, crew, worker, question, HUNT, enemy.x, enemy.y, home, enemy.id, worth, value * intrusion)


@inner
def _offer_hunts(match: Match, crew: Crew, worker: Worker, question: Question) -> None:
    """The intruder nearest its home, and the most exhausted enemy nearby."""
    robot = match.robots[worker.index]
    intruder = nearest_intruder(match, crew, worker.task.home, robot.weight, _INTRUDING_STEPS)
    if intruder != NONE:
        _offer_hunt(match, crew, worker, question, match.robots[intruder])
    best = NONE
    best_score = -1e9
    for index in range(match.n_robots):
        enemy = match.robots[index]
        if enemy.side == crew.side or enemy.weight > robot.weight or index == intruder:
            continue
        steps = steps_between(robot, enemy.x, enemy.y)
        if steps > _HUNTING_STEPS or match.factory_at[enemy.x, enemy.y] != NONE:
            continue
        score = _exhaustion(match, crew, enemy) - steps / 10 + enemy.weight
        score += 1.0 if lichen_side(match, enemy.x, enemy.y) == crew.side else 0.0
        if score > best_score:
            best = index
            best_score = score
    if best != NONE:
        _offer_hunt(match, crew, worker, question, match.robots[best])


@inner
def _offer_raids(match: Match, crew: Crew, worker: Worker, question: Question) -> None:
    """The enemy's nearest lichen, and that near its factory, whose loss may cut off what lies beyond."""
    robot = match.robots[worker.index]
    offered = NONE
    for root_weight in (0.3, 1.5):
        best = NONE
        best_cost = 1e9
        for place in range(crew.n_enemy_lichen):
            x, y = crew.enemy_lichen[place, 0], crew.enemy_lichen[place, 1]
            steps = steps_between(robot, x, y)
            cost = steps + root_weight * crew.enemy_lichen[place, 2] - match.lichen[x, y] / 40
            if cost >= best_cost or place == offered or steps >= turns_left(match):
                continue
            if lichen_side(match, x, y) != 1 - crew.side or is_taken(match, crew, worker, x, y):
                continue
            cost += 4.0 if has_rival_near(match, robot, x, y, 1, robot.weight) else 0.0
            if cost < best_cost:
                best = place
                best_cost = cost
        if best != NONE:
            offered = best
            x, y = crew.enemy_lichen[best, 0], crew.enemy_lichen[best, 1]
            thickness = match.lichen[x, y] / match.rules.max_lichen_per_tile
            rootedness = 1 / max(crew.enemy_lichen[best, 2], 1)
            offer(match, crew, worker, question, RAID, x, y, worker.task.home, NONE, thickness, rootedness)


@inner
def _offer_denial(match: Match, crew: Crew, worker: Worker, question: Question, victim: int) -> None:
    """At the ice on which that factory's heavy stands, or else at its nearest."""
    factory = match.factories[victim]
    best_x = best_y = NONE
    best_cost = 1e9
    n_tiles = 0.0
    for x in range(factory.x - 5, factory.x + 6):
        for y in range(factory.y - 5, factory.y + 6):
            if not on_map(match, x, y) or not match.ice[x, y]:
                continue
            steps = steps_to_wall(factory, x, y)
            n_tiles += 1 / max(steps, 1)
            is_mined = robot_side(match, x, y) == 1 - crew.side and match.robots[match.robot_at[x, y]].weight == HEAVY
            cost = steps - (5.0 if is_mined else 0.0)
            if cost < best_cost and not is_taken(match, crew, worker, x, y):
                best_x, best_y = x, y
                best_cost = cost
    if best_x != NONE and water_of(match, factory) < turns_left(match):
        dryness = max(1 - water_of(match, factory) / 200, -1.0)
        offer(match, crew, worker, question, DENY, best_x, best_y, worker.task.home, victim, dryness, 1 / n_tiles**0.5)


@inner
def _offer_denials(match: Match, crew: Crew, worker: Worker, question: Question) -> None:
    """Of the two factories that are nearest and driest."""
    robot = match.robots[worker.index]
    offered = NONE
    for _ in range(2):
        best = NONE
        best_cost = 1e9
        for index in range(match.n_factories):
            factory = match.factories[index]
            cost = steps_to_wall(factory, robot.x, robot.y) + min(water_of(match, factory), 500) / 15
            if is_theirs(crew, factory) and index != offered and cost < best_cost:
                best = index
                best_cost = cost
        if best != NONE:
            offered = best
            _offer_denial(match, crew, worker, question, best)


@njit(cache=True)
def offer_jobs(match: Match, crew: Crew, worker: Worker, question: Question) -> None:
    robot = match.robots[worker.index]
    home = worker.task.home
    factory = match.factories[home]
    offer(match, crew, worker, question, WAIT, factory.x, factory.y, home, NONE, 0.0, 0.0)
    _offer_mines(match, crew, worker, question, home, ICE, 2)
    _offer_mines(match, crew, worker, question, home, ORE, 2)
    _offer_clearing(match, crew, worker, question)
    _offer_paving(match, crew, worker, question, ICE)
    _offer_paving(match, crew, worker, question, ORE)
    _offer_other_factories(match, crew, worker, question)
    _offer_hunts(match, crew, worker, question)
    if robot.cargo[POWER] > 4 * power_kept_back(match, robot):
        lack = max(1 - factory.cargo[POWER] / 1000, -1.0)
        is_full = 1.0 if room_for(match, robot, POWER) <= 5 * match.robot_rules[robot.weight].charge else 0.0
        offer(match, crew, worker, question, GIVE_POWER, factory.x, factory.y, home, NONE, lack, is_full)
    _offer_raids(match, crew, worker, question)
    if robot.weight == LIGHT:
        _offer_carrying_power(match, crew, worker, question)
    else:
        is_near = 1.0 if nearest_intruder(match, crew, home, HEAVY, _INTRUDING_STEPS) != NONE else 0.0
        is_coming = 1.0 if nearest_intruder(match, crew, home, HEAVY, 2 * _INTRUDING_STEPS) != NONE else 0.0
        offer(match, crew, worker, question, GUARD, factory.x, factory.y, home, NONE, is_near, is_coming)
        _offer_denials(match, crew, worker, question)
