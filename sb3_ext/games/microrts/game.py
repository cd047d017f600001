"""Gym-µRTS as a `Game`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from sb3_ext.core.unit_lists import ActingUnits, View, Window
from sb3_ext.games.game import MAX_BOT_SECONDS, Game, Tick
from sb3_ext.games.microrts.actions import MOVE, NOOP, NVEC, TURNED_OPTIONS, turn_actions
from sb3_ext.games.microrts.bots import BOT_CLASSES
from sb3_ext.games.microrts.details import Details, detailed_space
from sb3_ext.games.microrts.drawing import draw
from sb3_ext.games.microrts.maps import load_map
from sb3_ext.games.microrts.match import ORDER_REWARDS, Match
from sb3_ext.games.microrts.observation import N_PLANES, spaces_for
from sb3_ext.games.microrts.readings import Reading
from sb3_ext.games.microrts.unit_table import read_units
from sb3_ext.games.microrts.watchdog import Failure, run_watched
from sb3_ext.util.errors import InputError, as_count, as_number, check_flag


class MicroRTSGame(Game):
    """The engine's bots give their own orders inside `step`, so their seats never have a decision.

    :param map: a bundled map's name, or the path of an XML file
    :param max_steps: ticks until a match is cut short, as a draw
    :param skip_idle_ticks: a side decides only when some unit can do more than wait. Otherwise every
        tick is a decision, as in the paper.
    :param details: add the planes and globals of `details.py`, whenever a seat decides or its match has ended
    :param bot_turn_seconds: a bot that takes longer over one tick forfeits
    """

    reward_names = ("win", *ORDER_REWARDS, "material")
    default_reward_weights = MappingProxyType(
        {"win": 10, "gather": 1, "worker": 1, "building": 0.2, "attack": 1, "combat_unit": 4}
    )
    bot_names = ("random", *BOT_CLASSES)
    default_opponents = ("randomBiasedAI", "lightRushAI", "workerRushAI", "coacAI")
    observation_settings = ("partial_observability", "details")
    turns_alternate = False
    takes_narrow_actions = True
    render_fps = 60

    def __init__(
        self,
        n_matches: int,
        map: str | Path = "basesWorkers16x16",
        max_steps: int = 2000,
        partial_observability: bool = False,
        skip_idle_ticks: bool = True,
        details: bool = False,
        bot_turn_seconds: float = 30,
    ) -> None:
        super().__init__(n_matches)
        self.max_steps = as_count("max_steps", max_steps, 1, 10**6)
        self.bot_turn_seconds = as_number("bot_turn_seconds", bot_turn_seconds, 0.001, MAX_BOT_SECONDS)
        self.partial_observability = check_flag("partial_observability", partial_observability)
        self.skip_idle_ticks = check_flag("skip_idle_ticks", skip_idle_ticks)
        self.map = load_map(map)
        self.map_name, self._grid = self.map.name, self.map.walls.shape
        self.observation_space, self.action_space = spaces_for(self._grid, self.partial_observability)
        self.details = check_flag("details", details)
        if self.details:
            self.observation_space = detailed_space(self.observation_space)
        shared = [np.zeros((self.n_seats, *self._grid, n), np.int32) for n in (N_PLANES, sum(NVEC), len(NVEC))]
        self._engine_planes, self._engine_masks, self._actions = shared
        self.matches = [
            Match(self.map, self.partial_observability, *(array[seat : seat + 2] for array in shared))
            for seat in range(0, self.n_seats, 2)
        ]
        self._planes = np.zeros(self._engine_planes.shape, np.uint8)
        self._has_old_planes = np.ones(self.n_seats, bool)
        # From each seat's point of view. A cell's mask counts only while it is acting.
        self._masks = np.zeros(self._engine_masks.shape, bool)
        self._is_acting = np.zeros((self.n_seats, *self._grid), bool)
        self._kept: tuple[np.ndarray, Reading] | None = None  # by `observe_later`, until a match changes
        self._can_act = np.zeros(self.n_seats, bool)

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        self.matches[match].reset(bots, self.rngs[match])
        self._note_changes(np.array([2 * match, 2 * match + 1]))

    def _note_changes(self, seats: np.ndarray) -> None:
        self._kept = None
        self._has_old_planes[seats] = True
        if len(seats):
            self._update_masks(seats)

    def _update_masks(self, seats: np.ndarray) -> None:
        self._is_acting[seats] = False
        self._can_act[seats] = False
        written = seats[[self.matches[seat // 2].write_mask(seat % 2) for seat in seats.tolist()]]
        rows, ys, xs = np.nonzero(self._engine_masks[written, :, :, NOOP])  # any idle unit may wait
        owners = written[rows]
        options = self._engine_masks[owners, ys, xs] > 0
        if self.skip_idle_ticks:
            has_choice = options[:, MOVE:].any(axis=1)
            owners, ys, xs, options = (column[has_choice] for column in (owners, ys, xs, options))
        turned = owners % 2 == 1
        options[turned] = options[turned][:, TURNED_OPTIONS]
        places = (owners, np.where(turned, ~ys, ys), np.where(turned, ~xs, xs))  # ~i counts from the end
        self._masks[places] = options
        self._is_acting[places] = True
        self._can_act[owners] = True

    def to_move(self) -> np.ndarray:
        if self.skip_idle_ticks:
            return self._can_act.copy()
        return np.array([bot is None for match in self.matches for bot in match.bots])

    def _update_planes(self, seats: np.ndarray) -> None:
        for seat in seats.tolist():
            self.matches[seat // 2].write_planes(seat % 2)
            self._planes[seat] = self._engine_planes[seat]
        self._has_old_planes[seats] = False

    def _read(self, seats: np.ndarray) -> Reading:
        self._update_planes(seats[self._has_old_planes[seats]])
        is_acting = self._is_acting[seats].reshape(len(seats), self.map.walls.size)
        if not self.skip_idle_ticks:
            is_acting[~self._can_act[seats], 0] = True
        rows, cells = np.divmod(np.flatnonzero(is_acting), self.map.walls.size)
        masks = self._masks.reshape(self.n_seats, -1, sum(NVEC))[seats[rows], cells]
        masks[~self._can_act[seats[rows]]] = np.arange(sum(NVEC)) == NOOP  # a choice of one still counts as a decision
        planes = self._planes[seats]
        details = self._read_details(seats) if self.details else None
        return Reading(seats % 2, planes, rows, cells, masks, self.partial_observability, details)

    def _read_details(self, seats: np.ndarray) -> Details:
        matches = [self.matches[index] for index in (seats // 2).tolist()]
        times = np.array([match.time for match in matches], np.int64)
        is_over = np.array([match.is_over for match in matches], bool)
        rows = np.flatnonzero(self.to_move()[seats] | is_over | (times >= self.max_steps))
        sides = seats[rows] % 2
        states = [matches[row].seen_by(side) for row, side in zip(rows.tolist(), sides.tolist(), strict=True)]
        return Details(rows, sides, times[rows], read_units(states), self.map.walls)

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        return self._read(seats).observe()

    def can_list(self, view: View) -> bool:
        return isinstance(view, Window)

    def acting_units(self, seats: np.ndarray, view: View) -> ActingUnits:
        assert isinstance(view, Window)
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
        seats = np.flatnonzero(self._can_act)
        chosen, turned = actions[seats], seats % 2 == 1
        self.check_actions(chosen)
        chosen[turned] = turn_actions(chosen[turned])
        self._actions[seats] = chosen
        may_score = np.full(self.n_seats, self.rewards_bots)
        may_score[seats] = (chosen[..., 0] > MOVE).any(axis=(1, 2))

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
        out_of_time = np.array([match.time >= self.max_steps for match in self.matches])
        return Tick(rewards.reshape(self.n_seats, -1), over, out_of_time & ~over)

    def winner(self, match: int) -> int | None:
        winner = int(self.matches[match].state.winner())
        return None if winner < 0 else winner

    def forfeit_in(self, match: int) -> str | None:
        return self.matches[match].forfeit

    def stats(self, match: int, side: int) -> dict[str, float]:
        state, own = self.matches[match].state, self.matches[match].census(side)
        return {
            "resources": int(state.getPlayer(side).getResources()),
            "workers": own["Worker"],
            "buildings": own["Base"] + own["Barracks"],
            "combat_units": own["Light"] + own["Heavy"] + own["Ranged"],
        }

    def render(self, match: int) -> np.ndarray:
        return draw(self.matches[match], self.map.walls)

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
                actions[row] = turn_actions(advice) if side else advice
        return actions
