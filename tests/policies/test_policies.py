import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_ext import (
    MPPO,
    GridNetPolicy,
    InputError,
    LinearCriticPolicy,
    MlpPolicy,
    MultiDiscreteArray,
    ResNetPolicy,
    UNetPolicy,
    WindowPolicy,
    make_vec_env,
    mask_space,
)

NARROW = {
    MlpPolicy: {"net_arch": [8]},
    WindowPolicy: {"window": 5, "window_planes": 2},
    UNetPolicy: {"channels": (4, 4, 4, 4, 4)},
    ResNetPolicy: {"channels": 4, "blocks": 1, "coarse_blocks": 1},
    GridNetPolicy: {},
    LinearCriticPolicy: {},
}


def build(policy_class, grid):
    actions = MultiDiscreteArray(grid, (3, 2))
    observations = spaces.Dict(obs=spaces.Box(0, 9, (*grid, 3), np.uint8), mask=mask_space(actions))
    return policy_class(observations, actions, lambda _: 1e-3, **NARROW[policy_class])


def random_observation(grid, n_rows=4):
    rng = np.random.default_rng(0)
    mask = np.repeat(rng.random((n_rows, *grid, 1)) < 0.3, 5, axis=-1) & np.array([0, 1, 1, 0, 1], bool)
    return {"obs": rng.integers(10, size=(n_rows, *grid, 3), dtype=np.uint8), "mask": mask}


@pytest.mark.parametrize("policy_class", NARROW)
@pytest.mark.parametrize("grid", [(7, 5), (1, 2)])
def test_legal_actions_and_consistent_log_probabilities_on_any_board(policy_class, grid, tmp_path):
    policy, observation = build(policy_class, grid), random_observation(grid)
    actions, values, log_probs = policy(observation)
    acting = observation["mask"].any(-1)
    assert np.array_equal(actions.numpy() > 0, np.stack([acting, acting], axis=-1))
    th.testing.assert_close(policy.evaluate_actions(observation, actions)[:2], (values, log_probs))

    single = {name: batch[1] for name, batch in observation.items()}
    policy.save(tmp_path / "policy.pt")
    loaded = policy_class.load(tmp_path / "policy.pt")
    assert np.array_equal(
        loaded.predict(single, deterministic=True)[0], policy.predict(observation, deterministic=True)[0][1]
    )
    assert not policy.predict({**single, "mask": np.zeros_like(single["mask"])})[0].any()
    with pytest.raises(InputError, match="mask has shape"):
        policy.predict({**single, "mask": single["mask"][..., :4]})


def test_the_window_network_is_a_convolution():
    network, observation = build(WindowPolicy, (7, 5)).actor_critic.network, random_observation((7, 5))
    from sb3_ext.core.packing import Packed

    cells, _ = network(network.pack(Packed.from_observation(observation)))
    board = th.tensor(observation["obs"]).permute(0, 3, 1, 2) / 9
    wide, narrow = network.read_window.weight.split([5 * 5 * 2, 1], dim=1)
    first = th.conv2d(
        board[:, :2], wide.view(-1, 5, 5, 2).permute(0, 3, 1, 2), network.read_globals.weight[:, 0], padding=2
    )
    first = first + th.conv2d(board[:, 2:], narrow[..., None, None])
    th.testing.assert_close(cells, network.trunk(first.permute(0, 2, 3, 1))[observation["mask"].any(-1)])


@pytest.mark.parametrize("policy_class", NARROW)
def test_every_policy_trains_on_lux(policy_class):
    env = make_vec_env("LuxS2Small-v0", 2)
    model = MPPO(policy_class, env, n_steps=8, n_epochs=2, policy_kwargs=NARROW[policy_class], seed=0)
    before = [parameter.clone() for parameter in model.policy.actor_critic.network.parameters()]
    model.learn(16)
    assert not any(
        old.equal(new) for old, new in zip(before, model.policy.actor_critic.network.parameters(), strict=True)
    )


def test_the_buffer_keeps_windows_not_boards():
    env = make_vec_env("LuxS2-v0", 2)
    model = MPPO("WindowPolicy", env, n_steps=32, n_epochs=1, policy_kwargs={"window_planes": 11}, seed=0).learn(64)
    assert model.rollout_buffer.nbytes < 32 * sum(batch.nbytes for batch in env.reset().values()) / 10


def test_mlp_policy_takes_discrete_and_mixed_observations():
    observations = spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiDiscrete([2, 4]), c=spaces.Box(0, 1, (2, 2)))
    policy = MlpPolicy(observations, spaces.MultiBinary(3), lambda _: 0)
    assert policy.actor_critic.network.actor[0].in_features == 3 + 6 + 4
    assert policy.predict(observations.sample())[0] in spaces.MultiBinary(3)
