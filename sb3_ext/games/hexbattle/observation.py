"""vcmi-gym's observation, version 3. `sb3_ext/core/hexes.py` has its layout. It is the same for both sides."""

import numpy as np
from numba import njit

from sb3_ext.core import hexes
from sb3_ext.core.hexes import (
    ARMY_SLOTS,
    FIRST_HEX_VALUE,
    FIRST_ON_HEX,
    HEX_VALUES,
    ID_AT,
    MASK_AT,
    N_HEXES,
    N_KINDS,
    OCCUPANT_AT,
    PAIRS_AT,
    PASSABLE_AT,
    SIDE_AT,
    SIDE_RECORDS,
    STACK_VALUES,
    X_AT,
    Y_AT,
    X,
    Y,
)
from sb3_ext.core.unit_lists import ActingUnits
from sb3_ext.games.hexbattle.rules import queue_places
from sb3_ext.games.hexbattle.state import FAR, FREE, N_STACKS, Battle, Stack

_LIMITS = np.array(list(hexes.PAIR_LIMITS.values()), np.float64)


def _empty_field() -> np.ndarray:
    stacks, field = np.zeros((hexes.N_RECORDS, STACK_VALUES)), np.zeros((N_HEXES, HEX_VALUES))
    stacks[:, [ID_AT, Y_AT, X_AT, SIDE_AT]] = stacks[:, PAIRS_AT::2] = 1
    field[np.arange(N_HEXES), Y] = field[np.arange(N_HEXES), hexes.HEX_X_AT + X] = field[:, OCCUPANT_AT] = 1
    return np.concatenate([stacks.ravel(), field.ravel()], dtype=np.float32)


_ONES_OF_AN_EMPTY_FIELD = np.flatnonzero(_empty_field()).astype(np.uint16)
_ONES_OF_EMPTY_RECORDS = _ONES_OF_AN_EMPTY_FIELD[_ONES_OF_AN_EMPTY_FIELD < FIRST_HEX_VALUE]


@njit(cache=True)
def _record_of(index: int) -> int:
    return index // ARMY_SLOTS * SIDE_RECORDS + index % ARMY_SLOTS


@njit(cache=True)
def _write_stack(stack: Stack, record: int, place: int, values: np.ndarray) -> None:
    values[:] = 0
    values[ID_AT + 1 + record] = values[SIDE_AT + 1 + stack.side] = 1
    values[Y_AT + 1 + Y[stack.hex]] = values[X_AT + 1 + X[stack.hex]] = 1
    numbers = (stack.count, stack.attack, stack.defence, stack.shots, stack.min_damage, stack.max_damage)
    for pair, number in enumerate((*numbers, stack.hit_points, stack.top_hit_points, stack.speed)):
        values[PAIRS_AT + 2 * pair + 1] = min(number / _LIMITS[pair], 1)
    turn = (np.int64(stack.waited), place, 2 if stack.always_retaliates else stack.retaliations, np.int64(stack.wide))
    for pair, number in enumerate((*turn, np.int64(stack.value)), 9):
        values[PAIRS_AT + 2 * pair + 1] = min(number / _LIMITS[pair], 1)
    # Morale, luck and blinding stay zero.
    traits = (
        stack.flies,
        np.int8(0),
        max(stack.double_attack, stack.double_shot),
        stack.no_melee_penalty,
        stack.breath,
    )
    for pair, has_it in enumerate((*traits, stack.non_living, stack.blocks_retaliation), 16):
        values[PAIRS_AT + 2 * pair + 1] = has_it


@njit(cache=True)
def _write_stacks(battle: Battle, values: np.ndarray) -> None:
    places = queue_places(battle)
    for index in range(N_STACKS):
        if battle.stacks[index].count:
            first = STACK_VALUES * _record_of(index)
            _write_stack(battle.stacks[index], _record_of(index), places[index], values[first : first + STACK_VALUES])


@njit(cache=True)
def _write_hexes(battle: Battle, values: np.ndarray) -> None:
    for hex_id in range(N_HEXES):
        first, occupant = FIRST_HEX_VALUE + HEX_VALUES * hex_id, battle.occupants[hex_id]
        values[first + PASSABLE_AT] = occupant == FREE
        for kind in range(N_KINDS if occupant >= 0 or battle.steps[hex_id] != FAR else 0):
            values[first + MASK_AT + kind] = battle.mask[FIRST_ON_HEX + N_KINDS * hex_id + kind]
        if occupant >= 0:
            values[first + OCCUPANT_AT], values[first + OCCUPANT_AT + 1 + _record_of(occupant)] = 0, 1


@njit(cache=True)
def _write_mask(battle: Battle, side: int, mask: np.ndarray) -> bool:
    """Returns whether the side is next."""
    is_next = battle.active >= 0 and battle.stacks[battle.active].side == side
    for action in range(len(mask)):
        mask[action] = is_next & (battle.mask[action] > 0)
    return is_next


@njit(cache=True)
def _write_all(battles: np.ndarray, seats: np.ndarray, values: np.ndarray, masks: np.ndarray) -> None:
    for row, seat in enumerate(seats):
        battle = battles[seat // 2]
        own = values[row]
        for index in range(len(own)):  # a slice assignment is many times slower
            own[index] = 0
        for place in _ONES_OF_AN_EMPTY_FIELD:
            own[place] = 1
        _write_stacks(battle, own)
        _write_hexes(battle, own)
        _write_mask(battle, seat % 2, masks[row])


@njit(cache=True)
def _list_all(battles: np.ndarray, seats: np.ndarray) -> tuple[np.ndarray, ...]:
    records = np.zeros((len(seats), FIRST_HEX_VALUE), np.float32)
    passable = np.empty((len(seats), N_HEXES), np.float32)
    rows = np.empty(len(seats), np.int64)
    masks = np.empty((len(seats), hexes.N_ACTIONS), np.bool_)
    n_acting = 0
    for row, seat in enumerate(seats):
        battle = battles[seat // 2]
        for place in _ONES_OF_EMPTY_RECORDS:
            records[row, place] = 1
        _write_stacks(battle, records[row])
        for hex_id in range(N_HEXES):
            passable[row, hex_id] = battle.occupants[hex_id] == FREE
        if _write_mask(battle, seat % 2, masks[n_acting]):
            rows[n_acting] = row
            n_acting += 1
    return rows[:n_acting], masks[:n_acting], records, passable


def acting_units(battles: np.ndarray, seats: np.ndarray) -> ActingUnits:
    """In `RECORDS_VIEW`."""
    rows, masks, records, passable = _list_all(battles, seats)
    per_row = {"records": records.reshape(-1, hexes.N_RECORDS, STACK_VALUES), "passable": passable}
    return ActingUnits(len(seats), rows, np.zeros_like(rows), masks, per_row)


def observe(battles: np.ndarray, seats: np.ndarray) -> dict[str, np.ndarray]:
    """After a time-out, the side that was next keeps its mask."""
    values, masks = np.empty((len(seats), hexes.N_VALUES), np.float32), np.empty((len(seats), hexes.N_ACTIONS), bool)
    _write_all(battles, seats, values, masks)
    return {"obs": values, "mask": masks}
