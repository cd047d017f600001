"""From a game's named rewards to one number."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sb3_ext.core.schedules import parse_schedule, value_at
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
