"""Open decisions, and the one rule for time-outs, against values worked out by hand."""

import numpy as np
import pytest
import torch as th

from sb3_ext import MPPO, MQRDQN, MuZero, Tick, make_vec_env, register_game
from sb3_ext.experience.ledger import NONE, Ledger
from tests.tiny_games import Match, Nim


def rows(settled):
    return list(zip(*(column.tolist() for column in settled), strict=True))


def test_a_decision_collects_rewards_for_as_many_ticks_as_it_lasts():
    ledger = Ledger(2)
    ledger.gamma = 0.5
    ledger.credit(np.array([100, 100]))  # before any decision
    assert rows(ledger.decide(np.array([0, 1]), np.array([10, 11]))) == []
    for rewards in ([1, 8], [2, 8], [4, 8]):
        ledger.credit(np.array(rewards))
    assert rows(ledger.decide(np.array([0]), np.array([12]))) == [(10, 3, 0.125, 3, 12)]
    ledger.credit(np.array([16]), np.array([1]))
    assert rows(ledger.end(np.array([1]))) == [(11, 8 + 4 + 2 + 2, 0, 4, NONE)]
    assert ledger.places.tolist() == [12, NONE]


def test_a_time_out_settles_only_for_an_owner_that_can_act():
    ledger = Ledger(2)
    ledger.decide(np.arange(2), np.array([10, 11]))
    ledger.credit(np.array([1, 2]))
    assert rows(ledger.time_out(np.arange(2), np.array([False, True]), np.array([12]))) == [(11, 2, 1, 1, 12)]
    assert rows(ledger.end(np.arange(2))) == []


class HurriedNim(Nim):
    """From 8 stones, and cut short after three moves: the first player's second move is never answered."""

    def reset(self, match, bots):
        self.stones[match] = 8
        self.mover[match] = 0
        self.moves = 0

    def step(self, actions):
        tick = super().step(actions * 0)
        self.moves += 1
        return Tick(tick.rewards, tick.terminated, np.array([self.moves == 3]))


register_game("HurriedNim-v0", HurriedNim, side=0, opponents="perfect")


def test_ppo_never_bootstraps_from_the_value_of_a_waiting_seat():
    model = MPPO("MlpPolicy", make_vec_env("HurriedNim-v0"), 0, 2, gamma=1, policy_kwargs={"net_arch": []})
    critic = model.policy.value_net
    th.nn.init.zeros_(critic.bias)
    # The seat decides at 8 and at 6 stones, and loses from both. At 5 it waits, and the critic happens to say +1.
    critic.weight.data = th.tensor([[0.0, 0, 0, 0, 0, 1, -1, 0, -1, 0, 0, 0]])
    buffer = model.learn(4).rollout_buffer
    assert set(buffer.observations["obs"].argmax(axis=1)) == {8}
    assert set(buffer.returns) == {-1}


@pytest.mark.parametrize("algorithm", [MQRDQN, MuZero])
def test_the_replay_buffers_drop_the_same_decision(algorithm):
    settings = {"alternating": False} if algorithm is MuZero else {}
    buffer = algorithm("MlpPolicy", make_vec_env("HurriedNim-v0"), **settings).learn(16).replay_buffer
    stones = buffer._entries["obs"][: buffer.size()].argmax(axis=1)
    assert set(stones) == {6, 8}
    assert set(stones[buffer._records["is_ready"][: buffer.size()]]) == {8}


class BlankAtTheEnd(Match):
    def step(self, action):
        observation = self._observe()
        return {**observation, "mask": 0 * observation["mask"]}, 1.0, False, True, {}


def test_a_mask_that_is_blank_only_after_the_end_is_no_waiting_seat():
    model = MPPO("MlpPolicy", BlankAtTheEnd(mask_source="observation"), 0, 4, gamma=0.5)
    th.nn.init.zeros_(model.policy.value_net.weight)
    th.nn.init.constant_(model.policy.value_net.bias, 6)
    assert model.learn(4).rollout_buffer.returns.tolist() == [1 + 0.5 * 6] * 4
    buffer = MQRDQN("MlpPolicy", BlankAtTheEnd(mask_source="observation")).learn(4).replay_buffer
    assert buffer.sample(8).rewards.tolist() == [1] * 8


def test_a_game_whose_time_outs_always_lose_a_reward_gets_a_warning():
    env = make_vec_env("HurriedNim-v0", reward_weights={"stones": 1})
    with pytest.warns(UserWarning, match="report that end as terminated"):
        MPPO("MlpPolicy", env, n_steps=64, n_epochs=1).learn(64)


def test_transitions_can_be_added_as_in_sb3():
    buffer = MQRDQN("MlpPolicy", Match(), gamma=0.5).learn(4).replay_buffer
    buffer.reset()
    infos = [{}, {}, {"TimeLimit.truncated": True}]
    before = np.eye(3, dtype=np.float32)
    buffer.add(before, 7 * before, np.array([3, 2, 1]), np.array([1, 2, 4]), np.array([0, 1, 1]), infos)
    batch = buffer.transitions(np.arange(3))
    assert (batch.actions.tolist(), batch.rewards.tolist()) == ([3, 2, 1], [1, 2, 4])
    assert (batch.discounts.tolist(), batch.dones.tolist()) == ([0.5, 0, 0.5], [0, 1, 0])
    assert batch.next_observations.per_row["obs"].diagonal()[[0, 2]].tolist() == [7, 7]
