"""A battle as one numpy record, which compiled functions change in place."""

import csv
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numba import njit

from sb3_ext.core.hexes import ARMY_SLOTS, FIRST_ON_HEX, N_ACTIONS, N_HEXES, N_KINDS

Battle: TypeAlias = Any
Stack: TypeAlias = Any
N_STACKS = 2 * ARMY_SLOTS  # the attacker's slots, then the defender's
FREE, BLOCKED, NOBODY = -1, -2, -1
FAR = 255

_NUMBERS = ("attack", "defence", "min_damage", "max_damage", "hit_points", "speed", "shots", "value")
_TRAITS = (
    *("flies", "wide", "double_attack", "double_shot", "no_melee_penalty", "breath", "jousting", "ignores_jousting"),
    *("blocks_retaliation", "retaliates_twice", "always_retaliates", "non_living"),
)
STACK = np.dtype(
    [(name, "i4") for name in (*_NUMBERS, "kind", "hates", "side", "count", "top_hit_points", "hex", "retaliations")]
    + [(name, "i1") for name in (*_TRAITS, "is_shooter", "waited", "has_acted", "defends")],
    align=True,
)
BATTLE = np.dtype(
    [
        ("chance", "u8"),
        ("damage_taken", "i8", (2,)),
        ("value_lost", "i8", (2,)),
        ("first_value", "i8", (2,)),
        ("n_actions", "i4", (2,)),
        ("active", "i4"),  # NOBODY once a side has lost
        ("last_side", "i4"),
        ("round", "i4"),
        ("stacks", STACK, (N_STACKS,)),
        ("occupants", "i1", (N_HEXES + 1,)),  # a stack, FREE or BLOCKED, as the hex off the field is
        ("steps", "u1", (N_HEXES + 1,)),  # from the active stack's front to each hex in its reach, else FAR
        ("queue", "u1", (N_HEXES,)),  # room for a search
        ("mask", "u1", (N_ACTIONS,)),  # numba has no booleans inside records
    ],
    align=True,
)


def _read_creatures() -> tuple[tuple[str, ...], np.ndarray]:
    rows = list(csv.DictReader(Path(__file__).with_name("creatures.csv").read_text().splitlines()))
    names, creatures = tuple(row["name"] for row in rows), np.zeros(len(rows), STACK)
    for kind, (row, creature) in enumerate(zip(rows, creatures, strict=True)):
        creature["kind"], creature["hates"] = kind, names.index(row["hates"]) if row["hates"] else NOBODY
        for name in _NUMBERS:
            creature[name] = int(row[name])
        creature["is_shooter"] = creature["shots"] > 0
        for trait in row["traits"].split():
            creature[trait] = True
    return names, creatures


NAMES, CREATURES = _read_creatures()  # each a stack of none


@njit(cache=True)
def draw(battle: Battle, below: int) -> int:
    """A uniform whole number, from the battle's own SplitMix64 stream."""
    battle.chance += np.uint64(0x9E3779B97F4A7C15)
    bits = (battle.chance ^ (battle.chance >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)) % below  # type: ignore[return-value]


@njit(cache=True)
def health_of(stack: Stack) -> int:
    return (stack.count - 1) * stack.hit_points + stack.top_hit_points if stack.count else 0


def legal_by_hex(battle: Battle) -> np.ndarray:
    """[165, 14]"""
    return battle["mask"][FIRST_ON_HEX:].reshape(N_HEXES, N_KINDS) > 0


def living_stacks(battle: Battle, side: int) -> list[int]:
    return np.flatnonzero((battle["stacks"]["side"] == side) & (battle["stacks"]["count"] > 0)).tolist()
