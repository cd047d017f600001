"""A batch of matches with the learner in some seats, and everyone else played here."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from sb3_ext.core.arena_link import ArenaLink, MapScores, Moves, UnitRewards
from sb3_ext.core.deferred import Deferred, DeferredDict
from sb3_ext.core.leaning import UNIFORM
from sb3_ext.core.players import check_names_file, names_function
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.unit_lists import ActingUnits, Choices, View
from sb3_ext.envs.forfeits import ForfeitWatch
from sb3_ext.envs.map_mixture import build_game
from sb3_ext.envs.match_ups import MatchUps, map_among_several, order_map
from sb3_ext.envs.opponents import POOL, SELF, Learner, Opponent, duels_in, match_info, parse_opponents, plan_seating
from sb3_ext.envs.pool import Pool, Snapshot
from sb3_ext.envs.rewards import RewardWeights, SeatRewards
from sb3_ext.envs.seat_play import SeatPlay
from sb3_ext.envs.seating_chart import SeatingChart
from sb3_ext.envs.series import Series
from sb3_ext.envs.turns import alternates, movers
from sb3_ext.games.adapted import LoadPlayer
from sb3_ext.games.game import Game, Units
from sb3_ext.games.padding import padded
from sb3_ext.games.standing import Standing
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError, as_count, check_choice, check_flag, check_keys, keywords_of, warn

MAX_ENVS = 65_536


class Step(NamedTuple):
    rewards: np.ndarray  # [rows]
    dones: np.ndarray  # [rows]
    infos: list[dict[str, Any]]


def _source(guest: str | Snapshot) -> str:
    """Whose actions a message is about."""
    return f" from opponent {POOL if isinstance(guest, Snapshot) else guest!r}"


def _entry(observation: Deferred[Observation], name: str, row: int | slice) -> np.ndarray:
    return observation()[name][row]


class Arena(ArenaLink):
    """The part that the `VecEnv` and the gymnasium env share. A row is one of the learner's seats.

    :param opponents: one, or several with their shares of the rows: a bot, "self", "pool", a file, function or model
    :param reward_weights: a number or a schedule for each of the game's rewards that should count
    :param unit_reward_weights: the same for single units, for algorithms that ask with `report_units`
    :param pool: the settings of `Pool`
    :param side: the learner's side; by default it alternates from game to game
    :param mirror: against "self", all sides are rows. Otherwise the other sides are played here.
    :param stagger: cut each table's first game short, evenly within this many ticks, so that long
        games do not all pass through the same stage at once
    :param max_forfeits: how many games in a row a bot may forfeit before `step` raises its error; None is any number
    :param zero_sum: take the other sides' mean weighted reward, or this share of it, from each seat's
    :param opponent_sampling: with "even" or "hardest", each game draws its opponent, leaning from the shares
    :param map_sampling: the same for its map, where `map` names several, by the results there against that opponent
    """

    #: How many games of its own sequence each table skips after being seeded.
    first_game = 0

    def __init__(
        self,
        game_class: Callable[..., Game],
        n_rows: int,
        load_opponent: LoadPlayer,
        /,
        opponents: Any = SELF,
        reward_weights: Mapping[str, Any] | None = None,
        unit_reward_weights: Mapping[str, Any] | None = None,
        pool: Mapping[str, Any] | None = None,
        side: int | None = None,
        mirror: bool = True,
        stagger: int = 0,
        max_forfeits: int | None = 2,
        zero_sum: Any = False,
        opponent_sampling: str = UNIFORM,
        map_sampling: str = UNIFORM,
        **game_kwargs: Any,
    ) -> None:
        check_keys("env setting", game_kwargs, (keywords_of(game_class, Arena) | {"render_mode"}) - {"n_matches"})
        check_keys("pool setting", pool or {}, keywords_of(Pool))
        self.shares = parse_opponents(opponents)
        self.pool = Pool(**(pool or {}))
        self._forfeits = ForfeitWatch(max_forfeits)
        self.stagger = as_count("stagger", stagger, 0)
        self.n_rows = as_count("n_envs", n_rows, 1, MAX_ENVS)

        self._new_game = partial(build_game, game_class, n_matches=1, **game_kwargs)
        game = self._new_game()  # its teams decide how many matches are needed
        game.check_scoring()
        self.side = None if side is None else as_count("side", side, 0, game.seat_table.n_sides - 1)
        row_bytes = sum(np.zeros(each.shape or (), each.dtype).nbytes for each in game.observation_space.values())
        check_memory("One tick's observations", self.n_rows * row_bytes, "n_envs")
        mirror = check_flag("mirror", mirror)
        self.tables, self.leaning = plan_seating(
            self.shares, opponent_sampling, self.n_rows, game.seat_table, mirror, self.side
        )
        if len(self.tables) > 1:
            game.close()
            try:
                game = self._new_game(n_matches=len(self.tables))
            except MemoryError as error:
                size = str(error).partition(" for ")[0]
                raise InputError(f"{len(self.tables):,} matches do not fit in memory. {size}. Lower n_envs.") from None
        self._game = game
        self._seat_table = game.seat_table
        self.match_ups = MatchUps(game.map_set, self.shares, map_sampling)
        self._reports_moves = False
        self._last_moves: Moves
        self._last_units: UnitRewards
        weights = game.default_reward_weights if reward_weights is None else reward_weights
        self.reward_weights = SeatRewards(weights, game.reward_names, zero_sum)
        game.rewards_bots = self.reward_weights.reads_other_side
        weights = game.default_unit_reward_weights if unit_reward_weights is None else unit_reward_weights
        self.unit_reward_weights = RewardWeights("unit reward", weights, game.unit_reward_names)
        self._loaded = {
            name: load_opponent(self.shares.objects.get(name, name), game, name)
            for name in self.shares
            if self._needs_loading(name)
        }

        self.learner: Learner | None = None
        #: Plays "self" while no learner is bound, for a bot that stands in the learner's place.
        self.stand_in: Opponent | str | None = None
        self._chart = SeatingChart(self.tables, game.seat_table, self.side)
        self._ticks_left = np.full(len(self.tables), np.inf)  # until a game is cut short to stagger the tables
        self._returns = np.zeros((self.n_rows, len(game.reward_names)))
        self._play = SeatPlay(game)
        self._sheet = self._play.sheet
        self.seed(None)

    def _needs_loading(self, name: str) -> bool:
        if name in self.shares.objects:
            return True
        if name in (SELF, POOL) or self.game.has_bot(name):
            return False
        if names_function(name):
            return True
        if Path(name).suffix and not Path(name).exists():
            raise InputError(f"Opponent {name!r} looks like a file, and there is none at that path.")
        check_names_file("opponent", name, (SELF, POOL, *self.game.bot_names))
        return True

    def seed(self, seed: int | None) -> None:
        """Each table draws its games from a stream of its own, so they do not depend on what happens at others."""
        *self._streams, own = np.random.SeedSequence(seed).spawn(len(self.tables) + 1)
        self._rng = np.random.default_rng(own)
        for stream in self._streams:
            stream.spawn(self.first_game)
        self._chart.count_from(self.first_game)

    # What an algorithm asks

    @property
    def game(self) -> Game:
        return self._game

    @property
    def seats(self) -> np.ndarray:
        return self._chart.seats

    @property
    def pools(self) -> list[Pool]:
        return [self.pool]

    def bind_learner(self, learner: Learner, progress_remaining: float = 0.0) -> None:
        self.learner = learner
        self.reward_weights.move_to(progress_remaining)
        self.unit_reward_weights.move_to(progress_remaining)

    def update_pool(self, step: int) -> None:
        if self.shares.get(POOL) and self.learner is not None:
            self.pool.update(self.learner, step, self._rng)

    def report_units(self) -> None:
        if not self.game.unit_reward_names:
            raise InputError(
                f"unit_credit needs a game that has rewards for single units; {type(self.game).__name__} has none."
            )
        self.game.reports_units = True

    def last_units(self) -> UnitRewards:
        return self._last_units

    def alternates(self) -> bool:
        return alternates(self.game, self._new_game, self.reward_weights)

    def report_moves(self, is_wanted: bool) -> None:
        self._reports_moves = is_wanted

    def last_moves(self) -> Moves:
        return self._last_moves

    def check_teacher(self, bot: str) -> None:
        if not self.game.can_advise(bot):
            check_choice("bot to clone", bot, self.game.bot_names)
        self.game.has_bot(bot)  # a game may refuse one under its present settings

    def bot_actions(self, bot: str) -> np.ndarray:
        self.check_teacher(bot)
        return np.asarray(self.game.bot_actions(bot, self.seats), self._sheet.actions.dtype)

    def can_list(self, view: View) -> bool:
        return self._play.can_list(view)

    def acting_units(self, view: View) -> ActingUnits:
        return self.game.acting_units(self.seats, view)

    def map_scores(self) -> MapScores:
        return self.match_ups.scores()

    def take_map_scores(self, scores: MapScores) -> None:
        self.match_ups.restore(scores)

    def record_matches(self, infos: list[dict[str, Any]]) -> None:
        matches = [info["match"] for info in infos if "match" in info and info["match"]["opponent"] != SELF]
        for match in matches[:: self._seat_table.most_rows(self.side)]:  # each of a team's rows reports it
            if match["forfeit"] is None:
                self.match_ups.record(match["opponent"], match.get("map"), fmean(duels_in(match)))

    def series(self) -> Series:
        return Series(self, self._new_game, self._loaded, self._forfeits)

    # Playing

    @property
    def returns(self) -> np.ndarray:
        """[rows, R] the sum of each of the game's rewards in each row's match so far, unweighted."""
        return self._returns

    def _begin(self, match: int) -> None:
        opponent = self.tables[match].opponent or self.leaning.draw(self._rng)
        snapshot = self.pool.draw(self._rng) if opponent == POOL else None
        side = self._chart.begin(match, opponent, snapshot).side
        self._ticks_left[match] = np.inf
        self._play.forget(self._seat_table.seats_in(match))
        self._returns[self._chart.rows(match)] = 0
        bot = None if opponent in (SELF, POOL, *self._loaded) else opponent
        self.game.rngs[match] = np.random.default_rng(self._streams[match].spawn(1)[0])
        order_map(self.game, match, self.match_ups.draw(opponent, self._rng))
        self.game.reset(match, tuple(None if each == side else bot for each in range(self._seat_table.n_sides)))

    def reset(self) -> None:
        for match in range(len(self.tables)):
            self._begin(match)
            if self.stagger and match:
                self._ticks_left[match] = np.ceil(self.stagger * match / len(self.tables))

    def _check_begun(self) -> None:
        if not self._chart.sittings:
            raise InputError("Call reset() before using the env.")

    def observe(self) -> Observation:
        self._check_begun()
        return self.game.observe(self.seats)

    def observe_later(self) -> DeferredDict:
        """As `observe`, but nothing is encoded until it is read."""
        return self._deferred(Deferred(self.game.observe_later(self.seats.copy())), slice(None))

    def _deferred(self, observation: Deferred[Observation], row: int | slice) -> DeferredDict:
        names = self.game.observation_space.spaces
        return DeferredDict({name: Deferred(_entry, observation, name, row) for name in names})

    def _opponent_for(self, guest: str | Snapshot) -> Opponent | str:
        """A string is one of the game's bots."""
        if isinstance(guest, Snapshot):
            return guest.opponent
        if guest != SELF:
            return self._loaded.get(guest, guest)
        if self.learner is None and self.stand_in is None:
            warn("No sb3_ext algorithm is bound to this env, so `random` plays the seats of 'self'.")
        return self.learner or self.stand_in or "random"

    def step(self, actions: np.ndarray | Choices) -> Step:
        """One tick of every match. Finished ones stay as they ended until `restart`."""
        self._check_begun()
        self._sheet.begin_tick()
        if isinstance(actions, Choices):
            self._sheet.write_choices(self.seats, actions)
        else:
            self._sheet.write(self.seats, actions)
        for guest, seats in self._chart.guests_among(self.game.to_move()).items():
            self._play.ask(self._opponent_for(guest), seats, _source(guest))

        sides = movers(self.game) if self._reports_moves else None
        tick = self.game.step(self._sheet.actions)
        has_ended = np.logical_or(tick.terminated, tick.truncated)
        forfeits = {match: self.game.forfeit_in(match) for match in np.flatnonzero(has_ended).tolist()}
        components = tick.rewards[self.seats]
        rewards = self.reward_weights.of_seats(tick.rewards, self._seat_table)[self.seats]
        for match, forfeit in forfeits.items():
            self._forfeits.note(self._chart.sittings[match].opponent, forfeit)
            if forfeit is not None:
                components[self._chart.rows(match)] = 0  # the game may have paid for a win
                rewards[self._chart.rows(match)] = 0
        self._returns += components
        step = Step(rewards, np.zeros(self.n_rows, bool), [{} for _ in self.seats])
        if self.game.reports_units and tick.units is not None:
            self._last_units = self._units_of_rows(tick.units)
        self._ticks_left -= 1
        if sides is not None:
            self._last_moves = self._moves_made(sides, has_ended)
        if finished := np.flatnonzero(has_ended | (self._ticks_left <= 0)).tolist():
            alive = self.game.alive()
            for match in finished:
                # A forfeit says nothing of the position, so the game counts as cut short.
                is_cut_short = not tick.terminated[match] or forfeits[match] is not None
                self._end_rows(match, is_cut_short, alive, step)
                if has_ended[match]:
                    self._report_match(match, forfeits[match], step.infos)
        return step

    def _moves_made(self, sides: np.ndarray, has_ended: np.ndarray) -> Moves:
        if (sides < 0).any() or (movers(self.game) != self._seat_table.next_sides(sides))[~has_ended].any():
            raise InputError("This game's two players do not always move in turn. Set alternating to false.")
        matches = self._seat_table.match_of[self.seats]
        actions = self._sheet.actions[self._seat_table.first_seats(matches, sides[matches])]
        return Moves(self._chart.first_rows[matches], actions)

    def _units_of_rows(self, units: Units) -> UnitRewards:
        rows = self._chart.rows_of(units.seats)
        columns = (rows, units.ids, units.cells, self.unit_reward_weights(units.rewards), units.ended)
        return UnitRewards(*(np.asarray(column)[rows >= 0] for column in columns))

    def _end_rows(self, match: int, is_cut_short: bool, alive: np.ndarray, step: Step) -> None:
        rows = self._chart.rows(match)
        step.dones[rows] = True
        for info, seat in zip(step.infos[rows], self.seats[rows], strict=True):
            # Nothing is left to bootstrap for an agent that is already out.
            info["TimeLimit.truncated"] = is_cut_short and bool(alive[seat])

    def _record_margin(self, match: int, map_name: str | None, margin: float) -> None:
        sitting = self._chart.sittings[match]
        if sitting.snapshot is not None:
            sitting.snapshot.record(margin)
        if self.tables[match].opponent is None:
            self.leaning.record(sitting.opponent, margin)
        self.match_ups.record(sitting.opponent, map_name, margin)

    def _report_match(self, match: int, forfeit: str | None, infos: list[dict[str, Any]]) -> None:
        sitting = self._chart.sittings[match]
        map_name = map_among_several(self.game, match)
        if forfeit is None:
            standing = Standing.of(self.game, match)
            self._record_margin(match, map_name, standing.margin(sitting.side))
        else:
            standing = Standing.undecided(self._seat_table.n_sides)
        rows = self._chart.rows(match)
        for row in range(rows.start, rows.stop):
            side = int(self._seat_table.side_of[self.seats[row]])
            stats = self.game.stats(match, side)
            rewards = dict(zip(self.game.reward_names, self._returns[row].tolist(), strict=True))
            infos[row] |= match_info(sitting.opponent, side, standing, forfeit, stats, rewards, map_name)

    def restart(self, step: Step, defers: bool = False) -> None:
        """Put the finished rows' last observations in their infos, and begin new games at their tables."""
        rows = np.flatnonzero(step.dones)
        lasts: list[Observation]
        if defers:
            later = Deferred(self.game.observe_later(self.seats[rows]))
            lasts = [self._deferred(later, index) for index in range(len(rows))]
        else:
            batch = self.game.observe(self.seats[rows])
            lasts = [{name: values[index] for name, values in batch.items()} for index in range(len(rows))]
        for row, last in zip(rows, lasts, strict=True):
            step.infos[row]["terminal_observation"] = last
        for match in np.flatnonzero(step.dones[self._chart.first_rows]):
            self._begin(int(match))

    def pictures(self) -> list[np.ndarray]:
        """One for each row, all of one size."""
        pictures = [np.asarray(self.game.render(match)) for match in range(len(self.tables))]
        shape = np.max([picture.shape for picture in pictures], axis=0)
        return [
            padded(picture, shape)
            for picture, table in zip(pictures, self.tables, strict=True)
            for _ in range(table.n_rows)
        ]
