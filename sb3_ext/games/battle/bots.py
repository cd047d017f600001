"""The `scripted` bot: it closes in, and focuses its blows on the weakest. Frozen: other play takes another name."""

import numpy as np
from numba import njit

from sb3_ext.games.battle.actions import N_ACTIONS, N_MOVES, STAY, STEPS

_FAR = 10_000


@njit(cache=True)
def _turns_to_contact(is_free: np.ndarray, prey: np.ndarray) -> np.ndarray:
    """[H, W] moves from each cell to one where `prey` is positive."""
    turns, queue = np.full(prey.shape, _FAR), []
    for y, x in np.ndindex(prey.shape):
        if prey[y, x] and is_free[y, x]:
            turns[y, x] = 0
            queue.append((y, x))
    done = 0
    while done < len(queue):
        (y, x), done = queue[done], done + 1
        for dy, dx in STEPS[:N_MOVES]:
            if is_free[y + dy, x + dx] and turns[y + dy, x + dx] == _FAR:
                turns[y + dy, x + dx] = turns[y, x] + 1
                queue.append((y + dy, x + dx))
    return turns


@njit(cache=True)
def team_actions(walls: np.ndarray, places: np.ndarray, health: np.ndarray, side: int, noise: np.ndarray) -> np.ndarray:
    """Actions [T] in the engine's coordinates, from places [2, T, 2], health [2, T], and noise [T, 21] for ties."""
    shape = (walls.shape[0] + 2, walls.shape[1] + 2)  # a move may reach one cell past the outer wall
    is_free, enemy_health, prey = np.zeros(shape, np.bool_), np.zeros(shape), np.zeros(shape)
    for y, x in np.ndindex(walls.shape):
        is_free[y + 1, x + 1] = not walls[y, x]
    for enemy in health[1 - side].nonzero()[0]:
        y, x, left = places[1 - side, enemy, 0] + 1, places[1 - side, enemy, 1] + 1, health[1 - side, enemy]
        is_free[y, x], enemy_health[y, x] = False, left
        for dy, dx in STEPS[N_MOVES:]:
            prey[y + dy, x + dx] = max(prey[y + dy, x + dx], 101 - left)
    turns = _turns_to_contact(is_free, prey)
    for agent in health[side].nonzero()[0]:
        is_free[places[side, agent, 0] + 1, places[side, agent, 1] + 1] = False

    actions = np.full(health.shape[1], STAY)
    for agent in health[side].nonzero()[0]:
        y, x, best = places[side, agent, 0] + 1, places[side, agent, 1] + 1, -np.inf
        for action in range(N_ACTIONS):
            cell = (y + STEPS[action, 0], x + STEPS[action, 1])
            if action >= N_MOVES and enemy_health[cell] > 0:
                score = 1000 - enemy_health[cell] + noise[agent, action]
            elif action < N_MOVES and (is_free[cell] or action == STAY):
                score = prey[cell] - 200 * turns[cell] + noise[agent, action]
            else:
                continue
            if score > best:
                actions[agent], best = action, score
        # Those that come after see this agent's choice: a cell taken, or an enemy that will be weaker or dead.
        cell = (y + STEPS[actions[agent], 0], x + STEPS[actions[agent], 1])
        if actions[agent] < N_MOVES:
            is_free[cell] = False
        else:
            enemy_health[cell] = enemy_health[cell] - 20 if enemy_health[cell] > 20 else 500
    return actions
