"""The whole state of one match, as a single record that compiled code changes in place.

Boards are indexed `[x, y]`, as in the official engine. A record is passed by pointer, so the
rules read `match.rubble[x, y]` and `robot.cargo[POWER]` at no cost.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sb3_ext.util.errors import as_count, as_number

# Numpy records of the dtypes below.
Match: TypeAlias = Any
Robot: TypeAlias = Any
Factory: TypeAlias = Any

MIN_MAP_SIZE, MAX_MAP_SIZE = 16, 64
MAX_FACTORIES_PER_SIDE = 16
MAX_FACTORIES = 2 * MAX_FACTORIES_PER_SIDE
MAX_TILES = MAX_MAP_SIZE**2
# One robot a tile survives a turn, and each factory adds at most one, so this cannot overflow.
MAX_ROBOTS = MAX_TILES + MAX_FACTORIES
MAX_QUEUE = 20

NONE = -1
ICE, ORE, WATER, METAL, POWER = range(5)
CENTRE, UP, RIGHT, DOWN, LEFT = range(5)
DX, DY = (0, 0, 1, 0, -1), (0, -1, 0, 1, 0)
LIGHT, HEAVY = range(2)
BUILD_LIGHT, BUILD_HEAVY, WATER_LICHEN = range(3)
MOVE, TRANSFER, PICKUP, DIG, SELF_DESTRUCT, RECHARGE = range(6)
KIND, DIRECTION, RESOURCE, AMOUNT, REPEAT, TIMES = range(6)  # the fields of a queued action

# The official configuration's names, in lower case, with the values of the 48x48 game.
DEFAULT_RULES = {
    "map_size": 48,
    "max_episode_length": 1000,
    "max_transfer_amount": 3000,
    "min_factories": 2,
    "max_factories": 5,
    "cycle_length": 50,
    "day_length": 30,
    "unit_action_queue_size": MAX_QUEUE,
    "max_rubble": 100,
    "factory_rubble_after_destruction": 50,
    "init_water_metal_per_factory": 150,
    "init_power_per_factory": 1000,
    "min_lichen_to_spread": 20,
    "max_lichen_per_tile": 100,
    "power_per_connected_lichen_tile": 1,
    "lichen_watering_cost_factor": 10,
    "factory_processing_rate_water": 100,
    "ice_water_ratio": 4,
    "factory_processing_rate_metal": 50,
    "ore_metal_ratio": 5,
    "factory_charge": 50,
    "factory_water_consumption": 1,
    "power_loss_factor": 0.5,
}
DEFAULT_ROBOT_RULES = {  # (light, heavy)
    "metal_cost": (10, 100),
    "power_cost": (50, 500),
    "cargo_space": (100, 1000),
    "battery_capacity": (150, 3000),
    "charge": (1, 10),
    "init_power": (50, 500),
    "move_cost": (1, 20),
    "rubble_movement_cost": (0.05, 1.0),
    "dig_cost": (5, 60),
    "dig_rubble_removed": (2, 20),
    "dig_resource_gain": (2, 20),
    "dig_lichen_removed": (10, 100),
    "self_destruct_cost": (10, 100),
    "rubble_after_destruction": (1, 10),
    "action_queue_power_cost": (1, 10),
}
# Within these, nothing overflows the fields below or divides by zero. Any other rule is 0 to a million.
MAX_ON_TILE = 30_000
_RULE_LIMITS = {
    "map_size": (MIN_MAP_SIZE, MAX_MAP_SIZE),
    "min_factories": (1, MAX_FACTORIES_PER_SIDE),
    "max_factories": (1, MAX_FACTORIES_PER_SIDE),
    "unit_action_queue_size": (1, MAX_QUEUE),
    "max_episode_length": (1, 1_000_000),
    **dict.fromkeys(("max_rubble", "max_lichen_per_tile"), (1, MAX_ON_TILE)),
    **dict.fromkeys(("dig_resource_gain", "rubble_movement_cost", "power_per_connected_lichen_tile"), (0, MAX_ON_TILE)),
    **dict.fromkeys(("cycle_length", "lichen_watering_cost_factor", "ice_water_ratio", "ore_metal_ratio"), (1, 10**6)),
    "power_loss_factor": (0, 1000),
}


class _Deeds(NamedTuple):
    """What a robot or a factory can do in a turn. A side's tallies are the running sums; rewards take these names."""

    ice: int = 0  # dug
    ore: int = 1  # dug
    ice_delivered: int = 2  # given to a factory, less what was picked up; in the order of the resources
    ore_delivered: int = 3
    water_delivered: int = 4
    metal_delivered: int = 5
    power_delivered: int = 6
    ice_refined: int = 7
    water: int = 8  # refined
    metal: int = 9  # refined
    power: int = 10  # generated
    lichen: int = 11  # gained, less lost
    lichen_grown: int = 12
    lichen_destroyed: int = 13  # the enemy's
    lights_built: int = 14  # each light is followed by its heavy
    heavies_built: int = 15
    lights_lost: int = 16
    heavies_lost: int = 17
    lights_killed: int = 18
    heavies_killed: int = 19
    factory_lost: int = 20
    factories_alive: int = 21  # one a turn
    ice_uncovered: int = 22  # rubble dug off ice
    ore_uncovered: int = 23
    rubble_cleared: int = 24  # rubble dug off tiles that border the side's factories or lichen
    tiles_cleared: int = 25  # such tiles dug down to nothing
    clearing_digs: int = 26  # digs on such tiles; unlike amounts, these are worth as much to a light as to a heavy


DEED = _Deeds()
N_DEEDS = len(DEED)


def record(fields: list[tuple[Any, ...]]) -> np.dtype:
    return np.dtype((np.record, np.dtype(fields, align=True)))


BOARD = (MAX_MAP_SIZE, MAX_MAP_SIZE)
_RULES = record([(name, type(value)) for name, value in DEFAULT_RULES.items()])
_ROBOT_RULES = record([(name, type(values[0])) for name, values in DEFAULT_ROBOT_RULES.items()])
_TEAM = record(
    [
        ("bid", "i8"),
        ("water", "i8"),  # water and metal not yet given to a factory
        ("metal", "i8"),
        ("factories_to_place", "i8"),
        ("place_first", "?"),
        ("forfeited", "?"),
    ]
)
_ROBOT = record(
    [
        ("id", "i4"),
        ("side", "i4"),
        ("weight", "i4"),  # LIGHT or HEAVY
        ("x", "i4"),
        ("y", "i4"),
        ("cargo", "i4", (5,)),  # power is the fifth resource
        ("queue_length", "i4"),
        # Meaningful only within a turn:
        ("doing", "i4"),  # the kind of action that passed validation, or NONE
        ("pending", "i4"),  # the price of its move, or what it is handing over
        ("next_here", "i4"),  # the next robot on the same tile, or NONE
        ("moved", "?"),
        ("dead", "?"),
        ("deeds", "i4", (N_DEEDS,)),
        ("queue", "i4", (MAX_QUEUE, 6)),
    ]
)
_FACTORY = record(  # its index is its id and its lichen strain
    [
        ("alive", "?"),
        ("side", "i4"),
        ("x", "i4"),
        ("y", "i4"),
        ("order", "i4"),  # for this turn, or NONE
        ("cargo", "i8", (5,)),
        ("deeds", "i4", (N_DEEDS,)),  # this turn's
        ("lichen", "i8"),  # of its strain, connected or not
        ("lichen_tiles", "i4"),
        ("connected_tiles", "i4"),
        ("field_size", "i4"),
        ("field", "i1", (MAX_TILES, 2)),  # the tiles that watering reaches
    ]
)
MATCH = record(
    [
        ("rules", _RULES),
        ("robot_rules", _ROBOT_RULES, (2,)),
        ("turn", "i8"),  # negative during bidding and placement
        ("next_id", "i8"),
        ("factories_per_side", "i8"),
        ("n_factories", "i8"),  # ever placed
        ("n_robots", "i8"),
        ("teams", _TEAM, (2,)),
        ("tallies", "i8", (2, N_DEEDS)),
        ("rubble", "i2", BOARD),
        ("lichen", "i2", BOARD),
        ("ice", "u1", BOARD),  # numba has no boolean arrays inside records
        ("ore", "u1", BOARD),
        ("can_spawn", "u1", BOARD),
        ("strain", "i1", BOARD),
        ("factory_at", "i1", BOARD),
        ("robot_at", "i2", BOARD),
        ("stamp", "i8"),  # a tile is marked when its entry in `marks` equals this
        ("marks", "i8", BOARD),
        ("factories", _FACTORY, (MAX_FACTORIES,)),
        ("robots", _ROBOT, (MAX_ROBOTS,)),  # in order of creation; last, so that a copy can stop early
    ]
)


def _checked(name: str, value: Any, field: np.ndarray) -> float:
    return (as_number if field.dtype.kind == "f" else as_count)(name, value, *_RULE_LIMITS.get(name, (0, 10**6)))


def new_matches(
    n_matches: int,
    rules: Mapping[str, Any] | None = None,
    robot_rules: Mapping[str, tuple[float, float]] | None = None,
) -> np.ndarray:
    """Empty matches [M] under the default rules, with the given ones changed."""
    matches = np.zeros(n_matches, MATCH)
    for name, value in {**DEFAULT_RULES, **(rules or {})}.items():
        matches["rules"][name] = _checked(name, value, matches["rules"][name])
    for name, values in {**DEFAULT_ROBOT_RULES, **(robot_rules or {})}.items():
        matches["robot_rules"][name] = [_checked(name, value, matches["robot_rules"][name]) for value in values]
    return matches
