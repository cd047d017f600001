"""The player for agents of `LuxS2Jobs-v0`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from sb3_ext.games.lux.early_game import first_turn, side_to_place
from sb3_ext.games.lux.jobs import messages
from sb3_ext.games.lux.jobs.batch import ask_crews, plan_crews
from sb3_ext.games.lux.jobs.crew import MAX_QUESTIONS, new_crews
from sb3_ext.games.lux.jobs.sites import ask_bid, ask_site
from sb3_ext.games.lux.jobs.turns import count_globals
from sb3_ext.games.lux.official import Dictionary
from sb3_ext.games.lux.player import Player

_count_globals = njit(cache=True)(count_globals)


class JobsPlayer(Player):
    def __init__(self, agent: Callable[..., Any] | None, name: str, env_cfg: Any) -> None:
        super().__init__(agent, name, env_cfg)
        self._crews = new_crews(1)
        self._is_own = np.arange(2) == self._side

    def _answers(self) -> np.ndarray:
        """[2, MAX_QUESTIONS], by side."""
        units = messages.acting_units(self._crews, np.array([self._side]))
        answers = np.zeros((2, MAX_QUESTIONS), np.int64)
        answers[self._side] = self._ask_agent(messages.as_observation(units), n_components=1).ravel()
        return answers

    def _open(self) -> Dictionary:
        """It does without `ask_crews`, so that a submission can open while that is still being compiled."""
        match = self._matches[0]
        crew = self._crews[self._side]
        crew["n_questions"] = 0
        _count_globals(match, crew)
        if match["turn"] == first_turn(match):
            ask_bid(match, crew)
        elif side_to_place(match) == self._side:
            ask_site(match, crew)
        return messages.opening_action(match, crew, self._answers()[self._side, 0])

    def _give_orders(self) -> Dictionary:
        ask_crews(self._matches, self._crews, self._is_own)
        plan_crews(self._matches, self._crews, self._is_own, self._answers())
        return messages.planned_action(self._matches[0], self._crews[self._side])
