"""What a user of release 0.1.0 wrote, and the stored files name. Never edit it."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

import sb3_ext

GOAL = 12


class Race(sb3_ext.Game):
    """The players take turns to add one to three to a count. Whoever reaches the goal wins."""

    reward_names = ("win", "added")
    default_reward_weights = {"win": 1, "added": 0.01}  # noqa: RUF012
    bot_names = ("random", "slow")
    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        obs=spaces.Box(0, 1, (GOAL + 1,), np.float32), mask=sb3_ext.mask_space(action_space)
    )

    def __init__(self, n_matches):
        super().__init__(n_matches)
        self.counts = np.zeros(n_matches, int)
        self.movers = np.zeros(n_matches, int)

    def reset(self, match, bots):
        self.counts[match] = self.rngs[match].integers(6)
        self.movers[match] = 0

    def to_move(self):
        return ((self.movers[:, None] == np.arange(2)) & (self.counts[:, None] < GOAL)).ravel()

    def observe(self, seats):
        counts = self.counts[seats // 2]
        mask = (counts[:, None] + np.arange(1, 4) <= GOAL) & self.to_move()[seats, None]
        return {"obs": np.eye(GOAL + 1, dtype=np.float32)[counts], "mask": mask}

    def step(self, actions):
        seats = 2 * np.arange(self.n_matches) + self.movers
        added = actions[seats].astype(int) + 1
        self.counts += added
        over = self.counts == GOAL
        rewards = np.zeros((self.n_seats, 2))
        rewards[seats] = np.column_stack([over, added])
        rewards[seats ^ 1] = -rewards[seats]
        self.movers = 1 - self.movers
        return sb3_ext.Tick(rewards, over, np.zeros_like(over))

    def winner(self, match):
        return 1 - int(self.movers[match])

    def bot_actions(self, name, seats):
        if name == "random":
            return super().bot_actions(name, seats)
        return np.zeros(len(seats), int)


class Reversed(gym.ObservationWrapper):
    def observation(self, observation):
        return {**observation, "obs": observation["obs"][::-1].copy()}


class StopHalfWay(BaseCallback):
    """Lets a resumed run go on to its end."""

    def _on_training_start(self):
        self.is_resumed = self.model.num_timesteps > 0

    def _on_step(self):
        return self.is_resumed or self.num_timesteps < 200


def halving(progress_remaining):
    return 0.1 + 0.1 * progress_remaining


sb3_ext.register_game("Race-v0", Race)
