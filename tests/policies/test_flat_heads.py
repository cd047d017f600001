"""The convolutional encoders and the units' encoder, under `Discrete` and `MultiDiscrete` actions."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from sb3_ext import (
    MPPG,
    MPPO,
    MPPOLSTM,
    MQRDQN,
    InputError,
    MultiDiscreteArray,
    MuZero,
    ResNetPolicy,
    UNetPolicy,
    UnitPolicy,
)
from tests.export.replayed import assert_exports_agree
from tests.policies.spots import Spot, Stall, share_right

QUICK = {"n_steps": 16, "batch_size": 64, "n_epochs": 3, "learning_rate": 5e-3, "seed": 0}
SMALL = {"channels": 8, "blocks": 1, "head_width": 16}
SEVEN = spaces.Discrete(7)


def scrambled(policy_class, observations, actions=SEVEN, **settings):
    policy = policy_class(observations, actions, lambda _: 0.0, **settings)
    th.manual_seed(0)
    for weights in policy.parameters():
        weights.data.normal_(0, 0.3)
    return policy


def logits_of(policy, observation, mask=None):
    return policy.get_distribution(observation, mask).logits.detach()


def test_a_flat_head_learns_where_things_are():
    settings = SMALL | {"blocks": 0, "head_width": 64}
    model = MPPO("ResNetPolicy", make_vec_env(Spot, 8), policy_kwargs=settings, **QUICK).learn(2000)
    assert share_right(model, Spot()) > 0.8


@pytest.mark.parametrize(("policy_class", "settings"), [(ResNetPolicy, SMALL), (UNetPolicy, {"channels": [4, 4]})])
def test_both_orders_of_the_axes_give_the_same_logits(policy_class, settings):
    boards = np.random.default_rng(0).random((3, 6, 7, 2), np.float32)
    last = scrambled(policy_class, spaces.Box(0, 1, (6, 7, 2)), **settings)
    first = scrambled(policy_class, spaces.Box(0, 1, (2, 6, 7)), **settings)
    th.testing.assert_close(logits_of(first, boards.transpose(0, 3, 1, 2)), logits_of(last, boards))


@pytest.mark.parametrize(
    ("board", "is_first"),
    [
        (spaces.Box(0, 1, (3, 6, 7)), True),
        (spaces.Box(0, 1, (20, 8, 8)), True),
        (spaces.Box(0, 255, (8, 10, 12), np.uint8), True),
        (spaces.Box(0, 1, (8, 8, 111)), False),
        (spaces.Box(0, 1, (3, 3, 2)), False),
        (spaces.Box(0, 1, (7, 11, 17), np.uint8), False),
        (spaces.Box(0, 1, (3, 3)), False),
    ],
    ids=str,
)
def test_the_shape_decides_the_order_of_the_axes(board, is_first):
    policy = scrambled(ResNetPolicy, board, **SMALL)
    assert policy.actor.network.channels_first == is_first
    assert policy.predict(board.sample())[0] in SEVEN


@pytest.mark.parametrize(("points_at", "axis"), [("rows", 1), ("columns", 2)])
def test_on_a_board_that_wraps_the_scores_of_places_move_with_the_board(points_at, axis):
    settings = SMALL | {"padding_mode": "circular", "stem_size": 5, "points_at": points_at}
    policy = scrambled(ResNetPolicy, spaces.Box(0, 1, (5, 6, 2)), **settings)
    for weights in policy.action_net.parameters():
        weights.data.zero_()
    boards = np.random.default_rng(0).random((3, 5, 6, 2), np.float32)
    places, others = logits_of(policy, boards).tensor_split([boards.shape[axis]], dim=1)
    assert places.std(dim=1).min() > 0.01
    assert not others.any()
    moved = logits_of(policy, np.roll(boards, 2, axis))[:, : boards.shape[axis]]
    th.testing.assert_close(moved, places.roll(2, 1))


def test_tiles_are_numbered_row_by_row():
    settings = SMALL | {"blocks": 0, "stem_size": 1, "points_at": "tiles"}
    policy = scrambled(ResNetPolicy, spaces.Box(0, 1, (2, 3)), **settings)
    for weights in policy.action_net.parameters():
        weights.data.zero_()
    logits = logits_of(policy, np.array([[[0, 0, 0], [1, 0, 0]]], np.float32))[0, :6]
    assert (logits != logits[0]).nonzero().tolist() == [[3]]


def test_the_cells_of_a_grid_wrap_round_too():
    actions = MultiDiscreteArray((4, 4), (3,))
    settings = SMALL | {"stride": 1, "coarse_blocks": 1, "padding_mode": "circular"}
    policy = scrambled(ResNetPolicy, spaces.Box(0, 1, (4, 4, 2)), actions, **settings)
    board = np.random.default_rng(0).random((1, 4, 4, 2), np.float32)
    moved = logits_of(policy, np.roll(board, (1, 3), (1, 2))).view(4, 4, 3)
    th.testing.assert_close(moved, logits_of(policy, board).view(4, 4, 3).roll((1, 3), (0, 1)))


def test_a_pointer_learns_to_choose_among_entities_and_fixed_options():
    settings = {"first_target": 1, "net_arch": [16], "target_arch": [8]}
    model = MPPO("UnitPolicy", make_vec_env(Stall, 8), policy_kwargs=settings, **QUICK).learn(1500)
    assert share_right(model, Stall()) > 0.9


def test_the_pointers_logits_follow_the_entities_and_ignore_absent_ones():
    policy = scrambled(UnitPolicy, Stall.observation_space, spaces.MultiDiscrete([2, 6, 3]), first_target=2)
    targets = np.random.default_rng(0).random((1, 6, 1), np.float32)
    mask = np.array([1, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1], bool)
    logits = logits_of(policy, {"obs": np.ones((1, 1)), "targets": targets}, mask)[0]
    shuffled = targets[:, [2, 0, 1, 3, 4, 5]]
    shuffled[:, 3:] = np.nan
    found = logits_of(policy, {"obs": np.ones((1, 1)), "targets": shuffled}, mask)[0]
    th.testing.assert_close(found[mask], logits[[0, 1, 4, 2, 3, 8, 9, 10]])


WRAPPED = SMALL | {"padding_mode": "circular", "points_at": "columns"}
REPLAYING = {"learning_starts": 4, "buffer_size": 50, "batch_size": 4}


@pytest.mark.parametrize(
    ("algorithm", "policy", "env", "settings"),
    [
        (MPPG, "ResNetPolicy", Spot(channels_first=True, names_row=True), WRAPPED),
        (MPPO, "UNetPolicy", Spot(), {"channels": [4, 4]}),
        (MQRDQN, "ResNetPolicy", Spot(), WRAPPED | {"n_quantiles": 3}),
        (MQRDQN, "UnitPolicy", Stall(), {"first_target": 1, "n_quantiles": 3}),
    ],
)
def test_they_train_reload_without_trust_and_export(algorithm, policy, env, settings, tmp_path):
    short = REPLAYING if algorithm is MQRDQN else {"n_steps": 8, "batch_size": 8}
    model = algorithm(policy, env, policy_kwargs=settings, seed=0, **short).learn(8)
    assert_exports_agree(model, env, tmp_path)
    loaded = algorithm.load(tmp_path / "model.zip", trusted=False)
    assert np.array_equal(loaded.policy.parameters_to_vector(), model.policy.parameters_to_vector())


@pytest.mark.parametrize(
    ("algorithm", "policy", "settings", "short"),
    [
        (MPPOLSTM, "ResNetPolicy", WRAPPED, {"n_steps": 8, "batch_size": 8}),
        (MuZero, "UNetPolicy", {"channels": [4, 4]}, REPLAYING | {"search": {"n_simulations": 2}}),
    ],
)
def test_a_memory_or_a_learned_model_may_follow_them(algorithm, policy, settings, short):
    model = algorithm(policy, Spot(), policy_kwargs=settings, seed=0, **short)
    before = model.policy.actor.network.stem.weight.clone()
    assert not model.learn(24).policy.actor.network.stem.weight.equal(before)


def test_a_flat_head_plays_one_board_size():
    with pytest.raises(InputError, match=r"obs has shape \(5, 5, 2\), not \(4, 5, 2\)"):
        scrambled(ResNetPolicy, Spot().observation_space, **SMALL).predict(np.zeros((5, 5, 2)))


@pytest.mark.parametrize(
    ("policy", "env", "settings", "message"),
    [
        ("ResNetPolicy", Spot(), {"points_at": "tiles"}, "20 places on the board, but the actions have only 5"),
        ("ResNetPolicy", Spot(), {"points_at": "column"}, "Did you mean 'columns'"),
        ("ResNetPolicy", Spot(), {"stem_size": 4}, "stem_size must be odd"),
        ("UNetPolicy", Spot(), {"padding_mode": "reflect"}, "Valid choices: circular, zeros"),
        ("UNetPolicy", Spot(), {"head_widht": 4}, "Did you mean 'head_width'"),
        ("UnitPolicy", Stall(), {}, "has 6 options, and the actions have 7.*set first_target"),
        ("UnitPolicy", Stall(), {"first_target": 2}, "6 targets from first_target 2 on do not fit in 7 options"),
        ("UnitPolicy", Spot(), {"first_target": 0}, "first_target needs the entry 'targets'"),
    ],
)
def test_settings_that_do_not_fit_are_refused(policy, env, settings, message):
    with pytest.raises(InputError, match=message):
        MPPO(policy, env, policy_kwargs=settings)
