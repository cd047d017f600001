"""What every algorithm owes its users."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
import yaml
from gymnasium import spaces
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ext import (
    MARS,
    MPPG,
    MPPO,
    MPPODNA,
    MPPOLSTM,
    MQRDQN,
    AlphaZero,
    InputError,
    MaskInObservation,
    MuZero,
    make_vec_env,
    register_game,
)
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.registry import ALGORITHMS, load_model
from sb3_ext.runs.recipes import default_recipes
from tests.conftest import ROOT
from tests.policies.test_policies import NARROW
from tests.tiny_games import Match, Nim

PPO = {"n_steps": 16, "batch_size": 64, "n_epochs": 3, "learning_rate": 5e-3}
QUICK = {
    MPPO: PPO,
    MPPG: PPO | {"n_policy_iterations": 2, "n_aux_epochs": 1},
    MPPODNA: PPO | {"n_distill_epochs": 1},
    MPPOLSTM: PPO | {"policy_kwargs": {"lstm_hidden_size": 8}},
    MQRDQN: {
        "learning_rate": 5e-3,
        "target_update_interval": 100,
        "exploration_fraction": 0.5,
        "train_freq": 2,
        "buffer_size": 10_000,
        "policy_kwargs": {"n_quantiles": 4},
    },
    MuZero: {
        "learning_rate": 5e-3,
        "learning_starts": 100,
        "train_freq": 8,
        "gradient_steps": 8,
        "batch_size": 64,
        "n_steps": 1,
        "unroll_steps": 2,
        "buffer_size": 2000,
        "search": {"n_simulations": 4},
        "policy_kwargs": {"latent_size": 16, "hidden_size": 32, "n_bins": 11, "value_limit": 3},
    },
}
# For the tests that need it to learn: wider exploring, and targets that keep up with the policy.
_THOROUGH = {"buffer_size": 600, "search": {"n_simulations": 4, "min_spread": 1, "temperature": 3}}
LEARNING = QUICK | {MuZero: QUICK[MuZero] | _THOROUGH}
NEWER = list(QUICK)[1:]
ON_POLICY = [MPPG, MPPODNA, MPPOLSTM]
OFF_POLICY = ["mqrdqn", "muzero"]


def weights(model):
    return model.policy.parameters_to_vector()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "nvec"), [*((each, (4,)) for each in NEWER), *((each, (3, 5)) for each in ON_POLICY)]
)
def test_it_learns_with_no_illegal_action_in_warm_up_training_or_evaluation(algorithm, nvec):
    env, other = (make_sb3_env(lambda: MaskInObservation(Match(nvec, "info")), n, seed=0) for n in (8, 2))
    evaluation = EvalCallback(other, eval_freq=40, deterministic=False, verbose=0)
    model = algorithm("MlpPolicy", env, gamma=0.5, seed=0, **LEARNING[algorithm]).learn(1600, evaluation)
    assert evaluate_policy(model, other)[0] == 10


@pytest.mark.parametrize("algorithm", NEWER)
def test_masks_from_a_method_are_kept_to(algorithm):
    model = algorithm("MlpPolicy", make_sb3_env(Match, 4), seed=0, **QUICK[algorithm]).learn(300)
    actions, _ = model.predict(np.zeros((200, 3), np.float32), action_masks=np.array([0, 1, 0, 1]))
    assert set(actions.tolist()) <= {1, 3}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", NEWER)
def test_self_play_with_a_pool_learns_a_turn_based_game(algorithm, tmp_path):
    env = make_vec_env("Nim-v0", 17, opponents={"self": 13, "pool": 4}, pool={"snapshot_interval": 1000})
    algorithm("MlpPolicy", env, seed=0, **LEARNING[algorithm]).learn(7000).save(tmp_path / "nim.zip")
    assert len(env.pool.snapshots) >= 7
    assert evaluate(Contest(str(tmp_path / "nim.zip"), "random"), 200)["wins"] >= 170


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", NEWER)
def test_saving_loading_and_setting_parameters(algorithm, tmp_path):
    def new(seed):
        env = make_vec_env("Brawl-v0", 6, opponents="random", reward_weights={"win": "lin_1"})
        return algorithm("MlpPolicy", env, seed=seed, device="cpu", gamma={"linear": [0.5, 0.9]}, **QUICK[algorithm])

    model = new(0).learn(300, CheckpointCallback(40, tmp_path, save_replay_buffer=True))
    assert np.array_equal(weights(new(0).learn(300)), weights(model))
    assert model.env.arena.reward_weights.values[0] < 0.5
    assert type(load_model(str(next(tmp_path.glob("*.zip"))))) is algorithm

    model.save(tmp_path / "model")
    loaded, other = algorithm.load(tmp_path / "model", model.env), new(1)
    other.set_parameters(str(tmp_path / "model.zip"))
    for copy in (loaded, other):
        assert np.array_equal(weights(copy), weights(model))
        for name, state in model.get_parameters().items():
            if name.endswith("optimizer"):
                assert state["state"]
                th.testing.assert_close(copy.get_parameters()[name]["state"], state["state"])
    assert not np.array_equal(weights(loaded.learn(200, reset_num_timesteps=False)), weights(model))

    model.policy.save(tmp_path / "policy.pt")
    assert np.array_equal(type(model.policy).load(tmp_path / "policy.pt").parameters_to_vector(), weights(model))
    with pytest.raises(InputError, match=f"of {algorithm.algo_name}, not of mppo"):
        MPPO.load(tmp_path / "model")


def documented_pairs():
    """The docs' table: a row for each policy, a column for each game, and in each cell the algorithms."""
    section = (ROOT / "docs/policies.md").read_text().split("## What goes together")[1].split("\n## ")[0]
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in section.splitlines() if line[:1] == "|"]
    families = {"all": list(ALGORITHMS), "muzero": ["muzero"], "-": []}
    families["PPO family"] = ALGORITHMS.keys() - OFF_POLICY - {"alphazero", "mars"}
    return [
        (policy, env_id, algo)
        for policy, *cells in rows[2:]
        for env_id, cell in zip(rows[0][1:], cells, strict=True)
        for algo in ALGORITHMS
        if algo in families[cell] and algo not in ("alphazero", "mars")  # they have files of their own
    ]


def small_env(env_id):
    small = {"map_size": 20, "min_factories": 1, "max_factories": 1} if env_id == "LuxS2-v0" else {}
    return make_vec_env("Nim-v0" if env_id == "Discrete" else env_id, 2, opponents="self", **small)


@pytest.mark.parametrize(
    ("algorithm", "policy", "env_id", "message"),
    [
        (MQRDQN, "WindowPolicy", "LuxS2-v0", "MQRDQN needs Discrete actions.*mppo, mppg, mppo_dna and mppo_lstm take"),
        (MuZero, "MlpPolicy", "LuxS2-v0", "MuZero needs Discrete actions, since it values each whole action"),
        (MPPO, "UNetPolicy", "Discrete", "UNet needs a Box 'obs' that is a board.*MlpPolicy takes any space"),
        (MQRDQN, "GridNetPolicy", "Battle-v0", "GridNet needs MultiDiscreteArray actions"),
        (MuZero, "ResNetPolicy", "Discrete", r"ResNetPolicy needs a board 'obs' \[H, W, C\]; got \(12,\)"),
        (MPPO, "LinearActorPolicy", "LuxS2-v0", "LinearActorPolicy needs a 16x16 board.*this one is 20x20"),
        (MPPG, "FlatCnnPolicy", "Discrete", "FlatCnnPolicy needs the hex battle's 12,685 values"),
        (MPPOLSTM, "InfluencePolicy", "LuxS2-v0", "InfluencePolicy needs the hex battle's 12,685 values"),
    ],
)
def test_a_pair_that_does_not_go_together_is_refused_with_the_reason(algorithm, policy, env_id, message):
    with pytest.raises(InputError, match=message):
        algorithm(policy, small_env(env_id))


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "env_id", "algo"), documented_pairs())
def test_every_pair_in_the_docs_trains(policy, env_id, algo):
    algorithm = next(each for each in QUICK if each.algo_name == algo)
    narrow = {each.__name__: settings for each, settings in NARROW.items()}.get(policy, {})
    if (algo, policy) == ("muzero", "ResNetPolicy"):
        narrow = {"channels": 4}
    tiny = (
        {"learning_starts": 2, "train_freq": 2, "batch_size": 4}
        if algo in OFF_POLICY
        else {"n_steps": 2, "n_epochs": 1}
    )
    settings = QUICK[algorithm] | tiny | {"policy_kwargs": QUICK[algorithm].get("policy_kwargs", {}) | narrow}
    env = small_env(env_id)
    model = algorithm(policy, env, seed=0, **settings)
    before = weights(model)
    assert not np.array_equal(weights(model.learn(8)), before)
    env.step(model.predict(env.reset())[0])


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_warm_starts_and_unit_credit_serve_the_whole_ppo_family(algorithm):
    settings = QUICK[algorithm] | {"warm_start": {"bot": "scripted", "steps": 32}, "unit_credit": {}}
    model = algorithm("WindowPolicy", make_vec_env("LuxS2Small-v0", 2), **settings).learn(32)
    assert {"train/cloning_loss", "train/unit_value_loss"} <= model.logger.name_to_value.keys()
    assert "train/policy_gradient_loss" in model.learn(64).logger.name_to_value


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_recipe_has_only_its_algorithms_keys(algo):
    algorithm = next(each for each in (*QUICK, AlphaZero, MARS) if each.algo_name == algo)
    recipes = yaml.safe_load(default_recipes(algo).read_text())
    classic = {"alphazero": [], "mars": ["CartPole-v1"], "muzero": ["CartPole-v1"]}
    assert {"default", *classic.get(algo, ["CartPole-v1", "Acrobot-v1"])} <= recipes.keys()
    zoo_keys = {"n_envs", "n_timesteps", "num_threads", "normalize", "env_kwargs", "evaluation", "champion"}
    for recipe in recipes.values():
        assert recipe.keys() - zoo_keys <= algorithm.setting_names()


def test_a_game_whose_observation_looks_like_an_image_is_not_transposed():
    class Pictured(Nim):
        def __init__(self, n_matches):
            super().__init__(n_matches)
            self.observation_space["obs"] = spaces.Box(0, 255, (16, 16, 3), np.uint8)

    register_game("Pictured-v0", Pictured)
    try:
        assert MPPO("MlpPolicy", make_vec_env("Pictured-v0")).observation_space["obs"].shape == (16, 16, 3)
    finally:
        del gym.registry["Pictured-v0"]


@pytest.mark.parametrize("algorithm", [MPPO, MQRDQN, MuZero])
def test_a_policy_trained_with_masks_refuses_to_act_without_one(algorithm):
    with pytest.raises(InputError, match="got none"):
        algorithm("MlpPolicy", MaskInObservation(Match())).predict(np.zeros(3, np.float32))


def test_a_mask_that_would_be_ignored_gets_a_warning():
    with pytest.warns(UserWarning, match="MaskInObservation"):
        MPPO("MlpPolicy", Match(mask_source="info")).learn(0)


def test_a_part_of_another_algorithms_policy_is_refused():
    with pytest.raises(InputError, match="mppo_lstm"):
        MPPO("MlpPolicy", Match(), policy_kwargs={"lstm_hidden_size": 8})
