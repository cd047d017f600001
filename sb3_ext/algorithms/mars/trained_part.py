"""The parameters that a search moves, as one vector of D numbers."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import torch as th

from sb3_ext.util.errors import InputError, as_mapping, as_number

_VALUE_PARTS = {"critic", "value_net", "unit_value_net"}


def check_patterns(name: str, patterns: Any) -> tuple[str, ...]:
    listed = [patterns] if isinstance(patterns, str) else patterns
    if not isinstance(listed, list | tuple) or not listed or not all(isinstance(each, str) for each in listed):
        raise InputError(f"{name} takes a parameter's name or pattern, or a list of them; got {patterns!r}.")
    return tuple(listed)


def check_scales(name: str, scales: Any) -> dict[str, float]:
    return {str(key): as_number(f"{name}' {key}", scale, 0) for key, scale in as_mapping(name, scales).items()}


def _matching(setting: str, pattern: str, names: Sequence[str]) -> list[str]:
    """A pattern stands for any run of a name's dotted parts. The name may be the policy's or its actor's."""
    found = [name for name in names if fnmatchcase(f".actor_critic.{name}.", f"*.{pattern.strip('.')}.*")]
    if not found:
        raise InputError(f"{setting} names {pattern!r}, which matches none of these parameters: {', '.join(names)}.")
    return found


class TrainedPart:
    """:param patterns: None is every parameter that bears on the actions, unless it is frozen"""

    def __init__(self, actor: th.nn.Module, patterns: Sequence[str] | None, scales: Mapping[str, float]) -> None:
        acting = {name: x for name, x in actor.named_parameters() if _VALUE_PARTS.isdisjoint(name.split("."))}
        if patterns is None:
            chosen = {name for name, weights in acting.items() if weights.requires_grad}
        else:
            chosen = {name for pattern in patterns for name in _matching("trained", pattern, list(acting))}
        self.parameters = {name: weights for name, weights in acting.items() if name in chosen}
        if not self.parameters:
            raise InputError("This policy has no parameter for MARS to train.")
        factors = dict.fromkeys(self.parameters, 1.0)
        for pattern, scale in scales.items():
            factors |= dict.fromkeys(_matching("delta_scales", pattern, list(self.parameters)), scale)
        self._sizes = [weights.numel() for weights in self.parameters.values()]
        self.size = sum(self._sizes)
        self.scales = np.repeat(list(factors.values()), self._sizes).astype(np.float32)  # [D]

    def by_name(self, vectors: np.ndarray) -> dict[str, np.ndarray]:
        """[..., *shape] for each parameter, from [..., D]."""
        parts = np.split(vectors, np.cumsum(self._sizes)[:-1], axis=-1)
        pairs = zip(self.parameters.items(), parts, strict=True)
        return {name: part.reshape(*vectors.shape[:-1], *weights.shape) for (name, weights), part in pairs}

    def joined(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """[D], with zeros for a parameter that is left out."""
        pairs = zip(self.parameters, self._sizes, strict=True)
        return np.concatenate([np.ravel(values.get(name, np.zeros(size))) for name, size in pairs], dtype=np.float32)

    @th.no_grad()
    def add(self, step: np.ndarray) -> None:
        for name, change in self.by_name(step).items():
            weights = self.parameters[name]
            weights.add_(th.from_numpy(change).to(weights.device))
