"""Envs, a game and a feature extractor of the kinds that users of sb3-contrib bring."""

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from tests.tiny_games import Nim

IMAGE = spaces.Box(0, 255, (36, 38, 2), np.uint8)
VECTOR = spaces.Box(-1, 1, (3,), np.float32)
SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 8}}
SHORT = {"n_steps": 8, "batch_size": 8, "n_epochs": 1}


class Noise(gym.Env):
    """Random observations from any space. An action earns its own number, and action 1 ends the episode."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(np.sum(action)), bool(np.sum(action) == 1), False, {}


def masked(observation_space, legal=(1, 2, 3, 4)):
    return ActionMasker(Noise(observation_space), lambda env: np.isin(np.arange(5), legal))


class Normed(BaseFeaturesExtractor):
    def __init__(self, observation_space, width=6):
        super().__init__(observation_space, width)
        self.linear = th.nn.Linear(get_flattened_obs_dim(observation_space), width)
        self.norm = th.nn.BatchNorm1d(width)

    def forward(self, observations):
        return self.norm(self.linear(observations.flatten(1)))


class PicturedNim(Nim):
    """Its observation is an image, with its channels last, of noise that the number of stones decides."""

    def __init__(self, n_matches):
        super().__init__(n_matches)
        self.observation_space = spaces.Dict(obs=IMAGE, mask=self.observation_space["mask"])
        self.pictures = np.random.default_rng(0).integers(256, size=(12, *IMAGE.shape), dtype=np.uint8)

    def observe(self, seats):
        return super().observe(seats) | {"obs": self.pictures[self.stones[seats // 2]]}
