"""One match in magent2's `GridWorld`, whose rows shift as agents die and whose buffers are reused."""

from typing import Any

import numpy as np

from sb3_ext.games.battle.observation import LIMITS
from sb3_ext.util.errors import import_extra

_HIT_REWARD = 0.2


def _config(gridworld: Any, height: int, width: int) -> Any:
    """With the figures of MAgent2's `battle_v4`."""
    config = gridworld.Config()
    config.set({"map_width": width, "map_height": height, "minimap_mode": False, "embedding_size": 0})
    body = {"width": 1, "length": 1, "hp": 10, "speed": 2, "damage": 2, "step_recover": 0.1}
    ranges = {"view_range": gridworld.CircleRange(6), "attack_range": gridworld.CircleRange(1.5)}
    rewards = {"kill_reward": 5, "step_reward": -0.005, "dead_penalty": -0.1, "attack_penalty": -0.1}
    kind = config.register_agent_type("soldier", body | ranges | rewards)
    sides = [gridworld.AgentSymbol(config.add_group(kind), index="any") for _ in range(2)]
    for attacker, target in (sides, sides[::-1]):
        config.add_reward_rule(gridworld.Event(attacker, "attack", target), receiver=attacker, value=_HIT_REWARD)
    return config


class Engine:
    """Keeps the match's own slices of the batch up to date, by agent, in the engine's coordinates.

    :param shape: of the field, with its outer wall
    :param alive: [2, T]
    :param places: [2, T, 2] as (y, x); the dead keep their last
    :param views: [2, T, 13, 13, 5]; zeros for the dead
    """

    def __init__(self, shape: tuple[int, ...], alive: np.ndarray, places: np.ndarray, views: np.ndarray) -> None:
        gridworld = import_extra("magent2.gridworld", "battle")
        self.world = gridworld.GridWorld(_config(gridworld, *shape))
        self.groups = self.world.get_handles()
        self.alive = alive
        self.places = places
        self.views = views

    def reset(self, walls: np.ndarray, places: np.ndarray, seed: int) -> None:
        self.world.reset()
        self.world.set_seed(seed)
        self.world.add_walls("custom", pos=np.argwhere(walls[1:-1, 1:-1])[:, ::-1] + 1)
        for group, team in zip(self.groups, places, strict=True):
            self.world.add_agents(group, "custom", pos=team[:, ::-1])
        self.alive[:] = True
        self._look()

    def step(self, actions: np.ndarray, first_side: int) -> np.ndarray:
        """Rewards [2, T] for actions [2, T]. Where two step onto one cell, `first_side` gets it."""
        for side in (first_side, 1 - first_side):
            self.world.set_action(self.groups[side], actions[side, self.alive[side]].astype(np.int32))
        self.world.step()
        rewards = np.zeros(self.alive.shape)
        for side, group in enumerate(self.groups):
            rows = self.alive[side].nonzero()[0]
            rewards[side, rows] = self.world.get_reward(group)
            self.alive[side, rows] = self.world.get_alive(group)
        self.world.clear_dead()
        self._look()
        return rewards

    def _look(self) -> None:
        self.views[~self.alive] = 0
        for side, group in enumerate(self.groups):
            if (living := self.alive[side]).any():
                self.places[side, living] = self.world.get_pos(group)[:, ::-1]
                seen = self.world.get_observation(group)[0]
                self.views[side, living] = seen.clip(0, 1) * LIMITS + 0.5  # it has been seen to leave its bounds
