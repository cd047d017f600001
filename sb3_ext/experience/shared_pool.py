"""One self-play pool for several parts of an env. The learner's own takes the snapshots, swaps and keeps the scores."""

import copy
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

import torch as th

if TYPE_CHECKING:
    from sb3_ext.envs.pool import Pool, Snapshot

Outcomes = dict[int, list[float]]  # of the games against each snapshot, by its number


def _on_device(snapshot: "Snapshot", device: th.device | str) -> "Snapshot":
    """A copy."""
    snapshot = copy.deepcopy(snapshot)
    opponent: Any = snapshot.opponent
    opponent.actor.to(device)
    return snapshot


def state_on_cpu(pool: "Pool") -> "tuple[list[Snapshot], list[Snapshot], int]":
    """A copy of it, for a process that may have no GPU."""
    kept, in_play, swapped_at = pool.state()
    copies = {snapshot: _on_device(snapshot, "cpu") for snapshot in {*kept, *in_play}}
    return [copies[snapshot] for snapshot in kept], [copies[snapshot] for snapshot in in_play], swapped_at


class PoolNews(NamedTuple):
    """The state of the pool, with its snapshots as numbers, so that each one's weights travel once."""

    arrivals: dict[int, "Snapshot"]
    kept: list[int]
    in_play: list[int]
    swapped_at: int


class PoolOwner:
    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self._numbers: dict[Snapshot, int] = {}
        self._unused_numbers = count()

    def news(self) -> PoolNews:
        kept, in_play, swapped_at = self._pool.state()
        present = dict.fromkeys([*kept, *in_play])  # one in play may have left the window
        arrivals = {snapshot: next(self._unused_numbers) for snapshot in present if snapshot not in self._numbers}
        self._numbers = {each: number for each, number in (self._numbers | arrivals).items() if each in present}
        return PoolNews(
            {number: _on_device(snapshot, "cpu") for snapshot, number in arrivals.items()},
            [self._numbers[snapshot] for snapshot in kept],
            [self._numbers[snapshot] for snapshot in in_play],
            swapped_at,
        )

    def record(self, outcomes: list[Outcomes]) -> None:
        """The parts' games in turn, since a score remembers only the last few."""
        for snapshot, number in self._numbers.items():
            numbered = [game for part in outcomes for game in enumerate(part[number])]
            for _, outcome in sorted(numbered, key=lambda game: game[0]):
                snapshot.record(outcome)


class PoolCopy:
    def __init__(self, pools: "list[Pool]", device: th.device) -> None:
        self._pools = pools
        self._device = device
        self._snapshots: dict[int, Snapshot] = {}

    def take(self, news: PoolNews) -> None:
        known = self._snapshots | {number: _on_device(each, self._device) for number, each in news.arrivals.items()}
        self._snapshots = {number: known[number] for number in (*news.kept, *news.in_play)}
        for snapshot in self._snapshots.values():
            snapshot.outcomes = []
        for pool in self._pools:
            kept = [known[number] for number in news.kept]
            in_play = [known[number] for number in news.in_play]
            pool.restore((kept, in_play, news.swapped_at))

    def outcomes(self) -> Outcomes:
        """Since the latest news."""
        return {number: snapshot.outcomes or [] for number, snapshot in self._snapshots.items()}
