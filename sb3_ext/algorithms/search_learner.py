"""Updates on positions that are drawn, by priority, from histories of searched moves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_ext.algorithms.learner import Learner, Losses, Phase, Settings
from sb3_ext.experience.histories import Unrolled

_LOWEST_ERROR = 1e-3  # so that every position keeps a priority


@dataclass(frozen=True, kw_only=True)
class SearchSettings(Settings):
    gradient_steps: int
    batch_size: int
    unroll_steps: int
    n_steps: int
    priority_alpha: float
    priority_beta: float
    vf_coef: float
    discount: float  # of each move in a history


class SearchLearner(Learner[SearchSettings]):
    settings_class = SearchSettings

    def phases(self, buffer: Any) -> Iterator[Phase]:
        """All of an update's positions are drawn at once, since the buffer may be in another process."""
        settings = self.settings
        count = settings.gradient_steps * settings.batch_size
        unrolling = (settings.unroll_steps, settings.n_steps, settings.discount)
        drawn: Unrolled | None = buffer.draw(count, settings.priority_beta, *unrolling)
        if drawn is None:
            return
        errors: list[np.ndarray] = []

        def losses(rows: np.ndarray) -> Losses:
            named, error = self._losses_and_errors(drawn, rows)
            errors.append(error)
            return named

        yield Phase(losses, self.policy.optimizer, lambda: np.arange(count).reshape(settings.gradient_steps, -1))
        buffer.set_priorities(drawn.stamps, (np.concatenate(errors) + _LOWEST_ERROR) ** settings.priority_alpha)
        self.figures["value_error"] = float(np.mean(errors))

    def _losses_and_errors(self, drawn: Unrolled, rows: np.ndarray) -> tuple[Losses, np.ndarray]:
        """Of these rows, with each one's error in value."""
        raise NotImplementedError
