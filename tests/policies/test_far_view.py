"""`WindowPolicy` with a coarse view of the whole board."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_ext import InputError, MultiDiscreteArray, WindowPolicy, mask_space
from sb3_ext.core.packing import Packed
from sb3_ext.core.unit_lists import FarView, Window
from sb3_ext.games.boards import blank_boards, cut_view


def build(grid, dtype=np.uint8, **settings):
    actions = MultiDiscreteArray(grid, (4,))
    observations = spaces.Dict(obs=spaces.Box(0, 1, (*grid, 3), dtype), mask=mask_space(actions))
    return WindowPolicy(observations, actions, lambda _: 1e-2, **{"window": 1, "net_arch": [32]} | settings)


def counted_slowly(board, y, x, view):
    ys, xs = np.indices(board.shape[:2])
    counts = [
        (board[(abs(ys - y - row * side) <= side // 2) & (abs(xs - x - column * side) <= side // 2), plane] > 0).sum()
        for side in view.blocks
        for row in (-1, 0, 1)
        for column in (-1, 0, 1)
        for plane in view.planes
    ]
    return np.minimum(np.round(36 * np.log1p(counts)), 255)


@pytest.mark.parametrize("grid", [(1, 2), (7, 12), (45, 40)])
def test_the_network_and_a_games_list_count_what_lies_in_each_block(grid):
    view = FarView(Window(1, 3), (2, 0), (1, 5, 81))
    rng = np.random.default_rng(0)
    obs = (7 * (rng.random((2, *grid, 3)) < (0.9, 0.5, 0.1))).astype(np.uint8)
    mask = np.zeros((2, *grid, 4), bool)
    mask[:, 0, 0] = mask[0, -1, -1] = mask[1, grid[0] // 2, grid[1] // 2] = True
    batch = build(grid, far_planes=view.planes, far_blocks=view.blocks).actor.pack({"obs": obs, "mask": mask})
    expected = [counted_slowly(obs[row], y, x, view) for row, y, x in np.argwhere(mask[..., 0])]
    assert np.array_equal(batch.per_cell["window"][:, 3:], expected)

    boards = blank_boards(np.array([grid, grid]), 3)
    boards.tiles[:] = obs.reshape(-1, 3)
    assert np.array_equal(
        cut_view(boards, batch.rows.numpy(), batch.per_cell["cell"].numpy(), view), batch.per_cell["window"]
    )


def errands(rng, n_rows, side=32):
    """One unit and one goal, which lies at least 20 tiles up, right, down or left. Also that direction."""
    obs = np.zeros((n_rows, side, side, 3), np.uint8)
    mask = np.zeros((n_rows, side, side, 4), bool)
    directions = rng.integers(4, size=n_rows)
    for row, turns in enumerate(directions):
        x = rng.integers(side)
        np.rot90(mask[row], turns)[rng.integers(26, side), x] = True
        np.rot90(obs[row], turns)[rng.integers(6), x, 1] = 1
    return {"obs": obs, "mask": mask}, directions


@pytest.mark.parametrize(("far_planes", "lowest", "highest"), [([1], 0.99, 1), ([], 0, 0.4)])
def test_only_with_it_does_a_unit_learn_the_way_across_32_tiles(far_planes, lowest, highest):
    th.manual_seed(0)
    rng = np.random.default_rng(0)
    policy = build((32, 32), far_planes=far_planes)
    observation, directions = errands(rng, 100)
    batch = policy.actor.pack(observation)
    for _ in range(40):
        policy.optimizer.zero_grad()
        (-policy.evaluate_actions(batch, th.tensor(directions))[1].mean()).backward()
        policy.optimizer.step()
    observation, directions = errands(rng, 100)
    chosen = policy.predict(observation, deterministic=True)[0].max(axis=(1, 2, 3))
    assert lowest <= np.mean(chosen == directions) <= highest


def test_neither_padding_nor_floats_change_what_a_unit_sees():
    observation, _ = errands(np.random.default_rng(0), 4)
    network = build((32, 32), far_planes=[1]).actor.network
    padded = {name: np.pad(x, ((0, 0), (0, 9), (0, 30), (0, 0))) for name, x in observation.items()}
    as_floats = observation | {"obs": np.float32(observation["obs"])}
    plain, *others = (network(network.pack(Packed.from_observation(x))) for x in (observation, padded, as_floats))
    for other in others:
        th.testing.assert_close(other, plain)
    nobody = network.pack(Packed.from_observation(observation | {"mask": np.zeros_like(observation["mask"])}))
    assert nobody.per_cell["window"].shape == (0, 3 + 27)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"far_planes": [3]}, "far_planes must be between 0 and 2"),
        ({"far_planes": 2}, "far_planes must be a list"),
        ({"far_planes": [0], "far_blocks": [4]}, "odd sides"),
        ({"far_planes": [0], "far_blocks": []}, "far_blocks must be a list"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        build((4, 4), **settings)
