"""Who meets whom when pairs of members are compared, and what their games were worth."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from sb3_ext.core.fixtures import Episode, Fixture, Player, Result
from sb3_ext.core.leaning import Leaning
from sb3_ext.envs.forfeits import ForfeitWatch
from sb3_ext.envs.opponents import POOL, SELF, Opponent, match_info
from sb3_ext.envs.pool import Snapshot
from sb3_ext.envs.referee import Referee
from sb3_ext.games.game import Game
from sb3_ext.games.seats import shared_seat_table
from sb3_ext.util.errors import InputError

if TYPE_CHECKING:
    from sb3_ext.envs.arena import Arena


def _dealt(chances: Mapping[str, float], count: int, rng: np.random.Generator) -> list[str]:
    """Names in their order, each as near to its share of `count` as whole numbers allow, and exactly so on average."""
    names = list(chances)
    ends = np.cumsum(list(chances.values()))
    marks = (np.arange(count) + rng.random()) / count * ends[-1]
    return [names[index] for index in np.searchsorted(ends, marks, side="right")]


class Series:
    """Against "self", a direction's two members play each other. Against others, both get the same seed and side."""

    def __init__(
        self,
        arena: "Arena",
        new_game: Callable[..., Game],
        loaded: Mapping[str, Opponent],
        forfeits: ForfeitWatch,
    ) -> None:
        self._arena = arena
        self._new_game = new_game
        self._loaded = loaded
        self._forfeits = forfeits
        self._seats = shared_seat_table(1, arena.game.seat_table.team_sizes)
        if self._seats.is_cooperative and any(share and name != SELF for name, share in arena.shares.items()):
            raise InputError('In a co-operative game, MARS plays the whole team, so opponents must be "self" alone.')
        self._snapshots: dict[int, Snapshot] = {}  # of the latest draw, by the id of their agent

    def new_referee(self) -> Referee:
        return Referee(self._new_game, self._arena.game.rewards_bots)

    def _chances(self) -> dict[str, float]:
        """Of each opponent. "self" keeps its share, and `opponent_sampling` leans within the rest."""
        shares = self._arena.shares
        others = {name: share for name, share in shares.items() if name != SELF and share}
        if not others:
            return {SELF: 1.0}
        leaning = Leaning(others, self._arena.leaning.rule)
        leaning.scores = {name: self._arena.leaning.scores[name] for name in others}
        chances = leaning.chances() * sum(others.values())
        return {SELF: shares.get(SELF, 0.0), **dict(zip(others, chances.tolist(), strict=True))}

    def _guest(self, opponent: str, rng: np.random.Generator) -> Player:
        if opponent != POOL:
            return self._loaded.get(opponent, opponent)
        snapshot = self._arena.pool.draw(rng)
        assert snapshot is not None, "the pool is updated before any draw"
        self._snapshots[id(snapshot.opponent)] = snapshot
        return snapshot.opponent

    def _fixtures(self, direction: int, opponent: str, n_episodes: int, rng: np.random.Generator) -> Iterator[Fixture]:
        plus = 2 * direction
        minus = plus + 1
        meetings: list[tuple[Player, Player]] = [(plus, minus)]
        if self._seats.is_cooperative:
            meetings.append((minus, plus))  # each fills the one side alone
        if opponent != SELF:
            guest = self._guest(opponent, rng)
            meetings = [(plus, guest), (minus, guest)]
        n_sides = self._seats.n_sides
        seeds = rng.integers(2**63, size=n_episodes).tolist()
        first_side = int(rng.integers(n_sides))
        maps = [self._arena.match_ups.draw(opponent, rng) for _ in range(n_episodes)]
        for episode in range(n_episodes):
            side = (first_side + episode) % n_sides
            seed = seeds[episode]
            if opponent == SELF:  # a start is played from every side, so that what it gives one of them cancels
                seed = seeds[episode // n_sides]
            elif self._arena.side is not None:
                side = self._arena.side
            for member, other in meetings:
                players = tuple(member if each == side else other for each in range(n_sides))
                yield Fixture(seed, opponent, players, maps[episode])

    def draw(self, n_directions: int, n_episodes: int, rng: np.random.Generator) -> list[Fixture]:
        self._snapshots.clear()
        opponents = _dealt(self._chances(), n_directions, rng)
        return [
            fixture
            for direction, opponent in enumerate(opponents)
            for fixture in self._fixtures(direction, opponent, n_episodes, rng)
        ]

    def _record(self, fixture: Fixture, outcome: float) -> None:
        self._arena.leaning.record(fixture.opponent, outcome)
        self._arena.match_ups.record(fixture.opponent, fixture.map, outcome)
        for player in fixture.players:
            if id(player) in self._snapshots:
                self._snapshots[id(player)].record(outcome)

    def report(self, fixture: Fixture, result: Result) -> list[Episode]:
        self._forfeits.note(fixture.opponent, result.forfeit)
        if not np.isfinite(result.rewards).all():
            raise FloatingPointError("The env gave a reward that is not finite.")
        totals = self._arena.reward_weights.of_seats(result.rewards, self._seats)
        members = dict.fromkeys(player for player in fixture.players if isinstance(player, int))
        return [self._episode(member, fixture, result, totals) for member in members]

    def _episode(self, member: int, fixture: Fixture, result: Result, totals: np.ndarray) -> Episode:
        """A member with several sides gets their mean, and the `info` of the first.

        :param totals: [S] weighted
        """
        sides = [side for side, player in enumerate(fixture.players) if player == member]
        is_own = np.isin(self._seats.side_of, sides)
        rewards = dict(zip(self._arena.game.reward_names, result.rewards[is_own].mean(axis=0).tolist(), strict=True))
        side = sides[0]
        stats = result.stats[side]
        info = match_info(fixture.opponent, side, result.standing, result.forfeit, stats, rewards, result.map)
        if result.forfeit is not None:
            return Episode(member, np.nan, info)
        total = float(totals[is_own].mean())
        info["episode"] = {"r": total, "l": result.n_ticks}
        if fixture.opponent != SELF:
            self._record(fixture, result.standing.margin(side))
        return Episode(member, total, info)
