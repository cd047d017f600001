"""Making armies. One is an array [7, 2] of each slot's creature and count, the empty ones last."""

import numpy as np

from sb3_ext.core.hexes import ARMY_SLOTS
from sb3_ext.games.hexbattle.state import CREATURES, NAMES
from sb3_ext.util.errors import InputError, as_count

MAX_COUNT = 1023
MAX_ARMIES = 100_000
_VALUES = CREATURES["value"].astype(np.int64)
_CHEAP = 100  # every army has a creature worth no more, for fine adjustment
_ATTEMPTS = 1000
_PASSES = 10


def values_of(armies: np.ndarray) -> np.ndarray:
    return (_VALUES[armies[..., 0]] * armies[..., 1]).sum(axis=-1)


def build_army(kinds: np.ndarray, value: float, tolerance: float, rng: np.random.Generator) -> np.ndarray | None:
    """The budget is split evenly, and what is left is spent in random passes. None if that ends too far off."""
    prices = _VALUES[kinds]
    counts = np.clip(value / len(kinds) // prices, 1, MAX_COUNT).astype(np.int64)
    for passes_left in range(_PASSES, 0, -1):
        for slot in rng.permutation(len(kinds)):
            affordable = max(int((value - counts @ prices) // prices[slot]), 0)
            bought = affordable if passes_left == 1 else -(-affordable // len(kinds))
            counts[slot] = min(counts[slot] + bought, MAX_COUNT)
        if value - counts @ prices < prices.min():
            break
    army = np.zeros((ARMY_SLOTS, 2), np.int64)
    army[: len(kinds)] = np.column_stack([kinds, counts])
    return army if abs(values_of(army) - value) <= tolerance else None


def generate(n_armies: int, value: int, min_stacks: int, max_stacks: int, seed: int) -> np.ndarray:
    """Armies of distinct creatures, each worth `value` to within 1%."""
    n_armies = as_count("The number of armies", n_armies, 2, MAX_ARMIES)
    value = as_count("The armies' value", value, 1, 10**9)
    max_stacks = as_count("max_stacks", max_stacks, 1, ARMY_SLOTS)
    min_stacks = as_count("min_stacks", min_stacks, 1, max_stacks)
    rng = np.random.default_rng(as_count("seed", seed, 0))

    def one() -> np.ndarray:
        for _ in range(_ATTEMPTS):
            cheap = rng.choice(np.flatnonzero(_VALUES <= _CHEAP))
            rest = np.delete(np.arange(len(NAMES)), cheap)
            others = rng.choice(rest, rng.integers(min_stacks - 1, max_stacks), replace=False)
            if (army := build_army(rng.permutation([cheap, *others]), value, value / 100, rng)) is not None:
                return army
        raise InputError(f"No army of {min_stacks} to {max_stacks} stacks of 1 to {MAX_COUNT} is worth {value:,}.")

    return np.array([one() for _ in range(n_armies)])
