"""A forfeit is counted apart, in every command."""

import csv
import json

import gymnasium as gym
import pytest

import sb3_ext
from sb3_ext.evaluation import watcher
from tests.evaluation.test_watcher import query
from tests.tiny_games import Nim


class TrippingNim(Nim):
    """`perfect` forfeits whenever it sits on one of these sides."""

    def __init__(self, n_matches, sides=(0,)):
        super().__init__(n_matches)
        self.sides = sides
        self.trips = [False] * n_matches

    def reset(self, match, bots):
        super().reset(match, bots)
        self.trips[match] = any(bots[side] == "perfect" for side in self.sides)

    def forfeit_in(self, match):
        return "perfect forfeits: it tripped.\nOver a stone." if self.trips[match] else None


@pytest.fixture
def model(tmp_path):
    sb3_ext.register_game("TrippingNim-v0", TrippingNim)
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("TrippingNim-v0"), seed=0).save(tmp_path / "model.zip")
    yield "model.zip"
    del gym.registry["TrippingNim-v0"]


def test_evaluate_leaves_forfeits_out_of_the_results(run, model, tmp_path):
    command = ("evaluate", model, "--opponents", "perfect", "random", "--episodes", 10)
    tripping, sound = json.loads(run(*command, "--json", "--csv", "rows.csv"))
    assert (tripping["forfeits"], tripping["episodes"], sound["forfeits"], sound["episodes"]) == (5, 5, 0, 10)
    assert (tripping["wins"] + tripping["losses"], tripping["draws"]) == (5, 0)
    assert tripping["win_rate"] == tripping["wins"] / 5
    assert tripping["mean_reward"] == pytest.approx((tripping["wins"] - tripping["losses"]) / 5)
    assert [row["forfeits"] for row in csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())] == ["5", "0"]
    printed = run(*command)
    assert printed.count("5 more forfeited") == 2 and "forfeits" in printed  # its row, the total and the table


@pytest.mark.parametrize(
    "command",
    [
        ("evaluate", "--opponents", "perfect", "--episodes", 2),
        ("evaluate", "--opponents", "perfect", "--episodes", 1_000_000),
        ("rate", "perfect", "--episodes", 2),
        ("enjoy", "--opponent", "perfect", "-o", "game.gif"),
    ],
)
def test_a_command_fails_with_the_bots_error_if_every_game_is_forfeited(run, model, command):
    printed = run(command[0], model, *command[1:], "--env-kwargs", "sides:[0, 1]")
    assert printed.startswith("Error: Every game was forfeited") and "Over a stone" in printed


def test_ratings_rest_on_the_games_that_were_played(run, model):
    league = json.loads(run("rate", model, "perfect", "--episodes", 10, "--json"))
    (result,) = league["results"]
    scores = {row["player"]: row["score"] for row in league["ratings"]}
    assert result["forfeits"] == 5 and scores[model] == result["wins"] / 5


def test_the_watcher_keeps_them_in_its_json_column(run, model, tmp_path, monkeypatch):
    monkeypatch.setattr(watcher.Isolated, "call", lambda _, function, seconds: function())
    assert "2 more forfeited" in run("watch", ".", "--opponents", "perfect", "--episodes", 4, "--once")
    ((episodes, text),) = query(tmp_path / "watch", "SELECT episodes, json FROM results")
    assert (episodes, json.loads(text)["forfeits"]) == (2, 2)
