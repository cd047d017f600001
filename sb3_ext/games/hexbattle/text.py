"""A battle as text, for a terminal."""

from string import ascii_lowercase

import numpy as np

from sb3_ext.core.hexes import COLUMNS, MOVE, N_HEXES, ROWS
from sb3_ext.games.hexbattle.naming import HEX_NAMES, SIDE_NAMES, describe_stack, initials
from sb3_ext.games.hexbattle.state import BLOCKED, FREE, Battle, legal_by_hex, living_stacks

_HEX_WIDTH = 4
_LEGEND = "Your stacks are in capitals. ### is an obstacle, and + a hex that the stack to move can reach."


def _mark(battle: Battle, index: int, side: int) -> str:
    stack = battle["stacks"][index]
    letters = initials(stack["kind"])
    return letters.upper() if stack["side"] == side else letters.lower()


def _field(battle: Battle, side: int) -> list[str]:
    occupants = battle["occupants"][:N_HEXES]
    marks = np.where(legal_by_hex(battle)[:, MOVE], "+", ".").astype(object)
    marks[occupants == BLOCKED] = "###"
    for hex_id in np.flatnonzero(occupants > FREE):
        marks[hex_id] = _mark(battle, occupants[hex_id], side)
    lines = ["    " + "".join(letter.center(_HEX_WIDTH) for letter in ascii_lowercase[:COLUMNS])]
    for row, hexes in enumerate(marks.reshape(ROWS, COLUMNS)):
        indent = "" if row % 2 else "  "  # half a hex
        lines.append(f"{row + 1:2} {indent}{''.join(mark.center(_HEX_WIDTH) for mark in hexes)}")
    return lines


def _roster(battle: Battle, owner: int, side: int) -> list[str]:
    stacks = battle["stacks"]
    lines = [f"{SIDE_NAMES[owner]}{' (you)' if owner == side else ''}"]
    for index in living_stacks(battle, owner):
        arrow = ">" if index == battle["active"] else " "
        place = HEX_NAMES[stacks["hex"][index]]
        lines.append(f"{arrow} {_mark(battle, index, side)} {place:3} {describe_stack(battle, index)}")
    return lines


def battle_text(battle: Battle, side: int) -> str:
    """For the person who plays that side."""
    rosters = [line for owner in range(2) for line in _roster(battle, owner, side)]
    return "\n".join(line.rstrip() for line in (f"Round {battle['round']}", *_field(battle, side), _LEGEND, *rosters))
