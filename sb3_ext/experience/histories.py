"""The replay buffer of a search: histories of moves, linked through one ring, and the targets that they give."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sb3_ext.core.packing import Packed
from sb3_ext.core.preprocessing import Observation
from sb3_ext.experience.ledger import NONE
from sb3_ext.experience.replay_buffer import CompactReplayBuffer
from sb3_ext.util.errors import InputError

# Kept with each observation. A move that was not searched, an opponent's, has no value: NaN.
POLICY = "@policy"
VALUE = "@value"
_PRIORITY = "@priority"
_UNKNOWN = -2  # in place of a move that has not been played yet, or was lost

#: Calls of the buffer's recording methods: each method, its histories, and its other arguments.
Journal = list[tuple[Any, ...]]


class Unrolled(NamedTuple):
    """B positions and the K moves after each. NaN, or a policy of zeros, means that there is no target."""

    stamps: np.ndarray  # [B] each position's number among all that were ever added
    observations: Packed
    weights: np.ndarray  # [B] which undo the bias of drawing by priority
    actions: np.ndarray  # [B, K]
    rewards: np.ndarray  # [B, K] for whoever moved
    values: np.ndarray  # [B, K + 1] for whoever is to move
    policies: np.ndarray  # [B, K + 1, A]


def value_targets(rewards: np.ndarray, values: np.ndarray, discount: float, n_steps: int) -> np.ndarray:
    """Returns [B, T] over `n_steps` moves, or as many as are known, from rewards and search values [B, T].

    NaN is unknown. For two players who alternate, `discount` is negative.
    """
    returns = values.copy()
    np.copyto(returns[:, :-1], rewards[:, :-1] + discount * values[:, 1:], where=np.isnan(values[:, :-1]))
    for _ in range(n_steps):
        longer = rewards[:, :-1] + discount * returns[:, 1:]
        np.copyto(returns[:, :-1], longer, where=~np.isnan(longer))
    return returns


class HistoryBuffer(CompactReplayBuffer):
    """A history is a seat's decisions, or in an alternating game a match's. Its number is that of its first row."""

    _new_priority = 1.0

    # Recording

    def record(self, journal: Journal, first_row: int = 0) -> None:
        for method, histories, *arguments in journal:
            method(self, histories + first_row, *arguments)

    def _keep(self, observation: Observation, actions: Any) -> np.ndarray:
        priorities = np.where(np.isnan(observation[VALUE]), 0, self._new_priority).astype(np.float32)
        return super()._keep({**observation, _PRIORITY: priorities}, actions)

    def add(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("This algorithm learns from its own searches, so it takes no transitions from elsewhere.")

    def credit(self, histories: np.ndarray, rewards: np.ndarray) -> None:
        """Add to the rewards of their latest moves. The ledger discounts nothing: the model takes a step a move."""
        self._ledger.credit(rewards, histories)

    def abandon(self, histories: np.ndarray) -> None:
        """Their env has been reset under them."""
        self._ledger.make_room(histories.max() + 1)
        self._ledger.drop(histories)

    # Sampling

    def _stamps(self, places: np.ndarray) -> np.ndarray:
        return self._n_added - 1 - (self._n_added - 1 - places) % self.buffer_size

    def _still_kept(self, stamps: np.ndarray) -> np.ndarray:
        return (self._n_added - self.size() <= stamps) & (stamps < self._n_added)

    def _follow(self, places: np.ndarray, length: int) -> np.ndarray:
        """[B, length] the places of the moves from each one on: NONE past the end of its game, or else _UNKNOWN."""
        chain = [places]
        for _ in range(length - 1):
            following = np.where(self._records["is_ready"][chain[-1]], self._records["successor"][chain[-1]], _UNKNOWN)
            chain.append(np.where(chain[-1] < 0, chain[-1], following))
        return np.stack(chain, axis=1)

    def unroll(self, places: np.ndarray, n_moves: int, n_steps: int, discount: float) -> Unrolled:
        """Past the end of a game, moves are random, rewards and values are zero, and the policy has no target."""
        chain = self._follow(places, n_moves + n_steps + 2)
        exists = chain >= 0
        otherwise = np.where(chain == NONE, np.float32(0), np.nan)
        rewards = np.where(exists & self._records["is_ready"][chain], self._records["reward"][chain], otherwise)
        values = value_targets(rewards, np.where(exists, self._entries[VALUE][chain], otherwise), discount, n_steps)
        moves = slice(n_moves)
        positions = slice(n_moves + 1)
        random = np.random.randint(self._n_actions, size=(len(places), n_moves))
        return Unrolled(
            self._stamps(places),
            self._observations(places, None),
            np.ones(len(places), np.float32),
            np.where(exists[:, moves], self._records["action"][chain[:, moves]], random),
            rewards[:, moves],
            values[:, positions],
            self._entries[POLICY][chain[:, positions]] * exists[:, positions, None],
        )

    def draw(self, count: int, beta: float, *unrolling: Any) -> Unrolled | None:
        """Positions in proportion to their priorities, or None if none is ready. `unrolling` goes to `unroll`."""
        if not self.size():
            return None
        priorities = self._entries[_PRIORITY][: self.size()] * self._records["is_ready"][: self.size()]
        if not (totals := priorities.cumsum(dtype=np.float64))[-1]:
            return None
        places = totals.searchsorted(np.random.random(count) * totals[-1], side="right")
        weights = priorities[places] ** -beta
        return self.unroll(places, *unrolling)._replace(weights=weights / weights.mean())

    def set_priorities(self, stamps: np.ndarray, priorities: np.ndarray) -> None:
        """Moves that are added from now on get the highest of them."""
        if (kept := self._still_kept(stamps)).any():
            self._entries[_PRIORITY][stamps[kept] % self.buffer_size] = priorities[kept]
            self._new_priority = float(priorities.max())

    # Reanalysing

    def to_reanalyse(self, count: int) -> tuple[np.ndarray, Packed] | None:
        """The stamps and observations of up to so many different positions, drawn evenly."""
        if not self.size():
            return None
        places = np.unique(np.random.randint(self.size(), size=count))
        places = places[~np.isnan(self._entries[VALUE][places])]
        return (self._stamps(places), self._observations(places, None)) if len(places) else None

    def refresh(self, stamps: np.ndarray, found: Sequence[np.ndarray]) -> None:
        """With the policies and values of a new search."""
        if (kept := self._still_kept(stamps)).any():
            for name, targets in zip((POLICY, VALUE), found, strict=True):
                self._entries[name][stamps[kept] % self.buffer_size] = targets[kept]
