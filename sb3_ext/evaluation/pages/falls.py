"""The decisions after which an agent's value fell most; or, if it has none, its own figures."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

_MOST_MARKS = 5
_STRETCHES = 40  # no two marks are closer than one such part of the match, or one setback would take them all


def _marked(frames: Iterable[int], n_frames: int) -> list[int]:
    """The first of them that lie far enough apart."""
    marks: list[int] = []
    for frame in frames:
        if all(abs(frame - other) > n_frames // _STRETCHES for other in marks):
            marks.append(frame)
    return marks[:_MOST_MARKS]


class Falls:
    """A value that is collected as rewards has not fallen, so those are taken off it. A team's fall is its mean."""

    def __init__(self, n_seats: int) -> None:
        self._expected = np.full(n_seats, np.nan)  # what is left of each seat's latest value
        self._frames = np.zeros(n_seats, np.int64)  # in which it had that value
        self._by_frame: dict[int, float] = defaultdict(float)

    def add_rewards(self, rewards: np.ndarray) -> None:
        self._expected -= rewards

    def add_values(self, frame: int, values: np.ndarray) -> None:
        """:param values: [seats] NaN for a seat that has none now"""
        falls = (self._expected - values) / len(values)
        for seat in np.flatnonzero(np.isfinite(falls)):
            self._by_frame[int(self._frames[seat])] += float(falls[seat])
        has_value = np.isfinite(values)
        self._expected[has_value] = values[has_value]
        self._frames[has_value] = frame

    def largest(self, n_frames: int) -> list[tuple[int, float]]:
        """Frames with their falls, the largest first."""
        falls = {frame: fall for frame, fall in self._by_frame.items() if fall > 0}
        frames = sorted(falls, key=lambda frame: falls[frame], reverse=True)
        return [(frame, falls[frame]) for frame in _marked(frames, n_frames)]


def sharpest_drops(lines: Mapping[str, Sequence[float | None]], n_frames: int) -> list[tuple[int, float, str]]:
    """Frames with their drops and the lines' names. Lines differ in their units, so a drop counts by its line's range.

    :param lines: a figure or None for each frame
    """
    drops = []
    for name, figures in lines.items():
        known = {frame: figure for frame, figure in enumerate(figures) if figure is not None}
        extent = max(known.values(), default=0) - min(known.values(), default=0)
        for frame, following in pairwise(known):
            if (drop := known[frame] - known[following]) > 0:
                drops.append((drop / extent, frame, drop, name))
    by_frame: dict[int, tuple[int, float, str]] = {}
    for _, frame, drop, name in sorted(drops, key=lambda each: each[0], reverse=True):
        by_frame.setdefault(frame, (frame, drop, name))
    return [by_frame[frame] for frame in _marked(by_frame, n_frames)]
