"""The values that tuning may give a recipe's settings. Optuna, PBT and sweeps share these."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_ext.core.schedules import with_peak
from sb3_ext.util.errors import InputError, as_count, as_number, check_choice

_STRIDE = 0.15  # of a range, for one perturbation
_RESAMPLING = 0.25


@dataclass(frozen=True)
class Dimension:
    """A position from 0 to 1 stands for each value, so that whatever a scheduler proposes is in range and in type."""

    kind: str  # "uniform", "log", "int" or "choice"
    values: Sequence[Any]  # the two ends, or all the choices

    @classmethod
    def parse(cls, name: str, spec: Any) -> "Dimension":
        if isinstance(spec, list | tuple) and spec:
            return cls("choice", tuple(spec))
        if not isinstance(spec, Mapping) or len(spec) != 1:
            raise InputError(f"{name} needs a list of choices, or a range such as {{log: [1e-4, 1e-2]}}; got {spec!r}.")
        ((kind, ends),) = spec.items()
        check_choice(f"kind of range for {name}", kind, ("uniform", "log", "int"))
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise InputError(f"The range of {name} must be [low, high], got {ends!r}.")
        what = f"Each end of {name}'s range"
        low, high = (as_count(what, end, -(2**31), 2**31) if kind == "int" else as_number(what, end) for end in ends)
        if low >= high or (kind == "log" and low <= 0):
            raise InputError(f"The range of {name} must rise{', from above 0' * (kind == 'log')}; got {ends}.")
        return cls(kind, (low, high))

    @property
    def _options(self) -> Sequence[Any]:
        """Empty where the range is continuous."""
        if self.kind == "int":
            return range(self.values[0], self.values[1] + 1)
        return self.values if self.kind == "choice" else ()

    def at(self, position: float) -> Any:
        position = min(max(float(position), 0), 1)
        if options := self._options:
            return options[min(int(position * len(options)), len(options) - 1)]
        low, high = self.values
        value = low * (high / low) ** position if self.kind == "log" else low + (high - low) * position
        return min(max(float(f"{value:.6g}"), low), high)

    def perturb(self, position: float, rng: np.random.Generator) -> float:
        """A stride either way, inwards at an end, or the neighbouring choice; sometimes a fresh draw."""
        if rng.random() < _RESAMPLING:
            return rng.random()
        stride = 1 / len(self._options) if self._options else _STRIDE
        if self.kind == "int":
            stride *= math.ceil(_STRIDE / stride)
        stride *= 1 if rng.random() < 0.5 else -1
        return min(max(position + (stride if 0 <= position + stride <= 1 else -stride), 0.0), 1.0)


def parse_space(space: Any) -> dict[str, Dimension]:
    if not isinstance(space, Mapping) or not space:
        raise InputError(f"Expected settings with their ranges, such as gamma: [0.99, 0.999]; got {space!r}.")
    return {str(name): Dimension.parse(name, spec) for name, spec in space.items()}


def with_values(recipe: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A changed copy. Dots in a name lead into nested settings. A number that meets a schedule becomes its peak."""
    changed = dict(recipe)
    for name, value in values.items():
        key, _, inner = name.partition(".")
        if not inner:
            changed[key] = with_peak(changed.get(key), value)
        elif isinstance(nested := changed.get(key) or {}, Mapping):
            changed[key] = with_values(nested, {inner: value})
        else:
            raise InputError(f"To tune {name}, write the recipe's {key} as a mapping, not as {nested!r}.")
    return changed
