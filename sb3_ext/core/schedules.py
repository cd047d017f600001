"""Values that change over a run, and how recipes write them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_ext.util.errors import InputError, as_number, check_choice, check_keys, keywords_of

Schedule = Callable[[float], float]  # as in SB3, of the progress remaining: 1 at the start, 0 at the end


@dataclass(frozen=True)
class PiecewiseLinear:
    """Straight lines through `values` at `times`, which are shares of the run."""

    times: tuple[float, ...]
    values: tuple[float, ...]

    def __call__(self, progress_remaining: float) -> float:
        return float(np.interp(1 - progress_remaining, self.times, self.values))


def _linear(linear: Any) -> PiecewiseLinear:
    ends = linear if isinstance(linear, list | tuple) else (linear, 0)
    if len(ends) != 2:
        raise InputError(f"linear takes a start value, or [start, end]; got {linear!r}.")
    return PiecewiseLinear((0, 1), tuple(as_number("linear", end) for end in ends))


def _spike(spike: Any, start_factor: Any = 0.01, peak_at: Any = 0.1, end_factor: Any = 0.001) -> PiecewiseLinear:
    peak = as_number("spike", spike)
    start = peak * as_number("start_factor", start_factor, 0)
    end = peak * as_number("end_factor", end_factor, 0)
    return PiecewiseLinear((0, as_number("peak_at", peak_at, 0, 1), 1), (start, peak, end))


def _phases(phases: Any) -> PiecewiseLinear:
    if isinstance(phases, str) or not isinstance(phases, Sequence) or not phases:
        raise InputError("phases takes a list such as [{value: 1, until: 0.3}, {value: 0, from: 0.5}].")
    times: list[float] = []
    values: list[float] = []
    for number, phase in enumerate(phases, start=1):
        check_keys("phase key", phase, ("value", "from", "until"))
        previous_end = times[-1] if times else 0
        start = as_number(f"`from` of phase {number}", phase.get("from", previous_end), previous_end, 1)
        default_end = 1 if number == len(phases) else None
        times += [start, as_number(f"`until` of phase {number}", phase.get("until", default_end), start, 1)]
        values += [as_number(f"`value` of phase {number}", phase.get("value"))] * 2
    return PiecewiseLinear(tuple(times), tuple(values))


_KINDS: dict[str, Callable[..., PiecewiseLinear]] = {"linear": _linear, "spike": _spike, "phases": _phases}


def _from_text(text: str) -> float | PiecewiseLinear:
    if not text[:1].isalpha():
        return as_number("the value", text)
    kind, _, value = text.partition("_")
    kind = "linear" if kind == "lin" else kind  # the zoo's spelling
    check_choice("schedule", kind, _KINDS)
    return _KINDS[kind](value)


def _from_mapping(spec: Mapping[str, Any]) -> PiecewiseLinear:
    kind = next((key for key in spec if key in _KINDS), next(iter(spec), None))
    check_choice("schedule", kind, _KINDS)
    build = _KINDS[str(kind)]
    check_keys(f"{kind} setting", spec, keywords_of(build))
    return build(**spec)


def parse_schedule(name: str, spec: Any, low: float = -np.inf, high: float = np.inf) -> float | Schedule:
    """A number, or a schedule whose values lie within bounds. docs/recipes.md lists the forms."""
    try:
        if isinstance(spec, str):
            spec = _from_text(spec)
        elif isinstance(spec, Mapping):
            spec = _from_mapping(spec)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if not callable(spec):
        return as_number(name, spec, low, high)
    for value in getattr(spec, "values", ()):
        as_number(name, value, low, high)
    return spec


def value_at(setting: float | Schedule, progress_remaining: float) -> float:
    return setting(progress_remaining) if callable(setting) else setting


def with_peak(spec: Any, peak: Any) -> Any:
    """The schedule that `spec` writes, scaled so that its value furthest from zero is `peak`. With none, `peak`."""
    try:
        schedule = parse_schedule("", spec)
    except InputError:
        return peak
    if not isinstance(schedule, PiecewiseLinear) or not isinstance(peak, int | float) or not any(schedule.values):
        return peak
    if isinstance(spec, str):
        return f"{spec.partition('_')[0]}_{peak}"
    furthest = max(schedule.values, key=abs)
    points = zip(schedule.times, schedule.values, strict=True)
    return {"phases": [{"value": value / furthest * peak, "from": time, "until": time} for time, value in points]}
