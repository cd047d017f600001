"""`wait_ticks`."""

import numpy as np
import pytest

from sb3_ext import MPPO, make_vec_env
from sb3_ext.evaluation.matches import Contest
from sb3_ext.games.microrts import MicroRTSGame
from sb3_ext.games.microrts.actions import MOVE, NVEC
from sb3_ext.games.microrts.maps import Map, Unit
from sb3_ext.util.errors import InputError

BOTH = np.arange(2)
UP, RIGHT = 0, 1


def game_with(tmp_path, *workers, wait_ticks=8):
    """Each worker is (player, y, x), on an empty board. Player 1 stands still."""
    units = tuple(Unit(n, player, "Worker", x, y, 0, 1) for n, (player, y, x) in enumerate(workers))
    Map("workers", np.zeros((12, 12), bool), (0, 0), units).save(tmp_path / "workers.xml")
    game = MicroRTSGame(1, tmp_path / "workers.xml", wait_ticks=wait_ticks)
    game.reset(0, (None, "passiveAI"))
    return game


def ticks_asked(game, cell, n_ticks, moves=()):
    """Everybody waits, but for the moves, which are (tick, y, x, direction)."""
    asked = []
    for tick in range(n_ticks):
        if game.observe(BOTH[:1])["mask"][0][cell].any():
            asked.append(tick)
        actions = np.zeros((2, 12, 12, len(NVEC)), np.uint8)
        for when, y, x, direction in moves:
            if when == tick:
                actions[0, y, x, [0, MOVE]] = MOVE, direction
        game.step(actions)
    return asked


@pytest.mark.parametrize(
    ("enemy", "wait_ticks", "expected"),
    [((4, 5), 8, [0, 8, 16]), ((4, 4), 8, list(range(20))), ((4, 5), 1, list(range(20)))],
    ids=["five steps away", "four steps away", "by default"],
)
def test_a_wait_is_long_only_when_no_enemy_is_near(tmp_path, enemy, wait_ticks, expected):
    game = game_with(tmp_path, (0, 2, 2), (1, *enemy), wait_ticks=wait_ticks)
    assert ticks_asked(game, (2, 2), 20) == expected


def test_a_wait_ends_when_a_friend_gets_out_of_the_way(tmp_path):
    game = game_with(tmp_path, (0, 2, 2), (0, 2, 3), (1, 11, 11), wait_ticks=50)
    assert ticks_asked(game, (2, 2), 30, [(0, 2, 3, RIGHT)]) == [0, 10]  # a worker's step takes ten ticks


def test_a_waiting_unit_takes_no_order_while_another_acts(tmp_path):
    game = game_with(tmp_path, (0, 2, 2), (0, 9, 9), (1, 11, 11), wait_ticks=50)
    ticks_asked(game, (2, 2), 30, [(3, 2, 2, UP), (3, 9, 9, UP)])
    places = [(unit.getY(), unit.getX()) for unit in game.matches[0].state.getUnits()]
    assert places == [(2, 2), (8, 9), (11, 11)]


def test_a_new_game_forgets_the_waits_of_the_last(tmp_path):
    game = game_with(tmp_path, (0, 2, 2), (1, 11, 11))
    ticks_asked(game, (2, 2), 12)
    game.reset(0, (None, "passiveAI"))
    assert ticks_asked(game, (2, 2), 12) == [0, 8]


def test_both_sides_wait_alike_without_being_observed():
    game = MicroRTSGame(1, "basesWorkers16x16A", wait_ticks=5)
    game.reset(0, (None, None))
    to_move = []
    for _ in range(11):
        to_move.append(game.to_move().tolist())
        game.step(np.zeros((2, 16, 16, len(NVEC)), np.uint8))
    assert to_move == [[tick % 5 == 0] * 2 for tick in range(11)]


def test_an_agent_is_evaluated_with_the_waits_that_it_was_trained_with(tmp_path):
    env = make_vec_env("MicroRTS8x8-v0", 2, wait_ticks=8)
    MPPO("WindowPolicy", env, policy_kwargs={"net_arch": [8]}).save(path := str(tmp_path / "model.zip"))
    assert Contest(path, "passiveAI", env_id="MicroRTS-v0").resolved().env_kwargs["wait_ticks"] == 8


@pytest.mark.parametrize("settings", [{"wait_ticks": 0}, {"wait_ticks": 2, "partial_observability": True}])
def test_waits_that_cannot_be_are_refused(settings):
    with pytest.raises(InputError, match="wait_ticks"):
        MicroRTSGame(1, **settings)
