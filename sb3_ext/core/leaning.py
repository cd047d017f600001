"""Drawing opponents, or maps, by the learner's recent results against them.

A score is the mean of those results: 1 for a win, 0.5 for a draw and 0 for a loss.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sb3_ext.util.errors import check_choice

UNIFORM = "uniform"
FIRST_SCORE = 0.5
_MEMORY = 0.9  # a score fades over about ten games, because the learner changes
_FLOOR = 0.01  # so that none is dropped for good

#: From scores to weights, as in prioritised fictitious self-play.
_RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    UNIFORM: np.ones_like,
    "hardest": lambda scores: (1 - scores) ** 2 + _FLOOR,
    "even": lambda scores: scores * (1 - scores) + _FLOOR,
}


def check_rule(setting: str, rule: str) -> str:
    check_choice(setting, rule, _RULES)
    return rule


def score_after(score: float, outcome: float) -> float:
    """:param outcome: the learner's: 1, 0 or -1, or the mean of those against several sides"""
    return _MEMORY * score + (1 - _MEMORY) * (outcome + 1) / 2


def chances(rule: str, scores: Sequence[float], shares: Sequence[float] | float = 1.0) -> np.ndarray:
    """Of drawing each one. At equal scores they are in proportion to the shares."""
    weights = _RULES[rule](np.array(scores, float)) * np.array(shares)
    return weights / weights.sum()


class Leaning:
    """Draws among names by their shares, weighted by a rule that has been through `check_rule`."""

    def __init__(self, shares: Mapping[str, float], rule: str) -> None:
        self.shares = dict(shares)
        self.rule = rule
        self.scores = dict.fromkeys(shares, FIRST_SCORE)

    def record(self, name: str, outcome: float) -> None:
        self.scores[name] = score_after(self.scores[name], outcome)

    def chances(self) -> np.ndarray:
        return chances(self.rule, list(self.scores.values()), list(self.shares.values()))

    def draw(self, rng: np.random.Generator) -> str:
        return list(self.shares)[rng.choice(len(self.shares), p=self.chances())]
