"""Making armies equally strong, which equal value does not."""

from pathlib import Path

import numpy as np

from sb3_ext.games.hexbattle.armies import build_army, values_of
from sb3_ext.games.hexbattle.measuring import Results
from sb3_ext.util.files import atomic_write

_MOST_CHANGE = 0.2
_TOLERANCE = 500


def rebalance(armies: np.ndarray, results: Results, rng: np.random.Generator) -> np.ndarray:
    """One round of vcmi-gym's rule. An army keeps its creatures; one that cannot be rebuilt stays as it is."""
    values = values_of(armies)
    rates = results.rates
    rebuilt = armies.copy()
    corrections = np.clip(2 * rates.std() * (rates.mean() - rates), -_MOST_CHANGE, _MOST_CHANGE)
    tolerance = min(_TOLERANCE, values.mean() / 200)  # vcmi-gym's is for armies worth 100,000
    for index, correction in zip(np.flatnonzero(results.games), corrections, strict=True):
        if abs(correction) > tolerance / values.mean():
            kinds = armies[index, armies[index, :, 1] > 0, 0]
            if (army := build_army(kinds, values[index] * (1 + correction), tolerance, rng)) is not None:
                rebuilt[index] = army
    return rebuilt


def plot(before: Results, after: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3.4), layout="constrained")
    axis = figure.subplots()
    for name, results in (("Before", before), ("After", after)):
        axis.hist(results.rates, 15, range=(0, 1), alpha=0.6, label=f"{name}: true spread {results.spread:.3f}")
    axis.set(xlabel=f"Measured win rate, over {after.games.mean():.0f} battles an army", ylabel="Armies")
    axis.legend()
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=90)
