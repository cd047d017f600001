"""Noting the wrappers that a model was trained under."""

import inspect
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor

from sb3_ext.core.wrappers import MASK_WRAPPERS, carried_layers, layers_of
from sb3_ext.util.errors import warn

# These change neither what an agent sees nor what its actions mean.
_HARMLESS = (
    *MASK_WRAPPERS,
    Monitor,
    gym.RewardWrapper,
    wrappers.HumanRendering,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.TimeLimit,
    vec_env.VecCheckNan,
    vec_env.VecMonitor,
    vec_env.VecVideoRecorder,
)
_GYMNASIUMS_KWARGS = "_saved_kwargs"
_RECIPES_KWARGS = "_recipe_kwargs"
_RECIPES_RECORDS = "sb3_ext_wrapper_records"


@dataclass(frozen=True)
class WrapperRecord:
    """A wrapper that may change what an agent sees, or what its actions mean."""

    name: str
    #: "module:Class", if it can be built anew around any seat.
    path: str | None = None
    kwargs: dict[str, Any] | None = None


#: All that is known of a wrapper in another process, unless a recipe applied it.
BARE_KINDS = {kind: WrapperRecord(f"(some {kind.__name__})") for kind in (gym.ObservationWrapper, gym.ActionWrapper)}


def wrap(env: gym.Env, wrappers: Iterable[tuple[type[gym.Wrapper], Mapping[str, Any]]]) -> gym.Env:
    """Apply a recipe's wrappers, innermost first, so that checkpoints can note their arguments."""
    for wrapper_class, kwargs in wrappers:
        env = wrapper_class(env, **kwargs)
        if type(env) is wrapper_class:  # a function may have built it with any arguments
            setattr(env, _RECIPES_KWARGS, dict(kwargs))
    if isinstance(env, gym.Wrapper):  # for the day that it runs in another process
        setattr(env, _RECIPES_RECORDS, tuple(map(record_of, _that_matter(list(layers_of(env))[:-1]))))
    return env


def _keeps_steps_of(wrapper: Any, base: type) -> bool:
    return isinstance(wrapper, base) and all(
        getattr(type(wrapper), name) is getattr(base, name) for name in ("step", "reset")
    )


def _is_harmless(wrapper: Any) -> bool:
    return isinstance(wrapper, _HARMLESS) or _keeps_steps_of(wrapper, gym.Wrapper)


def is_a_function(wrapper: Any) -> bool:
    """Of one observation or one action. Any other wrapper has a state that belongs to its own seat."""
    if isinstance(wrapper, wrappers.NormalizeObservation):
        return False
    return _keeps_steps_of(wrapper, gym.ObservationWrapper) or _keeps_steps_of(wrapper, gym.ActionWrapper)


def _known_kwargs(wrapper: gym.Wrapper) -> dict[str, Any] | None:
    if _RECIPES_KWARGS in vars(wrapper):
        return vars(wrapper)[_RECIPES_KWARGS]
    _, *parameters = inspect.signature(type(wrapper)).parameters
    recorded = vars(wrapper).get(_GYMNASIUMS_KWARGS, {})  # perhaps only those of a class that it extends
    return recorded if recorded.keys() == set(parameters) else None


def _plain_kwargs(wrapper: gym.Wrapper) -> dict[str, Any] | None:
    """None if they are unknown, or more than plain data."""
    kwargs = _known_kwargs(wrapper)
    try:
        json.dumps(kwargs)
    except (TypeError, ValueError):
        return None
    return kwargs


def record_of(wrapper: Any) -> WrapperRecord:
    kind = type(wrapper)
    if not is_a_function(wrapper) or (kwargs := _plain_kwargs(wrapper)) is None:
        return WrapperRecord(kind.__name__)
    return WrapperRecord(kind.__name__, f"{kind.__module__}:{kind.__qualname__}", kwargs)


def _that_matter(layers: list[Any]) -> list[Any]:
    """From outermost first to innermost first."""
    return [layer for layer in reversed(layers) if not _is_harmless(layer)]


def live_wrappers(env: vec_env.VecEnv) -> list[Any]:
    """Those in this process that matter and that `Preprocessing` does not stand for, innermost first."""
    *layers, base = layers_of(env)
    carried = carried_layers(env)
    layers = [layer for layer in layers if layer not in carried]
    if isinstance(base, vec_env.DummyVecEnv):
        layers += list(layers_of(base.envs[0]))[:-1]
    return _that_matter(layers)


def _records_in_processes(env: vec_env.SubprocVecEnv) -> tuple[WrapperRecord, ...]:
    """Of wrappers that no recipe applied, only the kind can be asked for without risking the process."""
    if env.has_attr(_RECIPES_RECORDS):
        return env.get_attr(_RECIPES_RECORDS, 0)[0]
    return tuple(record for kind, record in BARE_KINDS.items() if env.env_is_wrapped(kind, 0)[0])


def records_of(env: vec_env.VecEnv) -> tuple[WrapperRecord, ...]:
    base = env.unwrapped
    inner = _records_in_processes(base) if isinstance(base, vec_env.SubprocVecEnv) else ()
    return (*inner, *map(record_of, live_wrappers(env)))


def warn_left_out(records: Iterable[WrapperRecord] | None, who: str) -> None:
    if names := ", ".join(record.name for record in records or ()):
        warn(
            f"{who} goes without the wrapper {names}, which the agent was trained under. "
            "If that changes observations or actions, the agent does not play as it learned to."
        )
