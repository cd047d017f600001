import pytest
import torch as th

from sb3_ext.core.packing import Packed
from sb3_ext.networks import bfloat16
from sb3_ext.networks.network import Input
from sb3_ext.networks.resnet import ResNet
from sb3_ext.networks.training_pass import training_pass
from sb3_ext.networks.window import WindowNetwork

N_CELLS = 150


@pytest.fixture(autouse=True)
def amx(monkeypatch):
    """Any processor can compute in bfloat16, if slowly."""
    monkeypatch.setattr(bfloat16, "_has_amx", lambda: True)
    monkeypatch.setattr(bfloat16, "_has_avx512_bfloat16", lambda: True)


def features_and_gradient(**settings):
    th.manual_seed(0)
    inputs = {"obs": Input((8, 8, 4), byte_limits=th.tensor([1, 3, 100, 255]).numpy()), "globals": Input((3,))}
    network = WindowNetwork(inputs, (8, 8), window=3, net_arch=(32, 16), activation_fn=th.nn.Tanh, **settings)
    windows = (th.rand(N_CELLS, 36) / network.input_scale).round().byte()
    batch = Packed(15, {"globals": th.randn(15, 3)}, {"window": windows}, th.arange(N_CELLS) // 10)
    cells, board = network(batch)
    gradients = th.autograd.grad(cells.square().sum() + board.sum(), list(network.parameters()))
    return cells, board, *gradients


def test_bfloat16_changes_features_and_gradients_by_rounding_only():
    exact = features_and_gradient()
    with training_pass():
        rounded = features_and_gradient()
    for ours, theirs in zip(rounded, exact, strict=True):
        assert ours.dtype == th.float32
        assert (ours - theirs).norm() < 0.01 * theirs.norm()
    assert not th.equal(rounded[0], exact[0])


def test_it_can_be_turned_off():
    exact = features_and_gradient()
    with training_pass():
        assert all(map(th.equal, features_and_gradient(bfloat16=False), exact))


def resnet_features(**settings):
    th.manual_seed(0)
    network = ResNet({"obs": Input((6, 7, 3))}, (), channels=8, blocks=1, **settings)
    return network(Packed(N_CELLS, {"obs": th.rand(N_CELLS, 6, 7, 3)}, {}, th.arange(N_CELLS)))


def test_mixed_precision_rounds_convolutions_in_training_alone():
    exact = resnet_features()
    assert all(map(th.equal, resnet_features(mixed_precision=True), exact))
    with training_pass():
        assert all(map(th.equal, resnet_features(), exact))
        rounded = resnet_features(mixed_precision=True)
    for ours, theirs in zip(rounded, exact, strict=True):
        assert 0 < (ours - theirs).norm() < 0.01 * theirs.norm()
