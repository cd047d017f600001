import pickle

import numpy as np
import pytest
from gymnasium import spaces

from sb3_ext import InputError, MultiDiscreteArray
from sb3_ext.core.packing import Packed


def test_it_is_a_multi_discrete_in_every_cell():
    space = MultiDiscreteArray((4, 5), (3, 2), seed=0)
    assert isinstance(space, spaces.MultiDiscrete) and space.shape == (4, 5, 2)
    assert space.sample() in space and np.full((4, 5, 2), 2) not in space


def test_dependencies_count_in_equality_and_survive_pickling():
    space = MultiDiscreteArray((2, 2), (3, 2), depends_on={1: (0, 2)})
    assert pickle.loads(pickle.dumps(space)) == space == MultiDiscreteArray((2, 2), (3, 2), {1: (0, [2])})
    for other in (MultiDiscreteArray((2, 2), (3, 2)), spaces.MultiDiscrete(space.nvec)):
        assert space != other and other != space


def test_masked_samples_cover_the_legal_options_only():
    space, mask = MultiDiscreteArray((2, 2), (3, 2), seed=0), np.zeros((2, 2, 5), bool)
    mask[1, 0, [1, 2, 4]] = True
    samples = np.stack([space.sample(mask) for _ in range(40)])
    assert {tuple(choice) for choice in samples[:, 1, 0]} == {(1, 1), (2, 1)}
    assert not samples[:, 0].any()
    with pytest.raises(InputError, match=r"shape \(2, 2, 4\).*needs \(2, 2, 5\)"):
        space.sample(mask[..., :4])


@pytest.mark.parametrize("depends_on", [{1: (1, 0)}, {3: (0, 0)}, {1: (0, 3)}, {1: (0, 0), 2: (1, 0)}])
def test_impossible_dependencies_are_refused(depends_on):
    with pytest.raises(InputError, match="omponent"):
        MultiDiscreteArray((2, 2), (3, 2, 2), depends_on)


def test_selecting_packed_rows_equals_packing_selected_rows():
    rng = np.random.default_rng(0)
    observation = {"obs": rng.random((6, 3, 4, 2)), "mask": rng.random((6, 3, 4, 5)) < 0.04}
    observation["mask"][2] = False
    halves = [Packed.from_observation({k: x[part] for k, x in observation.items()}) for part in (slice(2), slice(2, 6))]
    rows = np.array([5, 2, 0, 5])
    selected, expected = (
        Packed.concatenate(halves).select(rows),
        Packed.from_observation({k: x[rows] for k, x in observation.items()}),
    )
    assert selected.rows.tolist() == expected.rows.tolist() != []
    for name in ("mask", "cell"):
        assert selected.per_cell[name].equal(expected.per_cell[name])
    assert selected.per_row["obs"].equal(expected.per_row["obs"])
