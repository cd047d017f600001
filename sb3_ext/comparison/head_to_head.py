"""Two recipes' agents against each other, and what their games show."""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sb3_ext.comparison.groups import Group
from sb3_ext.evaluation.contest import Contest, seats_of
from sb3_ext.evaluation.jobs import ONE_JOB, Jobs
from sb3_ext.evaluation.matches import play_round
from sb3_ext.evaluation.scores import crossed_interval, score_interval
from sb3_ext.util.errors import InputError

EVEN = 0.5
_MOST_TABLES = 32
# If a recipe's runs succeed or fail by a coin's toss, two of them sweep two others one time in eight.
_FEWEST_RUNS = 3


@dataclass(frozen=True)
class HeadToHead:
    first: str
    second: str
    env_id: str
    counts: np.ndarray  # [first's runs, second's runs, 3]: the first's wins, draws and losses

    @property
    def totals(self) -> list[int]:
        return self.counts.sum(axis=(0, 1)).tolist()

    @property
    def scores(self) -> np.ndarray:
        """[first's runs, second's runs]. A win scores 1 and a draw 0.5."""
        return self.counts @ [1, 0.5, 0] / self.counts.sum(axis=2)

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def agents_interval(self) -> list[float]:
        """For these very agents: it allows for the luck of the games."""
        return score_interval(*self.totals)

    @property
    def recipes_interval(self) -> list[float] | None:
        """For new runs of the recipes: it allows for the luck of the seeds too."""
        if min(self.scores.shape) < _FEWEST_RUNS:
            return None
        low, high = crossed_interval(self.scores)
        # Runs whose scores happen to agree cannot make the games surer than they are.
        games_low, games_high = self.agents_interval
        return [max(min(low, games_low), 0.0), min(max(high, games_high), 1.0)]

    @property
    def verdict(self) -> str:
        if _allows_even(self.agents_interval):
            return f"These {sum(self.totals):,} games cannot tell {self.first} and {self.second} apart."
        better, worse = (self.first, self.second) if self.score > EVEN else (self.second, self.first)
        of_agents = f"What {better} trained beats what {worse} trained"
        if self.recipes_interval is None:
            return f"{of_agents}, but that may be the luck of the seeds. Give {_FEWEST_RUNS} runs or more of each."
        if _allows_even(self.recipes_interval):
            return f"{of_agents}, but these seeds are too few, or vary too much, to tell the recipes apart."
        return f"{better} is a stronger recipe than {worse}."


def _allows_even(interval: list[float]) -> bool:
    return interval[0] <= EVEN <= interval[1]


class _Round(NamedTuple):
    pair: tuple[int, int]  # a run of each recipe
    contest: Contest
    n_tables: int
    number: int  # no two rounds have the same, so no two have the same games
    is_swapped: bool  # the second recipe's agent is the contest's model


def _rounds(first: Group, second: Group, terms: Contest, episodes: int) -> Iterator[_Round]:
    """Every run meets every run of the other recipe equally often, and equally often on each side."""
    n_sides = seats_of(terms).n_sides
    swaps = (False, True) if n_sides > 2 else (False,)  # there, it matters who sits alone against copies of the other
    pairs = list(itertools.product(range(len(first.runs)), range(len(second.runs))))
    n_games = episodes / len(pairs) / len(swaps)
    n_rounds = math.ceil(n_games / _MOST_TABLES)
    n_tables = n_sides * math.ceil(n_games / n_rounds / n_sides)
    for number, (pair, is_swapped, _) in enumerate(itertools.product(pairs, swaps, range(n_rounds))):
        models = [str(first.runs[pair[0]].model), str(second.runs[pair[1]].model)]
        model, opponent = reversed(models) if is_swapped else models
        yield _Round(pair, replace(terms, model=model, opponent=opponent), n_tables, number, is_swapped)


def _play(each: _Round) -> list[int]:
    """The first recipe's wins, draws and losses."""
    outcomes = play_round(each.contest, each.n_tables, each.number)
    win = -1 if each.is_swapped else 1
    return [outcomes.count(outcome) for outcome in (win, 0, -win)]


def play_head_to_head(first: Group, second: Group, terms: Contest, episodes: int, jobs: Jobs = ONE_JOB) -> HeadToHead:
    """At least `episodes` games in all. What `terms` leaves open of the env is as the first recipe has it."""
    terms = replace(terms, model=str(first.runs[0].model)).resolved()
    rounds = list(_rounds(first, second, terms, episodes))
    counts = np.zeros((len(first.runs), len(second.runs), 3), int)
    with closing(jobs.map(_play, rounds)) as results:
        for each, result in zip(rounds, results, strict=True):
            counts[each.pair] += result
    if not counts.any(axis=2).all():
        raise InputError("Every game between two of the runs was forfeited.")
    return HeadToHead(first.label, second.label, str(terms.env_id), counts)
