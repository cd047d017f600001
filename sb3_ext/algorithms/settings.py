"""An algorithm's settings: each is checked when the model is set up, and again whenever it is assigned."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_ext.core.schedules import parse_schedule
from sb3_ext.util.errors import InputError, as_count, as_number, check_choice, check_keys, keywords_of, warn

Check = Callable[[str, Any], Any]  # from a setting's name and value to the value that is kept

MOST_EPOCHS = 10_000
MOST_STEPS_AHEAD = 1000  # of a return, or of an unrolled model
MOST_SAMPLES = 2**20  # in a minibatch that is drawn from a replay buffer, and such minibatches in an update


def count(low: int = 1, high: float = math.inf) -> Check:
    return partial(as_count, low=low, high=high)


def number(high: float = math.inf) -> Check:
    return partial(as_number, low=0, high=high)


def schedule(high: float = math.inf) -> Check:
    return partial(parse_schedule, low=0, high=high)


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> Any:
        check_choice(name, value, choices)
        return value

    return check


def parsed_by(parse: Callable[[Any], Any]) -> Check:
    return lambda _, value: parse(value)


def check_buffer_kwargs(name: str, kwargs: Any, buffer_class: type) -> None:
    """A user's subclass may take keywords that it does not name."""
    if "discount_ticks" in kwargs:
        warn(f"{name}' discount_ticks has no effect: set discount_per.")
    if buffer_class.__module__.startswith("sb3_ext."):
        passed = {"buffer_size", "observation_space", "action_space", "device", "n_envs", "gamma", "gae_lambda"}
        check_keys(f"{name} setting", kwargs, keywords_of(buffer_class) - passed - {"optimize_memory_usage"})


_BUILT_IN = {
    **dict.fromkeys(
        ("policy_kwargs", "buffer_size", "replay_buffer_class", "replay_buffer_kwargs"), "Pass it to a new model."
    ),
    **dict.fromkeys(("rollout_buffer_class", "rollout_buffer_kwargs"), "Pass it to a new model, or to load()."),
    "stats_window_size": "Pass it to a new model, or to load().",
    "seed": "Call set_random_seed().",
}

_OF_SOME = ("rollout_workers",)  # an algorithm may inherit the attribute without the setting


class CheckedAlgorithm(BaseAlgorithm):
    checks: ClassVar[Mapping[str, Check]] = {}
    _is_set_up = False

    def _check_settings(self) -> None:
        for name, check in self.checks.items():
            setattr(self, name, check(name, getattr(self, name)))

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] == "_" or not self._is_set_up:
            object.__setattr__(self, name, value)
            return
        if name in _BUILT_IN:
            warnings.warn(f"Assigning {name} does not change a model that is built. {_BUILT_IN[name]}", stacklevel=2)
        if name in _OF_SOME and name not in self.checks:
            raise InputError(f"{type(self).__name__} has no setting {name}.")
        if name in self.checks:
            value = self._checked(name, value)
        object.__setattr__(self, name, value)
        self._take_up(name)

    def _checked(self, name: str, value: Any) -> Any:
        """Like SB3, a model takes any float that is assigned to it."""
        try:
            return self.checks[name](name, value)
        except InputError as error:
            if not isinstance(value, float):
                raise
            warn(f"{error} It is used all the same, but load() will need another value for it.")
            return value

    def _take_up(self, name: str) -> None:
        """Renew what was derived from a setting that has just been assigned. Most are simply read on each rollout."""
        if name == "learning_rate":
            self._setup_lr_schedule()
