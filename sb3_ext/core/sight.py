"""The wrappers that a model was trained under: noting them, applying them to another seat, and saying what differs."""

import copy
import inspect
import json
import pickle
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor

from sb3_ext.core.preprocessing import Observation, Preprocessing
from sb3_ext.core.spaces import as_mask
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
_CALLS_WATCHED = 10
_MOST_DRIFT = 0.25  # of a deviation


@dataclass(frozen=True)
class WrapperRecord:
    """A wrapper that may change what an agent sees, or what its actions mean."""

    name: str
    #: "module:Class", if it can be built anew around any seat.
    path: str | None = None
    kwargs: dict[str, Any] | None = None


_KINDS = {kind: WrapperRecord(f"(some {kind.__name__})") for kind in (gym.ObservationWrapper, gym.ActionWrapper)}


def wrap(env: gym.Env, wrappers: Iterable[tuple[type[gym.Wrapper], Mapping[str, Any]]]) -> gym.Env:
    """Apply a recipe's wrappers, innermost first, so that checkpoints can note their arguments."""
    for wrapper_class, kwargs in wrappers:
        env = wrapper_class(env, **kwargs)
        if type(env) is wrapper_class:  # a function may have built it with any arguments
            setattr(env, _RECIPES_KWARGS, dict(kwargs))
    if isinstance(env, gym.Wrapper):  # for the day that it runs in another process
        setattr(env, _RECIPES_RECORDS, tuple(map(_record, _that_matter(list(layers_of(env))[:-1]))))
    return env


def _keeps_steps_of(wrapper: Any, base: type) -> bool:
    return isinstance(wrapper, base) and all(
        getattr(type(wrapper), name) is getattr(base, name) for name in ("step", "reset")
    )


def _is_harmless(wrapper: Any) -> bool:
    return isinstance(wrapper, _HARMLESS) or _keeps_steps_of(wrapper, gym.Wrapper)


def _is_a_function(wrapper: Any) -> bool:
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


def _record(wrapper: Any) -> WrapperRecord:
    kind = type(wrapper)
    if not _is_a_function(wrapper) or (kwargs := _plain_kwargs(wrapper)) is None:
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
    return tuple(record for kind, record in _KINDS.items() if env.env_is_wrapped(kind, 0)[0])


def records_of(env: vec_env.VecEnv) -> tuple[WrapperRecord, ...]:
    base = env.unwrapped
    inner = _records_in_processes(base) if isinstance(base, vec_env.SubprocVecEnv) else ()
    return (*inner, *map(_record, live_wrappers(env)))


def warn_left_out(records: Iterable[WrapperRecord] | None, who: str) -> None:
    if names := ", ".join(record.name for record in records or ()):
        warn(
            f"{who} goes without the wrapper {names}, which the agent was trained under. "
            "If that changes observations or actions, the agent does not play as it learned to."
        )


class _Seat(gym.Env):
    """Stands in for the env under wrappers that are only asked to convert."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space = copy.deepcopy(observation_space)
        self.action_space = action_space


def _twin_of(wrapper: gym.Wrapper, inner: gym.Env) -> gym.Wrapper | None:
    """A copy around `inner`, with its own state and no way into the learner's seat. None if it cannot be copied."""
    game_env: Any = wrapper.unwrapped
    memo: dict[int, Any] = {id(each): None for each in (*layers_of(wrapper.env), game_env.arena, game_env.game)}
    memo[id(wrapper.env)] = inner
    try:
        return copy.deepcopy(wrapper, memo)
    except (TypeError, pickle.PicklingError):
        return None


def _state_of(wrapper: gym.Wrapper) -> list[str]:
    return [repr(value) for name, value in vars(wrapper).items() if name != "env"]


class Lens:
    """A model's observation and action wrappers, for a batch of a game's seats."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self._outermost: gym.Env = _Seat(observation_space, action_space)
        #: Those that it cannot apply. They are named once it is used, since many envs seat no agent.
        self.left_out: list[WrapperRecord] = []
        self._n_calls = 0

    @classmethod
    def from_live(cls, env: vec_env.VecEnv) -> "Lens":
        """Of a game's training env, for the seats that it plays itself."""
        base = env.unwrapped
        if not isinstance(base, vec_env.DummyVecEnv):
            return cls.from_records(records_of(env), base.observation_space, base.action_space)
        game_env = base.envs[0].unwrapped
        lens = cls(game_env.observation_space, game_env.action_space)
        for wrapper in live_wrappers(env):
            twin = _twin_of(wrapper, lens._outermost) if _is_a_function(wrapper) else None
            if twin is None:
                lens.left_out.append(_record(wrapper))
            else:
                lens._outermost = twin
        return lens

    @classmethod
    def from_records(cls, records: Sequence[WrapperRecord], seen: spaces.Space, acted: spaces.Space) -> "Lens":
        lens = cls(seen, acted)
        for record in records:
            if record.path is None:
                lens.left_out.append(record)
                continue
            try:
                lens._outermost = pkgutil.resolve_name(record.path)(lens._outermost, **(record.kwargs or {}))
            except Exception as error:
                warn_left_out([record], f"Building {record.path} failed ({error!r}), so play")
        return lens

    def _wrappers(self) -> list[Any]:
        """Outermost first."""
        return list(layers_of(self._outermost))[:-1]

    @property
    def observation_space(self) -> spaces.Space:
        return self._outermost.observation_space

    @property
    def action_space(self) -> spaces.Space:
        return self._outermost.action_space

    def _through(self, wrappers: Iterable[Any], method: str, rows: list[Any]) -> list[Any]:
        for wrapper in wrappers:
            if not hasattr(type(wrapper), method):
                continue
            state = _state_of(wrapper) if self._n_calls <= _CALLS_WATCHED else None
            try:
                rows = [getattr(wrapper, method)(row) for row in rows]
            except AttributeError as error:  # it reads the env under it, which only the learner's seat has
                warn_left_out([_record(wrapper)], f"Since it needs an env of its own ({error}), this seat")
            if state is not None and state != _state_of(wrapper):
                warn(
                    f"The wrapper {type(wrapper).__name__} keeps a state. Outside the learner's own seats, all share "
                    "one, so the agent may not play as it learned to."
                )
        return rows

    def observe(self, observation: Observation) -> Observation:
        """The game's mask stands, unless the wrappers give their own."""
        warn_left_out(self.left_out, "Outside the learner's own seats, play")
        self.left_out = []
        if not self._wrappers():
            return observation
        self._n_calls += 1
        rows = [dict(zip(observation, values, strict=True)) for values in zip(*observation.values(), strict=True)]
        rows = self._through(reversed(self._wrappers()), "observation", rows)
        if not isinstance(rows[0], Mapping):
            return {"obs": np.stack(rows), "mask": observation["mask"]}
        seen = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        seen["mask"] = as_mask(seen["mask"], self.action_space) if "mask" in seen else observation["mask"]
        return seen

    @property
    def changes_actions(self) -> bool:
        return any(isinstance(wrapper, gym.ActionWrapper) for wrapper in self._wrappers())

    def act(self, actions: np.ndarray) -> np.ndarray:
        """The game's actions [B, ...] from the policy's."""
        if not self.changes_actions:
            return actions
        space = self.action_space
        rows = list(actions.reshape(-1, *(space.shape or ())).astype(space.dtype))
        return np.stack(self._through(self._wrappers(), "action", rows))


def differences(
    trained: Preprocessing, trained_under: Sequence[WrapperRecord] | None, env: vec_env.VecEnv, now: Preprocessing
) -> list[str]:
    """How this env would show a trained model something else than it knows. None is a checkpoint that does not say."""
    found: list[str] = []
    if trained.lacks_statistics and vec_env.unwrap_vec_normalize(env) is not None:
        return found
    if trained.lacks_statistics:
        found.append("it had a VecNormalize, and now has none")
    elif trained.mean_and_std.keys() != now.mean_and_std.keys():
        before, after = (", ".join(each.mean_and_std) or "nothing" for each in (trained, now))
        found.append(f"VecNormalize normalised {before}, and now {after}")
    elif any(_has_drifted(moments, now.mean_and_std[name]) for name, moments in trained.mean_and_std.items()):
        found.append("VecNormalize has other statistics (load the model's own with VecNormalize.load)")
    elif trained.mean_and_std and trained.clip != now.clip:
        found.append(f"clip_obs was {trained.clip:g}, and is now {now.clip:g}")
    if trained_under is None:
        return found
    if (trained.n_frames, trained.oldest_first) != (now.n_frames, now.oldest_first):
        found.append(f"frame_stack was {_stacking(trained)}, and is now {_stacking(now)}")
    records = records_of(env)
    if not _may_be_the_same(trained_under, records):
        before, after = (", ".join(map(_as_call, each)) or "none" for each in (trained_under, records))
        found.append(f"the wrappers were {before}, and are now {after}")
    return found


def _stacking(preprocessing: Preprocessing) -> str:
    return f"{preprocessing.n_frames}, oldest first" if preprocessing.oldest_first else str(preprocessing.n_frames)


def _has_drifted(trained: tuple[np.ndarray, np.ndarray], now: tuple[np.ndarray, np.ndarray]) -> bool:
    """Whether some value is normalised noticeably differently."""
    (mean, std), (mean_now, std_now) = trained, now
    if mean.shape != mean_now.shape:
        return True
    return bool((np.abs(mean_now - mean) + np.abs(std_now - std) > _MOST_DRIFT * std + 1e-3).any())


def _may_be_the_same(before: Sequence[WrapperRecord], after: Sequence[WrapperRecord]) -> bool:
    if before and after and any(record in _KINDS.values() for record in (*before, *after)):
        return True
    return len(before) == len(after) and all(
        one.name == other.name and (None in (one.kwargs, other.kwargs) or one.kwargs == other.kwargs)
        for one, other in zip(before, after, strict=True)
    )


def _as_call(record: WrapperRecord) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in (record.kwargs or {}).items())
    return f"{record.name}({arguments})" if arguments else record.name
