"""A quick copy of as much of some matches as an observation reads, from which it can be made later."""

import numpy as np
from numba import njit

from sb3_ext.games.lux import observation
from sb3_ext.games.lux.board import borrowing
from sb3_ext.games.lux.state import MATCH, MAX_MAP_SIZE, MAX_QUEUE


def _offset(record: np.dtype, field: str) -> int:
    return record.fields[field][1]  # type: ignore[index]


# In bytes. Most of a match is left out: rows beyond the map, scratch space, fields, and all but the head of each queue.
_HEAD_SIZE = _offset(MATCH, "rubble")
_SEEN_BOARDS = ("rubble", "lichen", "ice", "ore", "strain", "factory_at", "robot_at")
_BOARDS = tuple((_offset(MATCH, name), MATCH[name].itemsize // MAX_MAP_SIZE) for name in _SEEN_BOARDS)  # start, row
_FACTORIES_AT = _offset(MATCH, "factories")
_FACTORY_SIZE = MATCH["factories"].base.itemsize
_FACTORY_KEPT = _offset(MATCH["factories"].base, "field")
_ROBOTS_AT = _offset(MATCH, "robots")
_ROBOT_SIZE = MATCH["robots"].base.itemsize
_ROBOT_KEPT = _offset(MATCH["robots"].base, "queue") + MATCH["robots"].base["queue"].itemsize // MAX_QUEUE


@njit(cache=True)
def _spans(matches: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[spans, 3]: the place among the chosen matches, the first byte in that match, and the length."""
    spans = []
    for place, index in enumerate(chosen):
        spans.append((place, 0, _HEAD_SIZE))
        for start, row_size in _BOARDS:
            spans.append((place, start, matches[index].rules.map_size * row_size))
        for factory in range(matches[index].n_factories):
            spans.append((place, _FACTORIES_AT + factory * _FACTORY_SIZE, _FACTORY_KEPT))
        for robot in range(matches[index].n_robots):
            spans.append((place, _ROBOTS_AT + robot * _ROBOT_SIZE, _ROBOT_KEPT))
    return np.array(spans)


@borrowing
def _copy_spans(records: np.ndarray, chosen: np.ndarray, spans: np.ndarray, kept: np.ndarray) -> None:
    end = 0
    for span in range(len(spans)):
        source = records[chosen[spans[span, 0]], spans[span, 1] :]
        target = kept[end:]
        for byte in range(spans[span, 2]):  # a slice assignment is many times slower
            target[byte] = source[byte]
        end += spans[span, 2]


def _as_bytes(matches: np.ndarray) -> np.ndarray:
    return matches.view(np.uint8).reshape(len(matches), -1)


class Positions:
    """Of the matches in which these seats [B] sit."""

    def __init__(self, matches: np.ndarray, seats: np.ndarray) -> None:
        self._seats = seats.copy()
        self._chosen = np.flatnonzero(np.bincount(seats // 2))
        self._spans = _spans(matches, self._chosen)
        self._kept = np.empty(self._spans[:, 2].sum(), np.uint8)
        _copy_spans(_as_bytes(matches), self._chosen, self._spans, self._kept)

    def observe(self) -> dict[str, np.ndarray]:
        matches = np.zeros(len(self._chosen), MATCH)
        records = _as_bytes(matches)
        end = 0
        for place, start, length in self._spans.tolist():
            records[place, start : start + length] = self._kept[end : end + length]
            end += length
        return observation.observe(matches, 2 * np.searchsorted(self._chosen, self._seats // 2) + self._seats % 2)
