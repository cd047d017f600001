"""Messages for bad input: each names the cause and the valid choices."""

import difflib
import errno
import importlib
import inspect
import math
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_MOST_LISTED = 50
_UNHARMED = "The checkpoints saved so far are unharmed."
_LIBRARIES = ("<", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
_warned: dict[Any, Any] = {}


class InputError(ValueError):
    """Something the user can fix. Commands print it without a traceback."""


@contextmanager
def without_traceback() -> Iterator[None]:
    """For a run of the zoo's, whose scripts catch nothing."""
    try:
        yield
    except InputError as error:
        raise SystemExit(f"Error: {error}") from None
    except FloatingPointError as error:
        raise SystemExit(f"Error: {error} {_UNHARMED}") from None
    except OSError as error:
        cause = f"The disk is full. {_UNHARMED}" if error.errno == errno.ENOSPC else error
        raise SystemExit(f"Error: {cause}") from None


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Around code that runs a user's own, or hands their settings to a library: any failure is theirs to mend.

    :param what: begins the message, as in "Cannot import orchard"
    """
    try:
        yield
    except (InputError, FloatingPointError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames[2:] if not frame.filename.startswith(_LIBRARIES)]
        place = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        raise InputError(f"{what}: {type(error).__name__}: {error}{place}") from error


def warn(message: str) -> None:
    """A `UserWarning` about the user's input, shown once and without a line of our source."""
    warnings.warn_explicit(message, UserWarning, "sb3_ext", 0, registry=_warned)


def check_choice(kind: str, name: Any, choices: Iterable[str], others: str = "") -> None:
    """Refuse a `name` that is not among `choices`; `others` describes what else is accepted."""
    valid = sorted(choices)
    if name not in valid:
        by_lower_case = {choice.lower(): choice for choice in valid}
        nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
        hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
        listing = "" if nearest and len(valid) > _MOST_LISTED else f" Valid choices: {', '.join(valid)}{others}."
        raise InputError(f"Unknown {kind} {name!r}.{hint}{listing}")


def check_format(source: Any, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(f"{source} has the newer format {found}, and this sb3_ext reads up to {newest}. Upgrade it.")


def import_extra(module: str, extra: str) -> Any:
    """A module that one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f'{error.name} is not installed. Run: pip install "sb3_ext[{extra}]"') from None


def import_users_module(name: str) -> None:
    with blaming(f"Cannot import {name}"):
        importlib.import_module(name.removesuffix(".py"))


def keywords_of(*functions: Callable[..., Any]) -> set[str]:
    """The named parameters of functions or classes."""
    return {
        name
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def check_keys(kind: str, given: Any, choices: Iterable[str]) -> None:
    """Refuse anything but a mapping whose keys are all among `choices`."""
    valid = sorted(choices)
    if not hasattr(given, "keys"):
        raise InputError(f"Expected a mapping of {kind} names ({', '.join(valid)}) to values, got {given!r}.")
    for name in given:
        check_choice(kind, name, valid)


def as_mapping(name: str, value: Any) -> dict[str, Any]:
    """A copy. None is an empty one."""
    if not (value is None or hasattr(value, "keys")):
        raise InputError(f"{name} takes settings with their values, got {value!r}.")
    return dict(value or {})


def _in_full(bound: float) -> str:
    return f"{int(bound):,}" if 10_000 <= abs(bound) < 1e16 else f"{bound:g}"


def as_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number within bounds. Text that spells one is accepted."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, got {value!r}.") from None
    except OverflowError:
        raise InputError(f"{name} is too large.") from None
    if not math.isfinite(number):
        raise InputError(f"{name} must be finite, got {value!r}.")
    if not low <= number <= high:
        bounds = f"at least {_in_full(low)}" if high == math.inf else f"between {_in_full(low)} and {_in_full(high)}"
        raise InputError(f"{name} must be {bounds}, got {value!r}.")
    return number


def as_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """A whole number within bounds; `1e6` is one."""
    number = as_number(name, value, low, high)
    if not number.is_integer():
        raise InputError(f"{name} must be a whole number, got {value!r}.")
    return int(number)


def as_counts(name: str, values: Any, shortest: int = 0) -> tuple[int, ...]:
    if not isinstance(values, list | tuple) or len(values) < shortest:
        raise InputError(f"{name} must be a list of {shortest} or more whole numbers, got {values!r}.")
    return tuple(as_count(f"Each entry of {name}", value) for value in values)


def check_flag(name: str, value: Any) -> bool:
    """Text is refused, since "no" would count as true."""
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, got {value!r}.")
    return bool(value)
