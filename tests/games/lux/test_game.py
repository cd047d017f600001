import copy
import json

import numpy as np
import pytest

from sb3_ext import InputError, make_vec_env
from sb3_ext.games.lux import LuxGame, Simulator, official
from sb3_ext.games.lux.actions import decode_actions
from sb3_ext.games.lux.observation import PLANES, TERRAIN_PLANES, observe
from sb3_ext.games.lux.state import DIG, KIND, MOVE, NONE, POWER, RECHARGE
from tests.games.lux.oracle import assert_same


def play_out(bot, n_games, **settings):
    """Each table's first match, with the bot in the learner's seat."""
    env = make_vec_env("LuxS2-v0", n_games, seed=0, **settings)
    env.reset()
    matches = {}
    while len(matches) < n_games:
        for row, info in enumerate(env.step(env.bot_actions(bot))[3]):
            if "match" in info:
                matches.setdefault(row, {**info["match"], **info["episode"]})
    return list(matches.values())


def midgame(turns=200, **settings):
    game = LuxGame(1, **settings)
    game.reset(0, (None, None))
    for _ in range(turns):
        game.step(game.bot_actions("scripted", np.arange(2)))
    return game


def test_scripted_survives_and_grows_lichen_against_idle():
    matches = play_out("scripted", 8, opponents="idle", endless_idle_water=True)
    assert [(match["l"], match["outcome"]) for match in matches] == [(1000, 1)] * 8
    assert np.mean([match["stats"]["lichen"] for match in matches]) >= 3000
    for name in ("ore", "lights_built", "heavies_built", "tiles_cleared"):
        assert sum(match["rewards"][name] for match in matches) > 0
    assert all(
        match["rewards"]["lichen"] == match["rewards"]["lichen_lead"] == match["stats"]["lichen"] for match in matches
    )


def test_sides_that_fetch_no_ice_both_die_when_their_water_runs_out():
    assert {(match["l"], match["outcome"]) for match in play_out("idle", 4, opponents="idle")} == {(151, 0)}


def test_each_side_sees_the_game_from_its_own_side():
    game = midgame()
    swapped = game.matches.copy()
    for name in ("robots", "factories"):
        swapped[name]["side"] ^= 1
    assert_same(observe(swapped, np.array([1, 0])), game.observe(np.arange(2)))
    assert len(TERRAIN_PLANES) == 11  # the recipes' window_planes
    assert game.observe(np.arange(2))["obs"][..., PLANES.index("own_lichen")].any()


def test_the_encoding_needs_only_the_official_observation():
    game = midgame()
    match = game.matches[0]
    rebuilt = official.match_for_config(official.write_config(match))
    official.read_observation(rebuilt[0], json.loads(official.to_json(official.write_observation(match))))
    assert_same(observe(rebuilt, np.arange(2)), game.observe(np.arange(2)))


def test_units_earn_what_their_side_earns_from_the_cells_that_chose():
    game = midgame(0)
    game.reports_units = True
    for _ in range(200):
        acting = game.observe(np.arange(2))["mask"].any(-1).reshape(2, -1)
        tick = game.step(game.bot_actions("scripted", np.arange(2)))
        shared = [name != "power" for name in game.unit_reward_names]  # a robot charges before it has a cell
        for seat in range(2):
            own = tick.units.seats == seat
            assert (tick.units.rewards[own].sum(0) == tick.rewards[seat, : len(shared)])[shared].all()
            assert set(np.flatnonzero(acting[seat])) <= set(tick.units.cells[own])


def two_robots():
    """Player 0's light and heavy, two tiles apart, with ice under the heavy."""
    obs = official.write_observation(midgame(1).matches[0])
    x, y = np.argwhere(obs["board"]["valid_spawns_mask"][4:-4, 4:-4])[0] + 4
    unit = {**next(iter(obs["units"]["player_0"].values())), "power": 150}
    obs["units"] = {"player_1": {}, "player_0": {}}
    for number, (weight, place) in enumerate([("LIGHT", x - 1), ("HEAVY", x + 1)], start=50):
        obs["units"]["player_0"][f"unit_{number}"] = {
            **unit,
            "unit_id": f"unit_{number}",
            "unit_type": weight,
            "pos": [place, y],
        }
    obs["board"]["ice"][x + 1, y] = 1
    game = LuxGame(1)
    official.read_observation(game.matches[0], obs)
    return game, np.zeros((2, 48, 48, 6), np.uint8), x, y


def test_of_two_friends_bound_for_one_tile_the_heavy_goes():
    game, grids, x, y = two_robots()
    grids[0, x - 1, y, 1:3], grids[0, x + 1, y, 1:3] = (MOVE, 2), (MOVE, 4)
    game.step(grids)
    assert game.matches[0].robots["x"][: game.matches[0].n_robots].tolist() == [x - 1, x]


def test_choosing_an_action_again_costs_no_queue_update():
    game, grids, x, y = two_robots()
    match, powers = game.matches[0], []
    grids[0, x + 1, y, 1], grids[0, x - 1, y, 1] = DIG, RECHARGE
    for _ in range(2):
        game.step(grids)
        powers.append(match.robots[1].cargo[POWER])
    assert powers == [150 - 10 - 60 + 10, 90 - 60 + 10]
    assert decode_actions(match, 0, grids[0])[1][:, KIND].tolist() == [NONE, NONE]


def test_an_option_that_does_not_exist_is_refused():
    game, grids, x, y = two_robots()
    grids[0, x - 1, y, 2] = 5
    with pytest.raises(InputError, match="outside MultiDiscreteArray"):
        game.step(grids)


@pytest.mark.slow
def test_a_replay_plays_back_to_the_same_end():
    game = midgame(60, record_replays=True)
    replay = game.replay(0)
    obs = copy.deepcopy(replay["observations"][0])
    simulator = Simulator.from_observation(obs, {})
    obs = official.apply_board_changes(obs, None)
    for actions, changes in zip(replay["actions"], replay["observations"][1:], strict=True):
        simulator.step(actions)
        obs = official.apply_board_changes(changes, obs)
    end = official.write_observation(game.matches[0])
    assert_same(simulator.observation(), end)
    for name in ("rubble", "lichen", "lichen_strains"):
        assert_same(obs["board"][name], end["board"][name])


def test_the_picture_shows_both_sides():
    picture = midgame().render(0)
    colours = {tuple(pixel) for pixel in picture[:, :576].reshape(-1, 3)}
    assert picture.shape == (576, 768, 3) and {(40, 100, 235), (225, 45, 55), (110, 225, 250)} <= colours


@pytest.mark.parametrize(("size", "most"), [(16, 1), (32, 5), (64, 16)])
def test_every_factory_finds_a_site_on_the_most_crowded_maps(size, most):
    game = LuxGame(1, map_size=size, min_factories=most, max_factories=most)
    for _ in range(30):
        game.reset(0, (None, None))
        assert game.matches[0].n_factories == 2 * most


def test_a_match_in_its_opening_waits_while_the_others_play():
    game = LuxGame(2, record_replays=True)
    game.reset(0, (None, None))
    game.start(1, (None, None))
    waiting = game.matches[1].tobytes()
    tick = game.step(game.bot_actions("scripted", np.arange(4)))
    assert game.matches[0].turn == 1 and tick.rewards[:2].any()
    assert game.matches[1].tobytes() == waiting and game.replay(1)["actions"] == []
    assert not tick.rewards[2:].any() and not tick.terminated.any()
    game.play_opening_turn(1, [{"faction": "FirstMars", "bid": 0}, {}])
    assert game.step(game.bot_actions("idle", np.arange(4))).terminated.tolist() == [False, True]
    assert game.winner(1) == 0
