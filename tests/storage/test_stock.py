import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_ext import MPPO, InputError, WindowPolicy, make_vec_env
from sb3_ext.registry import load_file, load_model, load_player, make_game
from sb3_ext.storage.trust import distrusting
from tests.conftest import ROOT
from tests.policies.pictures import IMAGE, SHORT, SMALL_CNN, VECTOR, Noise, Normed, PicturedNim, masked
from tests.tiny_games import Nim

UNSORTED = spaces.Dict([("b", VECTOR), ("a", spaces.Discrete(3))])
BYTES = spaces.Box(0, 9, (4,), np.uint8)
OWN_EXTRACTORS = {
    "features_extractor_class": Normed,
    "share_features_extractor": False,
    "net_arch": {"pi": [4], "vf": []},
}
ONE_HOT = spaces.Box(0, 1, (12,), np.float32)
STONES = spaces.Discrete(3)


def decisive(model):
    """A new policy's logits are all near zero, where any two policies nearly agree."""
    th.nn.init.normal_(model.policy.action_net.weight, std=3)
    return model


@pytest.mark.parametrize(
    ("stock_class", "policy", "env", "kwargs"),
    [
        (MaskablePPO, "MlpPolicy", masked(VECTOR), {}),
        (MaskablePPO, "MlpPolicy", masked(BYTES), {}),
        (MaskablePPO, "MlpPolicy", masked(IMAGE), {"net_arch": [4]}),
        (MaskablePPO, "MlpPolicy", masked(VECTOR), OWN_EXTRACTORS),
        (MaskablePPO, "CnnPolicy", masked(IMAGE), SMALL_CNN),
        (MaskablePPO, "MultiInputPolicy", masked(UNSORTED), {}),
        (MaskablePPO, "MultiInputPolicy", masked(spaces.Dict(picture=IMAGE, clock=VECTOR)), {}),
        (PPO, "MlpPolicy", Noise(spaces.MultiDiscrete([3, 4]), spaces.MultiDiscrete([2, 3])), {"log_std_init": -1}),
        (PPO, "MlpPolicy", Noise(VECTOR, spaces.MultiBinary(3)), {"optimizer_class": th.optim.RMSprop}),
        (PPO, "CnnPolicy", Noise(IMAGE), SMALL_CNN),
    ],
)
def test_a_stock_zip_acts_the_same_and_trains_on(stock_class, policy, env, kwargs, tmp_path):
    stock = decisive(stock_class(policy, env, gamma=0.9, policy_kwargs=kwargs, seed=0, **SHORT).learn(8))
    stock.save(tmp_path / "stock.zip")
    model = MPPO.load(tmp_path / "stock.zip")
    masks = {"action_masks": np.arange(5) > 0} if stock_class is MaskablePPO else {}
    for _ in range(8):
        observation = env.observation_space.sample()
        action, _ = stock.predict(observation, deterministic=True, **masks)
        assert np.array_equal(model.predict(observation, deterministic=True, **masks)[0], action)
        decision = (stock.policy.obs_to_tensor(observation)[0], th.tensor(action[None]).float())
        theirs = stock.policy.evaluate_actions(*decision, **masks)
        th.testing.assert_close(model.policy.evaluate_actions(*decision, **masks), theirs, atol=1e-4, rtol=1e-4)

    model = MPPO.load(tmp_path / "stock.zip", env)
    moments = [each.policy.optimizer.state[each.policy.value_net.weight] for each in (model, stock)]
    th.testing.assert_close(*moments)
    model.learn(16, reset_num_timesteps=False).save(tmp_path / "ours.zip")
    again = MPPO.load(tmp_path / "ours.zip", trusted=kwargs is OWN_EXTRACTORS)
    assert (again.num_timesteps, again.gamma) == (24, 0.9)
    assert not th.equal(again.policy.action_net.weight[-1], stock.policy.action_net.weight[-1])


@pytest.mark.parametrize("kwargs", [{}, {"features_extractor_class": Normed}])
def test_on_the_same_decisions_the_next_update_is_the_stock_one(kwargs, tmp_path):
    settings = {"n_steps": 32, "batch_size": 32, "n_epochs": 3, "ent_coef": 0.01, "learning_rate": 0.01, "seed": 0}
    stock = MaskablePPO("MlpPolicy", TimeLimit(masked(VECTOR), 4), policy_kwargs=kwargs, **settings)
    stock.learn(32).save(path := tmp_path / "stock.zip")
    played = []
    model = MPPO.load(path, TimeLimit(masked(VECTOR), 4))
    model.learn(32, lambda names, _: played.append(th.tensor(names["actions"])) or True)

    def replayed(observation, action_masks):
        actions = played.pop(0)
        values, log_probs, _ = stock.policy.evaluate_actions(observation, actions, action_masks)
        return actions, values, log_probs

    stock = MaskablePPO.load(path, TimeLimit(masked(VECTOR), 4))
    stock.policy.forward = replayed
    stock.learn(32)
    th.testing.assert_close(list(model.policy.parameters()), list(stock.policy.parameters()), atol=1e-4, rtol=0)


def test_set_parameters_takes_a_stock_zip_only_where_its_weights_mean_the_same(tmp_path):
    stock = MaskablePPO("MlpPolicy", masked(VECTOR), **SHORT)
    stock.save(tmp_path / "floats.zip")
    model = MPPO("MlpPolicy", masked(VECTOR), **SHORT)
    model.set_parameters(str(tmp_path / "floats.zip"))
    assert all(map(th.equal, model.policy.parameters(), stock.policy.parameters()))

    MaskablePPO("MlpPolicy", masked(BYTES), **SHORT).save(tmp_path / "bytes.zip")
    with pytest.raises(InputError, match="differ in meaning"):
        MPPO("MlpPolicy", masked(BYTES), **SHORT).set_parameters(str(tmp_path / "bytes.zip"))


def test_a_stock_zip_with_one_of_our_policies_loads():
    path = ROOT / "tests/stored/pickles/maskable_ppo.zip"
    model = MPPO.load(path)
    assert type(model.policy) is WindowPolicy
    assert all(map(th.equal, model.policy.parameters(), MaskablePPO.load(path).policy.parameters()))


@pytest.mark.parametrize(
    ("game_class", "policy", "space", "kwargs"),
    [
        (Nim, "MlpPolicy", ONE_HOT, {}),
        (Nim, "MultiInputPolicy", Nim(1).observation_space, {}),
        (Nim, "MultiInputPolicy", spaces.Dict(observation=ONE_HOT, action_mask=spaces.Box(0, 1, (3,), np.int8)), {}),
        (PicturedNim, "CnnPolicy", IMAGE, SMALL_CNN),
        (PicturedNim, "MultiInputPolicy", PicturedNim(1).observation_space, {}),
    ],
)
def test_a_stock_zip_plays_a_game_as_it_would_itself(game_class, policy, space, kwargs, tmp_path):
    stock = decisive(MaskablePPO(policy, Noise(space, STONES), policy_kwargs=kwargs, seed=0, **SHORT))
    stock.save(tmp_path / "stock.zip")
    game = game_class(11)
    game.stones[:] = np.arange(1, 12)
    seen = game.observe(2 * np.arange(11))
    under_all_names = seen | {"observation": seen["obs"], "action_mask": seen["mask"]}
    shown = {name: under_all_names[name] for name in space} if isinstance(space, spaces.Dict) else seen["obs"]
    expected, _ = stock.predict(shown, deterministic=True, action_masks=seen["mask"])
    assert len(set(expected)) > 1
    actions, _ = load_file(str(tmp_path / "stock.zip"), game, deterministic=True)(seen, [None] * 11)
    assert np.array_equal(actions.ravel(), expected)


def test_a_stock_model_is_an_opponent_a_teacher_and_a_start_in_one_of_our_games(tmp_path):
    stock = MaskablePPO("MlpPolicy", Noise(ONE_HOT, STONES), **SHORT)
    stock.save(path := tmp_path / "stock.zip")
    env = make_vec_env("Nim-v0", 2, opponents=stock)
    model = MPPO.load(path, env, teacher={"checkpoint": path}).learn(32)
    assert model.ep_info_buffer
    assert all(map(th.equal, model._learner.teacher.parameters(), stock.policy.parameters()))


def test_a_stock_zip_is_refused_without_trust_before_anything_is_unpickled(tmp_path):
    class Tripwire:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    stock = PPO("MlpPolicy", Noise(ONE_HOT, STONES), **SHORT)
    stock.gamma = Tripwire()
    stock.save(path := tmp_path / "stock.zip")
    with pytest.raises(InputError, match=r"not trusted.*stock zip"):
        load_model(str(path), trusted=False)
    with distrusting(), pytest.raises(InputError, match="not trusted"):
        load_player(str(path), make_game("Nim-v0"), "stock")
    assert not (tmp_path / "ran").exists()
    assert MPPO.load(path, custom_objects={"gamma": 0.5}).gamma == 0.5


def test_a_stock_zip_that_lacks_its_normalisation_says_so_until_it_is_saved_with_it(tmp_path, recwarn):
    env = VecNormalize(DummyVecEnv([lambda: Noise(ONE_HOT, STONES)]))
    PPO("MlpPolicy", env, **SHORT).learn(8).save(path := tmp_path / "stock.zip")
    MPPO.load(path, env).save(tmp_path / "ours.zip")
    mean, _ = load_file(str(tmp_path / "ours.zip"), Nim(1)).preprocessing.mean_and_std["obs"]
    assert np.array_equal(mean, env.obs_rms.mean)
    assert not recwarn.list
    with pytest.warns(UserWarning, match="plays on raw observations"):
        load_file(str(path), Nim(1))
    with pytest.warns(UserWarning, match="had a VecNormalize, and now has none"):
        MPPO.load(path, Noise(ONE_HOT, STONES))


@pytest.mark.parametrize(
    ("stock_class", "policy", "env_id", "message"),
    [
        (A2C, "MlpPolicy", "CartPole-v1", "nor by MaskablePPO or PPO"),
        (RecurrentPPO, "MlpLstmPolicy", "CartPole-v1", "has the policy RecurrentActorCriticPolicy"),
        (PPO, "MlpPolicy", "Pendulum-v1", "Actions must be Discrete"),
        (PPO, "MlpPolicy", "CartPole-v1", "does not fit this env"),
    ],
)
def test_other_stock_zips_are_refused_with_the_reason(stock_class, policy, env_id, message, tmp_path):
    stock_class(policy, gym.make(env_id)).save(tmp_path / "stock.zip")
    with pytest.raises(InputError, match=message):
        load_file(str(tmp_path / "stock.zip"), Nim(1))
