import csv
import json
import os
import pickle
import shutil

import numpy as np
import pytest
import wandb

import sb3_ext
from sb3_ext.evaluation.ratings import ratings_from
from sb3_ext.evaluation.scores import mean_interval, share_interval
from sb3_ext.evaluation.tracking import Tracker, Tracking


def test_intervals_match_worked_figures():
    assert share_interval(8, 10) == pytest.approx([0.4902, 0.9433], abs=1e-4)
    assert share_interval(0, 10) == pytest.approx([0, 0.2775], abs=1e-4)
    assert mean_interval([1, 2, 3]) == pytest.approx([2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5], abs=1e-4)


@pytest.mark.slow
def test_maps_times_opponents_with_totals_json_and_csv(run, tmp_path):
    sb3_ext.MPPO("AttentionPolicy", sb3_ext.make_vec_env("HexBattle-v0")).save(tmp_path / "a.zip")
    shutil.copy(tmp_path / "a.zip", tmp_path / "=b.zip")
    command = ("evaluate", "a.zip", "--maps", "3stack-20K", "7stack-300K", "--opponents", "stupid", "=b.zip")
    command += ("--episodes", 2, "--env-kwargs", "max_steps:5")
    results = json.loads(run(*command, "--json", "--csv", "out/r.csv"))
    pairs = [(name, opponent) for name in ("3stack-20K", "7stack-300K") for opponent in ("stupid", "=b.zip")]
    assert [(row["map"], row["opponent"]) for row in results] == pairs
    rows = list(csv.DictReader((tmp_path / "out/r.csv").read_text().splitlines()))
    assert [row["opponent"] for row in rows] == ["stupid", "'=b.zip"] * 2
    assert float(rows[2]["stats.net_value"]) == results[2]["stats"]["net_value"]
    assert float(rows[2]["win_rate_high"]) == results[2]["win_rate_interval"][1]
    printed = run(*command)
    assert all(label in printed for label in ("3stack-20K, against stupid", "All maps, against stupid", "In all"))
    assert "Did you mean '3stack-20K'" in run("evaluate", "a.zip", "--maps", "train", "3stack-20k")


def test_a_game_without_maps_takes_its_other_ids(run, shipped_agent):
    command = ("evaluate", shipped_agent, "--opponents", "idle", "--episodes", 1, "--json")
    results = json.loads(run(*command, "--maps", "LuxS2Small-v0", "--env-kwargs", "max_episode_length:3"))
    assert [row["map"] for row in results] == ["LuxS2Small-v0"]
    assert "LuxS2Large-v0" in run(*command, "--maps", "big")


def test_a_tracked_evaluation_sends_its_rows_a_video_and_the_model(run, nim_model, fake_wandb):
    (result,) = json.loads(run("evaluate", nim_model, "--opponents", "random", "--json", "--track"))
    (tracked,) = fake_wandb.runs
    assert tracked.rows[0]["evaluation/Nim-v0/random/win_rate"] == result["win_rate"]
    assert tracked.log_artifact.call_count == wandb.Video.call_count == 1


def test_ratings_recover_an_order_and_narrow_with_more_games():
    skills, rng = {"a": 0, "b": 1, "c": 2, "d": 2}, np.random.default_rng(0)

    def league(n):
        pairs = [(a, b) for a in skills for b in skills if a < b]
        wins = [int(rng.binomial(n, 1 / (1 + np.exp(skills[b] - skills[a])))) for a, b in pairs]
        rows = zip(pairs, wins, strict=True)
        return ratings_from(
            [{"player": a, "opponent": b, "wins": w, "draws": 0, "losses": n - w} for (a, b), w in rows]
        )

    few, (first, second, third, last) = league(10), league(200)
    assert (third.player, last.player) == ("b", "a") and first.sigma < min(row.sigma for row in few) / 2
    assert first.mu - second.mu < 2 * first.sigma < second.mu - third.mu


def test_rate_plays_checkpoints_and_bots(run, nim_model, tmp_path):
    league = json.loads(run("rate", "random", nim_model, "perfect", "--episodes", 60, "--json"))
    assert league["ratings"][-1]["player"] == "random" and len(league["results"]) == 3
    assert (tmp_path / "ratings.png").stat().st_size > 1000
    assert "deviation" in run("rate", "random", "perfect", "--env", "Nim-v0", "--episodes", 2)
    assert "Did you mean 'perfect'" in run("rate", nim_model, "random", "perfet")
    assert "--env" in run("rate", "random", "perfect")


def test_a_whole_league_plays_under_one_set_of_rules(run, tmp_path):
    for name, settings in (("a", {}), ("b", {"max_ticks": 1})):
        sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Brawl-v0", **settings)).save(tmp_path / name)
    results = json.loads(run("rate", "a.zip", "b.zip", "random", "--episodes", 4, "--json"))["results"]
    assert min(row["mean_length"] for row in results) > 2


def test_wandbs_key_and_server_go_with_the_tracking_to_another_process(fake_wandb, monkeypatch):
    login = {"WANDB_API_KEY": "k" * 40, "WANDB_BASE_URL": "http://127.0.0.1:9"}
    for name, value in login.items():
        monkeypatch.setenv(name, value)
    sent = pickle.dumps(Tracking())
    for name in login:
        monkeypatch.delenv(name)
    Tracker(tracking := pickle.loads(sent), "member", None, {})
    assert {name: os.environ[name] for name in login} == login
    assert "kkkk" not in f"{tracking} {fake_wandb.runs[0].asked_for}"
