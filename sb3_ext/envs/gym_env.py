"""One seat of any `Game` as a gymnasium env."""

from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ext.envs.arena import Arena
from sb3_ext.envs.front import RENDER_MODES, ArenaFront


class GameEnv(ArenaFront, gym.Env):
    def __init__(self, arena: Arena, render_mode: str | None = None) -> None:
        super().__init__(arena, render_mode)
        self.observation_space = self.game.observation_space
        self.action_space = self.game.action_space
        self.metadata = {"render_modes": RENDER_MODES, "render_fps": self.game.render_fps}

    def _observe(self) -> dict[str, np.ndarray]:
        observation = {name: values[0] for name, values in self.arena.observe().items()}
        self._mask = observation["mask"]
        if self.render_mode == "human":
            self._show()
        return observation

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.arena.seed(seed)
        self.arena.reset()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        (reward,), (done,), (info,) = self.arena.step(np.asarray(action)[None])
        truncated = info.pop("TimeLimit.truncated", False)
        return self._observe(), float(reward), bool(done) and not truncated, truncated, info

    def action_masks(self) -> np.ndarray:
        return self._mask

    def bot_actions(self, bot: str) -> np.ndarray:
        return self.arena.bot_actions(bot)[0]

    def render(self) -> Any:
        return self.game.render(0) if self.render_mode == "rgb_array" else None
