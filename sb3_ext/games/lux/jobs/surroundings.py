"""What a side knows of the ground: its factories' deposits and fields, and the enemy's lichen."""

from numba import njit

from sb3_ext.games.lux.board import lichen_side, on_map
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import MAX_DEPOSITS, MAX_FRONTIER, Base, Crew
from sb3_ext.games.lux.jobs.paths import UNREACHABLE, map_ways
from sb3_ext.games.lux.jobs.queries import steps_to_wall
from sb3_ext.games.lux.state import DX, DY, ICE, MAX_MAP_SIZE, NONE, ORE, Match

_FIELD_STEPS = 10  # from the wall; bare ground further out is not counted
_SOFT_RUBBLE = 30
_STEP_TIME = 25  # added to a deposit's way for each step, in a heavy's power


@inner
def _deposit_cost(match: Match, crew: Crew, index: int, x: int, y: int) -> int:
    """The rubble on the deposit itself is dug away once, so it counts for little."""
    steps = steps_to_wall(match.factories[index], x, y)
    return crew.bases[index].ways[x, y] - 3 * match.rubble[x, y] // 4 + _STEP_TIME * steps


@inner
def _list_deposit(match: Match, crew: Crew, index: int, resource: int, x: int, y: int) -> None:
    base = crew.bases[index]
    deposits = base.deposits[resource]
    cost = _deposit_cost(match, crew, index, x, y)
    place = base.n_deposits[resource]
    while place > 0 and _deposit_cost(match, crew, index, deposits[place - 1, 0], deposits[place - 1, 1]) > cost:
        if place < MAX_DEPOSITS:
            deposits[place, 0], deposits[place, 1] = deposits[place - 1, 0], deposits[place - 1, 1]
        place -= 1
    if place < MAX_DEPOSITS:
        deposits[place, 0], deposits[place, 1] = x, y
    base.n_deposits[resource] = min(base.n_deposits[resource] + 1, MAX_DEPOSITS)


@njit(cache=True)
def map_base(match: Match, crew: Crew, index: int) -> None:
    """Find the ways from a factory, and its cheapest deposits."""
    base = crew.bases[index]
    map_ways(match, crew, index)
    base.n_deposits[ICE] = base.n_deposits[ORE] = 0
    for x in range(match.rules.map_size):
        for y in range(match.rules.map_size):
            if (match.ice[x, y] or match.ore[x, y]) and base.ways[x, y] < UNREACHABLE:
                _list_deposit(match, crew, index, ICE if match.ice[x, y] else ORE, x, y)


@inner
def softness(match: Match, x: int, y: int) -> float:
    """From 1 for a tile on which lichen could grow now, to 0 for one that is not worth clearing."""
    if not on_map(match, x, y) or match.ice[x, y] or match.ore[x, y] or match.factory_at[x, y] != NONE:
        return 0.0
    return max(1 - match.rubble[x, y] / _SOFT_RUBBLE, 0.0)


@inner
def _reach(match: Match, crew: Crew, index: int, x: int, y: int) -> None:
    """Queue a tile for the flood if lichen can grow on it, or note it as frontier. The heap serves as the queue."""
    if not on_map(match, x, y) or crew.search_stamps[x, y] == crew.search_stamp:
        return
    crew.search_stamps[x, y] = crew.search_stamp
    if match.ice[x, y] or match.ore[x, y] or match.factory_at[x, y] != NONE:
        return
    if match.strain[x, y] != index and steps_to_wall(match.factories[index], x, y) > _FIELD_STEPS:
        return
    for direction in range(5):  # strains keep a tile apart
        nx, ny = x + DX[direction], y + DY[direction]
        if match.strain[x, y] != index and on_map(match, nx, ny) and match.strain[nx, ny] not in (NONE, index):
            return
    base = crew.bases[index]
    if match.rubble[x, y] == 0:
        crew.heap[crew.heap_size] = x * MAX_MAP_SIZE + y
        crew.heap_size += 1
    elif base.n_frontier < MAX_FRONTIER:
        base.frontier[base.n_frontier, 0], base.frontier[base.n_frontier, 1] = x, y
        base.n_frontier += 1


@inner
def _look_beyond(match: Match, crew: Crew, base: Base) -> None:
    for place in range(base.n_frontier):
        x, y = base.frontier[place, 0], base.frontier[place, 1]
        soft = 0.0
        for dx in range(-2, 3):
            for dy in range(abs(dx) - 2, 3 - abs(dx)):
                if on_map(match, x + dx, y + dy) and crew.search_stamps[x + dx, y + dy] != crew.search_stamp:
                    is_free = match.strain[x + dx, y + dy] == NONE
                    soft += softness(match, x + dx, y + dy) ** 2 if is_free else 0.0
        base.beyond[place] = soft / 4


@njit(cache=True)
def survey_field(match: Match, crew: Crew, index: int) -> None:
    """Flood the bare ground around a factory, to measure its field and list the rubble at the edge."""
    factory = match.factories[index]
    base = crew.bases[index]
    crew.search_stamp += 1
    crew.heap_size = 0
    base.n_frontier = 0
    for along in range(-1, 2):
        for out in (-2, 2):
            _reach(match, crew, index, factory.x + along, factory.y + out)
            _reach(match, crew, index, factory.x + out, factory.y + along)
    n_at_wall = crew.heap_size
    n_tiles = n_saturated = n_withering = cursor = 0
    while cursor < crew.heap_size:
        x, y = divmod(crew.heap[cursor], MAX_MAP_SIZE)
        cursor += 1
        if match.strain[x, y] == index:
            n_tiles += 1
            n_saturated += match.lichen[x, y] >= match.rules.max_lichen_per_tile - 4
            n_withering += match.lichen[x, y] < match.rules.min_lichen_to_spread
        for direction in range(1, 5):
            _reach(match, crew, index, x + DX[direction], y + DY[direction])
    base.room = crew.heap_size - n_tiles
    base.field = max(n_tiles + min(base.room, n_tiles // 5), n_at_wall)
    base.saturated = n_saturated / max(n_tiles, 1)
    base.withering = n_withering / max(n_tiles, 1)
    _look_beyond(match, crew, base)


@inner
def list_enemy_lichen(match: Match, crew: Crew) -> None:
    crew.n_enemy_lichen = 0
    for x in range(match.rules.map_size):
        for y in range(match.rules.map_size):
            if lichen_side(match, x, y) == 1 - crew.side:
                entry = crew.enemy_lichen[crew.n_enemy_lichen]
                entry[0], entry[1] = x, y
                entry[2] = steps_to_wall(match.factories[match.strain[x, y]], x, y)
                crew.n_enemy_lichen += 1
