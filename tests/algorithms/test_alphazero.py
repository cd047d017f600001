import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ext import MPPO, AlphaZero, InputError, make_vec_env
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.registry import make_game

QUICK = {"learning_rate": 5e-3, "learning_starts": 100, "batch_size": 64, "train_freq": 2, "buffer_size": 1000}
STONES = np.array([1, 2, 3, 5, 6, 7, 9, 10, 11])


@pytest.fixture(scope="module", params=[True, False], ids=["one history", "a history for each seat"])
def nim_player(request, tmp_path_factory):
    env = make_vec_env("Nim-v0", 32, opponents={"self": 28, "pool": 4})
    search = {"n_simulations": 8, "min_spread": 1}
    model = AlphaZero("MlpPolicy", env, search=search, n_steps=1, alternating=request.param, seed=0, **QUICK)
    path = tmp_path_factory.mktemp("alphazero") / "nim.zip"
    model.learn(4000).save(path)
    return str(path)


def test_its_bare_policy_learns_to_play_nim_perfectly(nim_player):
    model = AlphaZero.load(nim_player, trusted=False)
    observation = {"obs": np.eye(12, dtype=np.float32)[STONES], "mask": np.arange(1, 4) <= STONES[:, None]}
    assert (model.predict(observation, deterministic=True)[0] + 1).tolist() == (STONES % 4).tolist()
    assert (model.policy.predict_values(observation) > 0.3).all()
    lost = {"obs": np.eye(12, dtype=np.float32)[[4, 8]], "mask": np.ones((2, 3), bool)}
    assert (model.policy.predict_values(lost) < -0.3).all()


def test_its_checkpoint_searches_as_a_player_and_as_an_opponent(tmp_path):
    path = str(tmp_path / "untrained.zip")
    AlphaZero("MlpPolicy", make_vec_env("Nim-v0", most_stones=7), search={"n_simulations": 100}, seed=0).save(path)
    assert evaluate(Contest(path, "random"), 64)["wins"] >= 54
    assert evaluate(Contest(path, "random", simulations=0), 64)["wins"] < 45
    MPPO("MlpPolicy", make_vec_env("Nim-v0", most_stones=7), seed=0).save(tmp_path / "random.zip")
    assert evaluate(Contest(str(tmp_path / "random.zip"), path), 64)["losses"] >= 54


def test_play_search_changes_how_it_plays_and_not_what_it_learns(tmp_path):
    def trained(**settings):
        env = make_vec_env("Nim-v0", 8, most_stones=7)
        return AlphaZero("MlpPolicy", env, search={"n_simulations": 2}, seed=0, **QUICK, **settings).learn(150)

    model = trained(play_search={"n_simulations": 50})
    assert np.array_equal(model.policy.parameters_to_vector(), trained().policy.parameters_to_vector())
    model.save(tmp_path / "nim.zip")
    loaded = AlphaZero.load(tmp_path / "nim.zip", trusted=False)
    env = make_vec_env("Nim-v0", 1, most_stones=7, opponents="random", side=0)
    (explanation,) = loaded.explain(env.reset(), env=env)
    assert sum(option.visits for option in explanation.units[0].options) == 50


def test_connect_fours_mirror_image_is_the_mirrored_game():
    game, mirrored = make_game("Connect4-v0"), make_game("Connect4-v0")
    for each, columns in ((game, [0] * 6 + [2]), (mirrored, [6] * 6 + [4])):
        each.reset(0, (None, None))
        for column in columns:
            each.step(np.array([column, column]))
    turned = game.symmetries[0].observation(game.observe(np.arange(2)))
    assert all(np.array_equal(turned[name], values) for name, values in mirrored.observe(np.arange(2)).items())


@pytest.mark.parametrize(
    ("env_id", "policy", "settings"),
    [
        ("Connect4-v0", "ResNetPolicy", {}),
        ("HexBattle-v0", "InfluencePolicy", {"opponents": {"self": 2, "stupid": 2}, "max_steps": 3}),
    ],
)
def test_it_trains_with_symmetries_and_with_chance_bots_and_time_outs(env_id, policy, settings):
    quick = QUICK | {"learning_starts": 8, "batch_size": 4, "search": {"n_simulations": 3}}
    model = AlphaZero(policy, make_vec_env(env_id, 4, **settings), seed=0, **quick)
    before = model.policy.parameters_to_vector()
    assert not np.array_equal(model.learn(40).policy.parameters_to_vector(), before)


def test_what_it_cannot_learn_is_refused_with_the_reason():
    with pytest.raises(InputError, match="MuZero learns a model of any other env"):
        AlphaZero("MlpPolicy", gym.make("CartPole-v1"))
    with pytest.raises(InputError, match="no forward model"):
        AlphaZero("MlpPolicy", make_vec_env("Brawl-v0", 6))
    with pytest.raises(InputError, match="separate_critic"):
        AlphaZero("MlpPolicy", make_vec_env("Nim-v0"), policy_kwargs={"separate_critic": True})
    for setting in ("search", "play_search"):
        with pytest.raises(InputError, match="n_simulations"):
            AlphaZero("MlpPolicy", make_vec_env("Nim-v0"), **{setting: {"n_simulation": 4}})


def test_under_norm_reward_a_searchs_value_is_stored_in_the_rewards_units():
    env = VecNormalize(make_vec_env("Nim-v0", 2, most_stones=5), training=False, norm_obs=False)
    env.ret_rms.var = np.array(16.0)
    model = AlphaZero("MlpPolicy", env, search={"n_simulations": 200}, seed=0).learn(1)
    first_position = model.replay_buffer.unroll(np.array([0]), 0, 0, -1)
    assert first_position.values[0, 0] == pytest.approx(1 / 4, abs=0.05)  # five stones are a win
