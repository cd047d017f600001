"""The actions of every seat for the next tick."""

import math
from typing import Any

import numpy as np

from sb3_ext.core.spaces import action_layout
from sb3_ext.core.unit_lists import Choices
from sb3_ext.games.game import Game
from sb3_ext.util.errors import InputError


class ActionSheet:
    """One array that lasts from tick to tick, so that a list of choices costs its length and not a board."""

    def __init__(self, game: Game) -> None:
        nvec = action_layout(game.action_space).nvec
        self._game = game
        self._most_options = max(nvec)  # of any one component
        self._n_components = len(nvec)
        self.actions = np.zeros((game.n_seats, *(game.action_space.shape or ())), game.step_dtype)
        self._is_filled = np.zeros(game.n_seats, bool)  # with a whole action
        self._listed: list[tuple[np.ndarray, np.ndarray]] = []  # the seats and cells of this tick's choices

    @property
    def _by_cell(self) -> np.ndarray:
        return self.actions.reshape(len(self.actions), -1, self._n_components)

    def begin_tick(self) -> None:
        while self._listed:
            self._by_cell[self._listed.pop()] = 0

    def write_choices(self, seats: np.ndarray, choices: Choices) -> None:
        """They come from our own masked policies, and need no check."""
        if self._is_filled[seats].any():
            self.actions[seats[self._is_filled[seats]]] = 0
            self._is_filled[seats] = False
        places = (seats[choices.rows], choices.cells)
        self._by_cell[places] = choices.options
        self._listed.append(places)

    def write(self, seats: np.ndarray, actions: Any, source: str = "") -> None:
        """:param source: whose actions they are, for messages, unless they are the learner's"""
        actions = np.asarray(actions)
        expected = (len(seats), *self.actions.shape[1:])
        if actions.size == math.prod(expected):
            actions = actions.reshape(expected)
        elif not source or actions.size not in (1, math.prod(expected[1:])):  # a bot may give one for all its seats
            raise InputError(f"Expected actions of shape {expected}{source}, got {actions.shape}.")
        game_checks = self._game.takes_narrow_actions and actions.dtype == self.actions.dtype
        if not game_checks and not 0 <= actions.min() <= actions.max() < self._most_options:
            raise InputError(f"An action{source} is outside {self._game.action_space}.")
        self.actions[seats] = actions
        self._is_filled[seats] = True
