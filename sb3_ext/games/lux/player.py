"""An agent as a player of the official engine, through the same opening, encoding and decoding as in training."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_ext.games.lux import official
from sb3_ext.games.lux.official import Dictionary


class Player(ABC):
    """One side of one match. With no agent, it takes option 0 in every decision, which serves to compile its code."""

    def __init__(self, agent: Callable[..., Any] | None, name: str, env_cfg: Any) -> None:
        self._agent = agent
        self._side = official.PLAYERS.index(name)
        self._matches = official.match_for_config(env_cfg)
        self._memories = [None]

    def act(self, obs: Dictionary) -> Dictionary:
        """The official action for a whole official observation."""
        official.read_observation(self._matches[0], obs)
        return self._open() if obs["real_env_steps"] < 0 else self._give_orders()

    def _ask_agent(self, observation: dict[str, np.ndarray], n_components: int) -> np.ndarray:
        """Its action [H, W, n_components] for a batch of one observation."""
        if self._agent is None:
            return np.zeros((*observation["mask"].shape[1:3], n_components), np.int64)
        actions, self._memories = self._agent(observation, self._memories)
        return np.ascontiguousarray(actions[0], np.int64)  # any other type would be compiled anew

    @abstractmethod
    def _open(self) -> Dictionary:
        """The action in a turn of bidding or placement."""

    @abstractmethod
    def _give_orders(self) -> Dictionary:
        """The action from turn 0 on."""
