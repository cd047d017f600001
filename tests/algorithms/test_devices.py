"""Every tensor is on the device that it must be on, as far as a pretended GPU can show."""

import numpy as np
import pytest
import torch as th

from sb3_ext import MPPG, MPPO, MQRDQN, MuZero, make_vec_env
from tests.algorithms.test_family import QUICK, weights
from tests.pretend_gpu import GPU, PretendGpu

POOL = {"opponents": {"self": 1, "pool": 1}, "stagger": 3}


@pytest.fixture
def gpu():
    with PretendGpu() as mode:
        yield mode


def test_the_pretended_gpu_is_strict(gpu):
    there = th.ones(2).to(GPU)
    assert (there.device, (2 * there).cpu().device) == (GPU, th.device("cpu"))
    for mistake in (lambda: there + th.ones(2), lambda: th.ones(2)[there > 0]):
        with pytest.raises(RuntimeError, match="two devices"):
            mistake()
    with pytest.raises(TypeError, match="cannot become an array"):
        there.numpy()


def trains_and_plays(algorithm, policy, env, steps, **settings):
    early = {"learning_starts": 4, "train_freq": 2, "gradient_steps": 1}
    short = early if algorithm in (MQRDQN, MuZero) else {"n_steps": 4, "n_epochs": 1}
    model = algorithm(policy, env, device=GPU, seed=0, **QUICK[algorithm] | short | settings)
    before = weights(model)
    model.learn(steps)
    assert model.policy.device == GPU and not np.array_equal(weights(model), before)
    env.step(model.predict(env.reset())[0])
    return model


@pytest.mark.parametrize("algorithm", QUICK)
def test_each_algorithm_trains_by_self_play(gpu, algorithm):
    trains_and_plays(algorithm, "MlpPolicy", make_vec_env("Nim-v0", 4, **POOL), 48)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [MPPO, MQRDQN])
def test_the_hex_battles_network_trains(gpu, algorithm):
    trains_and_plays(algorithm, "InfluencePolicy", make_vec_env("HexBattle-v0", 2), 16)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "policy", "policy_kwargs"),
    [(MPPO, "WindowPolicy", {}), (MPPG, "WindowPolicy", {}), (MPPO, "UNetPolicy", {"channels": (4, 4)})],
)
def test_a_grid_trains_with_a_warm_start_and_unit_credit(gpu, algorithm, policy, policy_kwargs):
    settings = {"warm_start": {"bot": "scripted", "steps": 16}, "unit_credit": {}, "policy_kwargs": policy_kwargs}
    trains_and_plays(algorithm, policy, make_vec_env("LuxS2Small-v0", 4, **POOL), 48, **settings)


def test_a_minibatch_does_not_wait_for_the_device(gpu):
    def waits(batch_size):
        model = MPPO("MlpPolicy", "CartPole-v1", n_steps=32, batch_size=batch_size, n_epochs=1, device=GPU).learn(32)
        before = gpu.n_waits
        model.train()
        return gpu.n_waits - before

    assert waits(4) == waits(32) > 0
