"""One-step envs for flat actions: name the marked column of a board, or point at the best of some entities."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class OneStep(gym.Env):
    """Pays 1 for `answer`. A subclass's `deal` sets that and `mask`, and returns the observation."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = self.deal(self.np_random)
        return self.observation, {}

    def action_masks(self):
        return self.mask

    def step(self, action):
        return self.observation, float(np.array_equal(action, self.answer)), True, False, {}


class Spot(OneStep):
    """One tile of a 4x5 board is marked. `MultiDiscrete` actions name its column and its row."""

    def __init__(self, channels_first=False, names_row=False):
        self.channels_first = channels_first
        self.observation_space = spaces.Box(0, 1, (2, 4, 5) if channels_first else (4, 5, 2), np.int8)
        self.action_space = spaces.MultiDiscrete([5, 4]) if names_row else spaces.Discrete(5)

    def deal(self, rng):
        row, column = rng.integers((4, 5))
        board = np.zeros((4, 5, 2), np.int8)
        board[row, column, 0] = 1
        self.answer = (column, row) if self.action_space.shape else column
        self.mask = np.arange(9 if self.action_space.shape else 5) != (column + 1) % 5
        return board.transpose(2, 0, 1) if self.channels_first else board


class Stall(OneStep):
    """Option 0 buys nothing, and the others one of up to six wares. The ware of the highest worth pays, if above 0."""

    observation_space = spaces.Dict(obs=spaces.Box(0, 1, (1,)), targets=spaces.Box(-1, 1, (6, 1)))
    action_space = spaces.Discrete(7)

    def deal(self, rng):
        n_wares = rng.integers(1, 7)
        worth = rng.choice([-1, -0.5], 6).astype(np.float32)
        self.answer = rng.integers(n_wares + 1)
        if self.answer:
            worth[self.answer - 1] = 1
        self.mask = np.arange(7) <= n_wares
        return {"obs": np.ones(1, np.float32), "targets": worth[:, None]}


def share_right(model, env, n_episodes=50):
    """Of greedy play."""
    total = 0
    for seed in range(n_episodes):
        observation, _ = env.reset(seed=seed)
        total += env.step(model.predict(observation, deterministic=True, action_masks=env.action_masks())[0])[1]
    return total / n_episodes
