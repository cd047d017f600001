"""Opponents drawn by results, and zero-sum rewards."""

from collections import Counter

import numpy as np
import pytest

from sb3_ext import InputError, make_vec_env
from sb3_ext.core.leaning import Leaning, chances
from sb3_ext.envs.pool import Pool, Snapshot


def test_the_rules_weigh_scores_and_shares():
    assert chances("uniform", [0, 1], [3, 1]) == pytest.approx([0.75, 0.25])
    assert chances("even", [0, 0.5, 1]) == pytest.approx(np.array([1, 26, 1]) / 28)
    assert chances("hardest", [0, 0.5, 1], [1, 2, 1]) == pytest.approx(np.array([101, 52, 1]) / 154)


def test_a_score_follows_the_recent_results():
    leaning = Leaning({"weak": 1, "level": 1, "strong": 1}, "even")
    for game in range(50):
        leaning.record("weak", 1)
        leaning.record("level", game % 3 - 1)
        leaning.record("strong", -1)
    assert list(leaning.scores.values()) == pytest.approx([1, 0.5, 0], abs=0.05)


def test_the_pool_favours_snapshots_that_are_the_learners_match():
    pool = Pool(sampling="even")
    pool.snapshots.extend(Snapshot(None, 0, score) for score in (0.0, 0.5, 1.0))
    assert pool.chances().argmax() == 1


def opponents_met(rule):
    """By a perfect player who moves first: it nearly always beats `random`, and loses to `perfect` from 8 stones."""
    opponents = {"self": 2, "random": 3, "perfect": 3}
    env = make_vec_env("Nim-v0", 8, 0, opponents=opponents, opponent_sampling=rule, side=0, most_stones=8)
    env.reset()
    met = Counter()
    for _ in range(800):
        *_, infos = env.step(env.bot_actions("perfect"))
        met.update(info["match"]["opponent"] for info in infos if "match" in info)
    assert [table.n_rows for table in env.arena.tables if table.opponent == "self"] == [2]
    return met


def test_named_opponents_are_drawn_by_results_while_self_keeps_its_tables():
    fixed = opponents_met("uniform")
    even = opponents_met("even")
    assert 0.8 < fixed["perfect"] / fixed["random"] < 1.25
    assert even["perfect"] / even["random"] > 2


@pytest.mark.parametrize("opponents", [{"self": 1, "random": 1}, "self", "random"])
def test_one_seat_meets_every_opponent_under_a_rule(opponents):
    arena = make_vec_env("Nim-v0", 1, opponents=opponents, opponent_sampling="hardest").arena
    seated = {table.opponent for table in arena.tables} - {None}
    assert seated | set(arena.leaning.shares) == set(arena.shares)


def first_rewards(zero_sum, progress_remaining=1.0):
    """Of side 0's three seats and side 1's, when all of side 0 and one of side 1 strike."""
    env = make_vec_env("Brawl-v0", 6, 0, side=0, zero_sum=zero_sum, reward_weights={"blows": 3})
    env.arena.bind_learner(None, progress_remaining)
    env.reset()
    return env.step(np.array([0, 1, 2, 0, 3, 3]))[1].tolist()


def test_a_seat_pays_for_the_mean_reward_of_the_other_side():
    assert first_rewards(False) == [3, 3, 3, 3, 0, 0]
    assert first_rewards(True) == pytest.approx([2, 2, 2, 0, -3, -3])
    assert first_rewards({"linear": [0, 1]}, 0.5) == pytest.approx([2.5, 2.5, 2.5, 1.5, -1.5, -1.5])


def test_a_bots_rewards_count_and_make_the_game_zero_sum_for_a_search():
    settings = {"opponents": "perfect", "side": 1, "most_stones": 5, "reward_weights": {"stones": 1}}
    env = make_vec_env("Nim-v0", 1, 0, zero_sum=True, **settings)
    env.reset()
    assert env.step(np.zeros(1, int))[1].tolist() == [-1]
    assert env.arena.alternates()
    assert not make_vec_env("Nim-v0", **settings).arena.alternates()


@pytest.mark.parametrize("settings", [{"zero_sum": 2}, {"zero_sum": "yes"}, {"opponent_sampling": "evenly"}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        make_vec_env("Nim-v0", **settings)
