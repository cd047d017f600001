"""To and from the official engine's actions. A malformed one forfeits the match, as it does there."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from sb3_ext.games.lux.early_game import first_turn, place_factory, settle_bids, side_to_place
from sb3_ext.games.lux.official import FACTIONS, Dictionary
from sb3_ext.games.lux.rules import set_queue
from sb3_ext.games.lux.state import (
    AMOUNT,
    DIRECTION,
    KIND,
    MOVE,
    NONE,
    PICKUP,
    RECHARGE,
    REPEAT,
    RESOURCE,
    TIMES,
    TRANSFER,
    WATER_LICHEN,
    Match,
)

_MOST_REPEATS = 9999
_UNKNOWN_UNIT, _NO_SUCH_ORDER, _OUT_OF_RANGE = range(3)
_FAULTS = (
    "not on this team, or no longer exists",
    "an order, type, direction or resource that does not exist, or a negative number",
    "the queue is too long, or an amount, repeat or n is out of range",
)


def write_orders(match: Match, orders: np.ndarray, queues: np.ndarray) -> Dictionary:
    """One player's official action, from what `decode_actions` returned."""
    action: Dictionary = {f"factory_{index}": int(orders[index]) for index in np.flatnonzero(orders != NONE)}
    for index in np.flatnonzero(queues[:, KIND] != NONE):
        action[f"unit_{match.robots[index].id}"] = [queues[index].tolist()]
    return action


def flatten_orders(action: Any) -> tuple[np.ndarray, str | None]:
    """A player's action as numbers, up to its first malformed entry, and what is wrong with that.

    A factory's entry is (id, NONE, order); a robot's is (id, length, six numbers for each action).
    """
    numbers: list[Any] = []
    fault, name, whole = None, "the action", 0
    try:
        for name, order in action.items():
            kind, _, number = name.partition("_")
            if kind == "factory":
                numbers += int(number), NONE, int(order)
            elif kind == "unit":
                numbers += int(number), len(order)
                for queued in order.tolist() if isinstance(order, np.ndarray) else order:
                    if len(queued) != 6:
                        raise ValueError("a queue is a list of actions of six numbers each")
                    numbers.extend(queued)
            else:
                raise ValueError(_FAULTS[_UNKNOWN_UNIT])
            whole = len(numbers)
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        fault = f"{name}: {error}"
    try:
        return np.fromiter(numbers, np.int32, whole), fault
    except (TypeError, ValueError, OverflowError) as error:
        return np.zeros(0, np.int32), f"a queue: {error}"


@njit(cache=True)
def _give_queue(match: Match, side: int, robot_id: int, queue: np.ndarray) -> int:
    fault = _OUT_OF_RANGE if len(queue) > match.rules.unit_action_queue_size else NONE
    for action in queue:
        kind = action[KIND]
        if action.min() < 0 or kind > RECHARGE or action[DIRECTION] > 4 or action[RESOURCE] > 4:
            return _NO_SUCH_ORDER
        is_too_large = action[AMOUNT] > match.rules.max_transfer_amount + 1 or action[REPEAT] > _MOST_REPEATS
        if is_too_large or not 1 <= action[TIMES] <= _MOST_REPEATS:
            fault = _OUT_OF_RANGE
        # The fields that this kind of action does not use are zero in the official state.
        action[DIRECTION] *= kind in (MOVE, TRANSFER)
        action[RESOURCE] *= kind in (TRANSFER, PICKUP)
        action[AMOUNT] *= kind in (TRANSFER, PICKUP, RECHARGE)
    for robot in match.robots[: match.n_robots]:
        if robot.id == robot_id and robot.side == side:
            set_queue(match, robot, queue[: match.rules.unit_action_queue_size])
            return fault
    return _UNKNOWN_UNIT


@njit(cache=True)
def give_flat_orders(matches: np.ndarray, index: int, side: int, numbers: np.ndarray) -> tuple[int, int]:
    """Apply what `flatten_orders` gave. Returns a fault or NONE, and where the faulty entry starts."""
    match, start, result = matches[index], 0, (NONE, 0)
    while start < len(numbers):
        unit_id, length = numbers[start], numbers[start + 1]
        if length != NONE:
            end = start + 2 + 6 * length
            fault = _give_queue(match, side, unit_id, numbers[start + 2 : end].reshape(length, 6))
        else:
            end, order, fault = start + 3, numbers[start + 2], _UNKNOWN_UNIT
            if (
                0 <= unit_id < match.n_factories
                and match.factories[unit_id].alive
                and match.factories[unit_id].side == side
            ):
                fault = NONE if 0 <= order <= WATER_LICHEN else _NO_SUCH_ORDER
                match.factories[unit_id].order = order
        if fault != NONE:
            result = (fault, start)
            if fault != _OUT_OF_RANGE:  # the official engine reads on past only this one
                break
        start = end
    return result


def read_orders(matches: np.ndarray, index: int, side: int, action: Any) -> str | None:
    """Give one player's official action to its robots and factories. Returns why it forfeits, if it does."""
    numbers, reason = flatten_orders(action)
    fault, start = give_flat_orders(matches, index, side, numbers)
    if fault != NONE:
        reason = f"{'factory' if numbers[start + 1] == NONE else 'unit'}_{numbers[start]}: {_FAULTS[fault]}"
    if reason:
        matches[index].teams[side].forfeited = True
    return reason


def play_early_turn(match: Match, actions: Sequence[Any]) -> list[str | None]:
    """Play a turn of bidding or placement from both players' official actions. Returns why each forfeited."""
    is_bidding = match["turn"] == first_turn(match)
    bids = [0, 0]
    faults: list[str | None] = [None, None]
    for side, action in enumerate(actions):
        try:
            if is_bidding:
                bids[side] = math.trunc(action["bid"])
                if action["faction"] not in FACTIONS or abs(bids[side]) > match.teams[side].water:
                    raise ValueError("an unknown faction, or a bid larger than the team's water")
            elif {"spawn", "water", "metal"} <= action.keys() and side == side_to_place(match):
                x, y = map(int, action["spawn"])
                if max(x, y) >= match["rules"]["map_size"]:
                    raise ValueError("a factory off the map")
                place_factory(match, side, x, y, math.floor(action["water"]), math.floor(action["metal"]))
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
            faults[side] = f"bad {'bid' if is_bidding else 'placement'} {action!r}: {error}"
            match.teams[side].forfeited = True
    if is_bidding:
        settle_bids(match, (bids[0], bids[1]))
    match["turn"] += 1
    return faults
