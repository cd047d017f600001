"""Whose turn it is, what is legal, and what an action does."""

import numpy as np
from numba import njit

from sb3_ext.core.hexes import FIRST_ON_HEX, MOVE, N_HEXES, N_KINDS, SHOOT, STRIKE_DIRECTIONS, STRUCK, WAIT
from sb3_ext.games.hexbattle.combat import fight, shoot
from sb3_ext.games.hexbattle.movement import can_shoot, occupy, rear_of, spread_steps, target_of
from sb3_ext.games.hexbattle.state import FREE, N_STACKS, NOBODY, Battle


@njit(cache=True)
def action_on(hex_id: int, kind: int) -> int:
    return FIRST_ON_HEX + N_KINDS * hex_id + kind


@njit(cache=True)
def _first_of(battle: Battle, candidates: int, last_side: int, this_round: bool) -> int:
    """Of a bit set of stacks: the fastest, then the waiters from the slowest. A tie passes to the other side."""
    best, best_rank = NOBODY, -1000
    for index in range(N_STACKS):
        stack = battle.stacks[index]
        rank = 2 * (-stack.speed if this_round and stack.waited else stack.speed) + (stack.side != last_side)
        if candidates >> index & 1 and rank > best_rank:
            best, best_rank = index, rank
    return best


@njit(cache=True)
def _living(battle: Battle, has_acted: bool) -> int:
    bits = 0
    for index in range(N_STACKS):
        bits |= int(battle.stacks[index].count > 0 and battle.stacks[index].has_acted == has_acted) << index
    return bits


@njit(cache=True)
def queue_places(battle: Battle) -> np.ndarray:
    """[14] how many turns come before each stack's next, if nobody waits or dies."""
    places, place, side = np.zeros(N_STACKS, np.int64), 0, battle.last_side
    to_come, acted = _living(battle, False), _living(battle, True)
    for this_round, candidates in ((True, to_come), (False, to_come | acted)):
        while candidates:
            index = _first_of(battle, candidates, side, this_round)
            if this_round or acted >> index & 1:
                places[index] = place
            candidates, place, side = candidates & ~(1 << index), place + 1, battle.stacks[index].side
    return places


@njit(cache=True)
def _write_mask(battle: Battle) -> None:
    stack, mask = battle.stacks[battle.active], battle.mask
    spread_steps(battle, battle.active, battle.steps, stack.hex, stack.speed)
    mask[WAIT] = not stack.waited
    for front in range(N_HEXES):
        if battle.steps[front] <= stack.speed:
            mask[action_on(front, MOVE)] = True
            for kind in range(MOVE if stack.wide else 6):
                mask[action_on(front, kind)] = target_of(battle, stack, front, kind) != NOBODY
    if can_shoot(battle, stack):
        for index in range(N_STACKS):
            other = battle.stacks[index]
            if other.count and other.side != stack.side:
                mask[action_on(other.hex, SHOOT)] = mask[action_on(rear_of(other, other.hex), SHOOT)] = True


@njit(cache=True)
def has_lost(battle: Battle, side: int) -> bool:
    return battle.value_lost[side] == battle.first_value[side]


@njit(cache=True)
def pass_turn(battle: Battle) -> None:
    mask = battle.mask
    for action in range(len(mask)):  # a slice assignment is many times slower
        mask[action] = False
    if has_lost(battle, 0) or has_lost(battle, 1):
        battle.active = NOBODY
        return
    if not _living(battle, False):
        battle.round += 1
        for index in range(N_STACKS):
            stack = battle.stacks[index]
            stack.has_acted, stack.waited, stack.retaliations = False, False, 1 + stack.retaliates_twice
    battle.active = _first_of(battle, _living(battle, False), battle.last_side, True)
    battle.stacks[battle.active].defends = False
    _write_mask(battle)


@njit(cache=True)
def play(battle: Battle, action: int) -> bool:
    """Returns False for an illegal action, which only counts towards the limit on steps."""
    index, stack = battle.active, battle.stacks[battle.active]
    battle.n_actions[stack.side] += 1
    if not battle.mask[action]:
        return False
    hex_id, kind = divmod(action - FIRST_ON_HEX, N_KINDS)
    stack.has_acted, battle.last_side = action != WAIT, stack.side
    if action == WAIT:
        stack.waited = True
    elif kind == SHOOT:
        shoot(battle, stack, battle.occupants[hex_id])
    elif kind == MOVE and hex_id == stack.hex:
        stack.defends = True
    else:
        occupy(battle, index, FREE)
        stack.hex = hex_id
        occupy(battle, index, index)
        if kind != MOVE:
            fight(battle, index, STRUCK[hex_id, kind], STRIKE_DIRECTIONS[kind], np.int64(battle.steps[hex_id]))  # type: ignore[arg-type]
    pass_turn(battle)
    return True


@njit(cache=True)
def side_to_move(battle: Battle, max_steps: int) -> int:
    """NOBODY once a side has lost, or the one to move has used up its steps."""
    side = NOBODY if battle.active == NOBODY else battle.stacks[battle.active].side
    return side if side != NOBODY and battle.n_actions[side] < max_steps else NOBODY
