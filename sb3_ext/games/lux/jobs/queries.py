"""Small questions about a crew, which its jobs, options and movements all ask."""

from sb3_ext.games.lux.board import on_map, robot_side, steps_from_wall, turns_left
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import Crew, Worker
from sb3_ext.games.lux.jobs.terms import MINE_ICE
from sb3_ext.games.lux.state import HEAVY, ICE, NONE, POWER, WATER, Factory, Match, Robot


@inner
def clamp(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


@inner
def steps_between(robot: Robot, x: int, y: int) -> int:
    return abs(robot.x - x) + abs(robot.y - y)


@inner
def steps_to_wall(factory: Factory, x: int, y: int) -> int:
    return steps_from_wall(x - factory.x, y - factory.y)


@inner
def is_ours(crew: Crew, factory: Factory) -> bool:
    return factory.alive and factory.side == crew.side


@inner
def is_theirs(crew: Crew, factory: Factory) -> bool:
    return factory.alive and factory.side != crew.side


@inner
def water_of(match: Match, factory: Factory) -> int:
    """With the ice that it has still to melt."""
    return factory.cargo[WATER] + factory.cargo[ICE] // match.rules.ice_water_ratio


@inner
def thirst_of(match: Match, factory: Factory) -> float:
    water = water_of(match, factory)
    return 0.0 if water >= turns_left(match) else max(1 - water / 120, 0.0)


@inner
def find_robot(match: Match, robot_id: int) -> int:
    """Its index, or NONE if it is dead. Robots are listed by rising id."""
    low = 0
    high = match.n_robots
    while low < high:
        middle = (low + high) // 2
        if match.robots[middle].id < robot_id:
            low = middle + 1
        else:
            high = middle
    return low if low < match.n_robots and match.robots[low].id == robot_id else NONE


@inner
def claimant_of(crew: Crew, x: int, y: int) -> int:
    return crew.claimant[x, y] if crew.claim_stamps[x, y] == crew.claim_stamp else NONE


@inner
def is_taken(match: Match, crew: Crew, worker: Worker, x: int, y: int) -> bool:
    """Whether the tile is another's to work on. A heavy may take a light's."""
    claimant = claimant_of(crew, x, y)
    if claimant == NONE or crew.workers[claimant].id == worker.id:
        return False
    return match.robots[crew.workers[claimant].index].weight >= match.robots[worker.index].weight


@inner
def has_rival_near(match: Match, robot: Robot, x: int, y: int, radius: int, lightest: int) -> bool:
    """Whether an enemy of at least that weight is within so many steps of the tile."""
    for dx in range(-radius, radius + 1):
        for dy in range(abs(dx) - radius, radius - abs(dx) + 1):
            if not on_map(match, x + dx, y + dy) or robot_side(match, x + dx, y + dy) != 1 - robot.side:
                continue
            if match.robots[match.robot_at[x + dx, y + dy]].weight >= lightest:
                return True
    return False


@inner
def as_power(match: Match, robot: Robot, heavy_power: int) -> int:
    """What a way costs this robot, if it costs a heavy so much."""
    return heavy_power * match.robot_rules[robot.weight].move_cost // max(match.robot_rules[HEAVY].move_cost, 1)


@inner
def way_home(match: Match, crew: Crew, robot: Robot, home: int, x: int, y: int) -> int:
    """The power to keep for getting from the tile to that factory, with some detours and changes of queue."""
    update = match.robot_rules[robot.weight].action_queue_power_cost
    steps = steps_to_wall(match.factories[home], x, y)
    return as_power(match, robot, crew.bases[home].ways[x, y]) + update * (3 + steps // 2)


@inner
def power_on_offer(match: Match, crew: Crew, robot: Robot, job: int, depot: int) -> int:
    """What the robot may take from that factory for this job."""
    power = match.factories[depot].cargo[POWER]
    if robot.weight == HEAVY and job == MINE_ICE:
        return power
    return max(power - crew.bases[depot].reserve, 0)


@inner
def nearest_base(match: Match, crew: Crew, x: int, y: int) -> int:
    """The side's factory with the cheapest way to the tile, or NONE if it has none."""
    nearest = NONE
    for index in range(match.n_factories):
        if not is_ours(crew, match.factories[index]):
            continue
        if nearest == NONE or crew.bases[index].ways[x, y] < crew.bases[nearest].ways[x, y]:
            nearest = index
    return nearest


@inner
def nearest_intruder(match: Match, crew: Crew, home: int, weight: int, radius: int) -> int:
    """The index of the enemy robot of this weight that is nearest that factory, outside its own; or NONE."""
    nearest = NONE
    for index in range(match.n_robots):
        enemy = match.robots[index]
        if enemy.side == crew.side or enemy.weight != weight or match.factory_at[enemy.x, enemy.y] != NONE:
            continue
        steps = steps_to_wall(match.factories[home], enemy.x, enemy.y)
        if steps <= radius:
            nearest = index
            radius = steps - 1
    return nearest
