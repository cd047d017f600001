import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer

from sb3_ext import CompactRolloutBuffer
from sb3_ext.core.arena_link import UnitRewards
from sb3_ext.core.packing import Packed

SPACES = spaces.Box(-9, 9, (1,)), spaces.Discrete(2)


def decide(buffer, value):
    batch = Packed.from_observation({"obs": np.float32([[value]]), "mask": np.ones((1, 2), bool)})
    buffer.add_decisions(np.array([0]), batch.with_cells(action=th.zeros(1, 1)), np.array([value]), np.zeros(1))


def earn(buffer, *rewards):
    for reward in rewards:
        buffer.add_rewards(np.array([reward]))


def test_advantages_equal_sb3s_when_every_seat_always_decides():
    rng = np.random.default_rng(0)
    ours, theirs = (
        kind(20, *SPACES, gamma=0.9, gae_lambda=0.7, n_envs=3) for kind in (CompactRolloutBuffer, RolloutBuffer)
    )
    for _ in range(20):
        step = (
            rng.random((3, 1)),
            np.zeros((3, 1), int),
            rng.random(3),
            rng.random(3) < 0.2,
            th.randn(3, 1),
            th.randn(3),
        )
        ours.add(*step)
        theirs.add(*step)
    end = th.randn(3, 1), np.array([True, False, False])
    for buffer in (ours, theirs):
        buffer.compute_returns_and_advantage(*end)
    np.testing.assert_allclose(ours.advantages, theirs.advantages.ravel(), atol=1e-5)
    np.testing.assert_allclose(ours.returns, theirs.returns.ravel(), atol=1e-5)


@pytest.mark.parametrize(
    ("discount_ticks", "returns"),
    [(True, [1 + 0.5 * 2 + 0.25 * 4 + 0.125 * 13, 8 + 0.5 * 10]), (False, [1 + 2 + 4 + 0.5 * 13, 8 + 0.5 * 10])],
)
def test_rewards_while_waiting_fold_into_the_previous_decision(discount_ticks, returns):
    buffer = CompactRolloutBuffer(4, *SPACES, gamma=0.5, gae_lambda=1, discount_ticks=discount_ticks)
    earn(buffer, 100)  # before the seat's first decision, so it belongs to none
    decide(buffer, 3)
    earn(buffer, 1, 2, 4)
    decide(buffer, 5)
    earn(buffer, 8)
    buffer.close_decisions(np.array([0]), 10)
    buffer.finish()
    assert buffer.returns.tolist() == returns


def test_a_waiting_decision_is_held_over_until_its_reward_is_known():
    buffer = CompactRolloutBuffer(4, *SPACES, gamma=0.5, gae_lambda=1)
    decide(buffer, 3)
    earn(buffer, 1)
    decide(buffer, 6)
    earn(buffer, 2)
    buffer.finish()
    assert buffer.returns.tolist() == [1 + 0.5 * 6]

    buffer.reset()
    earn(buffer, 0, 16)
    buffer.close_decisions(np.array([0]))
    buffer.finish()
    (samples,) = buffer.get()
    assert samples.returns.tolist() == [2 + 0.25 * 16]
    assert samples.observations.per_row["obs"].tolist() == [[6]]


def test_a_decision_held_over_to_the_next_rollout_keeps_no_stale_unit_advantage():
    buffer = CompactRolloutBuffer(4, *SPACES)
    for _ in range(2):
        buffer.reset()
        batch = Packed.from_observation({"obs": np.float32([[0]]), "mask": np.ones((1, 2), bool)})
        batch = batch.with_cells(action=th.zeros(1, 1), unit_value=th.zeros(1))
        buffer.add_decisions(np.array([0]), batch, np.zeros(1), np.zeros(1))
        buffer.add_unit_rewards(UnitRewards(*np.array([[0], [0], [0], [1], [0]])), np.array([False]))
        buffer.finish()
        buffer.finish_units(0.5)
    assert [len(samples.returns) for samples in buffer.get()] == [1]
