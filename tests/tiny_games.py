"""Games small enough to reason about by hand, and ordinary gymnasium envs with masks."""

import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ext import Game, Tick, mask_space, register_game


class Nim(Game):
    """Turn-based. Take one to three stones; whoever takes the last one wins."""

    reward_names = ("win", "stones")
    default_reward_weights = {"win": 1}  # noqa: RUF012
    bot_names = ("random", "perfect")
    position_names = ("stones", "mover")
    has_chance = False

    def __init__(self, n_matches, most_stones=11):
        super().__init__(n_matches)
        self.most_stones = most_stones
        self.action_space = spaces.Discrete(3)
        self.observation_space = spaces.Dict(
            obs=spaces.Box(0, 1, (most_stones + 1,), np.float32), mask=mask_space(self.action_space)
        )
        self.stones, self.mover = np.zeros(n_matches, int), np.zeros(n_matches, int)

    def reset(self, match, bots):
        self.stones[match], self.mover[match] = self.rngs[match].integers(5, self.most_stones + 1), 0

    def to_move(self):
        return ((self.mover[:, None] == np.arange(2)) & (self.stones[:, None] > 0)).ravel()

    def observe(self, seats):
        stones = self.stones[seats // 2]
        mask = (np.arange(1, 4) <= stones[:, None]) & self.to_move()[seats, None]
        return {"obs": np.eye(self.most_stones + 1, dtype=np.float32)[stones], "mask": mask}

    def step(self, actions):
        seats = 2 * np.arange(self.n_matches) + self.mover
        taken = actions[seats].astype(int) + 1
        assert (taken <= self.stones).all(), "illegal move"
        self.stones -= taken
        over = self.stones == 0
        rewards = np.zeros((self.n_seats, 2))
        rewards[seats, 0], rewards[seats ^ 1, 0], rewards[seats, 1] = over, -1.0 * over, taken
        self.mover = 1 - self.mover
        return Tick(rewards, over, np.zeros_like(over))

    def winner(self, match):
        return 1 - int(self.mover[match])

    def bot_actions(self, name, seats):
        if name == "random":
            return super().bot_actions(name, seats)
        return np.maximum(self.stones[seats // 2] % 4, 1) - 1

    def render(self, match):
        return np.full((16, 16, 3), 20 * self.stones[match], np.uint8)


class HangingNim(Nim):
    def step(self, actions):
        time.sleep(3600)


class GatedNim(Nim):
    def step(self, actions):
        from tests.waiting import stand_at_gate  # it brings SB3, which the other games do without

        stand_at_gate()
        return super().step(actions)


class Brawl(Game):
    """Three a side, all at once. Each living agent rests or strikes one living enemy; three blows kill."""

    team_size = 3
    reward_names = ("win", "blows")
    default_reward_weights = {"win": 1, "blows": 0.1}  # noqa: RUF012

    def __init__(self, n_matches, max_ticks=20):
        super().__init__(n_matches)
        self.max_ticks = max_ticks
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Dict(obs=spaces.Box(0, 3, (6,), np.uint8), mask=mask_space(self.action_space))
        self.health, self.ticks = np.zeros((n_matches, 2, 3), int), np.zeros(n_matches, int)

    def reset(self, match, bots):
        self.health[match], self.ticks[match] = 3, 0

    def alive(self):
        return self.health.ravel() > 0

    to_move = alive

    def observe(self, seats):
        matches, sides = seats // 6, seats // 3 % 2
        own, enemy = self.health[matches, sides], self.health[matches, 1 - sides]
        mask = np.column_stack([enemy > 0, np.ones(len(seats), bool)]) & self.alive()[seats, None]
        return {"obs": np.hstack([own, enemy]).astype(np.uint8), "mask": mask}

    def step(self, actions):
        strikes = (actions.reshape(-1, 2, 3, 1) == np.arange(3)) & (self.health > 0)[..., None]
        blows = strikes.sum(axis=2)[:, ::-1]
        assert not blows[self.health == 0].any(), "struck the dead"
        self.health = np.maximum(self.health - blows, 0)
        self.ticks += 1
        standing = self.health.any(axis=2)
        over = ~standing.all(axis=1)
        wins = np.repeat(standing.astype(float) - standing[:, ::-1], 3)
        return Tick(np.column_stack([wins, strikes.sum(axis=3).ravel()]), over, ~over & (self.ticks >= self.max_ticks))

    def winner(self, match):
        standing = self.health[match].any(axis=1)
        return int(standing[1]) if standing.sum() == 1 else None

    def stats(self, match, side):
        return {"survivors": int((self.health[match, side] > 0).sum())}


class Show(Game):
    """Any table of teams. All show a number from 0 to 3 at once, and the sides rank by their members' mean."""

    reward_names = ("number",)
    default_reward_weights = {"number": 1}  # noqa: RUF012
    bot_names = ("random", "zero", "one", "three")
    is_simultaneous = True

    def __init__(self, n_matches, team_sizes=(1, 1, 1)):
        super().__init__(n_matches)
        self.team_sizes = team_sizes
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Dict(obs=spaces.Box(0, 9, (1,), np.uint8), mask=mask_space(self.action_space))
        self.shown = np.zeros((n_matches, sum(team_sizes)))

    def reset(self, match, bots):
        assert len(bots) == len(self.team_sizes)

    def observe(self, seats):
        return {"obs": np.uint8(seats[:, None] % self.shown.shape[1]), "mask": np.ones((len(seats), 4), bool)}

    def step(self, actions):
        self.shown = actions.reshape(self.shown.shape).astype(float)
        over = np.ones(self.n_matches, bool)
        means = np.array([np.repeat(self._means(match), self.team_sizes) for match in range(self.n_matches)])
        return Tick(means.reshape(-1, 1), over, ~over)

    def _means(self, match):
        return np.array([team.mean() for team in np.split(self.shown[match], np.cumsum(self.team_sizes)[:-1])])

    def ranks(self, match):
        return -self._means(match)

    def bot_actions(self, name, seats):
        if name == "random":
            return super().bot_actions(name, seats)
        return np.full(len(seats), {"zero": 0, "one": 1, "three": 3}[name])

    def render(self, match):
        return np.zeros((16, 16, 3), np.uint8)


class Match(gym.Env):
    """Repeat the observed number in each component. One other option is illegal, and raises."""

    def __init__(self, nvec=(4,), mask_source="method"):
        self.nvec, self.mask_source = np.array(nvec), mask_source
        self.action_space = spaces.Discrete(nvec[0]) if len(nvec) == 1 else spaces.MultiDiscrete(nvec)
        self.observation_space = spaces.Box(0, 1, (3,), np.float32)
        if mask_source == "observation":
            self.observation_space = spaces.Dict(obs=self.observation_space, mask=spaces.MultiBinary(sum(nvec)))
        if mask_source == "method":
            self.action_masks = self._mask
        if mask_source == "singular method":
            self.action_mask = self._mask
        if mask_source == "pettingzoo":
            mask = spaces.MultiBinary(sum(nvec))
            self.observation_space = spaces.Dict(observation=self.observation_space, action_mask=mask)

    def _mask(self):
        return np.concatenate([np.arange(n) != self.forbidden for n in self.nvec])

    def _observe(self):
        self.wanted, self.forbidden = self.np_random.permutation(3)[:2]
        obs = np.eye(3, dtype=np.float32)[self.wanted]
        if self.mask_source == "pettingzoo":
            return {"observation": obs, "action_mask": self._mask().astype(np.int8)}
        return {"obs": obs, "mask": self._mask().astype(np.int8)} if self.mask_source == "observation" else obs

    def _info(self):
        return {"action_mask": self._mask()} if self.mask_source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ticks = 0
        return self._observe(), self._info()

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.mask_source is None or (action != self.forbidden).all(), "illegal action"
        reward = float(np.mean(action == self.wanted))
        self.ticks += 1
        return self._observe(), reward, False, self.ticks == 10, self._info()


class Recall(gym.Env):
    """One of two cues is shown at the start. After a blank corridor, naming it earns 1."""

    observation_space, action_space = spaces.Box(0, 1, (3,), np.float32), spaces.Discrete(2)

    def __init__(self, corridor=5):
        self.corridor = corridor

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.ticks = self.np_random.integers(2), 0
        return np.eye(3, dtype=np.float32)[self.cue], {}

    def step(self, action):
        self.ticks += 1
        is_over = self.ticks > self.corridor
        observation = np.array([0, 0, self.ticks == self.corridor], np.float32)
        return observation, float(is_over and action == self.cue), is_over, False, {}


register_game("Nim-v0", Nim)
register_game("HangingNim-v0", HangingNim)
register_game("GatedNim-v0", GatedNim)
register_game("Brawl-v0", Brawl)
register_game("Show-v0", Show)
gym.register("Match-v0", Match)
