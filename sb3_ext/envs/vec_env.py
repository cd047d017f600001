"""Any `Game` as an SB3 `VecEnv`."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from sb3_ext.core.deferred import DeferredDict
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.unit_lists import Choices
from sb3_ext.envs.arena import Arena
from sb3_ext.envs.front import RENDER_MODES, ArenaFront

_PER_ROW_METHODS = ("action_masks", "bot_actions")


class GameVecEnv(ArenaFront, VecEnv):
    """A row is one of the learner's seats. With no decision its mask is all False, and its action ignored.

    :param rebuild: builds a new env like this one with so many rows, in any process
    """

    def __init__(self, arena: Arena, render_mode: str | None, rebuild: Callable[[int], VecEnv]) -> None:
        ArenaFront.__init__(self, arena, render_mode)
        self.rebuild = rebuild
        # A copy of the dictionary, because VecNormalize edits it in place.
        observation_space = gym.spaces.Dict(dict(self.game.observation_space.spaces))
        VecEnv.__init__(self, arena.n_rows, observation_space, self.game.action_space)
        self.metadata = {"render_modes": RENDER_MODES, "render_fps": self.game.render_fps}  # type: ignore[dict-item]

    def _observe(self, defers: bool = False) -> Observation:
        observation = self.arena.observe_later() if defers else self.arena.observe()
        self._latest = DeferredDict()
        self._latest.update(observation)  # a wrapper may replace the entries of the one that it is given
        return observation

    def reset(self) -> Observation:
        if self._seeds[0] is not None:
            self.arena.seed(self._seeds[0])
        self._reset_seeds()
        self.arena.reset()
        return self._observe()

    def step_async(self, actions: np.ndarray | Choices) -> None:
        """After `Choices`, which only our collector gives, observations are not encoded until they are read."""
        self._pending = actions

    def step_wait(self) -> tuple[Observation, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        step = self.arena.step(self._pending)
        defers = isinstance(self._pending, Choices)
        if step.dones.any():
            self.arena.restart(step, defers)
        return self._observe(defers), *step

    def action_masks(self) -> np.ndarray:
        return self._latest["mask"]

    def bot_actions(self, bot: str) -> np.ndarray:
        return self.arena.bot_actions(bot)

    def get_images(self) -> Sequence[np.ndarray]:
        return self.arena.pictures()

    def render(self, mode: str | None = None) -> np.ndarray | None:
        if (mode or self.render_mode) != "human":
            return super().render(mode)
        self._show()
        return None

    # All rows share one object, so an attribute is read, set or called once.

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        result = getattr(self, method_name)(*args, **kwargs)
        return [result[row] if method_name in _PER_ROW_METHODS else result for row in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
