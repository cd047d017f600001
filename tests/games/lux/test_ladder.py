import json

import numpy as np
import pytest

from sb3_ext import InputError
from sb3_ext.games.lux.official import PLAYERS
from scripts.lux_ladder.__main__ import main
from scripts.lux_ladder.results import read_results
from tests.games.lux.oracle import official_env, official_step
from tests.games.lux.test_competition_bots import write_bot


def test_a_game_is_the_official_engines_for_that_seed_and_so_are_its_figures(tmp_path):
    main("planner", ["scripted"], games=1, first_seed=7, turns=120, output=tmp_path / "games", replays=tmp_path)
    (result,) = read_results(tmp_path / "games")
    replay = json.loads((tmp_path / "planner-scripted-7.json").read_text())
    assert replay["metadata"] == {"seed": 7, "players": {"player_0": "scripted", "player_1": "planner"}}

    env = official_env(collect_stats=True, max_episode_length=120)
    env.reset(seed=7)
    for actions in replay["actions"]:
        obs, rewards, done, _ = official_step(env, actions)
    assert done and result["outcome"] == ("win" if rewards["player_1"] > rewards["player_0"] else "loss")
    for player, figures in zip(PLAYERS, (result["enemy"], result["own"]), strict=True):
        robots = obs["units"][player].values()
        factories = obs["factories"][player].values()
        assert figures["turns"] == [50, 100, 120]
        assert figures["lichen"][-1] == rewards[player]
        assert figures["ice_dug"][-1] == sum(env.state.stats[player]["generation"]["ice"].values()) > 0
        assert figures["heavies"][-1] == sum(robot["unit_type"] == "HEAVY" for robot in robots)
        assert figures["lights"][-1] == sum(robot["unit_type"] == "LIGHT" for robot in robots)
        assert figures["power_held"][-1] == sum(each["power"] for each in (*robots, *factories))
        assert figures["water_held"][-1] == sum(factory["cargo"]["water"] for factory in factories)
        assert np.array_equal([(site["x"], site["y"]) for site in figures["sites"]], [f["pos"] for f in factories])


def test_a_competition_bot_that_fetches_no_ice_loses_its_factories_at_turn_151(tmp_path, capsys):
    main("planner", [write_bot(tmp_path)], games=2, output=tmp_path / "games", tables=True, plot=tmp_path / "plot.png")
    results = read_results(tmp_path / "games")
    assert [(result["side"], result["outcome"]) for result in results] == [(0, "win"), (1, "win")]
    assert {site["died"] for result in results for site in result["enemy"]["sites"]} == {151}
    assert "2 wins, 0 draws, 0 losses; win rate 100.0% (34.2% to 100.0%)" in capsys.readouterr().out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_forfeit_is_no_win(tmp_path, capsys):
    bot = write_bot(tmp_path, "print('{}' if message['player'] == 'player_0' else 'oops', flush=True)", from_turn=0)
    main("planner", [bot], games=2, turns=5, output=tmp_path / "games")
    assert [result["outcome"] for result in read_results(tmp_path / "games")] == ["forfeit", "win"]
    assert "1 wins, 0 draws, 0 losses; win rate 100.0% (20.7% to 100.0%); 1 more forfeited" in capsys.readouterr().out


def test_a_stopped_run_goes_on_with_the_games_that_it_lacks(tmp_path):
    whole = tmp_path / "whole"
    stopped = tmp_path / "stopped"
    main("planner", ["scripted"], games=3, turns=60, output=whole)
    stopped.write_text(whole.read_text()[:-20])
    main("planner", ["scripted"], games=3, turns=60, output=stopped)
    assert read_results(stopped) == read_results(whole) and len(read_results(whole)) == 3
    main("planner", ["scripted"], games=1, turns=5, output=stopped)  # other games, on a seed that it has
    assert len(read_results(stopped)) == 4


def test_a_checkpoint_can_be_the_player_and_the_opponent(tmp_path, shipped_agent):
    main(shipped_agent, [shipped_agent], games=1, turns=60, deterministic=True, output=tmp_path / "games")
    (result,) = read_results(tmp_path / "games")
    assert result["own"]["ice_dug"][-1] > 0 and result["enemy"]["ice_dug"][-1] > 0


@pytest.mark.slow
def test_a_grid_checkpoint_plays_a_jobs_bot_as_itself_in_either_role(tmp_path, shipped_agent):
    settings = {"games": 1, "turns": 60, "deterministic": True, "output": tmp_path / "games"}
    main("foreman", [shipped_agent, "planner"], **settings)
    against_agent, against_planner = read_results(tmp_path / "games")
    assert against_agent["enemy"]["ice_dug"][-1] > 0 and against_agent["enemy"] != against_planner["enemy"]
    main(shipped_agent, ["foreman"], **settings)
    main("planner", ["foreman"], **settings)
    as_agent, as_planner = read_results(tmp_path / "games")[2:]
    assert as_agent["own"]["ice_dug"][-1] > 0 and as_agent["own"] != as_planner["own"]
    assert as_agent["own"]["sites"] == as_planner["own"]["sites"]  # they share the scripted opening


def test_bad_input_is_refused_before_any_game(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("my notes")
    with pytest.raises(InputError, match="not a file of the ladder's results"):
        main("planner", ["idle"], output=notes)
    assert notes.read_text() == "my notes"
    with pytest.raises(InputError, match="planner"):
        main("planner", ["idle", "planer"])
    with pytest.raises(InputError, match="only be an opponent"):
        main(write_bot(tmp_path), ["idle"])
