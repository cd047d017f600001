"""After VCMI's BattleAI: it weighs each exchange of blows, and the replies that it invites, in army value.

It waits before it advances, keeps out of reach until it can strike first, blocks shooters, and
holds its ground while its own shooters outgun the enemy's.
"""

import numpy as np
from numba import njit

from sb3_ext.core.hexes import MOVE, N_HEXES, NEIGHBOURS, SHOOT, WAIT
from sb3_ext.games.hexbattle.bots.stupid import jitter, steps_to_contact
from sb3_ext.games.hexbattle.combat import FULL_RANGE, expected_exchange
from sb3_ext.games.hexbattle.movement import can_shoot, gap, rear_of, spread_steps, target_of
from sb3_ext.games.hexbattle.rules import action_on
from sb3_ext.games.hexbattle.state import FAR, N_STACKS, NOBODY, Battle, Stack

_BLOCK_CREDIT = 0.5  # of a shot's worth
_REPLY_WEIGHT = 0.25  # an enemy may choose another target, and this stack is in its reach wherever it strikes
_PATIENCE = 12  # rounds; after them it advances whatever the risk, or two of its kind would never meet


@njit(cache=True)
def _worth(striker: Stack, target: Stack, is_shot: bool, travelled: int) -> float:
    dealt, taken = expected_exchange(striker, target, is_shot, travelled)
    return dealt * target.value / target.hit_points - taken * striker.value / striker.hit_points


@njit(cache=True)
def _exposure(battle: Battle, stack: Stack) -> np.ndarray:
    """[165] what enemies that could walk up to each place would gain by striking the stack there."""
    exposure, steps = np.zeros(N_HEXES), np.empty(N_HEXES + 1, np.uint8)
    for index in range(N_STACKS):
        enemy = battle.stacks[index]
        if not enemy.count or enemy.side == stack.side or can_shoot(battle, enemy):
            continue
        spread_steps(battle, index, steps, enemy.hex, enemy.speed)
        in_reach, gain = np.zeros(N_HEXES + 1, np.bool_), max(_worth(enemy, stack, False, 0), 0)
        for front in range(N_HEXES):
            for direction in range(6 if steps[front] <= enemy.speed else 0):
                in_reach[NEIGHBOURS[front, direction]] = in_reach[NEIGHBOURS[rear_of(enemy, front), direction]] = True
        for front in range(N_HEXES):
            exposure[front] += gain * (in_reach[front] or in_reach[rear_of(stack, front)])
    return exposure


@njit(cache=True)
def _best_shot(battle: Battle, shooter: Stack) -> tuple[int, float]:
    best, best_worth = NOBODY, 0.0
    for index in range(N_STACKS if shooter.count and can_shoot(battle, shooter) else 0):
        target = battle.stacks[index]
        worth = _worth(shooter, target, True, 0) if target.count and target.side != shooter.side else 0.0
        if worth > best_worth:
            best, best_worth = index, worth
    return best, best_worth


@njit(cache=True)
def _best_strike(battle: Battle, stack: Stack, exposure: np.ndarray, firepower: np.ndarray) -> tuple[int, float]:
    best, best_score = NOBODY, -np.inf
    for front in range(N_HEXES):
        for kind in range(MOVE if battle.steps[front] <= stack.speed else 0):
            if battle.mask[action_on(front, kind)]:
                target = battle.stacks[target_of(battle, stack, front, kind)]
                score = _worth(stack, target, False, np.int64(battle.steps[front])) + jitter(battle)  # type: ignore[arg-type]
                score -= _REPLY_WEIGHT * (exposure[front] - exposure[stack.hex])
                for index in range(N_STACKS):
                    other = battle.stacks[index]
                    if firepower[index] and other.side != stack.side and gap(stack, front, other) == 1:
                        score += _BLOCK_CREDIT * firepower[index]
                if score > best_score:
                    best, best_score = action_on(front, kind), score
    return best, best_score


@njit(cache=True)
def _best_move(battle: Battle, stack: Stack, exposure: np.ndarray, urgency: float) -> int:
    """:param urgency: the value of coming one turn's walk nearer"""
    left, best, best_cost = steps_to_contact(battle), stack.hex, np.inf
    for front in range(N_HEXES if left[stack.hex] < FAR else 0):
        if battle.steps[front] <= stack.speed:
            cost = exposure[front] + urgency * left[front] / stack.speed + (front != stack.hex) * (1 + jitter(battle))
            if cost < best_cost:
                best, best_cost = front, cost
    return action_on(best, MOVE)


@njit(cache=True)
def tactician(battle: Battle) -> int:
    stack = battle.stacks[battle.active]
    exposure, (target, _) = _exposure(battle, stack), _best_shot(battle, stack)
    if target != NOBODY:
        is_halved = gap(stack, stack.hex, battle.stacks[target]) > FULL_RANGE
        may_delay = is_halved and not stack.waited and not exposure[stack.hex]
        return WAIT if may_delay else action_on(battle.stacks[target].hex, SHOOT)

    firepower, outgunned_by = np.zeros(N_STACKS), 0.0
    for index in range(N_STACKS):
        firepower[index] = _best_shot(battle, battle.stacks[index])[1]
        outgunned_by += firepower[index] * (1 if battle.stacks[index].side != stack.side else -1)
    strike, score = _best_strike(battle, stack, exposure, firepower)
    is_patient = battle.round <= _PATIENCE
    if strike != NOBODY and (score > 0 or stack.waited or not is_patient):
        return strike
    if not stack.waited:
        return WAIT
    urgency = 0.0 if outgunned_by < 0 else outgunned_by + 0.02 * stack.count * stack.value
    return _best_move(battle, stack, exposure, urgency if is_patient else 1e9)
