"""From a game's named rewards to one number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sb3_ext.core.schedules import parse_schedule, value_at
from sb3_ext.games.game import Game
from sb3_ext.games.seats import SeatTable
from sb3_ext.util.errors import check_keys

_MAX_WEIGHT = 1e15  # rewards are float32, and losses square them


class RewardWeights:
    """Each weight is a number or a schedule. A reward that is not named counts for nothing."""

    def __init__(self, kind: str, weights: Mapping[str, Any], names: Sequence[str]) -> None:
        check_keys(kind, weights, names)
        self._settings = [
            parse_schedule(f"The weight of {kind} {name}", weights.get(name, 0), -_MAX_WEIGHT, _MAX_WEIGHT)
            for name in names
        ]
        self.move_to(progress_remaining=1.0)

    def move_to(self, progress_remaining: float) -> None:
        self.values = np.array([value_at(setting, progress_remaining) for setting in self._settings], np.float32)

    def __call__(self, components: np.ndarray) -> np.ndarray:
        """[B] from [B, len(names)]."""
        return np.einsum("br,r->b", components.astype(np.float32, copy=False), self.values)  # `@` would start threads


class SeatRewards(RewardWeights):
    """A seat's weighted reward, less a share of the other side's.

    :param zero_sum: that share: a flag, a number or a schedule
    """

    def __init__(self, weights: Mapping[str, Any], names: Sequence[str], zero_sum: Any) -> None:
        share = float(zero_sum) if isinstance(zero_sum, bool) else zero_sum
        self._zero_sum = parse_schedule("zero_sum", share, 0, 1)
        super().__init__("reward", weights, names)

    @property
    def reads_other_side(self) -> bool:
        """At any point of the run."""
        return self._zero_sum != 0

    def move_to(self, progress_remaining: float) -> None:
        super().move_to(progress_remaining)
        self.zero_sum = float(value_at(self._zero_sum, progress_remaining))

    def of_seats(self, components: np.ndarray, seats: SeatTable) -> np.ndarray:
        """[S] from [S, len(names)]. Where the other sides have several seats, their mean counts."""
        own = self(components)
        if not self.zero_sum:
            return own
        sides = seats.side_of[: seats.seats_per_match]
        is_rival = sides[:, None] != sides
        shares = (is_rival / np.maximum(is_rival.sum(axis=1, keepdims=True), 1)).astype(np.float32)
        rivals = np.einsum("sr,mr->ms", shares, own.reshape(-1, seats.seats_per_match))
        return own - self.zero_sum * rivals.ravel()


def final_rewards(game: Game, settings: Mapping[str, Any]) -> SeatRewards:
    """Those of an env with these settings, at the end of a run."""
    weights = settings.get("reward_weights")
    weights = game.default_reward_weights if weights is None else weights
    rewards = SeatRewards(weights, game.reward_names, settings.get("zero_sum", False))
    rewards.move_to(progress_remaining=0.0)
    return rewards
