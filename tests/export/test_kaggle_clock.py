"""A submission whose shipped code does not fit the machine has to compile during its match."""

import time
from threading import Event

import pytest

from sb3_ext.export.kaggle_clock import FREE_SECONDS, KEPT_RESERVE_SECONDS, PunctualPlayer
from sb3_ext.games.lux import LuxGame, official
from sb3_ext.games.lux.grid_player import GridPlayer


def ask(player, match, reserve_seconds):
    """With the turn's free time already spent."""
    return player.act(official.write_observation(match), reserve_seconds, time.monotonic() - FREE_SECONDS)


def test_it_opens_but_gives_no_orders_while_its_code_is_not_ready_and_its_reserve_is_low():
    is_compiled = Event()

    class Slow(GridPlayer):
        def _give_orders(self):
            is_compiled.wait()
            return {"factory_0": 1}

    game = LuxGame(1)
    player = PunctualPlayer(Slow(None, "player_0", {}))
    game.start(0, (None, None))
    assert "bid" in ask(player, game.matches[0], 0)
    game.reset(0, (None, None))
    assert ask(player, game.matches[0], KEPT_RESERVE_SECONDS) == {}
    is_compiled.set()
    assert ask(player, game.matches[0], 600) == {"factory_0": 1}


def test_code_that_cannot_be_compiled_raises_its_error():
    class Broken(GridPlayer):
        def _give_orders(self):
            if self._agent is None:
                raise TypeError("cannot compile")

    game = LuxGame(1)
    game.reset(0, (None, None))
    with pytest.raises(TypeError, match="cannot compile"):
        ask(PunctualPlayer(Broken(print, "player_0", {})), game.matches[0], 600)
