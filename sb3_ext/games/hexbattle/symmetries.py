"""The field upside down. It has an odd number of rows, so each row meets one that is shifted as it is."""

import numpy as np

from sb3_ext.core import hexes
from sb3_ext.core.hexes import FIRST_HEX_VALUE, FIRST_ON_HEX, HEX_VALUES, MASK_AT, N_KINDS, ROWS, STACK_VALUES, Y_AT
from sb3_ext.core.symmetry import Symmetry

FLIPPED_HEXES = (ROWS - 1 - hexes.Y) * hexes.COLUMNS + hexes.X  # [165]
# Strikes come in groups of three, from the top to the bottom on the right, and back up on the left.
_FLIPPED_KINDS = np.array([2, 1, 0, 5, 4, 3, 8, 7, 6, 11, 10, 9, hexes.MOVE, hexes.SHOOT])


def _upside_down() -> Symmetry:
    rows = np.arange(ROWS)[::-1]
    in_stack = np.arange(STACK_VALUES)
    in_stack[Y_AT + 1 : Y_AT + 1 + ROWS] = Y_AT + 1 + rows
    in_hex = np.arange(HEX_VALUES)
    in_hex[:ROWS] = rows
    in_hex[MASK_AT : MASK_AT + N_KINDS] = MASK_AT + _FLIPPED_KINDS
    stacks = STACK_VALUES * np.arange(hexes.N_RECORDS)[:, None] + in_stack
    field = FIRST_HEX_VALUE + HEX_VALUES * FLIPPED_HEXES[:, None] + in_hex
    on_hexes = FIRST_ON_HEX + N_KINDS * FLIPPED_HEXES[:, None] + _FLIPPED_KINDS
    values = [*stacks.ravel().tolist(), *field.ravel().tolist()]
    return Symmetry(boards=(), channels={"obs": values}, options=[*range(FIRST_ON_HEX), *on_hexes.ravel().tolist()])


SYMMETRIES = (_upside_down(),)
