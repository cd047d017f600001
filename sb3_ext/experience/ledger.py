"""Open decisions, of seats or of units: the one place that folds rewards and knows what an end means."""

from typing import Any, NamedTuple

import numpy as np

NONE = -1
_EVERYONE = slice(None)


class Settled(NamedTuple):
    """D decisions whose outcome is known. Each is worth `reward + discount * the value of what came next`."""

    places: np.ndarray  # [D] where the buffer keeps them
    rewards: np.ndarray  # [D] all that followed, discounted back to the decision
    discounts: np.ndarray  # [D] zero where the episode ended
    ticks: np.ndarray  # [D] the power of gamma that it lasted
    successors: np.ndarray  # [D] the place of what came next, or NONE


class Ledger:
    """Each owner has at most one open decision, which collects rewards for any number of ticks.

    It is settled when its owner decides again, or its episode ends. One that is dropped is never trained on.
    Owners are numbered from 0, and none comes twice in one call.
    """

    gamma = 1.0
    #: Whether to discount each tick, or once for each decision.
    discount_ticks = True

    def __init__(self, n_owners: int, reward_dtype: Any = np.float32, discount_dtype: Any = np.float32) -> None:
        self.places = np.full(n_owners, NONE)  # of each owner's open decision
        self._rewards = np.zeros(n_owners, reward_dtype)
        self._discounts = np.ones(n_owners, discount_dtype)
        self._ticks = np.zeros(n_owners, np.int32)

    def make_room(self, n_owners: int) -> None:
        if (missing := n_owners - len(self.places)) > 0:
            self.places = np.pad(self.places, (0, missing), constant_values=NONE)
            self._rewards = np.pad(self._rewards, (0, missing))
            self._discounts = np.pad(self._discounts, (0, missing))
            self._ticks = np.pad(self._ticks, (0, missing))

    def decide(self, owners: np.ndarray, places: np.ndarray) -> Settled:
        """Open decisions at these places. Returns those that they follow."""
        settled = self.settle(owners, places)
        self.places[owners] = places
        self._rewards[owners] = 0
        self._discounts[owners] = 1
        self._ticks[owners] = 0
        return settled

    def credit(self, rewards: np.ndarray, owners: np.ndarray | slice = _EVERYONE) -> None:
        """One tick has passed for these owners. What one with no open decision earns is never read."""
        if self.discount_ticks:
            self._rewards[owners] += rewards * self._discounts[owners]
            self._discounts[owners] *= self.gamma
            self._ticks[owners] += 1
        else:
            self._rewards[owners] += rewards
            self._discounts[owners] = self.gamma
            self._ticks[owners] = 1

    def settle(self, owners: np.ndarray, successors: np.ndarray) -> Settled:
        """The owners have reached positions in which they can act, kept at the places `successors`."""
        places = self.places[owners]
        is_open = places != NONE
        if not is_open.all():
            owners = owners[is_open]
            places = places[is_open]
            successors = successors[is_open]
        self.places[owners] = NONE
        return Settled(places, self._rewards[owners], self._discounts[owners], self._ticks[owners], successors)

    def end(self, owners: np.ndarray) -> Settled:
        """Nothing follows for them."""
        self._discounts[owners] = 0
        return self.settle(owners, np.full(len(owners), NONE))

    def time_out(self, owners: np.ndarray, can_act: np.ndarray, successors: np.ndarray) -> Settled:
        """Their episodes were cut short. `successors` are for those that `can_act` in the last position.

        The others' decisions are dropped: no critic has learned the value of a position in which its seat waits.
        """
        settled = self.settle(owners[can_act], successors)
        self.drop(owners)
        return settled

    def drop(self, owners: np.ndarray | slice = _EVERYONE) -> None:
        self.places[owners] = NONE
