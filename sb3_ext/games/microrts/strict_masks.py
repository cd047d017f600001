"""Masks without the orders that the engine would drop, because one under way has claimed their tile or their cost."""

import json
from typing import Any

import numpy as np
from numba import njit

from sb3_ext.games.microrts.actions import FIRST_OPTIONS, MOVE, NOOP, OFFSET, PRODUCE, PRODUCED_TYPE, STEPS
from sb3_ext.games.microrts.unit_rules import COST, unit_rules

_MOVES, _BIRTHPLACES, _PRODUCTS, _END = FIRST_OPTIONS[[MOVE, PRODUCE, PRODUCED_TYPE, OFFSET]].tolist()


@njit(cache=True)
def _forbid(mask: np.ndarray, claimed: np.ndarray, unspent: int, rules: np.ndarray) -> None:
    height, width, _ = mask.shape
    for tile in claimed:
        for direction, (dy, dx) in enumerate(STEPS):
            y = tile // width - dy
            x = tile % width - dx
            if 0 <= y < height and 0 <= x < width:
                mask[y, x, _MOVES + direction] = 0
                mask[y, x, _BIRTHPLACES + direction] = 0
    for y, x in np.ndindex(height, width):
        if not mask[y, x, NOOP]:
            continue
        options = mask[y, x]
        for kind in range(len(rules)):
            if rules[kind, COST] > unspent:
                options[_PRODUCTS + kind] = 0
        options[MOVE] = options[_MOVES : _MOVES + len(STEPS)].any()
        if not (options[_BIRTHPLACES:_PRODUCTS].any() and options[_PRODUCTS:_END].any()):
            options[PRODUCE] = 0
            options[_BIRTHPLACES:_END] = 0


def forbid_claimed(mask: np.ndarray, state: Any, side: int) -> None:
    """In the engine's own mask [H, W, 78] of that side."""
    claims = state.getResourceUsage()
    tiles = json.loads(bytes(claims.getPositionsUsed().toString().getBytes()))  # far quicker than a call for each
    unspent = int(state.getPlayer(side).getResources() - claims.getResourcesUsed(side))
    _forbid(mask, np.array(tiles, np.int64), unspent, unit_rules())
