"""Playing games in order to record them. One match is played at a time, on a board of its own size."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import torch as th

from sb3_ext.core.layout import sample_legal
from sb3_ext.core.players import name_of
from sb3_ext.core.randomness import one_thread, random_streams_kept
from sb3_ext.core.spaces import action_layout
from sb3_ext.envs.opponents import SELF
from sb3_ext.envs.seat_play import SeatPlay
from sb3_ext.evaluation.jobs import ONE_JOB, Jobs
from sb3_ext.experience.players import Players, check_maps, load_player, map_in, maps_of
from sb3_ext.experience.recordings.writing import RecordedGame, TrackWriter, write_recording
from sb3_ext.games.expressed import Expressed
from sb3_ext.games.game import Game, Tick
from sb3_ext.registry import RECORDING_SEEDS, load_file, make_game
from sb3_ext.util.errors import InputError
from sb3_ext.util.signals import StopRequest

_GAMES_A_PART = 8


@dataclass(frozen=True)
class Pairing:
    """Some games of a player against one opponent. It changes sides from game to game.

    :param players: one, or one for each map
    :param noise: the chance that a unit plays a random legal action. The player's own choice is still recorded.
    :param stream: tells its games from those of other pairings with the same seed
    """

    env_id: str
    settings: Mapping[str, Any]  # the game's
    players: Any
    opponent: str
    numbers: range
    seed: int = 0
    stream: int = 0
    noise: float = 0.0
    deterministic: bool = False
    winners_only: bool = False

    def parts(self) -> Iterator["Pairing"]:
        """A game depends on its number alone, so the recording is the same however they are shared out."""
        for start in range(0, len(self.numbers), _GAMES_A_PART):
            yield replace(self, numbers=self.numbers[start : start + _GAMES_A_PART])

    def games(self) -> list[RecordedGame]:
        with closing(_Table(self)) as table, one_thread(), random_streams_kept():
            return [table.record(number) for number in self.numbers]


class _Table:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self.game: Any = make_game(pairing.env_id, **pairing.settings)
        try:
            self._players = Players(pairing.players, self.game, self._load_agent)
            self._opponent = None if pairing.opponent == SELF else load_player(pairing.opponent, self.game, load_file)
            self._program = self._program_among(list(self._players.loaded.values()))
        except BaseException:
            self.close()
            raise
        self.game.rewards_bots = True
        self.game.reports_units = bool(self.game.unit_reward_names)
        self._layout = action_layout(self.game.action_space)
        self._play = SeatPlay(self.game)
        self._side_of = self.game.seat_table.side_of

    def _load_agent(self, path: str, game: Game) -> Any:
        return load_file(path, game, self._pairing.deterministic)

    def _program_among(self, players: Sequence[Any]) -> str | None:
        """It plays by the competition's protocol, so its games are translated from their replays."""
        programs = [player for player in players if isinstance(player, str) and not self.game.can_advise(player)]
        if not programs:
            return None
        from sb3_ext.games.lux import LuxGame

        if not isinstance(self.game, LuxGame) or len(players) > 1:
            raise InputError(f"A program such as {programs[0]} can be recorded only on LuxS2-v0 and its other sizes.")
        if self._pairing.noise:
            raise InputError("--noise cannot change what a program does, since it gives its own orders.")
        self.game.record_replays = True
        return programs[0]

    def close(self) -> None:
        self.game.close()

    def _ask(self, player: Any, seats: np.ndarray) -> None:
        if len(seats):
            self._play.ask(player, seats, "")

    def _add_noise(self, seats: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> None:
        random = sample_legal(self._layout, masks, rng)
        is_random = rng.random((*masks.shape[:-1], 1)) < self._pairing.noise
        chosen = self._play.sheet.actions[seats].reshape(random.shape)
        self._play.sheet.write(seats, np.where(is_random, random, chosen))

    def _units_in(self, tick: Tick, seat: int, n_cells: int) -> np.ndarray | None:
        """[H * W, 1]"""
        if tick.units is None or not self.game.reports_units:
            return None
        seats, ids, cells = (np.asarray(column) for column in tick.units[:3])
        is_own = (seats == seat) & (cells >= 0)
        units = np.zeros((n_cells, 1), np.int64)
        units[cells[is_own], 0] = ids[is_own]
        return units

    def _tick(self, number: int, player: Any, writers: Mapping[int, TrackWriter], rng: np.random.Generator) -> Tick:
        """:param writers: by seat, for those of the player"""
        game = self.game
        sheet = self._play.sheet
        sheet.begin_tick()
        to_move = np.flatnonzero(game.to_move()).tolist()
        seats = np.array([seat for seat in to_move if seat in writers], np.int64)
        self._ask(self._opponent, np.array([seat for seat in to_move if seat not in writers], np.int64))
        if not len(seats):
            return game.step(sheet.actions)
        observation = game.observe(seats)
        self._ask(player, seats)
        chosen = sheet.actions[seats]
        if self._pairing.noise:
            self._add_noise(seats, observation["mask"], rng)
        tick = game.step(sheet.actions)
        for row, seat in enumerate(seats.tolist()):
            own = {name: values[row] for name, values in observation.items()}
            units = self._units_in(tick, seat, own["mask"][..., 0].size)
            writers[seat].add(number, own, chosen[row], units)
        return tick

    def _begin(self, number: int) -> tuple[list[int], np.random.Generator]:
        """Returns the player's sides, and the source of its noise."""
        pairing = self._pairing
        stream = np.random.SeedSequence(RECORDING_SEEDS + pairing.seed, spawn_key=(pairing.stream, number))
        self.game.rngs[0], rng = map(np.random.default_rng, stream.spawn(2))
        th.manual_seed(int(rng.integers(2**63)))
        everyone = range(self.game.seat_table.n_sides)
        sides = list(everyone) if self._opponent is None else [number % len(everyone)]
        bot = self._opponent if isinstance(self._opponent, str) else None
        self._play.forget(self.game.seat_table.seats_in(0))
        self.game.reset(0, tuple(self._program if side in sides else bot for side in everyone))
        return sides, rng

    def record(self, number: int) -> RecordedGame:
        game = self.game
        sides, rng = self._begin(number)
        key = self._players.at(0)
        player = self._players.loaded[key]
        seats = np.flatnonzero(np.isin(self._side_of, sides)).tolist()
        writers = {seat: TrackWriter(self._layout) for seat in seats if self._program is None}
        by_tick: list[np.ndarray] = []
        is_over = False
        while not is_over:
            tick = self._tick(len(by_tick), player, writers, rng)
            by_tick.append(np.array(tick.rewards, np.float32))
            is_over = tick.terminated[0] or tick.truncated[0]

        if (forfeit := game.forfeit_in(0)) is not None:
            return RecordedGame.left_out(forfeit.splitlines()[0].rstrip("."))
        winner = game.winner(0)
        if self._pairing.winners_only:
            if winner not in sides:
                return RecordedGame.left_out("the player did not win")
            sides = [winner]
        source = f"against {self._pairing.opponent}"
        if self._program is not None:
            return self._from_replay(sides, source)
        rewards = np.array(by_tick)  # [T, S, R]
        tracks = []
        for seat, writer in writers.items():
            if (side := int(self._side_of[seat])) in sides:
                is_rival = self._side_of != side
                rivals = rewards[:, is_rival].sum(axis=1) / max(int(is_rival.sum()), 1)  # a co-operative game has none
                tracks.append(writer.finish(rewards[:, seat], rivals, player=name_of(key), side=side))
        return RecordedGame(tracks, map_in(game, 0), winner, source)

    def _from_replay(self, sides: Sequence[int], source: str) -> RecordedGame:
        from sb3_ext.games.lux.episodes import Episode
        from sb3_ext.games.lux.official import write_config
        from sb3_ext.runs.importing import translated

        episode = Episode.from_replay(self.game.replay(0), write_config(self.game.matches[0]))
        return translated(episode, sides, episode.winner(), source)


def check_pairings(pairings: Sequence[Pairing]) -> None:
    """Before any game is played."""
    maps = set()
    for pairing in pairings:
        with closing(_Table(pairing)) as table:
            maps.update(maps_of(table.game))
    check_maps(pairings[0].players, maps)


def _as_chosen(game: RecordedGame) -> Expressed:
    """For a player that chose among the game's own actions."""
    n_masked = sum(track.entry["masked"] for track in game.tracks)
    n_actions = sum(track.entry["actions"] for track in game.tracks)
    return Expressed(n_actions - n_masked, masked=Counter({"any kind": n_masked}))


@dataclass
class Summary:
    games: list[dict[str, Any]] = field(default_factory=list)  # as the index lists them
    left_out: Counter[str] = field(default_factory=Counter)  # games, by the reason
    expressed: Expressed = field(default_factory=Expressed)


def record(
    path: Path,
    env_id: str,
    settings: Mapping[str, Any],
    parts: Iterable[Any],
    jobs: Jobs = ONE_JOB,
    stop: StopRequest | None = None,
    track: Callable[..., Iterable[Any]] | None = None,
) -> Summary:
    """Write the `games()` of each part. After a request to stop, those that are finished are kept.

    :param track: wraps an iterator of known length in a progress bar
    """
    summary = Summary()
    parts = list(parts)
    with (
        closing(make_game(env_id, **settings)) as game,
        write_recording(path, env_id, game) as writer,
        closing(jobs.map(methodcaller("games"), parts)) as results,
    ):
        for games in results if track is None else track(results, total=len(parts)):
            for recorded in games:
                summary.expressed.add(recorded.expressed or _as_chosen(recorded))
                if not writer.add_game(recorded):
                    summary.left_out[recorded.source if not recorded.tracks else "the player had no decision"] += 1
            if stop is not None and stop.is_made:
                break
        if not writer.games:
            reasons = "; ".join(reason for reason, _ in summary.left_out.most_common(3))
            raise InputError(f"Every game was left out, so {path} was not written: {reasons}.")
    summary.games = writer.games
    return summary
