"""Applying a model's observation and action wrappers to seats that are not the learner's own."""

import copy
import pickle
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common import vec_env

from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.sight import WrapperRecord, is_a_function, live_wrappers, record_of, records_of, warn_left_out
from sb3_ext.core.spaces import as_mask
from sb3_ext.core.wrappers import layers_of
from sb3_ext.util.errors import warn

_CALLS_WATCHED = 10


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
            twin = _twin_of(wrapper, lens._outermost) if is_a_function(wrapper) else None
            if twin is None:
                lens.left_out.append(record_of(wrapper))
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
                warn_left_out([record_of(wrapper)], f"Since it needs an env of its own ({error}), this seat")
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
