"""The self-play pool: recent snapshots of the learner, a few of them in play at a time."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from sb3_ext.envs.opponents import Learner, Opponent
from sb3_ext.util.errors import as_count, check_choice

_MEMORY = 0.9  # a snapshot's record fades over about ten games, because the learner changes
_MOST_SNAPSHOTS = 1_000_000


@dataclass(eq=False)
class Snapshot:
    opponent: Opponent
    step: int
    learner_score: float = 0.5  # recent results against it: 1 a win, 0.5 a draw
    outcomes: list[int] | None = None  # listed too, where the score that counts is kept in another process

    def record(self, outcome: int) -> None:
        if self.outcomes is not None:
            self.outcomes.append(outcome)
        self.learner_score = _MEMORY * self.learner_score + (1 - _MEMORY) * (outcome + 1) / 2


class Pool:
    """Intervals are in learner steps.

    :param window: how many of the latest snapshots are kept
    :param swap_interval: how often those in play are drawn anew; a match keeps its opponent to its end
    :param active: how many are in play at once. Each costs one batched network call a tick.
    :param sampling: "uniform", or "hardest", which favours those that beat the learner
    """

    def __init__(
        self,
        snapshot_interval: int = 100_000,
        window: int = 10,
        swap_interval: int = 50_000,
        active: int = 2,
        sampling: str = "uniform",
    ) -> None:
        check_choice("pool sampling", sampling, ("uniform", "hardest"))
        self.snapshot_interval = as_count("snapshot_interval", snapshot_interval)
        self.swap_interval = as_count("swap_interval", swap_interval)
        self.active, self.sampling = as_count("active", active, 1, _MOST_SNAPSHOTS), sampling
        self.snapshots: deque[Snapshot] = deque(maxlen=as_count("window", window, 1, _MOST_SNAPSHOTS))
        self.in_play: list[Snapshot] = []
        self._swapped_at = 0

    def update(self, learner: Learner, step: int, rng: np.random.Generator) -> None:
        """Take a snapshot and swap, where they are due. Either is due at once if the step count has restarted."""
        if not self.snapshots or self.snapshots[-1].step // self.snapshot_interval != step // self.snapshot_interval:
            self.snapshots.append(Snapshot(learner.snapshot(), step))
        if not self.in_play or self._swapped_at // self.swap_interval != step // self.swap_interval:
            chosen = rng.choice(len(self.snapshots), self.active, p=self.chances())
            self.in_play, self._swapped_at = [self.snapshots[index] for index in chosen], step

    def state(self) -> tuple[list[Snapshot], list[Snapshot], int]:
        return list(self.snapshots), self.in_play, self._swapped_at

    def restore(self, state: tuple[list[Snapshot], list[Snapshot], int]) -> None:
        snapshots, self.in_play, self._swapped_at = state
        self.snapshots = deque(snapshots, self.snapshots.maxlen)

    def chances(self) -> np.ndarray:
        losses = np.array([1 - snapshot.learner_score for snapshot in self.snapshots])
        # Prioritised fictitious self-play's weights, with a floor so that none is dropped for good.
        weights = losses**2 + 0.01 if self.sampling == "hardest" else np.ones_like(losses)
        return weights / weights.sum()

    def draw(self, rng: np.random.Generator) -> Snapshot | None:
        return self.in_play[rng.integers(len(self.in_play))] if self.in_play else None
