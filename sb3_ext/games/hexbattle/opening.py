"""A new battle: two armies in their rows, and obstacles between."""

import numpy as np
from numba import njit

from sb3_ext.core.hexes import ARMY_SLOTS, COLUMNS, N_HEXES, NEIGHBOURS, OFF_FIELD, ROWS, X
from sb3_ext.games.hexbattle.movement import occupy, spread_steps
from sb3_ext.games.hexbattle.rules import pass_turn
from sb3_ext.games.hexbattle.state import BLOCKED, FAR, FREE, Battle, draw

_ROWS_BY_SIZE = ((5,), (2, 8), (2, 5, 8), (0, 4, 6, 10), (0, 2, 5, 8, 10), (0, 2, 4, 6, 8, 10), (0, 2, 4, 5, 6, 8, 10))
_START_ROWS = np.array([rows + (0,) * (ARMY_SLOTS - len(rows)) for rows in _ROWS_BY_SIZE])
_FIRST_COLUMN, _LAST_COLUMN = 2, 12  # of obstacles


@njit(cache=True)
def _add_obstacle(battle: Battle, size: int) -> None:
    """A random walk that blocks so many new hexes."""
    here = COLUMNS * draw(battle, ROWS) + _FIRST_COLUMN + draw(battle, _LAST_COLUMN - _FIRST_COLUMN + 1)
    while size:
        if battle.occupants[here] == FREE:
            battle.occupants[here], size = BLOCKED, size - 1
        there = NEIGHBOURS[here, draw(battle, 6)]
        if there != OFF_FIELD and _FIRST_COLUMN <= X[there] <= _LAST_COLUMN:
            here = there


@njit(cache=True)
def _is_open(battle: Battle) -> bool:
    """Whether a walker can reach every free hex, and a two-hex walker the far edge."""
    walker, occupants, steps = battle.stacks[0], battle.occupants, battle.steps  # in the place of the first stack
    walker.side, walker.flies, walker.wide = 0, False, True
    spread_steps(battle, 0, steps, 1, N_HEXES)
    if steps[COLUMNS - 1] == FAR:
        return False
    walker.wide = False
    spread_steps(battle, 0, steps, 1, N_HEXES)
    return ((steps == FAR) == (occupants == BLOCKED)).all()


@njit(cache=True)
def _lay_field(battle: Battle, has_obstacles: bool) -> None:
    while True:
        battle.occupants[:], battle.occupants[OFF_FIELD] = FREE, BLOCKED
        budget = 5 + draw(battle, 8) if has_obstacles else 0
        if budget and draw(battle, 5) < 2:
            size = 6 + draw(battle, 5)
            _add_obstacle(battle, size)
            budget -= size // 2
        while budget > 0:
            size = min(1 + draw(battle, 3), budget)
            _add_obstacle(battle, size)
            budget -= size
        if _is_open(battle):
            return


@njit(cache=True)
def start(
    battles: np.ndarray, match: int, creatures: np.ndarray, armies: np.ndarray, seed: int, obstacles: bool
) -> None:
    """:param armies: [2, 7, 2] each slot's creature and count, with the empty ones last"""
    battle = battles[match]
    battle.chance, battle.last_side, battle.round = seed, 1, 0
    battle.damage_taken[:], battle.value_lost[:], battle.first_value[:], battle.n_actions[:] = 0, 0, 0, 0
    _lay_field(battle, obstacles)
    stacks = battle.stacks
    for side in range(2):
        n_stacks = (armies[side, :, 1] > 0).sum()
        for slot in range(ARMY_SLOTS):
            index = ARMY_SLOTS * side + slot
            stacks[index] = creatures[armies[side, slot, 0]]
            stack = stacks[index]
            stack.side, stack.count, stack.top_hit_points = side, armies[side, slot, 1], stack.hit_points
            stack.has_acted = True  # so that the first round begins as any other
            if stack.count:
                column = COLUMNS - 1 - stack.wide if side else int(stack.wide)
                stack.hex = COLUMNS * _START_ROWS[n_stacks - 1, slot] + column
                occupy(battle, index, index)
                battle.first_value[side] += stack.count * stack.value
    pass_turn(battle)
