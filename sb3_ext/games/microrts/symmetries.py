"""The mirror image along the diagonal.

The rules hold under every turn of the board. But each side sees its start at the top left, padding lies below and to
the right, and `details` gives places from that corner. Only this symmetry keeps all three as they are.
"""

from dataclasses import replace

import numpy as np

from sb3_ext.core.symmetry import Symmetry
from sb3_ext.games.microrts.actions import FIRST_OPTIONS, HARVEST, MOVE, NVEC, OFFSET, PRODUCE, REACH, RETURN, STEPS
from sb3_ext.games.microrts.details import BEARINGS, N_DETAILS, PLACE, RANK
from sb3_ext.games.microrts.more_details import HEADING, N_AFTER, N_BEFORE, NEARNESS, ROUTES
from sb3_ext.games.microrts.observation import N_PLANES

_OFFSETS = [(dy, dx) for dy in range(-REACH, REACH + 1) for dx in range(-REACH, REACH + 1)]


def symmetries_for(partial_observability: bool, has_details: bool, has_more_details: bool) -> tuple[Symmetry, ...]:
    mirror = Symmetry(transposes=True)
    directions = np.array(mirror.directions(STEPS))
    options = np.arange(sum(NVEC))
    for first in FIRST_OPTIONS[[MOVE, HARVEST, RETURN, PRODUCE]]:
        options[first : first + len(STEPS)] = first + directions
    options[FIRST_OPTIONS[OFFSET] :] = FIRST_OPTIONS[OFFSET] + mirror.directions(_OFFSETS)
    mirror = replace(mirror, options=options.tolist())
    if not has_details:
        return (mirror,)

    before = N_PLANES + 2 * partial_observability  # none of those has a direction
    details = before + N_BEFORE * has_more_details
    after = details + N_DETAILS
    planes = np.arange(after + N_AFTER * has_more_details)
    directed = list(range(details + BEARINGS, details + RANK, len(STEPS)))
    if has_more_details:
        directed += [before + HEADING, *range(after + ROUTES, after + NEARNESS, len(STEPS))]
    for first in directed:
        planes[first : first + len(STEPS)] = first + directions
    planes[[details + PLACE, details + PLACE + 1]] = details + PLACE + 1, details + PLACE
    return (replace(mirror, channels={"obs": planes.tolist()}),)
