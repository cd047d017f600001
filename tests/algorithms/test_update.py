import copy

import numpy as np
import pytest
import torch as th
from torch import nn

from sb3_ext import MPPO
from sb3_ext.algorithms.adam import Stepper
from sb3_ext.algorithms.gradient import FlatGradient
from sb3_ext.algorithms.surrogate import plain_surrogate, surrogate
from sb3_ext.core.packing import Packed
from sb3_ext.experience.minibatches import selected
from tests.tiny_games import Match


def test_the_compiled_surrogate_is_torchs():
    th.manual_seed(0)
    log_ratios = (0.3 * th.randn(200)).requires_grad_()
    advantages = th.randn(200)
    compiled = surrogate(log_ratios, advantages, 0.2, 50)
    plain = plain_surrogate(log_ratios, advantages, 0.2, 50)
    assert 0.2 < plain.clip_fraction < 0.8
    assert type(compiled.loss.grad_fn) is not type(plain.loss.grad_fn)
    th.testing.assert_close(compiled, plain)
    th.testing.assert_close(*(th.autograd.grad(3 * each.loss, log_ratios) for each in (compiled, plain)))


@pytest.mark.parametrize(("settings", "n_own_steps"), [({}, 3), ({"weight_decay": 0.1}, 8), ({"amsgrad": True}, 8)])
def test_steps_leave_the_weights_and_the_state_that_torch_would(settings, n_own_steps, monkeypatch):
    th.manual_seed(0)
    convolution = nn.Conv2d(3, 4, 2).to(memory_format=th.channels_last)
    ours = nn.ModuleDict({"always": convolution, "once": nn.Linear(4, 1), "never": nn.Linear(2, 2)})
    theirs = copy.deepcopy(ours)
    inputs = th.randn(8, 5, 3, 2, 2) * th.tensor([0.01, 1]).repeat(4).view(8, 1, 1, 1, 1)

    def loss(network, step):
        features = network["always"](inputs[step]).flatten(1)
        return (network["once"](features) if step == 4 else features).square().mean()

    reference = th.optim.Adam(theirs.parameters(), 0.01, eps=1e-5, **settings)
    for step in range(8):
        reference.zero_grad()
        loss(theirs, step).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()

    own_steps = []
    own_step = th.optim.Adam.step
    monkeypatch.setattr(th.optim.Adam, "step", lambda self: own_steps.append(own_step(self)))
    optimizer = th.optim.Adam(ours.parameters(), 0.01, eps=1e-5, **settings)
    gradient = FlatGradient(optimizer)
    stepper = Stepper(optimizer)
    for step in range(8):
        gradient.compute(loss(ours, step))
        gradient.clip(0.5)
        stepper.step()
    assert len(own_steps) == n_own_steps
    th.testing.assert_close(ours.state_dict(), theirs.state_dict())
    th.testing.assert_close(optimizer.state_dict()["state"], reference.state_dict()["state"])


def test_a_hook_on_the_optimizer_sees_every_step():
    model = MPPO("MlpPolicy", "CartPole-v1", n_steps=16, batch_size=8, n_epochs=2)
    steps = []
    model.policy.optimizer.register_step_post_hook(lambda *_: steps.append(1))
    model.learn(16)
    assert len(steps) == 4


@pytest.mark.parametrize("column", ["advantages", "returns"])
def test_a_gradient_that_is_not_finite_never_reaches_the_weights(column):
    model = MPPO("MlpPolicy", "CartPole-v1", n_steps=16, batch_size=4, n_epochs=1, seed=0).learn(16)
    getattr(model.rollout_buffer, column)[3] = float("nan")
    with pytest.raises(FloatingPointError, match="gradient is not finite at step 16"):
        model.train()
    assert all(weight.isfinite().all() for weight in model.policy.parameters())


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ent_coef": 0.1, "clip_range_vf": 0.05, "normalize_advantage": False, "per_cell_ratio": True},
        {"policy_kwargs": {"activation_fn": "ReLU", "net_arch": {"pi": [], "vf": [8, 4, 8]}}},
    ],
)
def test_the_closed_form_gives_autograds_losses_and_gradient(settings):
    model = MPPO("MlpPolicy", Match((3, 5)), n_steps=32, learning_rate=0.01, clip_range=0.05, seed=0, **settings)
    (samples,) = model.learn(32).rollout_buffer.get()
    learner = model._learner
    losses = learner.ppo_losses(samples)
    assert 0 < losses["clip_fraction"] < 1
    gradients = th.autograd.grad(losses["loss"], list(model.policy.parameters()))
    th.testing.assert_close(learner._closed_form()(samples), losses)
    th.testing.assert_close([weight.grad for weight in model.policy.parameters()], gradients)


def test_a_frozen_layer_stays_as_it_is():
    model = MPPO("MlpPolicy", "CartPole-v1", n_steps=16, n_epochs=2)
    head = model.policy.action_net.requires_grad_(False)
    before = head.weight.clone()
    model.learn(16)
    assert th.equal(head.weight, before)


def test_a_hook_on_a_layer_sees_every_pass():
    model = MPPO("MlpPolicy", "CartPole-v1", n_steps=16, batch_size=8, n_epochs=1)
    sizes = []
    model.policy.action_net.register_forward_hook(lambda _, __, logits: sizes.append(len(logits)))
    model.learn(16)
    assert sizes == [1] * 17 + [8, 8]


def test_minibatches_gathered_together_are_those_gathered_singly():
    rows = th.tensor([0, 0, 2, 3, 3, 3, 5])
    batch = Packed(6, {"obs": th.randn(6, 2)}, {"cell": th.arange(7)}, rows)
    groups = [np.array(group) for group in ([3, 1], [4], [5, 0, 2])]
    for together, group in zip(selected(batch, groups), groups, strict=True):
        th.testing.assert_close(vars(together), vars(batch.select(group)))
