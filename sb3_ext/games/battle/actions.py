"""The engine's 21 actions, as steps (dy, dx)."""

import numpy as np

_MOVES = [(dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if abs(dy) + abs(dx) <= 2]
_ATTACKS = [(dy, dx) for dy in range(-1, 2) for dx in range(-1, 2) if dy or dx]
N_MOVES = len(_MOVES)
N_ACTIONS = len(_MOVES) + len(_ATTACKS)
STAY = _MOVES.index((0, 0))
STEPS = np.array(_MOVES + _ATTACKS)  # [21, 2]
#: [21] The same action with left and right exchanged. Side 1 sees, and acts in, a mirror.
MIRRORED = np.array(
    [_MOVES.index((dy, -dx)) for dy, dx in _MOVES] + [N_MOVES + _ATTACKS.index((dy, -dx)) for dy, dx in _ATTACKS]
)
