"""What every game owes the rest of the package."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.utils.env_checker import check_env

import examples.connect_four
import examples.hungry_geese  # noqa: F401
import tests.errands  # noqa: F401
from sb3_ext import MaskedDistribution, make_vec_env
from sb3_ext.core.layout import has_decision

# Each with the settings under which four of its matches end within N_TICKS.
OF_THE_PACKAGE = {
    "LuxS2-v0": {"max_episode_length": 60},
    "LuxS2Small-v0": {"max_episode_length": 60},
    "LuxS2Large-v0": {"max_episode_length": 60},
    "LuxS2Jobs-v0": {"max_episode_length": 60},
    "MicroRTS-v0": {"max_steps": 60},
    "MicroRTS8x8-v0": {"max_steps": 60},
    "HexBattle-v0": {"max_steps": 30},
    "Battle-v0": {"max_steps": 30},
    "Connect4-v0": {},
}
GAMES = {
    **OF_THE_PACKAGE,
    "ConnectFour-v0": {},
    "HungryGeese-v0": {"n_envs": 128, "opponents": "greedy"},  # enough for some geese to be boxed in
    "Nim-v0": {},
    "Brawl-v0": {},
    "Show-v0": {},
    "Errands-v0": {},
}
N_TICKS = 70


def test_no_game_of_the_package_is_left_out(python):
    """In a process of its own, since other tests register games in this one."""
    printed = python("-c", "from sb3_ext.registry import game_ids; print(*game_ids())")
    assert set(printed.split()) == set(OF_THE_PACKAGE)


@pytest.mark.filterwarnings("ignore:No sb3_ext algorithm")
@pytest.mark.parametrize("env_id", GAMES)
def test_bots_play_legal_moves_and_observations_stay_in_their_space(env_id):
    env = make_vec_env(env_id, seed=0, **{"n_envs": 4, "opponents": "random", **GAMES[env_id]})
    game = env.game
    n_finished = 0
    bots = [name for name in game.default_opponents or game.bot_names if name != "idle"]  # it gives no orders at all
    observation = env.reset()
    for tick in range(N_TICKS):
        assert {name: values[tick % 4] for name, values in observation.items()} in env.observation_space
        assert np.array_equal(has_decision(observation["mask"]), game.to_move()[env.arena.seats])
        bot = bots[tick % len(bots)]
        actions = env.bot_actions(bot)
        mask = th.tensor(observation["mask"])
        uniform = MaskedDistribution.from_dense(env.action_space, th.zeros(mask.shape), mask)
        assert uniform.log_prob(th.tensor(actions)).min() > -1e6, f"{bot} chose an illegal option"
        observation, _, dones, infos = env.step(actions)
        for row in np.flatnonzero(dones):
            n_finished += 1
            assert infos[row]["terminal_observation"] in env.observation_space
            assert list(infos[row]["match"]["rewards"]) == list(game.reward_names)
    assert n_finished >= 4


@pytest.mark.filterwarnings("ignore:.*Not able to test alternative render modes")
@pytest.mark.filterwarnings("ignore:.*Box observation space m..imum value is -?infinity")  # OpenSpiel gives no bounds
@pytest.mark.parametrize("env_id", OF_THE_PACKAGE)
def test_gymnasiums_checker_passes(env_id):
    check_env(gym.make(env_id, opponents="random").unwrapped, skip_render_check=True, skip_close_check=True)
