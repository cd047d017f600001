"""Counts and intervals over finished games."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import scipy

from sb3_ext.envs.opponents import duels_in

_LEADS = 10_000  # that `score_interval` tries on either side of an even match


def share_interval(count: int, total: int) -> list[float]:
    """Wilson's, at 95%."""
    return [float(end) for end in scipy.stats.binomtest(count, total).proportion_ci(method="wilson")]


def mean_interval(values: Sequence[float]) -> list[float] | None:
    """Student's, at 95%. One value has none."""
    if len(values) < 2:
        return None
    reach = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
    return [float(np.mean(values) - reach), float(np.mean(values) + reach)]


def score_interval(wins: int, draws: int, losses: int) -> list[float]:
    """At 95%, for the mean of 1 a win and 0.5 a draw. It is Tango's, which without draws is Wilson's."""
    total = wins + draws + losses
    leads = np.append(np.arange(-_LEADS, _LEADS + 1) / _LEADS, (wins - losses) / total)  # P(win) - P(loss)
    # Under each lead, the likeliest chance of a loss is the root of a quadratic.
    linear = (2 * total - wins + losses) * leads - wins - losses
    discriminant = linear**2 + 8 * total * losses * leads * (1 - leads)
    loss_chances = (np.sqrt(discriminant.clip(0)) - linear) / (4 * total)
    variances = total * (2 * loss_chances + leads * (1 - leads))
    plausible = leads[(wins - losses - total * leads) ** 2 <= scipy.stats.chi2.ppf(0.95, 1) * variances]
    return [float(1 + plausible.min()) / 2, float(1 + plausible.max()) / 2]


def crossed_interval(table: np.ndarray) -> list[float]:
    """At 95%, for the mean of a table whose rows are one sample and whose columns are another, of two or more each.

    It is Welch's, on the means of the rows and of the columns. Both carry the cells' noise, so it is a little wide.
    """
    sizes = np.array(table.shape)
    variances = np.array([table.mean(axis=1).var(ddof=1), table.mean(axis=0).var(ddof=1)]) / sizes
    reach = 0.0
    if variances.any():
        degrees = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
        reach = scipy.stats.t.ppf(0.975, degrees) * np.sqrt(variances.sum())
    return [float(table.mean() - reach), float(table.mean() + reach)]


def compared(games: Sequence[dict[str, Any]], others: Sequence[dict[str, Any]]) -> list[int]:
    """1, 0 or -1 for each of the games, by its reward against that of the other game with the same start."""
    by_table = (sorted(each, key=itemgetter("table")) for each in (games, others))
    return [int(np.sign(game["r"] - other["r"])) for game, other in zip(*by_table, strict=False)]


def places_in(games: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Only among three sides or more."""
    if "ranks" not in games[0]:
        return {}
    places = [game["ranks"][game["side"]] + 1 for game in games]
    return {"mean_place": float(np.mean(places)), "duels": counted([duel for game in games for duel in duels_in(game)])}


def counted(outcomes: list[int]) -> dict[str, int]:
    return {"wins": outcomes.count(1), "draws": outcomes.count(0), "losses": outcomes.count(-1)}
