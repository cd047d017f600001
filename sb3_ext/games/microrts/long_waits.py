"""Sparing a unit that waits in peace from being asked on every tick, which is most of a side's decisions."""

import numpy as np
from numba import njit

from sb3_ext.games.microrts.actions import NOOP

_ENEMY_PLANE = 12
_NEAR = 4  # steps; nearer than this, a fight can turn on a single tick


@njit(cache=True)
def _is_near_an_enemy(planes: np.ndarray, y: int, x: int) -> bool:
    height, width, _ = planes.shape
    for other_y in range(max(y - _NEAR, 0), min(y + _NEAR + 1, height)):
        reach = _NEAR - abs(other_y - y)
        for other_x in range(max(x - reach, 0), min(x + reach + 1, width)):
            if planes[other_y, other_x, _ENEMY_PLANE]:
                return True
    return False


@njit(cache=True)
def _begin(
    ends: np.ndarray,
    options: np.ndarray,
    planes: np.ndarray,
    mask: np.ndarray,
    actions: np.ndarray,
    time: int,
    end: int,
) -> bool:
    has_begun = False
    for y, x in np.ndindex(ends.shape):
        if ends[y, x] > time:
            actions[y, x, 0] = NOOP
        elif mask[y, x, NOOP] and actions[y, x, 0] == NOOP and not _is_near_an_enemy(planes, y, x):
            ends[y, x] = end
            options[y, x] = mask[y, x]
            has_begun = True
    return has_begun


@njit(cache=True)
def _hide(ends: np.ndarray, options: np.ndarray, mask: np.ndarray, time: int) -> None:
    for y, x in np.ndindex(ends.shape):
        if ends[y, x] <= time:
            continue
        if np.array_equal(options[y, x], mask[y, x]):
            mask[y, x] = 0
        else:
            ends[y, x] = 0


class LongWaits:
    """Of one game. A wait lasts `ticks`, or until the unit's legal options change.

    It works on the three arrays [2, H, W, ...] that a match shares with the engine.
    """

    def __init__(self, ticks: int, planes: np.ndarray, masks: np.ndarray, actions: np.ndarray) -> None:
        self._ticks = ticks
        self._planes = planes
        self._masks = masks
        self._actions = actions
        self._ends = np.zeros(masks.shape[:3], np.int64)
        self._options = np.zeros(masks.shape, np.uint8)  # as they were when the wait began
        self._times_of_ends: set[int] = set()

    def begin(self, side: int, time: int) -> None:
        """Before the side's actions are issued. Those of units that are waiting already become no-ops."""
        end = time + self._ticks
        shared = self._planes[side], self._masks[side], self._actions[side]
        if _begin(self._ends[side], self._options[side], *shared, time, end):
            self._times_of_ends.add(end)

    def hide(self, side: int, time: int) -> None:
        """Take the units that are still waiting out of the mask that the engine has just written."""
        _hide(self._ends[side], self._options[side], self._masks[side], time)

    def may_end_at(self, time: int) -> bool:
        return time in self._times_of_ends
