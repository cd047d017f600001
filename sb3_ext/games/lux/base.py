"""What every Lux game shares, whatever its agents see and choose: maps, outside programs, replays and results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sb3_ext.games.game import MAX_BOT_SECONDS, Box, Game, Tick, Units
from sb3_ext.games.lux import official_actions
from sb3_ext.games.lux.accounts import REWARD_NAMES, play_turns
from sb3_ext.games.lux.actions import NVEC, decode_actions
from sb3_ext.games.lux.bots.batch import fill_grids
from sb3_ext.games.lux.drawing import draw, unit_boxes
from sb3_ext.games.lux.early_game import start_match
from sb3_ext.games.lux.kaggle_bot import RESERVE_SECONDS, TURN_SECONDS, KaggleBot
from sb3_ext.games.lux.maps import Map, generate_map
from sb3_ext.games.lux.official import Dictionary
from sb3_ext.games.lux.replay import Replay
from sb3_ext.games.lux.rules import factories_of, has_failed, is_over, lichen_of, score
from sb3_ext.games.lux.state import DEED, new_matches
from sb3_ext.games.program import is_program
from sb3_ext.games.standing import winner_by
from sb3_ext.util.errors import InputError, as_count, as_number, check_flag

_TILES_PER_FACTORY = 100  # fewer, and the last factories may find no site


def _check_room(size: int, most: int) -> None:
    room = size**2 // (2 * _TILES_PER_FACTORY)
    if room < most:
        raise InputError(
            f"A {size}x{size} map is too small for {most} factories a side. Set max_factories to {room} or fewer, "
            f"or map_size to {int(np.ceil(np.sqrt(2 * most * _TILES_PER_FACTORY)))} or more."
        )


class BaseLuxGame(Game):
    """A batch of M matches. A side is an outside program, plays by action grid, or gets the subclass's own orders.

    :param endless_idle_water: the `idle` bot's factories never run dry, so a match against it lasts
    :param record_replays: keep each match's turns for `replay`
    :param bot_turn_seconds: a competition bot's time for each turn
    :param bot_reserve_seconds: its reserve for the match, which pays for any time beyond that
    """

    reward_names: Sequence[str] = REWARD_NAMES
    turns_alternate = False
    render_fps = 20

    def __init__(
        self,
        n_matches: int,
        map_size: int = 48,
        min_factories: int = 2,
        max_factories: int = 5,
        max_episode_length: int = 1000,
        endless_idle_water: bool = False,
        record_replays: bool = False,
        bot_turn_seconds: float = TURN_SECONDS,
        bot_reserve_seconds: float = RESERVE_SECONDS,
    ) -> None:
        super().__init__(n_matches)
        rules = {
            "min_factories": min_factories,
            "max_factories": max_factories,
            "max_episode_length": max_episode_length,
        }
        self.matches = new_matches(n_matches, {"map_size": map_size, **rules})
        self._rules = self.matches[0].rules
        self.map_size = int(self._rules.map_size)
        most = int(self._rules.max_factories)
        as_count("min_factories", min_factories, 1, most)
        _check_room(self.map_size, most)
        self.endless_idle_water = check_flag("endless_idle_water", endless_idle_water)
        self.record_replays = check_flag("record_replays", record_replays)
        self.bot_turn_seconds = as_number("bot_turn_seconds", bot_turn_seconds, 0, MAX_BOT_SECONDS)
        self.bot_reserve_seconds = as_number("bot_reserve_seconds", bot_reserve_seconds, 0, MAX_BOT_SECONDS)
        self._endless_water = np.zeros((n_matches, 2), bool)
        self._programs: dict[tuple[int, int], KaggleBot] = {}  # by (match, side)
        self._replays: dict[int, Replay] = {}
        self._set_up()

    def _set_up(self) -> None:
        """Make a subclass's own state. It needs no `__init__` then, which would have to repeat every setting."""

    def new_map(self, match: int) -> tuple[Map, int]:
        """The map of a match that is about to start, and how many factories each side has."""
        rng = self.rngs[match]
        per_side = int(rng.integers(self._rules.min_factories, self._rules.max_factories + 1))
        return generate_map(rng, self.map_size), per_side

    def start(self, match: int, bots: Sequence[str | None]) -> None:
        """Set the match to the turn of the bids, on a new map. A name that is not in `bot_names` is a program's."""
        state = self.matches[match]
        boards, per_side = self.new_map(match)
        start_match(state, *boards, per_side)
        for side, name in enumerate(bots):
            self._endless_water[match, side] = self.endless_idle_water and name == "idle"
            if (match, side) in self._programs:
                self._programs.pop((match, side)).close()
            if name is not None and name not in self.bot_names:
                self._programs[match, side] = KaggleBot(name, side, self.bot_turn_seconds, self.bot_reserve_seconds)
        if self.record_replays:
            self._replays[match] = Replay(state, [name or "agent" for name in bots])

    def has_program(self, match: int, side: int) -> bool:
        return (match, side) in self._programs

    def in_opening(self, match: int) -> bool:
        """Whether the match's next turn is one of bidding or placement."""
        state = self.matches[match]
        return bool(state["turn"] < 0 and not state["teams"]["forfeited"].any())

    def play_opening_turn(self, match: int, actions: Sequence[Dictionary | None]) -> None:
        """One turn of bidding or placement, from each side's official action. A program is asked for its own."""
        state = self.matches[match]
        programs = [self._programs.get((match, side)) for side in range(2)]
        both = [bot.act(state) if bot else action for bot, action in zip(programs, actions, strict=True)]
        faults = official_actions.play_early_turn(state, both)
        for bot, fault in zip(programs, faults, strict=True):
            if bot and fault:
                bot.forfeit(fault)
        if self.record_replays:
            self._replays[match].add(both, state)

    def play_turn(self, grids: np.ndarray, uses_grid: np.ndarray) -> Tick:
        """One turn of every match that is not `in_opening`; the others earn nothing and are not over.

        The sides in `uses_grid` [M, 2] play by `grids` [2M, size, size, 6], unless they are programs.
        """
        uses_grid = uses_grid.copy()
        answers = {}
        # Everybody chooses before any order is given, since new queues show in the state.
        for (match, side), bot in self._programs.items():
            uses_grid[match, side] = False
            state = self.matches[match]
            if state["turn"] >= 0 and not is_over(state):
                answers[match, side] = bot.act(state)
        recorded = {
            match: [self._action_for_replay(match, side, grids, uses_grid, answers) for side in range(2)]
            for match in self._replays
            if not self.in_opening(match)
        }

        for (match, side), action in answers.items():
            if fault := official_actions.read_orders(self.matches, match, side, action):
                self._programs[match, side].forfeit(fault)
        self.give_own_orders()
        rewards, over, units, deeds = play_turns(
            self.matches, grids, uses_grid, self._endless_water, self.reports_units
        )
        for match, both in recorded.items():
            self._replays[match].add(both, self.matches[match])
        seats, ids, cells, ended = units.T
        return Tick(rewards, over, np.zeros_like(over), Units(seats, ids, cells, ended, deeds))

    def _action_for_replay(
        self, match: int, side: int, grids: np.ndarray, uses_grid: np.ndarray, answers: dict[tuple[int, int], Any]
    ) -> Any:
        if self.has_program(match, side):
            return answers.get((match, side))
        if not uses_grid[match, side]:
            return self.own_action(match, side)
        state = self.matches[match]
        return official_actions.write_orders(state, *decode_actions(state, side, grids[2 * match + side]))

    def own_action(self, match: int, side: int) -> Dictionary:
        """For replays: the official action that `give_own_orders` is about to give for this side."""
        return {}

    def give_own_orders(self) -> None:
        """Give the engine this turn's orders of all sides that are not programs and do not play by grid."""

    def grid_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        """The grids [B, size, size, 6] of `scripted` or `planner`. Any other name gets zeros, which do nothing."""
        grids = np.zeros((len(seats), self.map_size, self.map_size, len(NVEC)), np.uint8)
        if name in ("scripted", "planner"):
            fill_grids(self.matches, seats, name == "planner", grids)
        return grids

    def winner(self, match: int) -> int | None:
        return winner_by([score(self.matches[match], side) for side in range(2)])

    def forfeit_in(self, match: int) -> str | None:
        programs = (self._programs.get((match, side)) for side in range(2))
        return next((bot.failure for bot in programs if bot and bot.failure), None)

    def stats(self, match: int, side: int) -> dict[str, float]:
        state = self.matches[match]
        robots = state.robots[: state.n_robots]
        tallies = dict(zip(DEED._fields, state.tallies[side].tolist(), strict=True))
        shown = ("ice", "ice_refined", "ore", "water", "metal", "power", "lights_built", "heavies_built")
        return {
            **{name: tallies[name] for name in shown},
            "lichen": lichen_of(state, side),
            "robots": int((robots["side"] == side).sum()),
            "factories": factories_of(state, side),
            "survived": float(not has_failed(state, side)),
            "reached_last_turn": float(state.turn >= self._rules.max_episode_length),
        }

    def render(self, match: int) -> np.ndarray:
        return draw(self.matches[match])

    def unit_boxes(self, match: int, side: int) -> dict[str, Box]:
        return unit_boxes(self.matches[match], side)

    def replay(self, match: int) -> dict[str, Any]:
        """The match so far, in the official viewer's format. Needs `record_replays`."""
        return self._replays[match].as_json()

    def has_bot(self, name: str) -> bool:
        return name in self.bot_names or is_program(name)

    def close(self) -> None:
        while self._programs:
            self._programs.popitem()[1].close()
