from itertools import pairwise

import numpy as np
import pytest

from sb3_ext import InputError
from sb3_ext.core.schedules import parse_schedule
from sb3_ext.core.search_space import Dimension, with_values


@pytest.mark.parametrize(
    ("spec", "is_valid"),
    [
        ({"log": ["1e-4", "3e-3"]}, lambda x: type(x) is float and 1e-4 <= x <= 3e-3),
        ({"uniform": [-1, 0.1234567]}, lambda x: -1 <= x <= 0.1234567),
        ({"int": [1, 4]}, lambda x: type(x) is int and 1 <= x <= 4),
        ([3e-4, 0.5, "hardest"], lambda x: x in (3e-4, 0.5, "hardest")),
    ],
)
def test_a_walk_of_mutations_stays_in_range_and_in_type_and_moves(spec, is_valid):
    dimension, rng, position, seen = Dimension.parse("x", spec), np.random.default_rng(0), 0.5, []
    for _ in range(300):
        seen.append(dimension.at(position := dimension.perturb(position, rng)))
    assert all(map(is_valid, [*seen, dimension.at(-3), dimension.at(1.2)]))
    assert len(set(seen)) >= 3 and np.mean([a != b for a, b in pairwise(seen)]) > 0.6


def test_a_log_range_is_even_in_ratios():
    assert Dimension.parse("x", {"log": [1e-4, 1e-2]}).at(0.5) == pytest.approx(1e-3)


@pytest.mark.parametrize("spec", [3, [], {"lgo": [1, 2]}, {"log": [0, 1]}, {"int": [1.5, 3]}, {"uniform": [2, 1]}])
def test_bad_ranges_are_refused_by_name(spec):
    with pytest.raises(InputError, match="gamma"):
        Dimension.parse("gamma", spec)


def test_a_value_scales_a_schedule_and_leaves_the_recipe_alone():
    recipe = {"learning_rate": "lin_1e-3", "gamma": 0.9, "env_kwargs": {"reward_weights": {"a": {"linear": [-1, -4]}}}}
    changed = with_values(recipe, {"learning_rate": 2e-5, "gamma": 0.5, "env_kwargs.reward_weights.a": -2, "b.c": 1})
    assert parse_schedule("", changed["learning_rate"])(0.5) == pytest.approx(1e-5)
    weight = parse_schedule("", changed["env_kwargs"]["reward_weights"]["a"])
    assert [weight(1), weight(0.5), weight(0)] == [-0.5, -1.25, -2]
    assert (changed["gamma"], changed["b"]) == (0.5, {"c": 1})
    assert recipe["env_kwargs"] == {"reward_weights": {"a": {"linear": [-1, -4]}}}
