"""A program written against release 0.1.0 still finds all that it names."""

import json
import pkgutil
from pathlib import Path

import pytest

from tests.stored import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())

# Hooks between the package's own classes, which no page of that release offered.
INTERNAL = {
    *("add_unit_rewards", "counts", "finish_units", "play_share", "take_shares", "loss", "target_quantiles"),
    *("policy_losses", "value_losses", "ppo_losses", "actor_losses", "critic_losses", "auxiliary_losses"),
}


def breaks(released, present):
    """How a call that worked could now fail."""
    if present is None:
        return ["is no longer a function"]
    found = [f"lost {name}" for name in released["keywords"] if name not in present["keywords"]]
    if present["positional"][: len(released["positional"])] != released["positional"]:
        found.append(f"takes {present['positional']} by position, not {released['positional']}")
    return found + [f"now needs {name}" for name in present["required"] if name not in released["required"]]


@pytest.mark.parametrize("path", RELEASED["names"])
def test_each_public_name_keeps_its_members_and_arguments(path):
    thing = surface.public_objects()[path]
    assert pkgutil.resolve_name(path) is thing
    released = RELEASED["names"][path]
    if not isinstance(thing, type):
        assert not breaks(released, surface.arguments([thing]))
        return
    released = {name: arguments for name, arguments in released.items() if name not in INTERNAL}
    assert not [name for name in released if not hasattr(thing, name)]
    methods = {name: arguments for name, arguments in released.items() if arguments is not None}
    found = {name: breaks(arguments, surface.method_arguments(thing, name)) for name, arguments in methods.items()}
    assert not {name: problems for name, problems in found.items() if problems}


@pytest.mark.parametrize("kind", ["commands", "settings"])
def test_no_command_flag_env_id_setting_or_recipe_key_is_lost(kind):
    present = getattr(surface, kind)()
    lost = {owner: set(names) - set(present[owner]) for owner, names in RELEASED[kind].items()}
    assert not {owner: names for owner, names in lost.items() if names}


@pytest.mark.parametrize(
    ("changed", "is_broken"),
    [
        (lambda a, b=1, c=2: None, False),
        (lambda a: None, True),
        (lambda a, c=2, b=1: None, True),
        (lambda a, *, b=1: None, True),
        (lambda a, b: None, True),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(changed, is_broken):
    assert bool(breaks(surface.arguments([lambda a, b=1: None]), surface.arguments([changed]))) == is_broken
