"""Advantages and their scaling, as pure functions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch as th
from numba import njit

from sb3_ext.experience.ledger import NONE, Settled


class Trace(NamedTuple):
    """What became of D decisions, by their places."""

    rewards: np.ndarray  # [D]
    discounts: np.ndarray  # [D]
    successors: np.ndarray  # [D]
    is_settled: np.ndarray  # [D] False for one that is still open, or was dropped

    @classmethod
    def of(cls, n_decisions: int, settlements: Sequence[Settled]) -> "Trace":
        """From one settlement or more."""
        settled = Settled(*map(np.concatenate, zip(*settlements, strict=True)))
        trace = cls(
            np.zeros(n_decisions, settled.rewards.dtype),
            np.zeros(n_decisions, settled.discounts.dtype),
            np.full(n_decisions, NONE),
            np.zeros(n_decisions, bool),
        )
        trace.rewards[settled.places] = settled.rewards
        trace.discounts[settled.places] = settled.discounts
        trace.successors[settled.places] = settled.successors
        trace.is_settled[settled.places] = True
        return trace

    def advantages(self, values: np.ndarray, gae_lambda: float) -> np.ndarray:
        """[D]. One that is not settled counts as worth exactly its value, which its predecessors bootstrap from."""
        rewards = np.where(self.is_settled, self.rewards, values)
        return gae(rewards, self.discounts, values, self.successors, gae_lambda)


def gae(
    rewards: np.ndarray,
    discounts: np.ndarray,
    values: np.ndarray,
    successors: np.ndarray,
    gae_lambda: float,
) -> np.ndarray:
    """Advantages [D] (arXiv:1506.02438) of decisions in any interleaving of seats.

    rewards: [D] all that followed each decision until the seat's next, already discounted.
    discounts: [D] what the next decision is worth from there; zero where the episode ended.
    successors: [D] the index of that later decision, or -1 if its value is folded into the reward.
    """
    deltas = rewards + discounts * np.append(values, 0)[successors] - values
    decays = gae_lambda * discounts
    return _summed_backwards(deltas.astype(np.float64), decays.astype(np.float64), successors.astype(np.int64))


@njit(cache=True)
def _summed_backwards(deltas: np.ndarray, decays: np.ndarray, successors: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(deltas) + 1)  # index -1 reads the spare last entry
    for index in range(len(deltas) - 1, -1, -1):
        sums[index] = deltas[index] + decays[index] * sums[successors[index]]
    return sums[:-1].astype(np.float32)


def standardized(advantages: th.Tensor) -> th.Tensor:
    if len(advantages) < 2:
        return advantages
    std, mean = th.std_mean(advantages)
    return (advantages - mean).div_(std.item() + 1e-8 if std.is_cpu else std + 1e-8)
