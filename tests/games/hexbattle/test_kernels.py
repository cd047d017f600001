"""The compiled features and head against the torch operations that exports and GPUs use."""

import pickle

import numpy as np
import pytest
import torch as th

from sb3_ext import MPPO, make_vec_env
from sb3_ext.core.hexes import RECORDS_VIEW
from sb3_ext.core.packing import Packed
from sb3_ext.networks.hexbattle import attention, influence
from tests.envs.test_sparse_path import assert_same_batches, on_both_paths


@pytest.fixture(scope="module")
def net():
    return MPPO("InfluencePolicy", make_vec_env("HexBattle-v0"), seed=0).policy.actor_critic


@pytest.fixture(scope="module")
def positions():
    """From random play on both sides, the ends of battles included."""
    env = make_vec_env("HexBattle-v0", 16, seed=0)
    env.reset()
    seen = []
    for _ in range(90):
        obs, _, dones, infos = env.step(env.unwrapped.bot_actions("random" if len(seen) % 3 else "stupid"))
        seen.append({name: values[::3] for name, values in obs.items()})
        for row in np.flatnonzero(dones):
            seen.append({name: values[None] for name, values in infos[row]["terminal_observation"].items()})
    assert len(seen) > 90
    return {name: np.concatenate([each[name] for each in seen]) for name in seen[0]}


def without_kernels(monkeypatch):
    for module in (attention, influence):
        monkeypatch.setattr(module, "can_compile", lambda _: False)


def test_the_compiled_features_are_torchs(monkeypatch, net, positions):
    compiled = net.pack(positions)
    without_kernels(monkeypatch)
    th.testing.assert_close(compiled.per_row, net.pack(positions).per_row, rtol=1e-5, atol=1e-5)


def test_the_compiled_attention_and_head_give_torchs_logits_and_gradients(monkeypatch, net, positions):
    batch = net.pack({name: values[::7] for name, values in positions.items()})
    th.manual_seed(0)
    for weight in net.action_net.parameters():
        th.nn.init.normal_(weight, std=0.2)
    pull = th.randn(batch.per_cell["mask"].shape) * batch.per_cell["mask"]

    def results():
        logits = net.action_net(net.network(batch)[0])
        weights = [*net.action_net.parameters(), *net.network.read_stack.parameters(), *net.network.blocks.parameters()]
        return logits, th.autograd.grad((logits * pull).sum(), weights)

    compiled = results()
    without_kernels(monkeypatch)
    th.testing.assert_close(compiled, results(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("fill", [0, 1, -1, np.nan, np.inf])
def test_the_kernels_stay_on_the_field_whatever_they_are_given(net, positions, fill):
    batch = net.pack({"obs": np.full_like(positions["obs"][:1], fill), "mask": np.ones((1, 2312), bool)})
    assert batch.per_row["ends"].max() < 165 and batch.per_row["occupants"].max() <= 14


def test_a_worker_sends_a_fifth_and_loses_nothing(net, positions):
    batch = net.pack(positions)
    sent = pickle.dumps(net.network.shrink(batch))
    assert len(sent) < batch.nbytes / 5
    assert_same_batches(net.network.restore(pickle.loads(sent)), batch)


def test_the_game_lists_what_the_network_would_keep(net):
    env = make_vec_env("HexBattle-v0", 6, seed=0).unwrapped
    env.reset()
    seats = np.array([5, 0, 1, 2])
    for _ in range(40):
        now = env.game.observe(seats)
        later = env.game.observe_later(seats)
        listed = Packed.from_units(env.game.acting_units(seats, RECORDS_VIEW))
        assert_same_batches(net.network.pack(listed), net.pack(now))
        env.step(env.bot_actions("stupid"))
        np.testing.assert_equal(later(), now)


def test_both_paths_train_the_same_weights(monkeypatch):
    def train():
        env = make_vec_env("HexBattle-v0", 4, seed=0, opponents=["self", "pool", "stupid"], max_steps=7)
        return MPPO("InfluencePolicy", env, n_steps=8, batch_size=16, n_epochs=1, seed=0).learn(96)

    sparse, dense = on_both_paths(monkeypatch, train)
    assert type(sparse._last_obs) is not dict and type(dense._last_obs) is dict
    assert np.array_equal(sparse.policy.parameters_to_vector(), dense.policy.parameters_to_vector())
