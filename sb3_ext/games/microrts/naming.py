"""µRTS's units and orders in words. Directions are those of the picture, which player 1 sees turned half round."""

from typing import Any

from sb3_ext.core.naming import Action, name_step
from sb3_ext.games.microrts.actions import ATTACK, NOOP, OFFSET, PRODUCE, PRODUCED_TYPE, REACH, UNIT_TYPES

_VERBS = ("wait", "move", "harvest", "return", "produce", "attack")
_DIRECTIONS = ("up", "right", "down", "left")


def name_unit(unit: Any) -> str:
    return f"{UNIT_TYPES[unit.getType().ID].lower()} {unit.getID()}"


def name_action(action: Action, side: int) -> str:
    options = [option or 0 for option in action]
    kind = options[0]
    if kind == NOOP:
        return _VERBS[kind]
    if kind == ATTACK:
        row, column = divmod(options[OFFSET], 2 * REACH + 1)
        sign = -1 if side else 1
        return f"attack {name_step(sign * (row - REACH), sign * (column - REACH))}"
    direction = _DIRECTIONS[(options[kind] + 2 * side) % 4]  # each kind's direction is the component of its number
    if kind == PRODUCE:
        return f"produce {UNIT_TYPES[options[PRODUCED_TYPE]].lower()} {direction}"
    return f"{_VERBS[kind]} {direction}"
