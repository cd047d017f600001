"""The best target under a linear policy. For a few units, torch's calls would cost far more than their sums."""

import numpy as np
from numba import njit


@njit(cache=True)
def choose_best_targets(
    choices: np.ndarray,
    legal: np.ndarray,
    priors: np.ndarray,
    targets: np.ndarray,
    kinds: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
) -> bool:
    """Fill choices [N, 1]. Each unit uses its owner's [N] weights [P, n_kinds, F] on its targets [N, K, F].

    Returns False if it gave up at a kind or a score that is out of bounds.
    """
    for unit, owner in enumerate(owners):
        best = -np.inf
        for target in range(legal.shape[1]):
            if not legal[unit, target]:
                continue
            kind = kinds[unit, target]
            if kind >= weights.shape[1]:
                return False
            score = np.float32(0)
            for feature in range(weights.shape[2]):
                score += weights[owner, kind, feature] * targets[unit, target, feature]
            score += priors[unit, target]
            if not np.isfinite(score):
                return False
            if score > best:
                best = score
                choices[unit, 0] = target
    return True
