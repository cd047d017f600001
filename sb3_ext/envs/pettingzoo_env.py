"""One match of any `Game` as a PettingZoo env, with PettingZoo's names for the observation's entries."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from sb3_ext.envs.front import RENDER_MODES, Screen
from sb3_ext.envs.rewards import RewardWeights
from sb3_ext.games.game import Game
from sb3_ext.util.errors import InputError

_RENAMED = {"obs": "observation", "mask": "action_mask"}


class _OneMatch(Screen):
    """Agents are "player_0" and "player_1"; in teams, "player_0_0" and so on. All stay until the match ends."""

    def __init__(
        self, env_id: str, game: Game, reward_weights: Mapping[str, Any] | None = None, render_mode: str | None = None
    ) -> None:
        super().__init__(game, env_id, render_mode)
        self.metadata = {"name": env_id, "render_modes": RENDER_MODES, "render_fps": game.render_fps}
        weights = game.default_reward_weights if reward_weights is None else reward_weights
        self._weigh = RewardWeights("reward", weights, game.reward_names)
        seats = game.seat_table
        name = "player_{side}_{member}" if seats.has_teams else "player_{side}"
        places = zip(seats.side_of, seats.member_of, strict=True)
        self.possible_agents = [name.format(side=side, member=member) for side, member in places]
        entries = {_RENAMED.get(name, name): space for name, space in game.observation_space.items()}
        entries["action_mask"] = spaces.Box(0, 1, entries["action_mask"].shape, np.int8)
        self.observation_spaces: dict[str, Any] = {agent: spaces.Dict(entries) for agent in self.possible_agents}
        self.action_spaces = {agent: copy.deepcopy(game.action_space) for agent in self.possible_agents}
        self._actions = np.zeros((game.n_seats, *(game.action_space.shape or ())), game.step_dtype)
        self.game.rngs[0] = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def _begin(self, seed: int | None) -> None:
        if seed is not None:
            self.game.rngs[0] = np.random.default_rng(seed)
        self.game.reset(0, (None,) * self.game.seat_table.n_sides)
        self.agents = self.possible_agents[:]

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        view = self.game.observe_seat(self.possible_agents.index(agent))
        view["mask"] = view["mask"].astype(np.int8)
        return {_RENAMED.get(name, name): values for name, values in view.items()}

    def _movers(self) -> list[str]:
        return [self.possible_agents[seat] for seat in np.flatnonzero(self.game.to_move())]

    def _choose(self, agent: str, action: Any) -> None:
        if action is None or not self.action_spaces[agent].contains(np.asarray(action)):
            raise InputError(f"{agent} is to move, and needs an action in {self.action_spaces[agent]}.")
        self._actions[self.possible_agents.index(agent)] = action

    def _tick(self) -> tuple[np.ndarray, bool, bool]:
        """Rewards [S], terminated, truncated."""
        tick = self.game.step(self._actions)
        if self.render_mode == "human":
            self._show()
        return self._weigh(tick.rewards), bool(tick.terminated[0]), bool(tick.truncated[0])

    def _for_all(self, value: Any) -> dict[str, Any]:
        return {agent: copy.copy(value) for agent in self.possible_agents}

    def render(self) -> np.ndarray | None:
        return self.game.render(0) if self.render_mode == "rgb_array" else None


class GameParallelEnv(_OneMatch, ParallelEnv):
    """A step is a tick. An agent with no decision has a mask of zeros, and its action is ignored."""

    def _observe_all(self) -> dict[str, Any]:
        return {agent: self.observe(agent) for agent in self.possible_agents}

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._begin(seed)
        return self._observe_all(), self._for_all({})

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        for agent in self._movers():
            self._choose(agent, actions.get(agent))
        rewards, terminated, truncated = self._tick()
        self.agents = [] if terminated or truncated else self.agents
        by_agent = dict(zip(self.possible_agents, rewards.tolist(), strict=True))
        return self._observe_all(), by_agent, self._for_all(terminated), self._for_all(truncated), self._for_all({})


class GameAECEnv(_OneMatch, AECEnv):
    """Only agents with a decision are selected. The game ticks once they have all chosen, and on until one has."""

    def reset(self, seed: int | None = None, options: dict | None = None) -> None:
        self._begin(seed)
        self.rewards = self._for_all(0.0)
        self._cumulative_rewards = self._for_all(0.0)
        self.infos = self._for_all({})
        self.terminations = self._for_all(False)
        self.truncations = self._for_all(False)
        self._skip_agent_selection = None
        self._waiting = self._movers()
        self._select()

    def _select(self) -> None:
        while not self._waiting:
            rewards, terminated, truncated = self._tick()
            for agent, reward in zip(self.possible_agents, rewards.tolist(), strict=True):
                self.rewards[agent] += reward
            self.terminations = self._for_all(terminated)
            self.truncations = self._for_all(truncated)
            self._waiting = self.agents[:] if terminated or truncated else self._movers()
        self.agent_selection = self._waiting.pop(0)
        self._accumulate_rewards()

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        self._choose(agent, action)
        self._cumulative_rewards[agent] = 0.0
        self._clear_rewards()
        self._select()
