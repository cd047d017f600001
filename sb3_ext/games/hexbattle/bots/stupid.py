"""VCMI's StupidAI, by its description: it shoots, or strikes, or walks at the nearest enemy, and never waits."""

import numpy as np
from numba import njit

from sb3_ext.core.hexes import MOVE, N_HEXES, SHOOT
from sb3_ext.games.hexbattle.combat import expected_exchange
from sb3_ext.games.hexbattle.movement import can_shoot, gap, spread_steps, target_of, touches_enemy
from sb3_ext.games.hexbattle.rules import action_on
from sb3_ext.games.hexbattle.state import FAR, N_STACKS, NOBODY, Battle, draw


@njit(cache=True)
def jitter(battle: Battle) -> float:
    """Breaks ties, which the order of the hexes would break in one side's favour."""
    return draw(battle, 1000) * 1e-6


@njit(cache=True)
def steps_to_contact(battle: Battle) -> np.ndarray:
    """[166] from each hex to the active stack's nearest place beside an enemy. All FAR if it can reach none."""
    stack, goal, best = battle.stacks[battle.active], NOBODY, float(FAR)
    steps = np.empty(N_HEXES + 1, np.uint8)
    spread_steps(battle, battle.active, steps, stack.hex, N_HEXES)
    for front in range(N_HEXES):
        if steps[front] < best and touches_enemy(battle, stack, front):
            goal, best = front, steps[front] + 0.5 * draw(battle, 2)
    if goal == NOBODY:
        steps[:] = FAR
    else:
        spread_steps(battle, battle.active, steps, goal, np.int64(best) + stack.speed)
    return steps


@njit(cache=True)
def _best_strike(battle: Battle, gains: np.ndarray) -> int:
    stack, best, best_score = battle.stacks[battle.active], NOBODY, -np.inf
    for front in range(N_HEXES):
        for kind in range(MOVE if battle.steps[front] <= stack.speed else 0):
            if battle.mask[action_on(front, kind)]:
                score = gains[target_of(battle, stack, front, kind)] + jitter(battle)
                for index in range(N_STACKS):  # among equals, the hex beside the most shooters
                    other = battle.stacks[index]
                    if other.count and other.shots and other.side != stack.side and gap(stack, front, other) == 1:
                        score += 0.01
                if score > best_score:
                    best, best_score = action_on(front, kind), score
    return best


@njit(cache=True)
def stupid(battle: Battle) -> int:
    stack, gains = battle.stacks[battle.active], np.full(N_STACKS, -np.inf)
    shoots = can_shoot(battle, stack)
    for index in range(N_STACKS):
        if battle.stacks[index].count and battle.stacks[index].side != stack.side:
            dealt, taken = expected_exchange(stack, battle.stacks[index], shoots, 0)
            gains[index] = np.floor(dealt - taken)
    if shoots:
        return action_on(battle.stacks[gains.argmax()].hex, SHOOT)
    strike = _best_strike(battle, gains)
    if strike != NOBODY:
        return strike
    left = steps_to_contact(battle)
    best, best_score = stack.hex, 1.0 * left[stack.hex]  # to stay is to defend
    for front in range(N_HEXES):
        score = left[front] + jitter(battle) if battle.steps[front] <= stack.speed else np.inf
        if score < best_score:
            best, best_score = front, score
    return action_on(best, MOVE)
