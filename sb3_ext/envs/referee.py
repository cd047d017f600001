"""Playing a batch of fixtures to their ends, with as little as possible between the ticks."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from sb3_ext.core.fixtures import Fixture, Player, Result, Team
from sb3_ext.envs.match_ups import map_among_several, order_map
from sb3_ext.envs.opponents import Opponent
from sb3_ext.envs.seat_play import SeatPlay
from sb3_ext.games.game import Game
from sb3_ext.games.standing import Standing

_NO_MEMBER = -1


class _Round:
    """One fixture in each match of a game."""

    def __init__(self, game: Game, fixtures: Sequence[Fixture], team: Team) -> None:
        self.game = game
        self.team = team
        self.seconds = 0.0
        self._play = SeatPlay(game)
        self._members = np.full(game.n_seats, _NO_MEMBER)
        self._guests: dict[int | str, tuple[Opponent | str, np.ndarray]] = {}  # each with its seats [S] as flags
        self._is_live = np.ones(game.n_matches, bool)
        self._rewards = np.zeros((game.n_seats, len(game.reward_names)))
        self._turns = np.zeros(game.n_seats, np.int64)  # ticks on which each seat was to move
        self._n_ticks = 0
        started = time.perf_counter()
        for match, fixture in enumerate(fixtures):
            game.rngs[match] = np.random.default_rng(fixture.seed)
            order_map(game, match, fixture.map)
            self._begin(match, fixture.players)
        self.seconds += time.perf_counter() - started

    def _clear(self, match: int) -> None:
        seats = self.game.seat_table.seats_in(match)
        self._play.forget(seats)
        self._members[seats] = _NO_MEMBER
        for _, is_seated in self._guests.values():
            is_seated[seats] = False

    def _begin(self, match: int, players: Sequence[Player]) -> None:
        table = self.game.seat_table
        for side, player in enumerate(players):
            is_own = (table.match_of == match) & (table.side_of == side)
            if isinstance(player, int):
                self._members[is_own] = player
                continue
            key = player if isinstance(player, str) else id(player)
            _, is_seated = self._guests.setdefault(key, (player, np.zeros_like(is_own)))
            is_seated |= is_own
        self.game.reset(match, tuple(player if isinstance(player, str) else None for player in players))

    def _tick(self) -> np.ndarray:
        """Returns which matches [M] report their end."""
        self._play.sheet.begin_tick()
        to_move = self.game.to_move()
        seats = np.flatnonzero(to_move & (self._members != _NO_MEMBER))
        if len(seats):
            self._play.ask(self.team.in_rows(self._members[seats]), seats, "")
            self._turns[seats] += 1
        for guest, is_seated in self._guests.values():
            if len(seats := np.flatnonzero(to_move & is_seated)):
                self._play.ask(guest, seats, " from an opponent")
        started = time.perf_counter()
        tick = self.game.step(self._play.sheet.actions)
        self.seconds += time.perf_counter() - started
        self._rewards += tick.rewards
        self._n_ticks += 1
        return np.logical_or(tick.terminated, tick.truncated)

    def _result(self, match: int) -> Result:
        game = self.game
        seats = game.seat_table.seats_in(match)
        forfeit = game.forfeit_in(match)
        return Result(
            rewards=self._rewards[seats].copy(),
            standing=Standing.of(game, match) if forfeit is None else Standing.undecided(game.seat_table.n_sides),
            forfeit=forfeit,
            stats=[game.stats(match, side) for side in range(game.seat_table.n_sides)],
            n_ticks=self._n_ticks,
            n_decisions=int(self._turns[seats].sum()),
            map=map_among_several(game, match),
        )

    def results(self) -> list[Result]:
        results: dict[int, Result] = {}
        needs_care = self._is_live if self.game.skips_finished else np.ones_like(self._is_live)
        while len(results) < self.game.n_matches:
            for match in np.flatnonzero(self._tick() & needs_care).tolist():
                if self._is_live[match]:
                    results[match] = self._result(match)
                self._is_live[match] = False
                self._clear(match)
                if not self.game.skips_finished and self._is_live.any():  # it goes on with a game that does not count
                    self._begin(match, [0] * self.game.seat_table.n_sides)
        return [results[match] for match in range(self.game.n_matches)]


class Referee:
    """:param new_game: takes `n_matches`"""

    def __init__(self, new_game: Callable[..., Game], rewards_bots: bool) -> None:
        self._new_game = new_game
        self._rewards_bots = rewards_bots
        self._games: dict[int, Game] = {}  # by their number of matches

    def play(self, fixtures: Sequence[Fixture], team: Team) -> tuple[list[Result], float]:
        if len(fixtures) not in self._games:
            self._games[len(fixtures)] = self._new_game(n_matches=len(fixtures))
        game = self._games[len(fixtures)]
        game.rewards_bots = self._rewards_bots
        played = _Round(game, fixtures, team)
        return played.results(), played.seconds

    def close(self) -> None:
        while self._games:
            self._games.popitem()[1].close()
