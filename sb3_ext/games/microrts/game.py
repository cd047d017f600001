"""Gym-µRTS as a `Game`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from sb3_ext.core.naming import Action, Decider
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.core.unit_lists import ActingUnits, FarView, View, Window
from sb3_ext.games.game import MAX_BOT_SECONDS, Box, Game, Tick
from sb3_ext.games.map_set import MapSet
from sb3_ext.games.microrts import naming
from sb3_ext.games.microrts.actions import NVEC, turn_actions
from sb3_ext.games.microrts.bots import BOT_CLASSES
from sb3_ext.games.microrts.buffers import Buffers
from sb3_ext.games.microrts.details import Details, detailed_space
from sb3_ext.games.microrts.drawing import draw, unit_boxes
from sb3_ext.games.microrts.maps import Map
from sb3_ext.games.microrts.match import ORDER_REWARDS, Match
from sb3_ext.games.microrts.more_details import more_detailed_space
from sb3_ext.games.microrts.observation import spaces_for
from sb3_ext.games.microrts.random_maps import RandomMaps, maps_named
from sb3_ext.games.microrts.readings import Reading
from sb3_ext.games.microrts.symmetries import symmetries_for
from sb3_ext.games.microrts.unit_table import read_units
from sb3_ext.games.microrts.watchdog import Failure, run_watched
from sb3_ext.games.padding import corner
from sb3_ext.util.errors import InputError, as_count, as_number, check_flag

BY_SIZE = "by_size"
_LONGEST_WAIT = 1000
_COMPETITION_TICKS = {8: 3000, 16: 4000, 24: 5000, 32: 6000, 64: 8000}  # by the side of the map


def _competition_ticks(shape: tuple[int, ...]) -> int:
    return _COMPETITION_TICKS[min(_COMPETITION_TICKS, key=lambda side: abs(side - max(shape)))]


class MicroRTSGame(Game):
    """The engine's bots give their own orders inside `step`, so their seats never have a decision.

    :param map: a bundled map's name, the path of an XML file, a size such as "random16x16", or several of these
    :param max_steps: ticks until a match is cut short, as a draw, or "by_size" for the competition's limits
    :param skip_idle_ticks: a side decides only when some unit can do more than wait. Otherwise every
        tick is a decision, as in the paper.
    :param details: add the planes and globals of `details.py`, whenever a seat decides or its match has ended
    :param bot_turn_seconds: a bot that takes longer over one tick forfeits
    :param more_details: add those of `details.py` and of `more_details.py`
    :param strict_masks: forbid an order whose tile or cost an order under way has claimed
    :param wait_ticks: a unit that waits with no enemy near is not asked again for so long, unless its options change
    """

    reward_names = ("win", *ORDER_REWARDS, "material")
    default_reward_weights = MappingProxyType(
        {"win": 10, "gather": 1, "worker": 1, "building": 0.2, "attack": 1, "combat_unit": 4}
    )
    bot_names = ("random", *BOT_CLASSES)
    default_opponents = ("randomBiasedAI", "lightRushAI", "workerRushAI", "coacAI")
    observation_settings = ("partial_observability", "details", "more_details", "strict_masks", "wait_ticks")
    turns_alternate = False
    takes_narrow_actions = True
    takes_several_maps = True
    map_set: MapSet[Map | RandomMaps]
    render_fps = 60

    def __init__(
        self,
        n_matches: int,
        map: str | Path | Sequence[str] | Mapping[str, float] = "basesWorkers16x16",
        max_steps: int | str = 2000,
        partial_observability: bool = False,
        skip_idle_ticks: bool = True,
        details: bool = False,
        bot_turn_seconds: float = 30,
        more_details: bool = False,
        strict_masks: bool = False,
        wait_ticks: int = 1,
    ) -> None:
        super().__init__(n_matches)
        self.max_steps = None if max_steps == BY_SIZE else as_count("max_steps", max_steps, 1, 10**6)
        self.bot_turn_seconds = as_number("bot_turn_seconds", bot_turn_seconds, 0.001, MAX_BOT_SECONDS)
        self.partial_observability = check_flag("partial_observability", partial_observability)
        self.skip_idle_ticks = check_flag("skip_idle_ticks", skip_idle_ticks)
        self.strict_masks = check_flag("strict_masks", strict_masks)
        self.wait_ticks = as_count("wait_ticks", wait_ticks, 1, _LONGEST_WAIT)
        if self.wait_ticks > 1 and self.partial_observability:
            raise InputError("wait_ticks must be 1 with partial_observability: it would give hidden enemies away.")
        self.map_set = MapSet(map, n_matches, maps_named)
        self.map_name = None if self.map_set.has_choice else self.map_set.first.name
        shapes = np.array([each.shape for each in self.map_set.maps.values()])
        self._grid = tuple(shapes.max(axis=0).tolist())
        self.observation_space, self.action_space = spaces_for(self._grid, self.partial_observability)
        self.more_details = check_flag("more_details", more_details)
        self.details = check_flag("details", details) or self.more_details
        if self.details:
            self.observation_space = detailed_space(self.observation_space)
        if self.more_details:
            self.observation_space = more_detailed_space(self.observation_space)
        self._buffers = Buffers(self.n_seats, int(shapes.prod(axis=1).max()))
        self._built: dict[tuple[int, tuple[int, ...]], Match] = {}  # by their number and their size
        first = self.map_set.first.draw(np.random.default_rng(0))
        self.matches = [self._match_for(match, first) for match in range(n_matches)]
        self._tick_limits = np.full(n_matches, self._ticks_on(first))
        self._planes: dict[int, np.ndarray] = {}  # by seat, until its match changes
        self._kept: tuple[np.ndarray, Reading] | None = None  # by `observe_later`, until a match changes

    @property
    def map(self) -> Map:
        """That of the first match."""
        return self.matches[0].map

    @property
    def _can_act(self) -> np.ndarray:
        return self._buffers.n_acting > 0

    def _ticks_on(self, board: Map) -> int:
        return self.max_steps or _competition_ticks(board.shape)

    def _match_for(self, match: int, board: Map) -> Match:
        planes, masks, actions = self._buffers.lay_out(match, board.shape)
        if (match, board.shape) not in self._built:
            self._built[match, board.shape] = Match(
                board, self.partial_observability, planes, masks, actions, self.wait_ticks
            )
        return self._built[match, board.shape]

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        rng = self.rngs[match]
        board = self.map_set.begin(match, rng).draw(rng)
        if board.shape != self.matches[match].map.shape:
            self.matches[match] = self._match_for(match, board)
        self.matches[match].reset(board, bots, rng)
        self._tick_limits[match] = self._ticks_on(board)
        self._note_changes(np.array([2 * match, 2 * match + 1]))

    def _note_changes(self, seats: np.ndarray) -> None:
        self._kept = None
        written = []
        for seat in seats.tolist():
            self._planes.pop(seat, None)
            if self.matches[seat // 2].write_mask(seat % 2, self.strict_masks):
                written.append(seat)
        self._buffers.n_acting[seats] = 0
        if written:
            self._buffers.note_masks(np.array(written), self.skip_idle_ticks)

    def to_move(self) -> np.ndarray:
        if self.skip_idle_ticks:
            return self._can_act
        return np.array([bot is None for match in self.matches for bot in match.bots])

    def _planes_of(self, seat: int) -> np.ndarray:
        if seat not in self._planes:
            self.matches[seat // 2].write_planes(seat % 2)
            self._planes[seat] = self._buffers.planes(seat)
        return self._planes[seat]

    def _read(self, seats: np.ndarray) -> Reading:
        return Reading(
            self.observation_space["obs"].shape or (),
            self._buffers.shapes[seats],
            [self._planes_of(seat) for seat in seats.tolist()],
            *self._buffers.acting(seats, always=not self.skip_idle_ticks),
            self.partial_observability,
            self._read_details(seats) if self.details else None,
            self.more_details,
        )

    def _read_details(self, seats: np.ndarray) -> Details:
        matches = [self.matches[index] for index in (seats // 2).tolist()]
        times = np.array([match.time for match in matches], np.int64)
        is_over = np.array([match.is_over for match in matches], bool)
        rows = np.flatnonzero(self.to_move()[seats] | is_over | (times >= self._tick_limits[seats // 2]))
        sides = seats[rows] % 2
        states = [matches[row].seen_by(side) for row, side in zip(rows.tolist(), sides.tolist(), strict=True)]
        walls = [matches[row].map.walls for row in rows.tolist()]
        return Details(rows, sides, times[rows], read_units(states), walls)

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        return self._read(seats).observe()

    def can_list(self, view: View) -> bool:
        return isinstance(view, Window | FarView)

    def acting_units(self, seats: np.ndarray, view: View) -> ActingUnits:
        assert isinstance(view, Window | FarView)
        if self._kept is not None and np.array_equal(self._kept[0], seats):
            return self._kept[1].acting_units(view)
        return self._read(seats).acting_units(view)

    def observe_later(self, seats: np.ndarray) -> Callable[[], dict[str, np.ndarray]]:
        reading = self._read(seats)
        self._kept = (seats.copy(), reading)  # asking the engine is the dear part, so `acting_units` shares it
        return reading.observe

    def _ask_bots(self) -> list[list[Any]]:
        """Their orders, by match and side. A bot is asked on every tick, as in tournaments."""
        asked = [
            (index, match, bot)
            for index, match in enumerate(self.matches)
            for bot in match.bots
            if bot is not None and not match.is_over  # mayari would hang
        ]
        calls = [partial(bot.act, match.seen_by(bot.side)) for _, match, bot in asked]
        orders: list[list[Any]] = [[None, None] for _ in self.matches]
        for (index, match, bot), answer in zip(asked, run_watched(calls, self.bot_turn_seconds), strict=True):
            if isinstance(answer, Failure):
                match.give_up_on(bot.name, answer.reason)
            else:
                orders[index][bot.side] = answer
        return orders

    def step(self, actions: np.ndarray) -> Tick:
        if actions.shape != (expected := (self.n_seats, *self._grid, len(NVEC))):
            raise InputError(f"Expected actions of shape {expected}, got {actions.shape}.")
        may_score = np.full(self.n_seats, self.rewards_bots)
        if not self._buffers.write_actions(actions, may_score):
            raise InputError(f"An action is outside {self.action_space}.")
        if self.wait_ticks > 1:
            for seat in np.flatnonzero(self._can_act).tolist():
                self._planes_of(seat)  # they say who is near an enemy, and nobody may have observed them

        rewards = np.zeros((self.n_matches, 2, len(self.reward_names)), np.float32)
        acts = self._can_act.reshape(-1, 2).tolist()
        by_match: Any = self._ask_bots(), acts, may_score.reshape(-1, 2).tolist(), rewards[:, :, 1:-1]
        gains = [match.play_tick(*arguments) for match, *arguments in zip(self.matches, *by_match, strict=True)]
        rewards[:, :, -1] = np.outer(gains, (1, -1))
        over = np.array([match.is_over for match in self.matches])
        for match in np.flatnonzero(over).tolist():
            if (winner := self.winner(match)) is not None:
                rewards[match, :, 0] = np.where(np.arange(2) == winner, 1, -1)
        self._note_changes(np.flatnonzero(np.repeat([match.is_changed for match in self.matches], 2)))
        out_of_time = np.array([match.time for match in self.matches]) >= self._tick_limits
        return Tick(rewards.reshape(self.n_seats, -1), over, out_of_time & ~over)

    def winner(self, match: int) -> int | None:
        winner = int(self.matches[match].state.winner())
        return None if winner < 0 else winner

    def forfeit_in(self, match: int) -> str | None:
        return self.matches[match].forfeit

    def stats(self, match: int, side: int) -> dict[str, float]:
        state = self.matches[match].state
        own = self.matches[match].census(side)
        return {
            "resources": int(state.getPlayer(side).getResources()),
            "workers": own["Worker"],
            "buildings": own["Base"] + own["Barracks"],
            "combat_units": own["Light"] + own["Heavy"] + own["Ranged"],
        }

    def render(self, match: int) -> np.ndarray:
        return draw(self.matches[match])

    def unit_boxes(self, match: int, side: int) -> dict[str, Box]:
        return unit_boxes(self.matches[match], side)

    def name_unit(self, decider: Decider) -> str | None:
        if decider.seat is None or not decider.is_current:
            return None
        match, side = divmod(decider.seat, 2)
        unit = self.matches[match].unit_seen_at(side, decider.cell)
        return None if unit is None else naming.name_unit(unit)

    def name_action(self, decider: Decider, action: Action) -> str:
        return naming.name_action(action, side=(decider.seat or 0) % 2)

    @property
    def symmetries(self) -> Sequence[Symmetry]:  # type: ignore[override]
        return symmetries_for(self.partial_observability, self.details, self.more_details)

    def has_bot(self, name: str) -> bool:
        if name == "mayari" and self.partial_observability:
            raise InputError("mayari cannot play with partial_observability: it hangs when it sees no enemy.")
        return super().has_bot(name)

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        if name == "random":
            return super().bot_actions(name, seats)
        actions = np.zeros((len(seats), *self._grid, len(NVEC)), np.uint8)
        rows = np.flatnonzero(self._can_act[seats])
        matches = [self.matches[index] for index in self.seat_table.match_of[seats[rows]]]
        sides = self.seat_table.side_of[seats[rows]].tolist()
        calls = [match.adviser(name, side) for match, side in zip(matches, sides, strict=True)]
        answers = run_watched(calls, self.bot_turn_seconds)
        for row, match, side, advice in zip(rows, matches, sides, answers, strict=True):
            if isinstance(advice, Failure):
                match.give_up_on(name, advice.reason)
            else:
                actions[corner(advice.shape, row)] = turn_actions(advice) if side else advice
        return actions
