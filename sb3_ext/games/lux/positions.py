"""A quick copy of as much of some matches as an observation reads, from which it can be made later."""

import numpy as np
from numba import njit

from sb3_ext.games.lux import observation
from sb3_ext.games.lux.state import MATCH


def _offset(record: np.dtype, field: str) -> int:
    return record.fields[field][1]  # type: ignore[index]


# In bytes. The scratch marks, each factory's field and the unused robots are most of a match, and are left out.
_BOARDS_END = _offset(MATCH, "stamp")
_FACTORIES_AT = _offset(MATCH, "factories")
_FACTORY_SIZE = MATCH["factories"].base.itemsize
_FACTORY_KEPT = _offset(MATCH["factories"].base, "field")
_ROBOTS_AT = _offset(MATCH, "robots")
_ROBOT_SIZE = MATCH["robots"].base.itemsize


@njit(cache=True)
def _spans(matches: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[spans, 3]: the place among the chosen matches, the first byte in that match, and the length."""
    spans = []
    for place, index in enumerate(chosen):
        spans.append((place, 0, _BOARDS_END))
        for factory in range(matches[index].n_factories):
            spans.append((place, _FACTORIES_AT + factory * _FACTORY_SIZE, _FACTORY_KEPT))
        spans.append((place, _ROBOTS_AT, matches[index].n_robots * _ROBOT_SIZE))
    return np.array(spans)


@njit(cache=True)
def _joined(records: np.ndarray, chosen: np.ndarray, spans: np.ndarray) -> np.ndarray:
    kept = np.empty(spans[:, 2].sum(), np.uint8)
    end = 0
    for place, start, length in spans:
        source = records[chosen[place], start : start + length]
        target = kept[end : end + length]
        for byte in range(length):  # a slice assignment is many times slower
            target[byte] = source[byte]
        end += length
    return kept


def _as_bytes(matches: np.ndarray) -> np.ndarray:
    return matches.view(np.uint8).reshape(len(matches), -1)


class Positions:
    """Of the matches in which these seats [B] sit."""

    def __init__(self, matches: np.ndarray, seats: np.ndarray) -> None:
        self._seats = seats.copy()
        self._chosen = np.flatnonzero(np.bincount(seats // 2))
        self._spans = _spans(matches, self._chosen)
        self._kept = _joined(_as_bytes(matches), self._chosen, self._spans)

    def observe(self) -> dict[str, np.ndarray]:
        matches = np.zeros(len(self._chosen), MATCH)
        records = _as_bytes(matches)
        end = 0
        for place, start, length in self._spans.tolist():
            records[place, start : start + length] = self._kept[end : end + length]
            end += length
        return observation.observe(matches, 2 * np.searchsorted(self._chosen, self._seats // 2) + self._seats % 2)
