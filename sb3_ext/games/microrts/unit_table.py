"""The units of many states, as one table, read from the engine's own JSON.

One call for a state is far cheaper than ten for each unit, and compiled code reads the text far faster than `json`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from sb3_ext.games.microrts import java
from sb3_ext.games.microrts.actions import UNIT_TYPES

# A unit's columns. Those from ORDER to PRODUCT are 0 for an idle one.
PLAYER, TYPE, Y, X, HEALTH, ORDER, ISSUED, DIRECTION, GOAL_Y, GOAL_X, PRODUCT, CARGO, _ID, _N_COLUMNS = range(14)
_UNUSED = -1
_SHORTEST_UNIT = 60  # in characters
_QUOTE, _MINUS, _ZERO, _NINE, _LIST_OPENS, _OPENS, _CLOSES = b'"-09[{}'


class UnitTable(NamedTuple):
    """Of B states with U units in all."""

    units: np.ndarray  # [U, columns]
    bounds: np.ndarray  # [B + 1] where each state's units begin
    resources: np.ndarray  # [B, 2] of each player


def _code(word: str) -> int:
    """A word's last eight letters as a number, as `_read_word` gives it."""
    return int.from_bytes(word.encode()[-8:], "big")


_TYPE_CODES = np.array([_code(name) for name in UNIT_TYPES])
_PLAYERS, _UNITS, _ACTIONS, _RESOURCES, _ID_KEY = map(_code, ("players", "units", "actions", "resources", "ID"))
# Each row holds a key, and the column that its value goes to.
_OF_A_UNIT = np.array(
    [(_code(key), column) for key, column in {"type": TYPE, "player": PLAYER, "x": X, "y": Y}.items()]
    + [(_code("hitpoints"), HEALTH), (_RESOURCES, CARGO), (_ID_KEY, _ID)]
)
_OF_AN_ORDER = np.array(
    [(_code(key), column) for key, column in {"time": ISSUED, "type": ORDER, "x": GOAL_X, "y": GOAL_Y}.items()]
    + [(_code("parameter"), DIRECTION), (_code("unitType"), PRODUCT)]
)


@njit(cache=True, inline="always")
def _read_word(text: np.ndarray, at: int) -> tuple[int, int]:
    """From an opening quote. Returns the word's code, and the place after its closing quote."""
    code = 0
    at += 1
    while text[at] != _QUOTE:
        code = code << 8 | text[at]
        at += 1
    return code, at + 1


@njit(cache=True, inline="always")
def _read_value(text: np.ndarray, at: int) -> tuple[int, int]:
    """A whole number, or the number of a type of unit, and the place after it. Anything else is 0."""
    value = 0
    if text[at] == _QUOTE:
        code, at = _read_word(text, at)
        for kind in range(len(_TYPE_CODES)):
            if _TYPE_CODES[kind] == code:
                value = kind
        return value, at
    sign = 1
    if text[at] == _MINUS:
        sign = -1
        at += 1
    while _ZERO <= text[at] <= _NINE:
        value = 10 * value + text[at] - _ZERO
        at += 1
    return sign * value, at


@njit(cache=True, inline="always")
def _column_of(key: int, columns: np.ndarray) -> int:
    found = _UNUSED
    for row in range(len(columns)):
        if columns[row, 0] == key:
            found = columns[row, 1]
    return found


@njit(cache=True)
def _parse(text: np.ndarray, n_states: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    units = np.zeros((len(text) // _SHORTEST_UNIT + 1, _N_COLUMNS), np.int64)
    bounds = np.zeros(n_states + 1, np.int64)
    resources = np.zeros((n_states, 2), np.int64)
    at = depth = state = n_units = section = 0
    subject = _UNUSED  # the player or the unit that the keys now describe
    while at < len(text):
        letter = text[at]
        if letter != _QUOTE:
            at += 1
            if letter == _OPENS:
                depth += 1
                if section == _UNITS:
                    subject = n_units
                    n_units += 1
            elif letter == _CLOSES:
                depth -= 1
                if depth == 0:
                    state += 1
                    bounds[state] = n_units
                    section = 0
            continue
        key, at = _read_word(text, at)
        value, at = _read_value(text, at + 1)
        if text[at] == _LIST_OPENS:
            section = key
        elif section == _PLAYERS:
            if key == _ID_KEY:
                subject = value
            elif key == _RESOURCES and 0 <= subject < 2:
                resources[state, subject] = value
        elif section == _ACTIONS and key == _ID_KEY:
            subject = _UNUSED  # in fog, an order's unit may be out of sight
            for unit in range(bounds[state], n_units):
                if units[unit, _ID] == value:
                    subject = unit
        elif section in (_UNITS, _ACTIONS):
            column = _column_of(key, _OF_A_UNIT) if section == _UNITS else _column_of(key, _OF_AN_ORDER)
            if column != _UNUSED and subject != _UNUSED:
                units[subject, column] = value
    return units[:n_units], bounds, resources


def read_units(states: Sequence[Any]) -> UnitTable:
    writer = java.java_class("java.io.StringWriter")()
    for state in states:
        state.toJSON(writer)
    text = np.frombuffer(bytes(writer.toString().getBytes()), np.uint8)
    return UnitTable(*_parse(text, len(states)))
