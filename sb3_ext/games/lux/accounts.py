"""A turn of a batch of matches, and who earned what in it."""

import numpy as np
from numba import njit

from sb3_ext.games.lux.actions import NVEC, decode_actions, give_orders
from sb3_ext.games.lux.rules import finish_turn, is_over, lichen_of, resolve_orders, score
from sb3_ext.games.lux.state import DEED, DIRECTION, DX, DY, N_DEEDS, NONE, WATER, Match

REWARD_NAMES = (*DEED._fields, "lichen_lead", "win")
_N_REWARDS = len(REWARD_NAMES)
_ENDED = 3


@njit(cache=True)
def is_out_of_range(matches: np.ndarray, grids: np.ndarray) -> bool:
    """Whether a cell that will be read holds an option that does not exist; compiled code would not notice."""
    for index, match in enumerate(matches):
        for robot in match.robots[: match.n_robots]:
            for component in range(1, len(NVEC)):
                if grids[2 * index + robot.side, robot.x, robot.y, component] >= NVEC[component]:
                    return True
        for factory in match.factories[: match.n_factories]:
            if grids[2 * index + factory.side, factory.x, factory.y, 0] >= NVEC[0]:
                return True
    return False


@njit(cache=True)
def _list_units(match: Match, seat: int, n_robots: int, units: np.ndarray, deeds: np.ndarray) -> int:
    """Write a side's factories and its first `n_robots` robots, after `resolve_orders`. Returns how many."""
    size, count = match.rules.map_size, 0
    for index, factory in enumerate(match.factories[: match.n_factories]):
        if factory.side == seat % 2 and (factory.alive or factory.deeds[DEED.factory_lost]):
            units[count] = seat, index, factory.x * size + factory.y, int(not factory.alive)
            deeds[count] = factory.deeds
            count += 1
    for robot in match.robots[:n_robots]:
        if robot.side == seat % 2:
            direction = robot.queue[0, DIRECTION] * robot.moved
            x, y = robot.x - DX[direction], robot.y - DY[direction]  # where it chose
            cell = x * size + y
            for factory in match.factories[: match.n_factories]:
                if factory.x == x and factory.y == y and (factory.alive or factory.deeds[DEED.factory_lost]):
                    cell = NONE  # the cell is the factory's
            units[count] = seat, np.int64(robot.id), cell, int(robot.dead)
            deeds[count] = robot.deeds
            count += 1
    return count


@njit(cache=True)
def play_turns(
    matches: np.ndarray, grids: np.ndarray, uses_grid: np.ndarray, endless_water: np.ndarray, lists_units: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One turn of M matches from grids [2M, size, size, 6]; `uses_grid` and `endless_water` are [M, side].

    A match that is still bidding or placing factories, or has been played to its end, is left as it is.
    Returns rewards [2M, REWARD_NAMES], which matches [M] are over, and, if asked, each unit's
    (seat, id, cell, ended) [U, 4] and deeds [U, N_DEEDS].
    """
    most_units = 0
    for match in matches:
        most_units += lists_units * (match.n_robots + match.n_factories)
    units = np.empty((most_units, 4), np.int64)
    deeds = np.empty((most_units, N_DEEDS), np.float32)
    n_units = 0
    rewards = np.zeros((len(matches), 2, _N_REWARDS))
    over = np.zeros(len(matches), np.bool_)
    for index, match in enumerate(matches):
        if match.turn < 0 and not (match.teams[0].forfeited or match.teams[1].forfeited):
            continue
        if match.turn > 0 and is_over(match) and not (match.teams[0].forfeited or match.teams[1].forfeited):
            over[index] = True
            continue
        for side in range(2):
            if uses_grid[index, side]:
                orders, queues = decode_actions(match, side, grids[2 * index + side])
                give_orders(match, orders, queues)
        for factory in match.factories[: match.n_factories]:
            factory.cargo[WATER] += endless_water[index, factory.side] * match.rules.factory_water_consumption
        tallies = match.tallies.copy()
        n_robots = match.n_robots
        first = n_units
        lead = lichen_of(match, 0) - lichen_of(match, 1)
        resolve_orders(match)
        for side in range(2 * lists_units):
            n_units += _list_units(match, 2 * index + side, n_robots, units[n_units:], deeds[n_units:])
        finish_turn(match)

        over[index] = is_over(match)
        units[first:n_units, _ENDED] |= over[index]
        for side, sign in enumerate((1, -1)):
            for deed in range(N_DEEDS):
                rewards[index, side, deed] = match.tallies[side, deed] - tallies[side, deed]
            rewards[index, side, N_DEEDS] = sign * (lichen_of(match, 0) - lichen_of(match, 1) - lead)
            rewards[index, side, N_DEEDS + 1] = sign * over[index] * np.sign(score(match, 0) - score(match, 1))
    return rewards.reshape(-1, _N_REWARDS), over, units[:n_units], deeds[:n_units]
