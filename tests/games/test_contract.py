"""What every game owes the rest of the package."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium.utils.env_checker import check_env

from sb3_ext import MaskedDistribution, make_vec_env
from sb3_ext.core.layout import has_decision
from sb3_ext.registry import game_ids

# Other tests register these: two that stall, and one whose only bot is named in markup.
ODD_ON_PURPOSE = ("HangingNim-v0", "GatedNim-v0", "MarkedUpNim-v0")
GAMES = [env_id for env_id in game_ids() if env_id not in ODD_ON_PURPOSE]


def settings_for(env_id):
    limits = {"Lux": {"max_episode_length": 60}, "Mic": {"max_steps": 60}}
    return (limits | dict.fromkeys(("Hex", "Bat"), {"max_steps": 30})).get(env_id[:3], {})  # noqa: RUF024


@pytest.mark.filterwarnings("ignore:No sb3_ext algorithm")
@pytest.mark.parametrize("env_id", GAMES)
def test_bots_play_legal_moves_and_observations_stay_in_their_space(env_id):
    env = make_vec_env(env_id, 4, seed=0, opponents="random", **settings_for(env_id))
    game, n_finished = env.game, 0
    bots = [name for name in game.default_opponents or game.bot_names if name != "idle"]  # it gives no orders at all
    observation = env.reset()
    most_ticks = 400 if env_id == "HungryGeese-v0" else 70  # no setting shortens its matches
    for tick in range(most_ticks):
        if tick >= 70 and n_finished >= 4:
            break
        assert {name: values[tick % 4] for name, values in observation.items()} in env.observation_space
        assert np.array_equal(has_decision(observation["mask"]), game.to_move()[env.arena._seats])
        bot = bots[tick % len(bots)]
        actions, mask = env.bot_actions(bot), th.tensor(observation["mask"])
        uniform = MaskedDistribution.from_dense(env.action_space, th.zeros(mask.shape), mask)
        assert uniform.log_prob(th.tensor(actions)).min() > -1e6, f"{bot} chose an illegal option"
        observation, _, dones, infos = env.step(actions)
        for row in np.flatnonzero(dones):
            n_finished += 1
            assert infos[row]["terminal_observation"] in env.observation_space
            assert list(infos[row]["match"]["rewards"]) == list(game.reward_names)
    assert n_finished >= 4


@pytest.mark.filterwarnings("ignore:.*Not able to test alternative render modes")
@pytest.mark.parametrize(
    "env_id", [env_id for env_id in GAMES if env_id.startswith(("Lux", "MicroRTS", "Hex", "Battle"))]
)
def test_gymnasiums_checker_passes(env_id):
    check_env(gym.make(env_id, opponents="random").unwrapped, skip_render_check=True, skip_close_check=True)
