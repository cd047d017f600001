"""Tables other than two equal teams. In Show, everyone shows a number at once, and the highest mean is first."""

import json

import numpy as np
import pytest

from sb3_ext import MARS, MPPO, MQRDQN, Game, InputError, MuZero, make_pettingzoo_env, make_vec_env
from sb3_ext.envs.checker import check_env
from sb3_ext.evaluation.matches import Contest, evaluate, play_round
from sb3_ext.games.standing import Standing, ranks_by
from tests.tiny_games import Show

TABLES = {"three": (1, 1, 1), "unequal": (1, 3), "three teams": (2, 1, 2), "co-operative": (3,), "alone": (1,)}


def one_game(actions, **settings):
    env = make_vec_env("Show-v0", len(actions), **settings)
    env.reset()
    _, rewards, _, infos = env.step(np.array(actions))
    return rewards.tolist(), [info["match"] for info in infos]


def test_sides_that_tie_share_a_rank():
    assert ranks_by([5, 9, 5, 1]) == (1, 0, 1, 3)


def test_only_a_sole_first_place_is_a_win_and_the_margins_cancel():
    standing = Standing(None, (0, 0, 2, 3))
    assert [standing.outcome(side) for side in range(4)] == [0, 0, -1, -1]
    assert [3 * standing.margin(side) for side in range(4)] == [2, 2, -1, -3]


def test_in_self_play_every_side_is_a_row():
    _, matches = one_game([1, 3, 2])
    assert [(match["side"], match["outcome"]) for match in matches] == [(0, -1), (1, 1), (2, -1)]
    assert matches[0]["ranks"] == [2, 0, 1]


def test_an_opponent_takes_all_the_other_sides_and_the_learner_goes_round_the_table():
    env = make_vec_env("Show-v0", opponents="one")
    env.reset()
    matches = [env.step(np.array([2]))[3][0]["match"] for _ in range(3)]
    assert [match["ranks"] for match in matches] == [[0, 1, 1], [1, 0, 1], [1, 1, 0]]


def test_zero_sum_takes_the_mean_of_the_other_sides():
    rewards, _ = one_game([0, 1, 3], zero_sum=True)
    assert rewards == [-2, -0.5, 2.5]


def test_a_fixed_side_gives_the_learner_that_whole_team():
    rewards, matches = one_game([3, 3, 0], team_sizes=(1, 3), side=1, opponents="one")
    assert rewards == [2, 2, 2]
    assert [match["outcome"] for match in matches] == [1, 1, 1]


@pytest.mark.parametrize("team_sizes", [(1, 3), (4,)])
def test_the_learner_gets_every_seat_in_turn(team_sizes):
    env = make_vec_env("Show-v0", team_sizes=team_sizes, opponents="one")
    MPPO("MlpPolicy", env)  # it plays its team-mates
    env.reset()
    assert {env.step(np.array([0]))[0]["obs"].item() for _ in range(6)} == {0, 1, 2, 3}


def test_in_a_cooperative_game_the_opponent_is_the_partner():
    rewards, matches = one_game([0], team_sizes=(3,), opponents="three")
    assert rewards == [2]
    assert matches[0]["outcome"] == 0


@pytest.mark.parametrize("team_sizes", TABLES.values(), ids=TABLES)
def test_self_play_the_pool_and_evaluation_cover_the_table(team_sizes, tmp_path):
    assert not check_env(Show(1, team_sizes), 20).problems
    opponents = {"self": 12, "pool": 4, "random": 4}
    env = make_vec_env("Show-v0", 20, team_sizes=team_sizes, opponents=opponents, pool={"sampling": "hardest"})
    MPPO("MlpPolicy", env, 3e-2, 8, 160, 4, seed=0).learn(1500).save(tmp_path / "model.zip")
    row = evaluate(Contest(str(tmp_path / "model.zip"), "self", deterministic=True), 6)
    assert (row["mean_reward"], row["draws"]) == (3, 6)


@pytest.mark.parametrize("team_sizes", TABLES.values(), ids=TABLES)
def test_mars_learns_at_the_table(team_sizes):
    env = make_vec_env("Show-v0", 8, team_sizes=team_sizes)
    model = MARS("MlpPolicy", env, policy_kwargs={"net_arch": []}, learning_rate=0.5, delta_std=1, seed=0).learn(1500)
    actions, _ = model.predict(env.reset(), deterministic=True)
    assert actions.mean() > 2.5


@pytest.mark.parametrize("algorithm", [MQRDQN, MuZero])
def test_the_off_policy_algorithms_step_among_three(algorithm):
    model = algorithm("MlpPolicy", make_vec_env("Show-v0", 6), learning_starts=30, batch_size=8, seed=0).learn(60)
    assert model._n_updates > 0


def test_evaluation_gives_the_mean_place():
    row = evaluate(Contest("one", "three", "Show-v0", is_bot=True), 6)
    assert (row["losses"], row["mean_place"], row["duels"]["losses"]) == (6, 3, 12)


@pytest.mark.parametrize("team_sizes", ["[1,1,1]", "[1,3]", "[2]"])
def test_ratings_order_the_players(team_sizes, run):
    settings = ("--env", "Show-v0", "--env-kwargs", f"team_sizes:{team_sizes}", "--episodes", 12, "--json")
    ratings = json.loads(run("rate", "one", "three", "zero", *settings))["ratings"]
    assert [rating["player"] for rating in ratings] == ["three", "one", "zero"]


@pytest.mark.parametrize("team_sizes", [(1, 1, 1), (2,)])
def test_a_champions_duel_is_won_by_the_better_player(team_sizes):
    contest = Contest("three", "one", "Show-v0", is_bot=True, env_kwargs={"team_sizes": team_sizes})
    assert play_round(contest, 4, 0) == [1] * 4


def test_pettingzoo_gets_an_agent_for_every_seat():
    env = make_pettingzoo_env("Show-v0", parallel=True, team_sizes=(2, 1, 2))
    env.reset(seed=0)
    rewards = env.step(dict(zip(env.possible_agents, [0, 1, 2, 3, 3], strict=True)))[1]
    assert list(rewards.values()) == [0.5, 0.5, 2, 3, 3]


def test_a_table_with_no_seat_or_no_way_to_rank_is_refused():
    with pytest.raises(InputError, match="one seat or more"):
        make_vec_env("Show-v0", team_sizes=(1, 0))
    unranked = type("Unranked", (Show,), {"ranks": Game.ranks})
    assert "winner, or ranks" in check_env(unranked(1)).problems["error"]
