"""The rules are the same on a board that is turned or mirrored."""

from dataclasses import replace

import numpy as np

from sb3_ext.core.symmetry import Symmetry, turns_of_a_square
from sb3_ext.games.lux.actions import MOVES, N_OPTIONS, RECEIVERS
from sb3_ext.games.lux.observation import N_PLANES, PLANES
from sb3_ext.games.lux.state import DX, DY

_STEPS = [(int(DX[direction]), int(DY[direction])) for direction in range(1, 5)]  # up, right, down, left
_UPWARD_PLANES = [index for index, name in enumerate(PLANES) if name.endswith("_up")]


def _moved(count: int, upward_places: list[int], directions: list[int]) -> list[int]:
    """Each place of an "up" is followed by those of the other three directions."""
    places = np.arange(count)
    for first in upward_places:
        places[first : first + len(directions)] = np.add(first, directions)
    return places.tolist()


def _filled_in(turn: Symmetry) -> Symmetry:
    directions = turn.directions(_STEPS)
    planes = _moved(N_PLANES, _UPWARD_PLANES, directions)
    return replace(turn, channels={"obs": planes}, options=_moved(N_OPTIONS, [MOVES + 1, RECEIVERS + 1], directions))


SYMMETRIES = tuple(map(_filled_in, turns_of_a_square()))
