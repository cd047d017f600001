"""The decisions after which an agent's value fell most."""

from collections import defaultdict

import numpy as np

_MOST_MARKS = 5
_STRETCHES = 40  # no two marks are closer than one such part of the match, or one setback would take them all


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
        marks: list[tuple[int, float]] = []
        for frame, fall in sorted(self._by_frame.items(), key=lambda pair: pair[1], reverse=True):
            if fall > 0 and all(abs(frame - other) > n_frames // _STRETCHES for other, _ in marks):
                marks.append((frame, fall))
        return marks[:_MOST_MARKS]
