"""Cheapest paths: from a factory to everywhere, and from a robot to its goal."""

from sb3_ext.games.lux.board import can_enter, move_cost, robot_side, steps_from_wall
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import AT_WALL, BESIDE_TILE, ON_FACTORY, ON_TILE, PARKED, WORKING, Crew, Worker
from sb3_ext.games.lux.jobs.queries import claimant_of, has_rival_near, steps_between
from sb3_ext.games.lux.jobs.terms import HUNT
from sb3_ext.games.lux.state import DX, DY, HEAVY, MAX_MAP_SIZE, MAX_TILES, NONE, Match, Robot

UNREACHABLE = 100_000
# A path's cost is in a heavy's power, for either weight.
_TURN = 15  # what the time for a step is worth
_PAST_FRIEND = 400
_PAST_LIGHTER_FRIEND = 40  # it will step aside
_PAST_RIVAL = 250
_SIGHT = 4  # further along the path than this, the enemy will have moved
_TILES_SEARCHED = (30, 15)  # at most: so many, and so many more for each step to the goal
_PARKING_STEPS = (2, 11)  # from the wall


@inner
def _push(crew: Crew, priority: int, x: int, y: int) -> None:
    entry = priority * MAX_TILES + x * MAX_MAP_SIZE + y
    place = crew.heap_size
    crew.heap_size += 1
    while place > 0 and crew.heap[(place - 1) // 2] > entry:
        crew.heap[place] = crew.heap[(place - 1) // 2]
        place = (place - 1) // 2
    crew.heap[place] = entry


@inner
def _pop(crew: Crew) -> tuple[int, int]:
    tile = crew.heap[0] % MAX_TILES
    crew.heap_size -= 1
    entry = crew.heap[crew.heap_size]
    place = 0
    while 2 * place + 1 < crew.heap_size:
        child = 2 * place + 1
        child += child + 1 < crew.heap_size and crew.heap[child + 1] < crew.heap[child]
        if crew.heap[child] >= entry:
            break
        crew.heap[place] = crew.heap[child]
        place = child
    crew.heap[place] = entry
    return tile // MAX_MAP_SIZE, tile % MAX_MAP_SIZE


@inner
def map_ways(match: Match, crew: Crew, index: int) -> None:
    """Fill a base's `ways`. A step's cost is that of the tile entered, so the first way to a tile is the cheapest."""
    factory = match.factories[index]
    ways = crew.bases[index].ways
    rules = match.robot_rules[HEAVY]
    for x in range(match.rules.map_size):
        for y in range(match.rules.map_size):
            ways[x, y] = UNREACHABLE
    crew.heap_size = 0
    for x in range(factory.x - 1, factory.x + 2):
        for y in range(factory.y - 1, factory.y + 2):
            ways[x, y] = 0
            _push(crew, 0, x, y)
    while crew.heap_size > 0:
        x, y = _pop(crew)
        for direction in range(1, 5):
            nx, ny = x + DX[direction], y + DY[direction]
            if can_enter(match, crew.side, nx, ny) and ways[nx, ny] == UNREACHABLE:
                step = rules.move_cost + int(rules.rubble_movement_cost * match.rubble[nx, ny])
                ways[nx, ny] = min(ways[x, y] + step, UNREACHABLE - 1)
                _push(crew, int(ways[nx, ny]), nx, ny)


@inner
def is_walkable(match: Match, side: int, x: int, y: int) -> bool:
    """A factory's centre is kept free for the robots that it builds."""
    if not can_enter(match, side, x, y):
        return False
    index = match.factory_at[x, y]
    return index == NONE or match.factories[index].x != x or match.factories[index].y != y


@inner
def standing_weight(match: Match, crew: Crew, robot: Robot, x: int, y: int) -> int:
    """The weight of another friend who means to stay on the tile, or NONE."""
    if robot_side(match, x, y) != robot.side or (x == robot.x and y == robot.y):
        return NONE
    index = match.robot_at[x, y]
    return match.robots[index].weight if crew.workers[crew.worker_of[index]].is_standing else NONE


@inner
def steps_to_goal(worker: Worker, x: int, y: int) -> int:
    """At least so many."""
    dx = x - worker.goal_x
    dy = y - worker.goal_y
    if worker.goal == ON_TILE:
        return abs(dx) + abs(dy)
    if worker.goal == BESIDE_TILE:
        return abs(abs(dx) + abs(dy) - 1)
    steps = steps_from_wall(dx, dy)
    if worker.goal == ON_FACTORY:
        return steps
    if worker.goal == AT_WALL:
        return max(steps - 1, 0)
    return max(_PARKING_STEPS[0] - steps, steps - _PARKING_STEPS[1], 0)


@inner
def is_goal(match: Match, crew: Crew, worker: Worker, x: int, y: int) -> bool:
    robot = match.robots[worker.index]
    if steps_to_goal(worker, x, y) > 0:
        return False
    if worker.goal == ON_TILE:
        return True
    if not is_walkable(match, robot.side, x, y) or standing_weight(match, crew, robot, x, y) >= robot.weight:
        return False
    if worker.goal in (ON_FACTORY, AT_WALL, BESIDE_TILE):
        return True
    is_bare = not (match.ice[x, y] or match.ore[x, y]) and match.factory_at[x, y] == NONE
    return is_bare and x % 2 == 0 and y % 2 == 0 and claimant_of(crew, x, y) == NONE  # so lanes stay open


@inner
def _step_cost(match: Match, crew: Crew, worker: Worker, x: int, y: int, scale: int) -> int:
    robot = match.robots[worker.index]
    cost = move_cost(match, robot, x, y) * scale + _TURN
    friend = standing_weight(match, crew, robot, x, y)
    if friend != NONE:
        cost += _PAST_FRIEND if friend >= robot.weight else _PAST_LIGHTER_FRIEND
    avoids_rivals = worker.hindered > 0 and worker.task.job != HUNT and match.factory_at[x, y] == NONE
    if avoids_rivals and steps_between(robot, x, y) <= _SIGHT and has_rival_near(match, robot, x, y, 1, robot.weight):
        cost += _PAST_RIVAL
    return cost


@inner
def _least_cost(match: Match, crew: Crew, worker: Worker, x: int, y: int, least_step: int) -> int:
    """From the tile to the goal. A way cannot cost less than the difference between the ways from a factory to both."""
    steps = steps_to_goal(worker, x, y)
    if worker.goal == PARKED or steps == 0:
        return least_step * steps
    ways = crew.bases[worker.task.home if worker.phase == WORKING else worker.depot].ways
    here = ways[x, y]
    there = ways[worker.goal_x, worker.goal_y]
    if max(here, there) == UNREACHABLE:
        return least_step * steps
    power = there - here if there > here else here - there - match.rubble[x, y]
    return max(least_step * steps, power + _TURN * steps)


@inner
def find_path(match: Match, crew: Crew, worker: Worker) -> tuple[int, int]:
    """A* to the worker's goal. Returns where the path ends, which is the nearest tile if the goal is too hard to reach.

    `search_step` leads back from there to the robot.
    """
    robot = match.robots[worker.index]
    own_step = match.robot_rules[robot.weight].move_cost
    scale = match.robot_rules[HEAVY].move_cost // max(own_step, 1)
    least_step = own_step * scale + _TURN
    crew.search_stamp += 1
    crew.search_stamps[robot.x, robot.y] = crew.search_stamp
    crew.search_cost[robot.x, robot.y] = 0
    crew.heap_size = 0
    nearest_x, nearest_y = int(robot.x), int(robot.y)
    _push(crew, 0, nearest_x, nearest_y)
    for _ in range(_TILES_SEARCHED[0] + _TILES_SEARCHED[1] * steps_to_goal(worker, robot.x, robot.y)):
        if crew.heap_size == 0:
            break
        x, y = _pop(crew)
        if is_goal(match, crew, worker, x, y):
            return x, y
        if steps_to_goal(worker, x, y) < steps_to_goal(worker, nearest_x, nearest_y):
            nearest_x, nearest_y = x, y
        for direction in range(1, 5):
            nx, ny = x + DX[direction], y + DY[direction]
            if not is_walkable(match, crew.side, nx, ny):
                continue
            is_seen = crew.search_stamps[nx, ny] == crew.search_stamp
            if is_seen and crew.search_cost[nx, ny] <= crew.search_cost[x, y] + least_step:
                continue
            cost = crew.search_cost[x, y] + _step_cost(match, crew, worker, nx, ny, scale)
            if not is_seen or cost < crew.search_cost[nx, ny]:
                crew.search_stamps[nx, ny] = crew.search_stamp
                crew.search_cost[nx, ny] = cost
                crew.search_step[nx, ny] = direction
                _push(crew, cost + _least_cost(match, crew, worker, nx, ny, least_step), nx, ny)
    return nearest_x, nearest_y
