"""What one side remembers from turn to turn: each robot's job, each factory's surroundings, and the open questions.

It is kept apart from the match, and is made only from what an official observation holds. So the same code plays in
our engine and in the competition's.
"""

from typing import Any, TypeAlias

import numpy as np

from sb3_ext.games.lux.jobs.terms import GLOBAL, N_JOBS, N_TERMS, UNIT
from sb3_ext.games.lux.state import BOARD, MAX_FACTORIES, MAX_QUEUE, MAX_ROBOTS, MAX_TILES, record

# Numpy records of the dtypes below.
Crew: TypeAlias = Any
Worker: TypeAlias = Any
Base: TypeAlias = Any
Question: TypeAlias = Any
Option: TypeAlias = Any

MAX_WORKERS = 512  # room for a side's robots; its factories stop building a little short of it
MAX_QUESTIONS = 16  # in one turn; whoever comes later is asked in the next
MAX_OPTIONS = 20
MAX_DEPOSITS = 10  # of each resource, that a factory knows of
MAX_FRONTIER = 96

UNLOADING, FUELLING, LOADING_WATER, WORKING = range(4)  # the phases of a job, of which only the last is needed
# Where a robot is bound: a tile, a tile next to it, one of a factory's, one on or next to a factory, or out of the way.
ON_TILE, BESIDE_TILE, ON_FACTORY, AT_WALL, PARKED = range(5)
ROBOT_ASKS, FACTORY_ASKS, SIDE_ASKS = range(3)

_OPTION = record(
    [
        ("job", "i8"),  # or the kind of any other option
        ("x", "i8"),
        ("y", "i8"),
        ("home", "i8"),  # the factory that it serves
        ("subject", "i8"),  # the id of a robot or a factory that it concerns, or a bid
    ]
)
_WORKER = record(
    [
        ("id", "i8"),
        ("index", "i8"),  # in the match's robots, this turn
        ("task", _OPTION),
        ("is_free", "?"),  # it has finished that, and waits to be asked
        ("phase", "i8"),
        ("depot", "i8"),  # the factory at which it unloads and takes power first
        ("needed", "i8"),  # the least power with which to leave there
        ("wanted", "i8"),
        ("has_fuelled", "?"),
        ("began", "i8"),  # the turn of its decision, and then of setting out for the target
        ("hindered", "i8"),  # turns in which an enemy or a friend kept it from its job
        ("is_standing", "?"),  # it is where it wants to be, or cannot move, so friends go round it
        ("goal", "i8"),
        ("goal_x", "i8"),
        ("goal_y", "i8"),
        ("route", "i8"),  # stands for the goal that its queue leads to, or NONE
        # Meaningful only within a turn:
        ("action", "i4", (6,)),  # what it does at its goal
        ("intended", "i8"),  # the direction in which its job takes it
        ("direction", "i8"),  # that which it takes, or NONE while that is open
        ("plan_length", "i8"),  # NONE keeps the queue that it has
        ("plan", "i4", (MAX_QUEUE, 6)),
    ]
)
_BASE = record(  # its index is its factory's
    [
        ("is_mapped", "?"),
        ("ways", "i4", BOARD),  # a heavy's power for the cheapest way from the factory to each tile
        ("n_deposits", "i8", (2,)),
        ("deposits", "i4", (2, MAX_DEPOSITS, 2)),  # [ice or ore, cheapest first, x and y]
        ("n_frontier", "i8"),
        ("frontier", "i4", (MAX_FRONTIER, 2)),  # the rubble that keeps its lichen in
        ("beyond", "f4", (MAX_FRONTIER,)),  # how much soft ground lies behind each of those tiles
        ("field", "i8"),  # tiles that watering would reach
        ("room", "i8"),  # bare tiles that its lichen can reach in time
        ("saturated", "f8"),
        ("withering", "f8"),
        ("busy", "i8", (2, N_JOBS)),  # [weight, job] its robots
        ("reserve", "i8"),  # power that only its heavy ice miners may take
        ("waters", "?"),
        ("asks_at", "i8"),
        ("order", "i8"),  # for this turn, or NONE
    ]
)
_QUESTION = record(
    [
        ("asker", "i8"),
        ("who", "i8"),  # a worker's or a factory's index
        ("n_options", "i8"),
        ("options", _OPTION, (MAX_OPTIONS,)),
        ("unit", "f4", (len(UNIT),)),
        ("kinds", "u1", (MAX_OPTIONS,)),
        ("terms", "f4", (MAX_OPTIONS, N_TERMS)),
    ]
)
CREW = record(
    [
        ("side", "i8"),
        ("globals", "f4", (len(GLOBAL),)),
        ("n_questions", "i8"),
        ("questions", _QUESTION, (MAX_QUESTIONS,)),
        ("bases", _BASE, (MAX_FACTORIES,)),
        ("n_workers", "i8"),
        ("workers", _WORKER, (MAX_WORKERS,)),  # in the order of the robots
        ("worker_of", "i4", (MAX_ROBOTS,)),  # by a robot's index
        ("n_enemy_lichen", "i8"),
        ("enemy_lichen", "i4", (MAX_TILES, 3)),  # x, y, and steps from its factory
        # A tile's entry counts only while its stamp is the present one.
        ("claim_stamp", "i8"),
        ("claim_stamps", "i4", BOARD),
        ("claimant", "i4", BOARD),  # the worker whose job is there
        ("move_stamp", "i8"),
        ("move_stamps", "i4", BOARD),
        ("mover", "i4", BOARD),  # the worker that will stand there after this turn
        ("search_stamp", "i8"),
        ("search_stamps", "i4", BOARD),
        ("search_cost", "i4", BOARD),
        ("search_step", "i4", BOARD),  # the direction in which the search entered
        ("heap_size", "i8"),
        ("heap", "i8", (4 * MAX_TILES,)),
    ]
)


def new_crews(n_matches: int) -> np.ndarray:
    """[2 * n_matches], by seat."""
    crews = np.zeros(2 * n_matches, CREW)
    crews["side"][1::2] = 1
    return crews


def clear_crew(crews: np.ndarray, seat: int) -> None:
    crews[seat : seat + 1].view(np.uint8)[:] = 0
    crews["side"][seat] = seat % 2
