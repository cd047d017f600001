"""Gym-µRTS as a `Game`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from sb3_ext.games.game import MAX_BOT_SECONDS, Game, Tick
from sb3_ext.games.microrts.actions import MOVE, NOOP, NVEC, TURNED_OPTIONS, turn_actions
from sb3_ext.games.microrts.bots import BOT_CLASSES
from sb3_ext.games.microrts.details import N_DETAILS, N_GLOBALS, detailed_space, write_details
from sb3_ext.games.microrts.drawing import draw
from sb3_ext.games.microrts.maps import load_map
from sb3_ext.games.microrts.match import ORDER_REWARDS, Match
from sb3_ext.games.microrts.observation import N_PLANES, spaces_for, with_fog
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
        self._planes, self._engine_masks, self._actions = shared
        self.matches = [
            Match(self.map, self.partial_observability, *(array[seat : seat + 2] for array in shared))
            for seat in range(0, self.n_seats, 2)
        ]
        self._masks = np.zeros(self._engine_masks.shape, bool)  # from each seat's point of view
        self._can_act = np.zeros(self.n_seats, bool)

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        self.matches[match].reset(bots, self.rngs[match])
        self._update_masks(np.array([2 * match, 2 * match + 1]))

    def _update_masks(self, seats: np.ndarray) -> None:
        self._masks[seats[self._can_act[seats]]] = False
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
        self._masks[owners, np.where(turned, ~ys, ys), np.where(turned, ~xs, xs)] = options  # ~i counts from the end
        self._can_act[owners] = True

    def to_move(self) -> np.ndarray:
        if self.skip_idle_ticks:
            return self._can_act.copy()
        return np.array([bot is None for match in self.matches for bot in match.bots])

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        for seat in seats.tolist():
            self.matches[seat // 2].write_planes(seat % 2)
        boards, masks = np.empty((len(seats), *self._grid, N_PLANES), np.uint8), self._masks[seats]
        turned = seats % 2 == 1
        boards[~turned] = self._planes[seats[~turned]]
        boards[turned] = self._planes[seats[turned]].astype(np.uint8)[:, ::-1, ::-1]
        if not self.skip_idle_ticks:
            masks[~self._can_act[seats], 0, 0, NOOP] = True  # a choice of one, which still counts as a decision
        observation = {"obs": with_fog(boards) if self.partial_observability else boards, "mask": masks}
        return self._with_details(observation, seats) if self.details else observation

    def _with_details(self, observation: dict[str, np.ndarray], seats: np.ndarray) -> dict[str, np.ndarray]:
        planes = np.zeros((len(seats), *self._grid, N_DETAILS), np.uint8)
        summaries = np.zeros((len(seats), N_GLOBALS), np.float32)
        for row, (seat, decides) in enumerate(zip(seats.tolist(), self.to_move()[seats].tolist(), strict=True)):
            match, side = self.matches[seat // 2], seat % 2
            if decides or match.is_over or match.time >= self.max_steps:
                write_details(match.seen_by(side), side, match.time, self.map.walls, planes[row], summaries[row])
        return {**observation, "obs": np.concatenate([observation["obs"], planes], axis=-1), "globals": summaries}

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
        may_score = np.zeros(self.n_seats, bool)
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
        self._update_masks(np.arange(self.n_seats))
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
