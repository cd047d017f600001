"""Advantages and their scaling, as pure functions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch as th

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
    advantages = [0.0] * (len(rewards) + 1)  # index -1 reads the spare last entry
    deltas = (rewards + discounts * np.append(values, 0)[successors] - values).tolist()
    decays = (gae_lambda * discounts).tolist()
    following = successors.tolist()
    for index in reversed(range(len(rewards))):
        advantages[index] = deltas[index] + decays[index] * advantages[following[index]]
    return np.array(advantages[:-1], np.float32)


def standardized(advantages: th.Tensor) -> th.Tensor:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8) if len(advantages) > 1 else advantages
