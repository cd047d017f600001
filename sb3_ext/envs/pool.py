"""The self-play pool: recent snapshots of the learner, a few of them in play at a time."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from sb3_ext.core import leaning
from sb3_ext.envs.opponents import Learner, Opponent
from sb3_ext.util.errors import as_count

_MOST_SNAPSHOTS = 1_000_000


@dataclass(eq=False)
class Snapshot:
    opponent: Opponent
    step: int
    learner_score: float = leaning.FIRST_SCORE
    outcomes: list[float] | None = None  # listed too, where the score that counts is kept in another process

    def record(self, outcome: float) -> None:
        if self.outcomes is not None:
            self.outcomes.append(outcome)
        self.learner_score = leaning.score_after(self.learner_score, outcome)


class Pool:
    """Intervals are in learner steps.

    :param window: how many of the latest snapshots are kept
    :param swap_interval: how often those in play are drawn anew; a match keeps its opponent to its end
    :param active: how many are in play at once. Each costs one batched network call a tick.
    :param sampling: "uniform"; "hardest" favours those that beat the learner, and "even" those that are its match
    """

    def __init__(
        self,
        snapshot_interval: int = 100_000,
        window: int = 10,
        swap_interval: int = 50_000,
        active: int = 2,
        sampling: str = leaning.UNIFORM,
    ) -> None:
        self.sampling = leaning.check_rule("pool sampling", sampling)
        self.snapshot_interval = as_count("snapshot_interval", snapshot_interval)
        self.swap_interval = as_count("swap_interval", swap_interval)
        self.active = as_count("active", active, 1, _MOST_SNAPSHOTS)
        self.snapshots: deque[Snapshot] = deque(maxlen=as_count("window", window, 1, _MOST_SNAPSHOTS))
        self.in_play: list[Snapshot] = []
        self._swapped_at = 0

    def update(self, learner: Learner, step: int, rng: np.random.Generator) -> None:
        """Take a snapshot and swap, where they are due. Either is due at once if the step count has restarted."""
        if not self.snapshots or self.snapshots[-1].step // self.snapshot_interval != step // self.snapshot_interval:
            self.snapshots.append(Snapshot(learner.snapshot(), step))
        if not self.in_play or self._swapped_at // self.swap_interval != step // self.swap_interval:
            chosen = rng.choice(len(self.snapshots), self.active, p=self.chances())
            self.in_play = [self.snapshots[index] for index in chosen]
            self._swapped_at = step

    def state(self) -> tuple[list[Snapshot], list[Snapshot], int]:
        return list(self.snapshots), self.in_play, self._swapped_at

    def restore(self, state: tuple[list[Snapshot], list[Snapshot], int]) -> None:
        snapshots, self.in_play, self._swapped_at = state
        self.snapshots = deque(snapshots, self.snapshots.maxlen)

    def chances(self) -> np.ndarray:
        return leaning.chances(self.sampling, [snapshot.learner_score for snapshot in self.snapshots])

    def draw(self, rng: np.random.Generator) -> Snapshot | None:
        return self.in_play[rng.integers(len(self.in_play))] if self.in_play else None
