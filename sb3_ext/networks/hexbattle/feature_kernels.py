"""`BattleFeatures`, compiled for the CPU, where it visits only the living stacks. Exports and GPUs use the original.

The hexes' features follow from the stacks' and from a few bytes of "ground", so a worker need not send them.
"""

from typing import Any

import numpy as np
from numba import njit

from sb3_ext.core import hexes
from sb3_ext.core.hexes import ARMY_SLOTS, COLUMNS, ID_AT, N_HEXES, PAIRS_AT, SIDE_AT, SIDE_RECORDS, X_AT, Y_AT
from sb3_ext.networks.hexbattle.battle_features import (
    ACTIVE,
    ALIVE,
    HEX_FEATURES,
    N_STACKS,
    OWN,
    SPEED,
    STACK_FEATURES,
    TRAITS,
)

#: A hex's last features (is the active stack here, its column, its cover) are whole multiples of 1 / GROUND_STEPS.
N_GROUND = 3
GROUND_STEPS = 42
_GROUND_STEP = np.float32(1 / GROUND_STEPS)

_NAMES = list(hexes.PAIR_LIMITS)
_LIMITS = np.array(list(hexes.PAIR_LIMITS.values()), np.float32)
_COUNT, _ATTACK, _DEFENCE, _SHOTS, _MIN_DAMAGE, _MAX_DAMAGE, _HIT_POINTS, _TOP_HIT_POINTS = range(8)
_PACE, _WAITED, _QUEUE, _RETALIATIONS, _WIDE, _VALUE = range(8, 14)
_STRIKES_TWICE = _NAMES.index("strikes_twice")
_NO_MELEE_PENALTY = _NAMES.index("no_melee_penalty")
_BLOCKS_RETALIATION = _NAMES.index("blocks_retaliation")
_TRAIT_NUMBERS = np.array([_NAMES.index(name) for name in TRAITS])
# Among a stack's features.
_SHARE, _ROOT_SHARE, _KILLED, _GAIN, _HARM, _ANSWER, _BEST_GAIN, _WORST_HARM, _BEST_AT_ONCE, _THREAT = range(3, 13)
_IS_REACHED, _NEAREST_FOE, _LEAD, _HAS_SHOTS, _SHOOTS = range(13, 18)
_IS_FASTER, _PLACE, _CAN_ANSWER, _AWAY, _IS_FAR, _IS_NEAR, _COLUMN, _FIRST_TRAIT = range(19, 27)
_FURTHEST = 20  # no distance counts for more
_DISTANCES = hexes.DISTANCES.astype(np.float32)
_NEIGHBOURS = hexes.NEIGHBOURS

_compiled = njit(cache=True, error_model="numpy")


@_compiled
def _read_stack(record: np.ndarray, numbers: np.ndarray) -> tuple[int, int]:
    """Fill its numbers [23] from its record [98]. Returns the hexes of its front and its rear."""
    for pair in range(len(numbers)):
        numbers[pair] = np.rint(record[PAIRS_AT + 2 * pair + 1] * _LIMITS[pair])
    front: Any = record[Y_AT + 1 : X_AT].argmax() * COLUMNS + record[X_AT + 1 : SIDE_AT].argmax()
    rear = front
    if numbers[_WIDE] > 0:
        rear += 1 if record[SIDE_AT + 2] > 0 else -1
    return front, min(max(rear, 0), N_HEXES - 1)


@_compiled
def _blow(numbers: np.ndarray, striker: int, target: int) -> float:
    """The share of the target that one mean blow at full strength would kill."""
    punch = numbers[striker, _COUNT] * (numbers[striker, _MIN_DAMAGE] + numbers[striker, _MAX_DAMAGE]) / 2
    lead = numbers[striker, _ATTACK] - numbers[target, _DEFENCE]
    factor = 1 + min(0.05 * lead, 3.0) if lead > 0 else 1 + max(0.025 * lead, -0.7)
    health = (numbers[target, _COUNT] - 1) * numbers[target, _HIT_POINTS] + numbers[target, _TOP_HIT_POINTS]
    return punch * factor / max(health, 1.0)


@_compiled
def _melee_strength(numbers: np.ndarray, striker: int) -> float:
    return 0.5 if numbers[striker, _SHOTS] > 0 and not numbers[striker, _NO_MELEE_PENALTY] else 1.0


@_compiled
def _describe_alone(
    numbers: np.ndarray, ends: np.ndarray, living: np.ndarray, active: int, between: np.ndarray, stacks: np.ndarray
) -> None:
    """The features that need no blow to be weighed. Also fills the distances `between` [14, 14]."""
    worth = numbers[:, _COUNT] * numbers[:, _VALUE]
    shares = worth / max(worth.sum(), 1.0)
    lead = 0.0
    for i in living:
        lead += shares[i] if stacks[i, OWN] else -shares[i]
    for i in living:
        nearest: Any = float(_FURTHEST)
        for j in living:
            from_front = min(_DISTANCES[ends[0, i], ends[0, j]], _DISTANCES[ends[0, i], ends[1, j]])
            between[i, j] = min(from_front, _DISTANCES[ends[1, i], ends[0, j]], _DISTANCES[ends[1, i], ends[1, j]])
            if stacks[i, OWN] != stacks[j, OWN]:
                nearest = min(nearest, between[i, j])
        stacks[i, _SHARE] = 4 * shares[i]
        stacks[i, _ROOT_SHARE] = np.sqrt(shares[i])
        stacks[i, _NEAREST_FOE] = nearest / 10
        stacks[i, _LEAD] = 2 * lead
        stacks[i, _HAS_SHOTS] = numbers[i, _SHOTS] > 0
        stacks[i, _SHOOTS] = numbers[i, _SHOTS] > 0 and nearest != 1
        stacks[i, SPEED] = numbers[i, _PACE] / 10
        stacks[i, _IS_FASTER] = np.sign(numbers[i, _PACE] - numbers[active, _PACE])
        stacks[i, _PLACE] = numbers[i, _QUEUE] / 10
        stacks[i, _CAN_ANSWER] = min(numbers[i, _RETALIATIONS], 1)
        stacks[i, _AWAY] = between[i, active] / 10
        stacks[i, _IS_FAR] = between[i, active] > 10
        stacks[i, _IS_NEAR] = between[i, active] <= numbers[i, _PACE] + 1
        for trait in range(len(_TRAIT_NUMBERS)):
            stacks[i, _FIRST_TRAIT + trait] = numbers[i, _TRAIT_NUMBERS[trait]]


@_compiled
def _describe_blows(
    numbers: np.ndarray, living: np.ndarray, active: int, between: np.ndarray, stacks: np.ndarray
) -> None:
    for i in living:
        is_pinned_shooter = stacks[i, _HAS_SHOTS] and not stacks[i, _SHOOTS]
        repeats = 1.0 if is_pinned_shooter else 1.0 + numbers[i, _STRIKES_TWICE]
        for j in living:
            reaches = stacks[i, _SHOOTS] > 0 or between[i, j] <= numbers[i, _PACE] + 1
            if i == active:
                stacks[j, _IS_REACHED] = reaches
            if stacks[i, OWN] == stacks[j, OWN]:
                continue
            strength = _melee_strength(numbers, i)
            if stacks[i, _SHOOTS]:
                strength = 0.5 if between[i, j] > 10 else 1.0
            kills = min(_blow(numbers, i, j) * strength * repeats, 1.0)
            gain = 10 * kills * stacks[j, _SHARE] / 4
            stacks[i, _BEST_GAIN] = max(stacks[i, _BEST_GAIN], gain)
            stacks[j, _WORST_HARM] = max(stacks[j, _WORST_HARM], gain)
            if reaches:
                stacks[i, _BEST_AT_ONCE] = max(stacks[i, _BEST_AT_ONCE], gain)
                stacks[j, _THREAT] += gain / 2
            if i == active:
                stacks[j, _KILLED] = kills
                stacks[j, _GAIN] = gain
            if j == active:
                stacks[i, _HARM] = gain
    if numbers[active, _BLOCKS_RETALIATION] or stacks[active, _SHOOTS]:
        return
    for i in living:
        if not stacks[i, OWN] and numbers[i, _RETALIATIONS] > 0:
            kills = _blow(numbers, i, active) * _melee_strength(numbers, i) * (1 - stacks[i, _KILLED])
            stacks[i, _ANSWER] = 10 * min(kills, 1.0) * stacks[active, _SHARE] / 4


@_compiled
def _describe_ground(passable: np.ndarray, here: int, facing: int, ground: np.ndarray) -> None:
    cover = np.zeros(N_HEXES + 1, np.int64)
    for place in range(N_HEXES):
        blocks = int(passable[place] == 0) - int(place == here)
        if blocks:
            for direction in range(6):
                cover[_NEIGHBOURS[place, direction]] += blocks
    for place in range(N_HEXES):
        ground[place, 0] = GROUND_STEPS if place == here else 0
        ground[place, 1] = (place % COLUMNS - COLUMNS // 2) * facing * GROUND_STEPS // (COLUMNS - 1)
        ground[place, 2] = cover[place] * GROUND_STEPS // 3


@_compiled
def stack_features(records: np.ndarray, passable: np.ndarray) -> tuple[np.ndarray, ...]:
    """From the stacks' records [B, 20, 98] and which hexes are passable [B, 165].

    Returns stacks [B, 14, 33], each hex's stack or 14 [B, 165], the stacks' ends [B, 2, 14] and ground [B, 165, 3].
    """
    n_rows = len(records)
    stacks = np.zeros((n_rows, N_STACKS, STACK_FEATURES), np.float32)
    occupants = np.full((n_rows, N_HEXES), N_STACKS, np.uint8)
    ends = np.zeros((n_rows, 2, N_STACKS), np.uint8)
    ground = np.empty((n_rows, N_HEXES, N_GROUND), np.int8)
    numbers = np.empty((N_STACKS, len(_LIMITS)))
    sides = np.zeros(N_STACKS, np.int64)
    between = np.zeros((N_STACKS, N_STACKS))
    for row in range(n_rows):
        numbers[:] = 0
        active: Any = np.int64(0)  # as a plain 0, it would have numba compile all that it is passed to twice
        for i in range(N_STACKS):
            record = records[row, i // ARMY_SLOTS * SIDE_RECORDS + i % ARMY_SLOTS]
            sides[i] = record[SIDE_AT + 2] > 0
            if record[ID_AT] == 0:
                stacks[row, i, ALIVE] = 1
                ends[row, 0, i], ends[row, 1, i] = _read_stack(record, numbers[i])
                if numbers[i, _QUEUE] == 0:
                    active = i
        living: Any = np.flatnonzero(stacks[row, :, ALIVE])
        facing = 1 - 2 * sides[active]
        for i in living:
            stacks[row, i, ACTIVE] = i == active
            stacks[row, i, OWN] = sides[i] == sides[active]
            stacks[row, i, _COLUMN] = (ends[row, 0, i] % COLUMNS / (COLUMNS - 1) - 0.5) * facing
            occupants[row, ends[row, 0, i]] = i
            occupants[row, ends[row, 1, i]] = i
        _describe_alone(numbers, ends[row], living, active, between, stacks[row])
        _describe_blows(numbers, living, active, between, stacks[row])
        _describe_ground(passable[row], ends[row, 0, active], facing, ground[row])
    return stacks, occupants, ends, ground


@njit(cache=True, inline="always")
def _add_within(planes: np.ndarray, plane: int, distances: np.ndarray, reach: float, weight: float) -> None:
    for place in range(N_HEXES):
        planes[plane, place] += np.float32(weight) if distances[place] <= np.float32(reach) else np.float32(0)


@njit(cache=True, inline="always")
def _add_weighted(planes: np.ndarray, plane: int, pattern: np.ndarray, weight: float) -> None:
    for place in range(N_HEXES):
        planes[plane, place] += np.float32(weight) * pattern[place]


@_compiled
def _add_stack(stack: np.ndarray, distances: np.ndarray, active_reach: float, planes: np.ndarray) -> None:
    """Add what it means to each hex, at these distances [165], to planes [15, 165]."""
    share = stack[_SHARE] / 4
    reach = np.rint(10 * stack[SPEED]) + 1
    beside = np.empty(N_HEXES, np.float32)
    near = np.empty(N_HEXES, np.float32)
    for place in range(N_HEXES):
        beside[place] = distances[place] == 1
        near[place] = np.float32(1) / (np.float32(1) + distances[place])
    if stack[ACTIVE]:
        _add_weighted(planes, 12, near, 1)
        return
    if stack[OWN]:
        _add_within(planes, 2, distances, reach, 4 * share)
        _add_weighted(planes, 6, beside, 4 * stack[_HAS_SHOTS] * share)
        _add_weighted(planes, 11, near, 10 * share)
        return
    if stack[_SHOOTS]:
        _add_weighted(planes, 5, beside, stack[_BEST_GAIN])
        _add_weighted(planes, 10, near, 10 * share)
    else:
        _add_within(planes, 0, distances, reach, stack[_HARM])
        _add_within(planes, 1, distances, reach, 0.5)
        _add_within(planes, 3, distances, reach + 1, stack[_HARM])
        _add_within(planes, 4, distances, reach + 1, 0.5)
    _add_weighted(planes, 7, beside, stack[_HARM])
    _add_weighted(planes, 8, near, stack[_GAIN])
    _add_weighted(planes, 9, near, 10 * share)
    gain = stack[_GAIN]
    for place in range(N_HEXES):
        planes[13, place] = max(planes[13, place], gain if distances[place] <= active_reach else np.float32(0))
        planes[14, place] = min(planes[14, place], distances[place] / np.float32(10))


@_compiled
def hex_features(stacks: np.ndarray, occupants: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """[B, 165, 18], from what `stack_features` gives."""
    n_planes = HEX_FEATURES - N_GROUND
    field = np.empty((len(stacks), N_HEXES, HEX_FEATURES), np.float32)
    planes = np.empty((n_planes, N_HEXES), np.float32)
    distances = np.empty((N_STACKS, N_HEXES), np.float32)
    for row in range(len(stacks)):
        distances[:] = np.inf
        for origin in range(N_HEXES):
            i = occupants[row, origin]
            if i < N_STACKS:
                for place in range(N_HEXES):
                    distances[i, place] = min(distances[i, place], _DISTANCES[origin, place])
        planes[:] = 0
        planes[-1] = _FURTHEST / 10
        active_reach = np.rint(10 * stacks[row, stacks[row, :, ACTIVE].argmax(), SPEED]) + 1
        for i in range(N_STACKS):
            if stacks[row, i, ALIVE]:
                _add_stack(stacks[row, i], distances[i], active_reach, planes)
        for place in range(N_HEXES):
            for plane in range(n_planes):
                field[row, place, plane] = planes[plane, place]
            for plane in range(N_GROUND):
                field[row, place, n_planes + plane] = np.float32(ground[row, place, plane]) * _GROUND_STEP
    return field
