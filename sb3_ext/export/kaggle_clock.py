"""Keeps a submission within the competition's clock, however long its code takes to compile. It is shipped."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

import numpy as np

from sb3_ext.games.lux import official
from sb3_ext.games.lux.early_game import start_match
from sb3_ext.games.lux.official import PLAYERS, Dictionary
from sb3_ext.games.lux.official_actions import play_early_turn
from sb3_ext.games.lux.player import Player
from sb3_ext.games.lux.state import new_matches

FREE_SECONDS = 2.0  # of the 3 that each turn has
KEPT_RESERVE_SECONDS = 15.0  # of the match's 60


def rehearse(player_class: type[Player], after_opening: Callable[[], None] = lambda: None) -> None:
    """Compile all that a player calls, or load it from numba's cache, by playing a made-up match up to turn 0."""
    match = new_matches(1)[0]
    rubble, ice, ore = np.zeros((3, match.rules.map_size, match.rules.map_size), int)
    ice[5, 5] = ice[30, 30] = ore[5, 30] = 1
    start_match(match, rubble, ice, ore, factories_per_side=1)
    players = [player_class(None, name, {}) for name in PLAYERS]
    while match.turn < 0:
        obs = official.write_observation(match)
        play_early_turn(match, [player.act(obs) for player in players])
    after_opening()
    players[0].act(official.write_observation(match))


class PunctualPlayer:
    """Rehearses in a thread, and gives it each turn's free time until it is done.

    At turn 0 it also gets most of the reserve. If that is not enough, the side gives no orders until its code is ready.
    """

    def __init__(self, player: Player) -> None:
        self._player = player
        self._obs: Dictionary | None = None
        self._can_open: Future[None] = Future()
        self._can_play: Future[None] = Future()
        Thread(target=self._rehearse, daemon=True).start()

    def _rehearse(self) -> None:
        try:
            rehearse(type(self._player), lambda: self._can_open.set_result(None))
            self._can_play.set_result(None)
        except Exception as error:  # `act` raises it
            for stage in (self._can_open, self._can_play):
                if not stage.done():
                    stage.set_exception(error)

    def act(self, obs: Dictionary, reserve_seconds: float, turn_began: float) -> dict[str, Any]:
        """The official action for an observation that is whole or holds the board's changes.

        :param turn_began: by `time.monotonic`
        """
        self._obs = official.apply_board_changes(obs, self._obs)
        deadline = turn_began + FREE_SECONDS
        if obs["real_env_steps"] < 0:
            self._can_open.result()
            action = self._player.act(self._obs)
            wait([self._can_play], deadline - time.monotonic())
            return action
        deadline += max(reserve_seconds - KEPT_RESERVE_SECONDS, 0)
        if not wait([self._can_play], deadline - time.monotonic()).done:
            return {}
        self._can_play.result()
        return self._player.act(self._obs)
