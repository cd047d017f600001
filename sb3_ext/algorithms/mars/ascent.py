"""From the returns of antithetic pairs to a step (arXiv:1803.07055)."""

from collections.abc import Sequence

import numpy as np


def direction_weights(returns: np.ndarray, opponents: Sequence[str], n_top: int | None) -> np.ndarray:
    """How much of each direction [n] goes into a step, from its two members' returns [n, 2].

    A pair's difference is divided by the root mean square of those against the same opponent, so that each opponent
    counts by its share of the directions, whatever the scale of its returns. A pair with a NaN is left out.

    :param n_top: keep only so many: those whose better member stands highest among its opponent's members
    """
    differences = np.zeros(len(returns))
    standings = np.full(len(returns), -np.inf)
    has_result = ~np.isnan(returns).any(axis=1)
    for opponent in set(opponents):
        rows = has_result & (np.array(opponents) == opponent)
        group = returns[rows]
        gaps = group[:, 0] - group[:, 1]
        if gaps.any():
            differences[rows] = gaps / np.sqrt(np.mean(gaps**2))
            standings[rows] = (group.max(axis=1) - group.mean()) / group.std()
    n_kept = min(n_top or len(returns), len(returns))
    differences[np.argsort(-standings, kind="stable")[n_kept:]] = 0
    return differences / n_kept
