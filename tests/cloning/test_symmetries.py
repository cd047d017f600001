"""A turned observation must be the one that the engine gives for the turned position."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch as th

from sb3_ext import MPPO, make_vec_env
from sb3_ext.core.hexes import N_HEXES
from sb3_ext.core.spaces import action_layout
from sb3_ext.experience.rollout_buffer import Samples
from sb3_ext.experience.turning import Turner
from sb3_ext.registry import make_game

BOTH = np.arange(2)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name].astype(float), expected[name].astype(float), atol=1e-6, err_msg=name)


def turned_actions(game, symmetry, actions):
    layout = action_layout(game.action_space)
    if not layout.is_grid:
        return symmetry.choices(layout, actions.reshape(-1, 1)).reshape(actions.shape)
    return symmetry.choices(layout, replace(symmetry, channels={}).entry("obs", actions)).astype(actions.dtype)


@pytest.mark.parametrize("number", range(7))
def test_lux_plays_the_same_game_on_a_turned_map(number):
    from sb3_ext.games.lux import official
    from sb3_ext.games.lux.observation import PLANES

    game, twin = (make_game("LuxS2Small-v0") for _ in range(2))
    symmetry = game.symmetries[number]
    game.reset(0, (None, None))
    start = official.write_observation(game.matches[0])
    for name, board in start["board"].items():
        if np.ndim(board):
            start["board"][name] = replace(symmetry, channels={}).entry("obs", board[None])[0]
    for factory in (each for team in start["factories"].values() for each in team.values()):
        factory["pos"] = divmod(symmetry.cells((32, 32))[np.dot(factory["pos"], (32, 1))], 32)
    official.read_observation(twin.matches[0], start)
    # Of two targets that are equally near, the observation points to the first. How near it is does not depend on that.
    is_bearing = np.arange(len(PLANES)) > PLANES.index("home_near")
    is_bearing &= [not name.endswith("_near") for name in PLANES]
    n_same = n_bearings = 0
    for turn in range(60):
        if turn % 6 == 5:
            expected, found = twin.observe(BOTH), symmetry.observation(game.observe(BOTH))
            bearings = expected["obs"][..., is_bearing]
            n_same += (found["obs"][..., is_bearing] == bearings)[bearings > 0].sum()
            n_bearings += (bearings > 0).sum()
            expected["obs"][..., is_bearing] = found["obs"][..., is_bearing]
            assert all(np.array_equal(found[name], expected[name]) for name in expected)
        actions = game.bot_actions("planner", BOTH)
        assert np.array_equal(game.step(actions).rewards, twin.step(turned_actions(game, symmetry, actions)).rewards)
    assert n_same > 0.7 * n_bearings > 0


@pytest.mark.parametrize("settings", [{"details": True, "partial_observability": True}, {"more_details": True}, {}])
def test_microrts_plays_the_same_game_on_a_mirrored_map(settings, tmp_path):
    from sb3_ext.games.microrts.maps import bundled_maps

    game = make_game("MicroRTS-v0", map="NoWhereToRun9x8", **settings)
    root = ElementTree.parse(bundled_maps()["NoWhereToRun9x8"]).getroot()
    root.attrib.update(width="8", height="9")
    root.find("terrain").text = "".join(map(str, game.map.walls.T.astype(int).ravel()))
    for unit in root.iterfind("units/*"):
        unit.attrib.update(x=unit.get("y"), y=unit.get("x"))
    ElementTree.ElementTree(root).write(tmp_path / "mirrored.xml")
    twin = make_game("MicroRTS-v0", map=tmp_path / "mirrored.xml", **settings)
    (symmetry,) = game.symmetries
    kinds = set()
    for each in (game, twin):
        each.reset(0, (None, None))
    for _ in range(400):
        if game.to_move().any():
            assert_same(symmetry.observation(game.observe(BOTH)), twin.observe(BOTH))
        actions = game.bot_actions("random", BOTH)
        by_cell = actions.reshape(2, -1, 7)
        # One order a side, since of two units that claim one tile, the engine prefers the one in the upper row.
        by_cell[(by_cell[..., 0] > 0).cumsum(axis=1) > 1] = 0
        kinds.update(actions[..., 0].ravel().tolist())
        game.step(actions)
        twin.step(turned_actions(game, symmetry, actions))
    assert kinds >= {0, 1, 2, 3, 4}


def test_microrts_mirrors_an_attacks_offset():
    game = make_game("MicroRTS8x8-v0")
    two_up_one_right = np.array([5, 0, 0, 0, 0, 0, 1 * 7 + 4])
    assert game.symmetries[0].choices(action_layout(game.action_space), two_up_one_right)[6] == 4 * 7 + 1


def test_the_hex_battle_is_the_same_upside_down():
    from sb3_ext.games.hexbattle.rules import _write_mask

    game, twin = (make_game("HexBattle-v0") for _ in range(2))
    (symmetry,) = game.symmetries
    flipped = np.arange(N_HEXES).reshape(11, 15)[::-1].ravel()
    for _ in range(3):
        game.reset(0, (None, None))
        while game.to_move().any():
            twin.battles[:] = game.battles
            twin.battles["stacks"]["hex"] = flipped[game.battles["stacks"]["hex"] % N_HEXES]
            twin.battles["occupants"][0, :-1] = game.battles["occupants"][0, flipped]
            twin.battles["mask"] = 0
            _write_mask(twin.battles[0])
            assert_same(symmetry.observation(game.observe(BOTH)), twin.observe(BOTH))
            game.step(game.bot_actions("stupid", BOTH))


def test_battle_is_the_same_upside_down():
    game, twin = (make_game("Battle-v0", team_size=2) for _ in range(2))
    (symmetry,) = game.symmetries
    seats = np.arange(4)
    for each in (game, twin):
        each.reset(0, (None, None))
    places = game.places[0] * (-1, 1) + (len(game.map.walls) - 1, 0)
    game.engines[0].reset(game.map.walls, game.places[0].copy(), 1)
    twin.engines[0].reset(game.map.walls, places, 1)
    for _ in range(10):
        assert_same(symmetry.observation(game.observe(seats)), twin.observe(seats))
        twin.rngs[0] = np.random.default_rng(0)
        actions = game.bot_actions("scripted", seats)
        game.rngs[0] = np.random.default_rng(0)
        game.step(actions)
        twin.step(turned_actions(game, symmetry, actions))
    assert game.health.min() < 100


@pytest.mark.parametrize(
    ("policy", "settings", "n_turns"),
    [("WindowPolicy", {"window_planes": 11}, 7), ("WindowPolicy", {"window_planes": 22}, 1), ("ResNetPolicy", {}, 7)],
)
def test_turning_a_packed_minibatch_equals_packing_a_turned_one(policy, settings, n_turns):
    env = make_vec_env("LuxS2Small-v0", 2, seed=0, opponents="idle")
    actor = MPPO(policy, env, policy_kwargs=settings).policy.actor
    observation = env.reset()
    for _ in range(20):
        observation, *_ = env.step(env.bot_actions("planner"))
    actions = env.bot_actions("planner")
    batch = actor.pack(observation)
    samples = Samples(batch, batch.gather(actions, 6), *[th.zeros(2)] * 4)
    turner = Turner(env.game.symmetries, actor, observation["obs"].shape[1:], (32, 32))
    assert len(turner.turns) == n_turns  # the 22nd plane is an "up", which only one flip leaves in its place
    for symmetry, sources in turner.turns:
        found = turner.turned(samples, symmetry, sources)
        expected = actor.pack(symmetry.observation(observation))
        order = (found.observations.rows * 32**2 + found.observations.per_cell["cell"]).argsort()
        assert all(th.equal(found.observations.per_row[name], x) for name, x in expected.per_row.items())
        assert all(th.equal(found.observations.per_cell[name][order], x) for name, x in expected.per_cell.items())
        assert th.equal(found.actions[order], expected.gather(turned_actions(env.game, symmetry, actions), 6))
