"""A setting takes effect, or the user is told by name; and what is absurd is refused at once."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env

from sb3_ext import MPPG, MPPO, MPPOLSTM, MQRDQN, InputError, MuZero, make_vec_env
from sb3_ext.core.wrappers import with_stacked_frames
from tests.algorithms.test_family import QUICK, weights
from tests.tiny_games import Match


def small(algorithm, **settings):
    early = {"learning_starts": 0, "train_freq": 16} if algorithm in (MQRDQN, MuZero) else {}
    return algorithm("MlpPolicy", Match(), seed=0, **QUICK[algorithm] | early | settings)


@pytest.mark.parametrize("algorithm", QUICK)
def test_an_assigned_learning_rate_is_used(algorithm):
    model = small(algorithm).learn(16)
    model.learning_rate = "lin_5e-6"
    assert model.learn(16).policy.optimizer.param_groups[0]["lr"] == 5e-6
    model.lr_schedule = lambda _: 7e-6  # as SB3's users do
    assert model.learn(16).policy.optimizer.param_groups[0]["lr"] == 7e-6


@pytest.mark.parametrize("algorithm", QUICK)
def test_calls_of_one_rollout_learn_under_a_linear_schedule(algorithm):
    model = small(algorithm, learning_rate="lin_1e-3")
    for expected in (1e-3, 1e-3 / 2, 1e-3 / 3):
        before = weights(model)
        model.learn(16, reset_num_timesteps=False)
        assert model.policy.optimizer.param_groups[0]["lr"] == pytest.approx(expected)
        assert not np.array_equal(weights(model), before)


def test_the_last_cloning_update_has_a_rate_too():
    warm_start = {"bot": "perfect", "steps": 32, "learning_rate": "lin_1e-3"}
    model = MPPO("MlpPolicy", make_vec_env("Nim-v0", 2), n_steps=8, warm_start=warm_start).learn(32)
    assert model.policy.optimizer.param_groups[0]["lr"] == pytest.approx(5e-4)


def test_other_assigned_settings_take_effect():
    model = small(MPPOLSTM)
    model.gamma = "lin_0.5"
    model.sequence_length = 3
    model.discount_per = "decision"
    buffer = model.learn(16).rollout_buffer
    assert (buffer.gamma, buffer.sequence_length, buffer.discount_ticks) == (0.5, 3, False)

    model = small(MQRDQN)
    model.exploration_final_eps = 0.25
    model.train_freq = 8
    assert (model.learn(32).exploration_rate, model._n_updates) == (0.25, 4)


def test_an_assignment_that_cannot_take_effect_is_named():
    model = small(MQRDQN)
    with pytest.raises(InputError, match="gamma must be between 0 and 1"):
        model.gamma = 99
    assert model.gamma == 0.99
    with pytest.raises(InputError, match="MQRDQN has no setting rollout_workers"):
        model.rollout_workers = 1
    with pytest.warns(UserWarning, match="max_grad_norm must be finite.*used all the same"):
        model.max_grad_norm = float("inf")
    assert np.isfinite(weights(model.learn(32))).all()
    for name in ("buffer_size", "policy_kwargs", "seed"):
        with pytest.warns(UserWarning, match=f"Assigning {name} does not change"):
            setattr(model, name, 5)


@pytest.mark.parametrize(
    ("algorithm", "settings", "message"),
    [
        (MuZero, {"unroll_steps": 10**9}, "unroll_steps must be between 1 and 1000"),
        (MuZero, {"n_steps": 10**9}, "n_steps must be between"),
        (MuZero, {"reanalyse_ratio": 10**9}, "reanalyse_ratio must be between"),
        (MuZero, {"batch_size": 10**6, "gradient_steps": 10**6}, "Lower batch_size, gradient_steps"),
        (MuZero, {"policy_kwargs": {"latent_size": 10**10}}, "Training this network would take"),
        (MuZero, {"policy_kwargs": {"n_bins": 10**9}}, "n_bins must be between"),
        (MQRDQN, {"batch_size": 10**9}, "batch_size must be between"),
        (MQRDQN, {"policy_kwargs": {"n_quantiles": 10**6}}, "n_quantiles must be between"),
        (MQRDQN, {"replay_buffer_kwargs": {"n_sampled_goal": 4}}, "replay_buffer_kwargs setting"),
        (MPPO, {"policy_kwargs": {"net_arch": [10**6, 10**6]}}, "Lower the sizes in policy_kwargs"),
        (MPPO, {"policy_kwargs": {"net_arch": [1] * 10**5}}, "may have 20,000 tensors"),
        (MPPO, {"policy_kwargs": {"optimizer_kwargs": {"amsgrad": "false"}}}, "amsgrad must be true or false"),
        (MPPO, {"n_epochs": 10**9}, "n_epochs must be between"),
        (MPPG, {"n_aux_epochs": 10**9}, "n_aux_epochs must be between"),
        (MPPOLSTM, {"policy_kwargs": {"lstm_hidden_size": 10**6}}, "Training this network would take"),
    ],
)
def test_absurd_sizes_are_refused_with_their_limit(algorithm, settings, message):
    with pytest.raises(InputError, match=message):
        small(algorithm, **settings)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Nim-v0"])
def test_an_absurd_frame_stack_is_refused(env_id):
    with pytest.raises(InputError, match="frame_stack must be between 1 and 1024"):
        with_stacked_frames(make_sb3_env(env_id), 10**9)


ROW = spaces.Box(0, 1, (2,))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Sequence(ROW),
        spaces.Graph(ROW, None),
        spaces.Text(5),
        spaces.OneOf([ROW, ROW]),
        spaces.Tuple([ROW]),
        spaces.Dict(units=spaces.Sequence(ROW)),
        spaces.Dict(inner=spaces.Dict(row=ROW)),
    ],
    ids=str,
)
def test_an_observation_that_no_policy_reads_is_refused_by_name(space):
    env = Match()
    env.observation_space = space
    with pytest.raises(InputError, match=r"Observation '\w+' must be Box.* with a wrapper"):
        MPPO("MlpPolicy", env)


def test_a_discrete_observation_may_start_below_zero():
    env = gym.wrappers.TransformObservation(Match(), lambda obs: obs.argmax() - 1, spaces.Discrete(3, start=-1))
    policy = MPPO("MlpPolicy", env, n_steps=16).learn(16).policy
    assert policy.extract_features(th.tensor([-1, 1])).tolist() == [[1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("algorithm", [MPPO, MPPG])
@pytest.mark.parametrize("net_arch", [None, [{"pi": [8], "vf": [4]}]])
def test_an_mlp_policys_parts_go_by_sb3s_names(algorithm, net_arch):
    policy = small(algorithm, policy_kwargs={"net_arch": net_arch}).policy
    observations = th.eye(3)
    for_actor, for_critic = policy.mlp_extractor(policy.extract_features(observations))
    th.testing.assert_close(policy.action_net(for_actor), policy.get_distribution(observations).logits)
    th.testing.assert_close(policy.value_net(for_critic), policy.predict_values(observations))
    assert (policy.net_arch, policy.activation_fn) == (net_arch, th.nn.Tanh)
    policy.activation_fn = th.nn.ReLU  # as a subclass may
    assert policy.activation_fn is th.nn.ReLU


def test_q_values_and_the_replay_buffer_read_as_in_sb3():
    model = small(MQRDQN).learn(16)
    observations, _ = model.policy.obs_to_tensor(np.eye(3, dtype=np.float32))
    greedy, _ = model.predict(observations.numpy(), deterministic=True, action_masks=np.ones(4))
    assert model.quantile_net(observations).mean(dim=1).argmax(dim=1).tolist() == greedy.tolist()
    buffer = model.replay_buffer
    was_right = buffer.observations.argmax(axis=1) == buffer.actions
    assert buffer.rewards[:10].tolist() == was_right[:10].tolist()
