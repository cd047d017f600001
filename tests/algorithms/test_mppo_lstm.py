import numpy as np
import pytest
import torch as th
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ext import MPPO, MPPOLSTM, make_vec_env
from sb3_ext.core.packing import STARTS, STATE
from tests.tiny_games import Recall


@pytest.mark.slow
def test_it_solves_a_memory_task_that_mppo_cannot():
    settings = {"n_steps": 24, "batch_size": 192, "n_epochs": 3, "learning_rate": 5e-3, "seed": 0}
    scores = {}
    for algorithm in (MPPO, MPPOLSTM):
        model = algorithm("MlpPolicy", make_sb3_env(Recall, 16), **settings).learn(8000)
        scores[algorithm] = evaluate_policy(model, make_sb3_env(Recall, 20, seed=99), 200)[0]
    assert scores[MPPOLSTM] == 1
    assert scores[MPPO] < 0.6


@pytest.mark.parametrize(
    ("env_id", "policy", "settings"),
    [
        ("Nim-v0", "MlpLstmPolicy", {}),
        ("Brawl-v0", "MlpPolicy", {"max_ticks": 7}),
        ("MicroRTS8x8-v0", "WindowPolicy", {"max_steps": 90}),
    ],
)
def test_training_sequences_replay_the_rollout_exactly_across_waits_deaths_and_resets(env_id, policy, settings):
    env = make_vec_env(env_id, 6, opponents="self", **settings)
    model = MPPOLSTM(policy, env, 0, 12, sequence_length=5, seed=0, n_epochs=1).learn(200)
    batches = list(model.rollout_buffer.get(16))
    assert sum(len(samples.returns) for samples in batches) == len(model.rollout_buffer.returns)
    lengths = []
    for samples in batches:
        values, log_probs, _ = model.policy.evaluate_actions(samples.observations, samples.actions)
        th.testing.assert_close((values[:, 0], log_probs), (samples.old_values, samples.old_log_prob))
        lengths += th.bincount(samples.observations.per_row[STARTS].cumsum(0))[1:].tolist()
    assert 3 <= max(lengths) <= 5
    is_fresh = th.cat([samples.observations.per_row[STATE].flatten(1).eq(0).all(dim=1) for samples in batches])
    assert 0 < is_fresh.sum() < len(is_fresh)


def test_predict_and_an_opponent_carry_the_same_state_and_waiting_leaves_it_alone():
    env = make_vec_env("Nim-v0", 2, most_stones=30, seed=3)
    model = MPPOLSTM("MlpPolicy", env, policy_kwargs={"lstm_hidden_size": 4})
    observation, state, memories = env.reset(), None, [None, None]
    for tick in range(3):
        actions, state = model.predict(observation, state, deterministic=True)
        _, memories = model.as_agent(deterministic=True)(observation, memories)
        assert np.array_equal(np.concatenate(state).swapaxes(0, 1), [memory[1] for memory in memories])
        assert state[0][0].any(axis=1).tolist() == [True, tick > 0]
        observation, *_ = env.step(actions)
    assert not model.predict(observation, state, np.array([True, False]))[1][0][0, 0].any()
