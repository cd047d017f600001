"""One learner's part of a rollout, made to give what the whole rollout would."""

from collections.abc import Iterator
from dataclasses import fields, replace
from fractions import Fraction
from typing import Any

import numpy as np
import torch as th

from sb3_ext.algorithms.gradient import Peers
from sb3_ext.algorithms.learner import Losses
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer, Samples

_STD_FLOOR = 1e-8  # as in `standardized`


def standardized_together(parts: list[th.Tensor], n_parts: int, peers: Peers) -> list[th.Tensor]:
    """Each as if it were joined with the peers' of the same index, in one exchange. None has over `n_parts`."""
    sums = np.zeros((n_parts, 3))  # the count, the sum and the sum of squares
    for row, part in zip(sums, parts, strict=False):
        values = part.cpu().numpy().astype(np.float64)
        row[:] = len(values), values.sum(), values.dot(values)
    peers.add_up(th.from_numpy(sums))
    results = []
    for part, (count, total, squares) in zip(parts, sums.tolist(), strict=False):
        if count > 1:
            std = (max(squares - total**2 / count, 0) / (count - 1)) ** 0.5
            part = (part - total / count) / (std + _STD_FLOOR)
        results.append(part)
    return results


class SharedRollout:
    """Stands for the buffer in an update. Its `settings` are this learner's share of those given.

    :param n_decisions: of all the learners
    :param usual_size: `n_steps` times `n_envs`, which a `batch_size` of None stands for
    """

    def __init__(
        self, buffer: CompactRolloutBuffer, peers: Peers, settings: Any, n_decisions: int, usual_size: int
    ) -> None:
        self._buffer = buffer
        self._peers = peers
        settings = replace(settings, batch_size=settings.batch_size or usual_size)
        self._most_minibatches = max(1, round(Fraction(n_decisions, settings.batch_size)))
        self._standardizes_minibatches = settings.normalize_advantage and not settings.clones
        # With exact fractions, every learner cuts its part into as many minibatches as one would cut the whole.
        share = Fraction(len(buffer.returns), n_decisions)
        self._weight = float(share * peers.count)
        sizes = {each.name: getattr(settings, each.name) for each in fields(settings) if "batch_size" in each.name}
        self.settings = replace(settings, **{name: max(size * share, 1) for name, size in sizes.items() if size})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._buffer, name)

    def weighted(self, losses: Losses) -> Losses:
        """So that their plain mean over the learners is the mean over all decisions, where the parts are unequal."""
        if self._weight == 1:
            return losses
        return {name: self._weight * loss for name, loss in losses.items()}

    def standardize_advantages(self) -> None:
        self._standardizes_minibatches = False
        self._buffer.standardize_advantages(lambda values: standardized_together([values], 1, self._peers)[0])

    def get(self, batch_size: Any) -> Iterator[Samples]:
        if not self._standardizes_minibatches:
            yield from self._buffer.get(batch_size)
            return
        epoch = list(self._buffer.get(batch_size))
        has_units = self.settings.unit_share is not None
        parts = []
        for samples in epoch:
            parts.append(samples.advantages)
            if has_units:
                parts.append(samples.observations.per_cell["unit_advantage"])
        results = iter(standardized_together(parts, 2 * self._most_minibatches, self._peers))
        for samples in epoch:
            samples = samples._replace(advantages=next(results))
            if has_units:
                samples = samples._replace(observations=samples.observations.with_cells(unit_advantage=next(results)))
            yield samples
