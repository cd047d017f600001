"""Counts and intervals over finished games."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import scipy

from sb3_ext.envs.opponents import duels_in


def share_interval(count: int, total: int) -> list[float]:
    """Wilson's, at 95%."""
    return [float(end) for end in scipy.stats.binomtest(count, total).proportion_ci(method="wilson")]


def mean_interval(values: Sequence[float]) -> list[float] | None:
    """Student's, at 95%. One value has none."""
    if len(values) < 2:
        return None
    reach = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
    return [float(np.mean(values) - reach), float(np.mean(values) + reach)]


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
