"""Where a stack stands, and where it can go."""

import numpy as np
from numba import njit

from sb3_ext.core.hexes import DISTANCES, MOVE, N_HEXES, NEIGHBOURS, REARS, STRUCK
from sb3_ext.games.hexbattle.state import FAR, FREE, NOBODY, Battle, Stack

_UNSEEN = FAR - 1


@njit(cache=True)
def rear_of(stack: Stack, front: int) -> int:
    """The front itself, for a stack of one hex."""
    return REARS[stack.side, front] if stack.wide else front


@njit(cache=True)
def occupy(battle: Battle, index: int, occupant: int) -> None:
    stack = battle.stacks[index]
    battle.occupants[stack.hex] = battle.occupants[rear_of(stack, stack.hex)] = occupant


@njit(cache=True)
def spread_steps(battle: Battle, index: int, steps: np.ndarray, start: int, most: int) -> None:
    """Fill steps [166] with the stack's distance from `start` to each place for its front, or FAR if above `most`."""
    stack, occupants = battle.stacks[index], battle.occupants
    for front in range(N_HEXES + 1):
        steps[front] = _UNSEEN if (occupants[front] == FREE) | (occupants[front] == index) else FAR
    for front in range(N_HEXES if stack.wide else 0):
        behind = occupants[REARS[stack.side, front]]
        steps[front] = steps[front] if (behind == FREE) | (behind == index) else FAR
    if stack.flies:
        for front in range(N_HEXES):
            steps[front] = DISTANCES[start, front] if steps[front] == _UNSEEN else FAR
    else:
        queue = battle.queue
        queue[0], steps[start], done, found = start, 0, 0, 1
        while done < found and steps[queue[done]] < most:
            here, done = queue[done], done + 1
            for direction in range(6):
                there = NEIGHBOURS[here, direction]
                if steps[there] == _UNSEEN:
                    steps[there], queue[found], found = steps[here] + 1, there, found + 1
    for front in range(N_HEXES):
        steps[front] = FAR if steps[front] > most else steps[front]


@njit(cache=True)
def target_of(battle: Battle, stack: Stack, front: int, kind: int) -> int:
    """The enemy that this kind of strike would hit from there, or NOBODY."""
    if kind >= 6 and not (stack.wide and (kind < 9) == (stack.side == 1)):
        return NOBODY
    occupant = battle.occupants[STRUCK[front, kind]]
    return occupant if occupant >= 0 and battle.stacks[occupant].side != stack.side else NOBODY


@njit(cache=True)
def touches_enemy(battle: Battle, stack: Stack, front: int) -> bool:
    for kind in range(MOVE if stack.wide else 6):  # noqa: SIM110
        if target_of(battle, stack, front, kind) != NOBODY:
            return True
    return False


@njit(cache=True)
def gap(stack: Stack, front: int, other: Stack) -> int:
    """The distance between the nearest hexes of the two, were the first at `front`."""
    rear, other_rear = rear_of(stack, front), rear_of(other, other.hex)
    from_front = min(DISTANCES[front, other.hex], DISTANCES[front, other_rear])
    return min(from_front, DISTANCES[rear, other.hex], DISTANCES[rear, other_rear])


@njit(cache=True)
def can_shoot(battle: Battle, stack: Stack) -> bool:
    return stack.shots > 0 and not touches_enemy(battle, stack, stack.hex)
