from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

from sb3_ext import MPPO, InputError, make_pettingzoo_env, make_vec_env, register_pettingzoo
from sb3_ext.envs.pettingzoo_game import PettingZooGame
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.libraries import make_any

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")
OURS = {
    "LuxS2Small-v0": {"max_episode_length": 20},
    "MicroRTS8x8-v0": {"max_steps": 60},
    "HexBattle-v0": {"max_steps": 30},
    "Nim-v0": {},
    "Brawl-v0": {},
}


@pytest.mark.parametrize("env_id", OURS)
def test_our_games_pass_pettingzoos_own_tests(env_id):
    make = partial(make_pettingzoo_env, env_id, **OURS[env_id])
    api_test(make(), 100)
    parallel_api_test(make(parallel=True), 100)
    seed_test(make, 30)
    if env_id not in ("Nim-v0", "Brawl-v0"):  # this test ignores masks, and those two raise on an illegal move
        parallel_seed_test(partial(make, parallel=True), 30)


def test_only_the_mover_is_asked_and_the_loser_hears_of_it():
    env, order, totals = make_pettingzoo_env("Nim-v0", most_stones=5), [], {}
    env.reset(seed=0)
    for agent in env.agent_iter():
        _, totals[agent], terminated, *_ = env.last()
        order.append(agent[-1])
        env.step(None if terminated else 0)
    assert "".join(order[:5]) == "01010"
    assert totals == {"player_0": 1, "player_1": -1}


def test_a_game_of_connect_four_through_the_adapter():
    game, seats = PettingZooGame(partial(pettingzoo.make, "aec", "classic/connect_four-v3"), 1), np.arange(2)
    game.reset(0, (None, None))
    for move in range(7):
        assert game.observe(seats)["mask"].sum(axis=1).tolist() == [[7, 0], [0, 7]][move % 2]
        tick = game.step(np.array([3, 4]))
    assert (tick.rewards[:, 0].tolist(), tick.terminated[0], game.winner(0)) == ([1, -1], True, 0)
    last = game.observe(seats)
    assert last["obs"].sum(axis=(1, 2)).tolist() == [[4, 3], [3, 4]]
    assert not last["mask"].any()
    assert game.render(0).shape[2] == 3


def test_a_parallel_games_second_mover_cannot_see_the_first_ones_choice():
    game = PettingZooGame(partial(pettingzoo.make, "parallel", "classic/rps-v2", max_cycles=1), 1)
    game.reset(0, (None, None))
    before = game.observe(np.array([1]))["obs"]
    game.step(np.array([0, 0]))
    assert game.observe(np.array([1]))["obs"] == before
    tick = game.step(np.array([0, 1]))  # paper covers rock
    assert (tick.rewards[:, 0].tolist(), tick.truncated[0], game.winner(0)) == ([-1, 1], True, 1)
    assert game.observe(np.arange(2))["mask"].all()  # both would have gone on


@pytest.mark.slow
def test_a_registered_game_gets_self_play_the_pool_and_evaluation(tmp_path):
    register_pettingzoo("TicTacToe-v0", "classic/tictactoe-v3")
    env = make_vec_env("TicTacToe-v0", 32, opponents={"self": 24, "pool": 8})
    MPPO("MlpPolicy", env, 5e-3, 16, 128, 4, seed=0).learn(10_000).save(tmp_path / "model.zip")
    result = evaluate(Contest(str(tmp_path / "model.zip"), "random", deterministic=True), 200)
    assert result["wins"] > 3 * result["losses"]


def test_the_source_takes_its_own_settings_and_a_bot_may_use_pettingzoos_keys():
    def last_legal(observation):
        return np.flatnonzero(observation["action_mask"])[-1]

    register_pettingzoo("Rps-v0", "classic/rps-v2", bots={"last": last_legal}, source_kwargs={"num_actions": 5})
    assert make_vec_env("Rps-v0").action_space.n == 5
    env = make_vec_env("Rps-v0", opponents="last", side=0, source_kwargs={"max_cycles": 3})
    env.reset()
    infos = [env.step(np.array([0]))[3][0] for _ in range(6)]
    assert infos[-1]["match"]["rewards"] == {"reward": 3}  # rock against scissors


def test_teams_are_named_by_their_agents():
    brawl = partial(make_pettingzoo_env, "Brawl-v0")
    agents = brawl().possible_agents
    assert PettingZooGame(brawl, 1).seat_table.team_sizes == (1,) * 6
    assert PettingZooGame(brawl, 1, "cooperative").seat_table.team_sizes == (6,)
    assert PettingZooGame(brawl, 1, [agents[:3], agents[3:]]).seat_table.team_sizes == (3, 3)
    with pytest.raises(InputError, match="hold each of"):
        PettingZooGame(brawl, 1, [agents[:3], agents[2:]])


def two_roles():
    env = pettingzoo.make("aec", "classic/rps-v2")
    env.unwrapped.action_spaces["player_1"] = Discrete(7)
    return env


def test_games_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="spaces"):
        PettingZooGame(two_roles, 1)
    with pytest.raises(InputError, match="Cannot build"):
        make_any("classic/tictactoe-v3", size=4)
    with pytest.raises(InputError, match="builds a PettingZoo env"):
        PettingZooGame(dict, 1)


@pytest.mark.parametrize("name", ["classic/connect_four-v3", "classic/rps-v2"])
def test_an_env_draws_only_when_asked_and_then_the_right_picture(name):
    game = PettingZooGame(partial(pettingzoo.make, "aec", name), 1)
    game.reset(0, (None, None))
    drawing = pettingzoo.make("aec", name, render_mode="rgb_array")
    drawing.reset(seed=0)
    for action in (1, 2, 0):
        game.step(np.array([action, action]))
        drawing.step(action)
        assert game.envs[0].unwrapped.render_mode is None
        assert np.array_equal(game.render(0), drawing.render())
