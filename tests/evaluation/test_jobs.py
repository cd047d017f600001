"""`--jobs` changes how long an evaluation takes, and nothing else."""

import json
import multiprocessing
import os
import time

import pytest

from sb3_ext import InputError
from sb3_ext.envs.arena import Arena
from sb3_ext.evaluation.contest import Venue
from sb3_ext.evaluation.jobs import Jobs
from sb3_ext.evaluation.matches import Contest, evaluate

TINY = ("--gym-packages", "tests.tiny_games")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["evaluate {} --opponents self random", "rate {} random perfect"])
def test_a_seed_gives_the_same_results_for_any_number_of_jobs(run, nim_model, command):
    words = (*command.format(nim_model).split(), "--episodes", 67, "--json", *TINY)
    alone = json.loads(run(*words))
    assert json.loads(run(*words, "--jobs", 2)) == alone != json.loads(run(*words, "--seed", 1))
    assert not multiprocessing.active_children()


def test_the_parts_play_each_tables_own_sequence_of_games_and_sides():
    contest = Contest("perfect", "perfect", "Nim-v0", seed=3, is_bot=True)
    tables = [[] for _ in range(32)]
    for infos in Venue(contest, 32).ticks():
        for games, info in zip(tables, infos, strict=True):
            games += [(info["match"]["outcome"], info["episode"]["l"])] if "match" in info else []
        if min(map(len, tables)) >= 3:
            break
    games = [game for table in tables for game in table[:3]]
    row = evaluate(contest, 96)
    assert row["wins"] == sum(outcome == 1 for outcome, _ in games)
    assert row["mean_length"] == pytest.approx(sum(length for _, length in games) / 96)


def test_a_job_that_dies_is_named():
    with pytest.raises(InputError, match="A process of --jobs has died"):
        list(Jobs(2).map(os._exit, [1, 1]))


def test_an_error_in_one_job_ends_the_others():
    with pytest.raises(ValueError, match="non-negative"):
        list(Jobs(2).map(time.sleep, [-1, 3600, 3600]))
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("count", [0, 10**6])
def test_an_absurd_number_of_jobs_is_refused(run, nim_model, count):
    assert "--jobs must be between 1 and 1024" in run("evaluate", nim_model, "--jobs", count)


@pytest.mark.slow
def test_an_agent_plays_the_same_games_on_the_sparse_path(shipped_agent, monkeypatch):
    contest = Contest(shipped_agent, "scripted", env_kwargs={"max_episode_length": 40})
    listed = evaluate(contest, 2)
    monkeypatch.setattr(Arena, "can_list", lambda *_: False)
    assert evaluate(contest, 2) == listed
    assert listed["stats"]["ice"] > 0
