"""PPG and DNA, each mistake by name."""

import copy

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env

from sb3_ext import MPPG, MPPODNA, MaskInObservation, make_vec_env
from sb3_ext.core.packing import TARGET, Packed
from tests.tiny_games import Match


def build(algorithm, **settings):
    env = make_sb3_env(lambda: MaskInObservation(Match()), 2, seed=0)
    return algorithm("MlpPolicy", env, 1e-2, 16, 8, seed=0, **settings)


def spy_on_phases(model):
    """For each phase: its optimiser, one epoch's minibatches, and the policy before and after."""
    phases, run = [], model._learner._run

    def spy(phase):
        before, batches = copy.deepcopy(model.policy), list(phase.minibatches())
        n_epochs = run(phase)
        phases.append((phase.optimizer, batches, before, copy.deepcopy(model.policy)))
        return n_epochs

    model._learner._run = spy
    return phases


def changed(before, after):
    parts = {"actor": "actor_critic.network", "head": "actor_critic.value_net", "critic": "critic"}
    old, new = before.state_dict(), after.state_dict()
    return {part for part, start in parts.items() for k in old if k.startswith(start) and not old[k].equal(new[k])}


def test_ppgs_phases_touch_their_own_networks_and_the_reference_is_taken_just_before_the_last():
    model = build(MPPG, n_policy_iterations=3)
    phases, returns = spy_on_phases(model), []
    for _ in range(3):
        returns += model.learn(32, reset_num_timesteps=False).rollout_buffer.returns.tolist()
    expected = [{"actor"}, {"critic"}] * 3 + [{"actor", "head"}, {"critic"}]
    assert [changed(before, after) for *_, before, after in phases] == expected
    _, batches, before, _ = phases[6]
    batch = Packed.concatenate(batches)
    assert sorted(batch.per_row[TARGET].tolist()) == sorted(returns)
    th.testing.assert_close(batch.per_cell["reference"], before.actor_critic(batch).distribution.logits)
    assert not model.aux_buffer


def test_dna_distils_the_updated_values_under_the_updated_policy_with_three_optimizers():
    model = build(MPPODNA)
    phases = spy_on_phases(model)
    model.learn(32)
    assert [changed(before, after) for *_, before, after in phases] == [{"actor"}, {"critic"}, {"actor", "head"}]
    assert len({id(optimizer) for optimizer, *_ in phases}) == 3
    _, batches, before, _ = phases[2]
    batch = Packed.concatenate(batches)
    th.testing.assert_close(batch.per_row[TARGET], before.critic(batch).seats)
    th.testing.assert_close(batch.per_cell["reference"], before.actor_critic(batch).distribution.logits)


def test_both_of_dnas_advantage_passes_bootstrap_from_the_value_network():
    class Ones(Match):
        def step(self, action):
            return self._observe(), 1.0, False, False, {}

    settings = {"gamma": 0.5, "gae_lambda": 0.5, "value_gae_lambda": 1, "normalize_advantage": False}
    model = MPPODNA("MlpPolicy", Ones(), 0, 3, **settings)
    for head, value in ((model.critic.value_net, 4), (model.policy.actor_critic.value_net, 100)):
        th.nn.init.zeros_(head.weight)
        th.nn.init.constant_(head.bias, value)
    buffer = model.learn(3).rollout_buffer
    # Every one-step error is 1 + 0.5 * 4 - 4 = -1.
    assert buffer.advantages.tolist() == [-1.3125, -1.25, -1]
    assert buffer.returns.tolist() == [2.25, 2.5, 3]


@pytest.mark.parametrize("algorithm", [MPPG, MPPODNA])
def test_advantages_are_normalised_over_the_whole_rollout_and_not_again(algorithm):
    model = build(algorithm)
    phases = spy_on_phases(model)
    model.learn(32)
    _, batches, model._learner.policy, _ = phases[0]
    advantages = th.cat([samples.advantages for samples in batches])
    assert (advantages.mean(), advantages.std()) == pytest.approx((0, 1), abs=1e-5)
    assert abs(batches[0].advantages.mean()) > 0.01
    th.testing.assert_close(
        model._learner.ppo_losses(batches[0])["policy_gradient_loss"], -batches[0].advantages.mean()
    )


def test_the_auxiliary_loss_by_hand_with_the_mask_on_both_sides():
    model = build(MPPG)
    net = model.policy.actor_critic
    for head, bias in ((net.action_net, [0, 0, -9, 9]), (net.value_net, [3])):
        th.nn.init.zeros_(head.weight)
        head.bias.data = th.tensor(bias, dtype=th.float)
    batch = net.pack({"obs": np.zeros((1, 3), np.float32), "mask": np.array([[True, True, False, False]])})
    batch = batch.with_rows({TARGET: th.ones(1)}).with_cells(reference=th.tensor([[np.log(3), 0, 9, -9]]).float())
    kl = 0.75 * np.log(0.75 / 0.5) + 0.25 * np.log(0.25 / 0.5)
    assert model._learner.auxiliary_losses(batch, 0.5, 2)["loss"].item() == pytest.approx(0.5 * 4 + 2 * kl)


def test_ppgs_buffer_keeps_windows_and_draining_it_equals_concatenating():
    model = MPPG("WindowPolicy", make_vec_env("LuxS2-v0", 2), n_steps=4, policy_kwargs={"window_planes": 11}).learn(24)
    assert model.aux_buffer[0].per_cell.keys() == {"mask", "cell", "window"}
    expected, drained = Packed.concatenate(model.aux_buffer), Packed.drain(model.aux_buffer)
    th.testing.assert_close(vars(drained), vars(expected))
    assert (drained.n_rows, model.aux_buffer) == (24, [])
