import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN
from sb3_contrib.common.utils import quantile_huber_loss
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_ext import MQRDQN, InputError, MaskInObservation
from sb3_ext.algorithms.maths import quantile_loss
from sb3_ext.experience.replay_buffer import CompactReplayBuffer
from tests.tiny_games import Match


def test_the_loss_and_its_closed_form_gradient_equal_sb3_contribs():
    th.manual_seed(0)
    quantiles, targets = (2 * th.randn(5, 7)).requires_grad_(), 2 * th.randn(5, 7)
    ours, theirs = quantile_loss(quantiles, targets), quantile_huber_loss(quantiles, targets)
    th.testing.assert_close((ours, th.autograd.grad(ours, quantiles)), (theirs, th.autograd.grad(theirs, quantiles)))


def test_with_everything_legal_the_loss_and_gradients_equal_qrdqns():
    settings = {"learning_starts": 999, "policy_kwargs": {"n_quantiles": 5}, "seed": 0}
    ours, theirs = (
        MQRDQN("MlpPolicy", "CartPole-v1", **settings).learn(200),
        QRDQN("MlpPolicy", "CartPole-v1", **settings),
    )
    for parameter in ours.quantile_net_target.parameters():
        parameter.mul_(3)
    th.nn.utils.vector_to_parameters(th.tensor(ours.policy.parameters_to_vector()), theirs.policy.parameters())
    batch = ours.replay_buffer.sample(128)
    dones = batch.discounts[:, None].eq(0).float()
    assert 0 < dones.sum() < 128
    before, after = batch.observations.per_row["obs"], batch.next_observations.per_row["obs"]
    same = ReplayBufferSamples(before, batch.actions[:, None], after, dones, batch.rewards[:, None])
    ours.replay_buffer.sample, theirs.replay_buffer.sample = lambda *_: batch, lambda *_, **__: same
    theirs.set_logger(configure(format_strings=[]))
    results = []
    for model in (ours, theirs):
        model.train(1, 128)
        results.append([model.logger.name_to_value["train/loss"], *(x.grad for x in model.quantile_net.parameters())])
    th.testing.assert_close(*results, atol=1e-6, rtol=1e-5)


def test_a_buffer_with_only_an_open_decision_refuses_to_sample():
    model = MQRDQN("MlpPolicy", "CartPole-v1", train_freq=1, policy_kwargs={"n_quantiles": 2}).learn(1)
    assert model.replay_buffer.size() == 1
    with pytest.raises(InputError, match="no finished transition"):
        model.replay_buffer.sample(4)


def test_the_target_is_the_best_action_that_is_legal_in_the_next_state():
    env = MaskInObservation(Match())
    model = MQRDQN("MlpPolicy", env, gamma=0.5, learning_starts=99, policy_kwargs={"n_quantiles": 2}, seed=0).learn(40)
    head = model.quantile_net_target.head
    head.weight.zero_()
    head.bias.copy_(th.tensor([[100, 1, 2, 10], [100, 1, 2, 30]]).flatten())
    batch = model.replay_buffer.sample(64)
    may_take_first = batch.next_observations.per_cell["mask"][:, :1]
    assert not may_take_first.equal(batch.observations.per_cell["mask"][:, :1])
    best = th.where(may_take_first, th.tensor([100, 100]), th.tensor([10, 30]))
    th.testing.assert_close(
        model._learner.target_quantiles(batch), batch.rewards[:, None] + 0.5 * best
    )  # time-outs go on


def new_buffer(size=100, n_envs=2, **settings):
    buffer = CompactReplayBuffer(size, spaces.Box(0, 255, (1,), np.uint8), spaces.Discrete(9), "cpu", n_envs)
    vars(buffer).update(gamma=0.5, **settings)
    return buffer


def view(*marks, legal=True):
    return {"obs": np.array(marks, np.uint8)[:, None], "mask": np.full((len(marks), 9), legal)}


def decide(buffer, seat, mark):
    buffer.add_decisions(np.array([seat]), view(mark), np.array([0]))


def rows_of(buffer):
    batch = buffer.sample(300)
    marks = (each.per_row["obs"][:, 0] for each in (batch.observations, batch.next_observations))
    return {
        (a.item(), r.item(), d.item(), b.item())
        for a, b, r, d in zip(*marks, batch.rewards, batch.discounts, strict=True)
    }


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {(10, 2, 0.25, 12), (11, 40, 0.25, 13), (12, 8, 0, 12)}),
        ({"discount_ticks": False}, {(10, 3, 0.5, 12), (11, 60, 0.5, 13), (12, 12, 0, 12)}),
        ({"n_steps": 3}, {(10, 4, 0, 10), (11, 40, 0.25, 13), (12, 8, 0, 12)}),
    ],
)
def test_rewards_fold_into_each_seats_last_decision(settings, expected):
    buffer = new_buffer(**settings)
    for tick in range(4):
        decide(buffer, tick % 2, 10 + tick)
        buffer.add_rewards(np.array([1, 10]) * 2**tick)
    buffer.close_decisions(np.array([0]))
    assert rows_of(buffer) == expected


def test_a_time_out_bootstraps_from_the_true_last_observation_or_is_dropped():
    buffer = new_buffer()
    for seat in range(2):
        decide(buffer, seat, seat)
    buffer.add_rewards(np.ones(2))
    assert not buffer.can_sample()
    buffer.cut_short(np.arange(2), view(7, 8) | {"mask": np.array([[True] * 9, [False] * 9])})
    decide(buffer, 0, 50)
    assert rows_of(buffer) == {(0, 1, 0.5, 7)}


def test_the_ring_forgets_a_seat_that_waited_a_whole_turn_and_survives_pickling():
    buffer = new_buffer(size=8)
    decide(buffer, 1, 200)
    for mark in range(20):
        decide(buffer, 0, mark)
        buffer.add_rewards(np.array([1, 1000]))
    buffer.close_decisions(np.array([1]))
    assert rows_of(buffer) == rows_of(pickle.loads(pickle.dumps(buffer))) == {(n, 1, 0.5, n + 1) for n in range(12, 19)}
    assert buffer.nbytes == 8 * (1 + 2 + 21)  # one observation, nine bits and the ledger


def test_normalised_runs_keep_raw_observations_and_replay_them_under_the_latest_statistics():
    env = VecNormalize(make_sb3_env(lambda: MaskInObservation(Match()), 2), norm_obs_keys=["obs"])
    buffer = MQRDQN("MlpPolicy", env, policy_kwargs={"n_quantiles": 2}).learn(120).replay_buffer
    raw, normalised = (buffer.transitions(np.arange(40), each).next_observations.per_row["obs"] for each in (None, env))
    th.testing.assert_close(raw, raw.round(), atol=1e-4, rtol=0)
    assert raw.sum(dim=1).round().eq(1).all()
    np.testing.assert_allclose(normalised, env.normalize_obs({"obs": raw.numpy()})["obs"])


def test_stacking_normalised_frames_is_refused():
    with pytest.raises(InputError, match="frame_stack"):
        MQRDQN("MlpPolicy", VecFrameStack(VecNormalize(make_sb3_env("CartPole-v1")), 2))


@pytest.mark.parametrize("env", [Match((3, 5)), gym.make("Pendulum-v1")])
def test_other_action_spaces_are_refused(env):
    with pytest.raises(InputError, match="MQRDQN needs Discrete actions"):
        MQRDQN("MlpPolicy", env)
