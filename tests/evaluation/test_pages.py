"""What goes into a match's page, and `evaluate`'s pages of losses."""

import base64
import json
import re
import zlib
from itertools import count
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import sb3_ext
from sb3_ext.evaluation.contest import Contest
from sb3_ext.evaluation.matches import play_each
from sb3_ext.evaluation.pages import film
from sb3_ext.evaluation.pages.falls import Falls, sharpest_drops
from sb3_ext.evaluation.pages.recording import record_games


def unpacked(path, name):
    packed = re.search(f'id="packed-{name}">(.*?)<', Path(path).read_text())[1]
    return [json.loads(line) for line in zlib.decompress(base64.b64decode(packed)).splitlines()]


class ReversedBattle(gym.ActionWrapper):
    def action(self, action):
        return 20 - action


class Tiring:
    """Wins its first game of Nim with five stones, and throws away all later ones."""

    games = count()

    def __init__(self):
        self.is_fresh = next(self.games) == 0

    def __call__(self, view):
        return view["obs"].argmax() % 4 - 1 if self.is_fresh else 1


@pytest.fixture
def model(tmp_path):
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Nim-v0"), seed=0).save(tmp_path / "nim.zip")
    return str(tmp_path / "nim.zip")


def test_a_fall_is_net_of_rewards_and_belongs_to_the_decision_before_it():
    falls = Falls(1)
    for frame, (value, reward) in enumerate([(5, 4), (1, 0), (np.nan, 0), (-2, 0), (0, -1), (0, 0)]):
        falls.add_values(frame, np.array([value]))
        falls.add_rewards(np.array([reward]))
    assert falls.largest(6) == [(1, 3), (4, 1)]
    assert falls.largest(200) == [(1, 3)]


def test_a_drop_counts_as_a_share_of_its_lines_range():
    lines = {"gold": [0, 1000, 900, 900, 650], "towns": [2, 2, None, 1, 1], "flat": [3] * 5, "unknown": [None] * 5}
    assert sharpest_drops(lines, 5) == [(1, 1, "towns"), (3, 250, "gold")]
    assert sharpest_drops(lines, 80) == [(1, 1, "towns")]


@pytest.mark.parametrize("simulations", [None, 4])
def test_an_evaluations_games_are_played_again_move_for_move(model, simulations):
    contest = Contest(model, "self", simulations=simulations, env_kwargs={"reward_weights": {"win": 2, "stones": 0.5}})
    (played,) = play_each([contest], 40)
    games = {game["origin"]: game for game in played.games if game["origin"].first_game == 1}
    records = dict(record_games(contest, dict.fromkeys(list(games)[::3], 1)))
    assert len(records) == 7
    for origin, record in records.items():
        game = games[origin]
        assert (record.report["outcome"], record.report["length"]) == (game["outcome"], game["l"])
        rewards = record.summary()["charts"]["rewards"]["Rewards so far"]
        assert (rewards["win"][-1], rewards["stones"][-1]) == (2 * game["outcome"], game["rewards"]["stones"] / 2)
        decisions = [each for frame in record.frames for each in json.loads(frame)["decisions"]]
        assert sum(int(each["options"][each["played"]][0]) + 1 for each in decisions) == game["rewards"]["stones"]
        assert simulations is None or all(each["played"] == 0 for each in decisions)  # the search is the agent's own


def test_evaluate_writes_its_first_losses_and_keeps_its_results_and_earlier_pages(run, model):
    command = ("evaluate", model, "--opponents", "perfect", "--episodes", 8, "--json")
    assert run(*command, "--loss-pages", "lost", "--max-pages", 2) == run(*command)
    run(*command, "--loss-pages", "lost", "--max-pages", 1)
    pages = sorted(Path("lost").iterdir())
    assert [page.name for page in pages] == [f"Nim_v0-perfect-{number}.html" for number in (1, 2, 3)]
    assert all(" lost after " in unpacked(page, "summary")[0]["subtitle"] for page in pages)


def test_a_loss_that_does_not_repeat_gets_a_warning_and_no_page(run):
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Nim-v0", most_stones=5)).save("five.zip")
    settings = ("--env-kwargs", "side:1", "--episodes", 1, "--simulations", 200, "--deterministic")
    with pytest.warns(UserWarning, match="went otherwise"):
        run("evaluate", "five.zip", "--opponents", f"{__name__}:Tiring", *settings, "--loss-pages", "lost")
    assert not Path("lost").exists()


def test_muzeros_page_shows_the_search_that_chose_each_move(run):
    sb3_ext.MuZero("MlpPolicy", sb3_ext.make_vec_env("Nim-v0"), buffer_size=100).save("muzero.zip")
    run("enjoy", "muzero.zip", "-o", "match.html", "--env-kwargs", "side:0")
    decisions = [each for frame in unpacked("match.html", "frames") for each in frame["decisions"]]
    assert decisions and all(each["played"] == 0 and each["line"][0] == each["options"][0][0] for each in decisions)


def test_actions_that_a_wrapper_changes_get_numbers_and_none_is_marked_as_played(run):
    env = ReversedBattle(gym.make("Battle-v0", team_size=1, max_steps=2, opponents="random"))
    model = sb3_ext.MPPO("MlpPolicy", env)
    assert all(option.name.isdigit() for option in model.explain(env.reset()[0]).units[0].options)
    model.save("reversed.zip")
    run("enjoy", "reversed.zip", "-o", "match.html")
    (decision,) = unpacked("match.html", "frames")[0]["decisions"]
    assert decision["played"] is None and all(name.isdigit() for name, _ in decision["options"])


def test_a_team_has_a_decision_for_each_living_agent(run):
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Battle-v0", 2, team_size=2, max_steps=7)).save("battle.zip")
    assert "drew after 7 turns" in run("enjoy", "battle.zip", "-o", "match.html", "--every", 3)
    assert unpacked("match.html", "summary")[0]["ticks"] == [0, 3, 6, 7]
    first, *_, last = unpacked("match.html", "frames")
    assert [each["unit"] for each in first["decisions"]] == ["agent 0", "agent 1"]
    assert last["decisions"] == [] and [decided_in for _, _, decided_in in last["units"]] == [2, 2]


def test_what_cannot_become_a_page_is_refused_and_the_old_file_stays(run, model, monkeypatch):
    Path("match.html").write_text("old")
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Brawl-v0")).save("brawl.zip")
    assert "Brawl draws no picture" in run("enjoy", "brawl.zip", "-o", "match.html")
    assert "Brawl draws no picture" in run("evaluate", "brawl.zip", "--loss-pages", "lost")
    assert "match.html is a file" in run("evaluate", model, "--loss-pages", "match.html")
    monkeypatch.setattr(film, "MAX_PICTURES", 2)
    assert "Raise --every" in run("enjoy", model, "-o", "match.html")
    assert Path("match.html").read_text() == "old"
