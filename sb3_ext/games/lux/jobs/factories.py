"""A factory's decision: to rest or water for a few turns, or to build."""

from numba import njit

from sb3_ext.games.lux.board import turns_left
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import FACTORY_ASKS, MAX_WORKERS, WORKING, Crew
from sb3_ext.games.lux.jobs.offers import add_option, describe_home, open_question
from sb3_ext.games.lux.jobs.queries import clamp, nearest_intruder, water_of
from sb3_ext.games.lux.jobs.surroundings import survey_field
from sb3_ext.games.lux.jobs.terms import (
    FACTORY,
    MINE_ICE,
    MINE_ORE,
    N_JOBS,
    ORDER_HEAVY,
    ORDER_LIGHT,
    REST,
    UNIT,
    WATER_FIELD,
)
from sb3_ext.games.lux.lichen import watering_cost
from sb3_ext.games.lux.rules import can_build
from sb3_ext.games.lux.state import (
    BUILD_HEAVY,
    BUILD_LIGHT,
    HEAVY,
    LIGHT,
    MAX_FACTORIES,
    METAL,
    NONE,
    POWER,
    WATER,
    WATER_LICHEN,
    Match,
)

TURNS_BETWEEN_ORDERS = 5
_DRINKING_RESERVE = 30  # turns
_MINER_RESERVE = 500
_LEAST_RESERVE = 50


@inner
def _can_water(match: Match, crew: Crew, index: int) -> bool:
    """The field may have grown since it was surveyed, so this allows for more."""
    field = crew.bases[index].field
    highest_cost = watering_cost(match, field + field // 4 + 10)
    reserve = min(turns_left(match), _DRINKING_RESERVE) * match.rules.factory_water_consumption
    return field > 0 and match.factories[index].cargo[WATER] >= highest_cost + reserve


@inner
def _is_open(match: Match, crew: Crew, index: int, kind: int) -> bool:
    factory = match.factories[index]
    if kind in (REST, WATER_FIELD):
        return kind == REST or _can_water(match, crew, index)
    has_room = match.robot_at[factory.x, factory.y] == NONE and crew.n_workers < MAX_WORKERS - MAX_FACTORIES
    return has_room and can_build(match, factory, HEAVY if kind == ORDER_HEAVY else LIGHT)


@inner
def _finish(match: Match, crew: Crew, index: int) -> float:
    """Half of what its miners could bring is counted on."""
    base = crew.bases[index]
    left = turns_left(match)
    mean_field = base.field + min(base.room, left // 3) / 2
    a_turn = 1 + mean_field / match.rules.lichen_watering_cost_factor - 2 * base.busy[HEAVY, MINE_ICE]
    return clamp(water_of(match, match.factories[index]) / max(left * max(a_turn, 1), 1) - 1, -1, 1)


@njit(cache=True)
def ask_factory(match: Match, crew: Crew, index: int) -> None:
    factory = match.factories[index]
    base = crew.bases[index]
    survey_field(match, crew, index)
    question = open_question(crew, FACTORY_ASKS, index)
    question.unit[UNIT.factory] = 1
    for resource in range(5):
        question.unit[UNIT.ice + resource] = min(factory.cargo[resource] / 1000, 10)

    n_lights = n_heavies = 0
    for job in range(N_JOBS):
        n_lights += base.busy[LIGHT, job]
        n_heavies += base.busy[HEAVY, job]
    is_besieged = nearest_intruder(match, crew, index, HEAVY, 5) != NONE
    for kind in (REST, WATER_FIELD, ORDER_LIGHT, ORDER_HEAVY):
        if not _is_open(match, crew, index, kind):
            continue
        question.options[question.n_options].job = kind
        terms = add_option(question, kind)
        if kind == REST:  # the others are measured against it
            continue
        describe_home(match, crew, index, terms)
        terms[FACTORY.lights] = n_lights / 10
        terms[FACTORY.heavies] = n_heavies / 3
        terms[FACTORY.no_heavy] = n_heavies == 0
        terms[FACTORY.unmanned] = base.busy[HEAVY, MINE_ICE] == 0
        terms[FACTORY.metal] = min(factory.cargo[METAL] / 100, 3)
        terms[FACTORY.ore_coming] = base.busy[HEAVY, MINE_ORE] > 0
        terms[FACTORY.saturated] = base.saturated
        terms[FACTORY.withering] = base.withering
        terms[FACTORY.finish] = _finish(match, crew, index)
        terms[FACTORY.besieged] = is_besieged


@inner
def order_factory(match: Match, crew: Crew, index: int, kind: int) -> None:
    """After building, it goes on as before and is asked again once the robot has left."""
    base = crew.bases[index]
    if kind in (ORDER_LIGHT, ORDER_HEAVY):
        base.order = BUILD_HEAVY if kind == ORDER_HEAVY else BUILD_LIGHT
        base.asks_at = match.turn + 2
    else:
        base.waters = kind == WATER_FIELD
        base.asks_at = match.turn + TURNS_BETWEEN_ORDERS


@inner
def plan_watering(match: Match, crew: Crew, index: int) -> None:
    base = crew.bases[index]
    if base.order == NONE and base.waters and _can_water(match, crew, index):
        base.order = WATER_LICHEN


@inner
def set_reserves(match: Match, crew: Crew) -> None:
    """A factory keeps power back for a heavy that it can build, and for an ice miner that will soon need some."""
    rules = match.robot_rules[HEAVY]
    for index in range(match.n_factories):
        has_metal = match.factories[index].cargo[METAL] >= rules.metal_cost
        crew.bases[index].reserve = rules.power_cost if has_metal and turns_left(match) > 100 else _LEAST_RESERVE
    for worker in crew.workers[: crew.n_workers]:
        robot = match.robots[worker.index]
        if robot.weight == HEAVY and worker.task.job == MINE_ICE and not worker.is_free:
            spare = robot.cargo[POWER] if worker.phase == WORKING else 0
            base = crew.bases[worker.task.home]
            base.reserve = max(base.reserve, _MINER_RESERVE - spare // 2)
