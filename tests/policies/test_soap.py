import pytest
import torch as th
from torch import nn

from sb3_ext import MPPO, InputError
from sb3_ext.policies.soap import SOAP


def fitted(layer, optimizer, inputs, targets, n_steps):
    for step in range(n_steps):
        optimizer.param_groups[0]["lr"] = 0.3 * (1 - step / n_steps)
        optimizer.zero_grad()
        loss = (layer(inputs).flatten(1) - targets).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


@pytest.mark.parametrize("make_layer", [lambda: nn.Linear(8, 8), lambda: nn.Conv1d(4, 8, 2)], ids=["linear", "conv"])
def test_it_learns_from_small_differences_between_inputs_where_adam_does_not(make_layer):
    losses = []
    for optimizer_class in (SOAP, th.optim.Adam):
        th.manual_seed(0)
        layer = make_layer()
        differences = 0.03 * th.randn(64, 8)
        inputs = (th.randn(64, 1) + differences).view(64, *layer.weight.shape[1:])
        targets = 10 * (differences - differences.roll(1, dims=1))
        losses.append(fitted(layer, optimizer_class(layer.parameters()), inputs, targets, 150))
    assert losses[0] < losses[1] / 10


def test_a_wide_layer_and_a_bias_take_adams_steps():
    layers = []
    for optimizer_class in (SOAP, th.optim.Adam):
        th.manual_seed(0)
        layers.append(nn.Linear(1025, 2).double())
        optimizer = optimizer_class(layers[-1].parameters(), betas=(0.8, 0.9), eps=1e-6)
        fitted(layers[-1], optimizer, th.randn(4, 1025).double(), th.randn(4, 2).double(), 5)
    th.testing.assert_close(layers[0].state_dict(), layers[1].state_dict())


def test_a_model_names_it_and_loads_its_state_without_trust(tmp_path):
    model = MPPO("MlpPolicy", "CartPole-v1", n_steps=16, batch_size=8, policy_kwargs={"optimizer_class": "SOAP"})
    model.learn(16).save(tmp_path / "model.zip")
    loaded = MPPO.load(tmp_path / "model.zip", model.env, trusted=False)
    assert type(loaded.policy.optimizer) is SOAP
    th.testing.assert_close(loaded.policy.optimizer.state_dict(), model.policy.optimizer.state_dict())
    loaded.learn(16)
    with pytest.raises(InputError, match="refresh_interval"):
        MPPO("MlpPolicy", "CartPole-v1", policy_kwargs={"optimizer_class": "SOAP", "optimizer_kwargs": {"refresh": 1}})
