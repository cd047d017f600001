"""Whether one player is the stronger, in as few games as will tell: Wald's sequential probability ratio test."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Verdict(NamedTuple):
    is_stronger: bool
    wins: int
    draws: int
    losses: int


@dataclass(frozen=True)
class SequentialTest:
    """Weighs a chance of one half to win a decisive game against a chance of one half plus `margin`.

    The bounds are 1 / alpha and beta, a little wider than Wald's. By Ville's inequality the error rates then hold
    exactly, however often the test looks and wherever it is cut off.

    :param alpha: the most that a player who is no stronger passes
    :param beta: the most that one who is stronger by the margin is refused before the games run out
    """

    margin: float
    alpha: float
    beta: float

    def log_ratio(self, wins: int, losses: int) -> float:
        return wins * math.log1p(2 * self.margin) + losses * math.log1p(-2 * self.margin)

    def judge(self, rounds: Iterable[Sequence[int]]) -> Verdict:
        """Takes rounds of outcomes (1, 0 or -1) until they tell. If they run out first, the player has not passed."""
        outcomes: list[int] = []
        log_ratio = 0.0
        for played in rounds:
            outcomes += played
            log_ratio = self.log_ratio(outcomes.count(1), outcomes.count(-1))
            if not math.log(self.beta) < log_ratio < -math.log(self.alpha):
                break
        return Verdict(log_ratio >= -math.log(self.alpha), outcomes.count(1), outcomes.count(0), outcomes.count(-1))
