"""A league in which all play all, and the ratings that follow from it."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from openskill.models import BradleyTerryFull

from sb3_ext.evaluation.contest import Contest, Venue, seats_of
from sb3_ext.evaluation.jobs import ONE_JOB, Jobs
from sb3_ext.evaluation.matches import play_each, result_row
from sb3_ext.evaluation.scores import compared, counted
from sb3_ext.games.program import is_program
from sb3_ext.storage.checkpoints import model_in
from sb3_ext.util.errors import InputError
from sb3_ext.util.files import atomic_write
from sb3_ext.util.shipped import shipped_model

_ORDERS = 10
Pair = tuple[str, str]


class Rating(NamedTuple):
    player: str
    mu: float
    sigma: float
    score: float  # over all its games: 1 a win, 0.5 a draw


def ratings_from(results: Sequence[dict[str, Any]]) -> list[Rating]:
    """Best first. Each result has a "player" and an "opponent", with the player's "wins", "draws" and "losses".

    Where a result has "duels", those count in their place.
    """
    players = list(dict.fromkeys(row[key] for row in results for key in ("player", "opponent")))
    games = [
        (row["player"], row["opponent"], points)
        for row in results
        for key, points in (("wins", 1), ("draws", 0.5), ("losses", 0))
        for _ in range(row.get("duels", row)[key])
    ]
    # Nobody's skill drifts. The method takes games one at a time, so we average over several orders.
    model = BradleyTerryFull(tau=0)
    rng = np.random.default_rng(0)
    beliefs = []
    for _ in range(_ORDERS):
        skills = {player: model.rating() for player in players}
        for first, second, points in (games[index] for index in rng.permutation(len(games))):
            (skills[first],), (skills[second],) = model.rate(
                [[skills[first]], [skills[second]]], scores=[points, 1 - points]
            )
        beliefs.append([(skills[player].mu, skills[player].sigma) for player in players])

    def score(player: str) -> float:
        return float(np.mean([points if player == a else 1 - points for a, b, points in games if player in (a, b)]))

    rows = zip(players, np.mean(beliefs, axis=0).tolist(), strict=True)
    return sorted((Rating(player, mu, sigma, score(player)) for player, (mu, sigma) in rows), key=lambda row: -row.mu)


def play_league(
    players: Sequence[str],
    terms: Contest,
    episodes: int,
    report: Callable[[dict[str, Any]], None],
    jobs: Jobs = ONE_JOB,
) -> list[dict[str, Any]]:
    """One result for each pair. The env and its settings are those of `terms`, or else the first checkpoint's."""
    players = sorted(dict.fromkeys(players), key=is_program)  # a program can only be an opponent
    if len(players) < 2 or is_program(players[-2]):
        raise InputError("A league needs two different players or more, of which at most one is a competition bot.")
    if clashing := {"self", "pool"} & set(players):
        raise InputError(f"{clashing.pop()!r} is no player of a league: name a bot or a checkpoint.")
    models = {name: str(model_in(Path(name))) for name in players if _is_model(name)}
    if models:
        terms = replace(terms, model=next(iter(models.values()))).resolved()
    elif terms.env_id is None:
        raise InputError("With no checkpoint among the players, name the game with --env.")
    terms = replace(terms, is_resolved=True)  # so that every pair plays by the same rules
    seats = seats_of(terms)
    # Unless both have one side, it matters who plays alone.
    pairs: Iterable[Pair]
    pairs = itertools.combinations(players, 2) if seats.n_sides == 2 else itertools.permutations(players, 2)
    if seats.is_cooperative:
        pairs = itertools.product(players, players)
    contests = {
        (first, second): replace(terms, model=models.get(first, first), opponent=second, is_bot=first not in models)
        for first, second in pairs
    }
    for second in players[1:]:  # a misspelt name must not wait for the games before it
        Venue(contests[players[0], second], 1).env.close()
    results = {}
    games = {}
    for pair, played in zip(contests, play_each(list(contests.values()), episodes, jobs), strict=True):
        results[pair] = {"player": pair[0], **result_row(contests[pair], played)}
        games[pair] = played.games
        report(results[pair])
    if seats.is_cooperative:
        _compare_partners(players, results, games)
    return list(results.values())


def _compare_partners(
    players: Sequence[str], results: Mapping[Pair, dict[str, Any]], games: Mapping[Pair, Any]
) -> None:
    """Give the rows of a co-operative league their duels: which of two players earns more with the same partner."""
    for row in results.values():
        row["duels"] = counted([])
    for first, second in itertools.combinations(players, 2):
        outcomes = [
            outcome for partner in players for outcome in compared(games[first, partner], games[second, partner])
        ]
        results[first, second]["duels"] = counted(outcomes)


def _is_model(name: str) -> bool:
    return name.lower().endswith(".zip") or Path(name).is_dir() or shipped_model(name) is not None


def plot(ratings: Sequence[Rating], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.2 + 0.35 * len(ratings)), layout="constrained")
    axis = figure.subplots()
    places = -np.arange(len(ratings))
    axis.errorbar([row.mu for row in ratings], places, xerr=[2 * row.sigma for row in ratings], fmt="o", capsize=3)
    axis.set_yticks(places, [row.player for row in ratings], parse_math=False)
    axis.set_xlabel("Rating, with two standard deviations either way")
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
