"""Lux AI Season 2 as a `Game`."""

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_ext.core.spaces import MultiDiscreteArray, mask_space
from sb3_ext.core.unit_lists import ActingUnits, View, Window
from sb3_ext.games.game import MAX_BOT_SECONDS, Game, Tick, Units
from sb3_ext.games.lux import observation, official_actions, windows
from sb3_ext.games.lux.accounts import REWARD_NAMES, is_out_of_range, play_turns
from sb3_ext.games.lux.actions import DEPENDS_ON, NVEC, decode_actions
from sb3_ext.games.lux.bots.batch import fill_grids
from sb3_ext.games.lux.drawing import draw
from sb3_ext.games.lux.early_game import start_match
from sb3_ext.games.lux.kaggle_bot import RESERVE_SECONDS, TURN_SECONDS, KaggleBot
from sb3_ext.games.lux.maps import generate_map
from sb3_ext.games.lux.opening import opening_action
from sb3_ext.games.lux.positions import Positions
from sb3_ext.games.lux.replay import Replay
from sb3_ext.games.lux.rules import factories_of, has_failed, is_over, lichen_of, score
from sb3_ext.games.lux.state import DEED, new_matches
from sb3_ext.games.program import is_program
from sb3_ext.util.errors import InputError, as_count, as_number, check_flag

_TILES_PER_FACTORY = 100  # fewer, and the last factories may find no site


class LuxGame(Game):
    """Matches start at turn 0, after the scripted opening.

    :param endless_idle_water: the `idle` bot's factories never run dry, so a match against it lasts
    :param record_replays: keep each match's turns for `replay`
    :param bot_turn_seconds: a competition bot's time for each turn
    :param bot_reserve_seconds: its reserve for the match, which pays for any time beyond that
    """

    reward_names = REWARD_NAMES
    unit_reward_names = DEED._fields
    default_reward_weights = MappingProxyType(
        {
            "ice": 0.0005,
            "water": 0.004,
            "lichen": 0.0001,
            "heavies_built": 0.3,
            "heavies_lost": -0.3,
            "factory_lost": -0.5,
        }
    )
    default_unit_reward_weights = MappingProxyType(
        {"ice_uncovered": 0.005, "ice": 0.002, "ice_delivered": 0.002, "rubble_cleared": 0.001, "tiles_cleared": 0.02}
        | {"heavies_built": 0.5, "heavies_lost": -0.5, "lights_lost": -0.05, "factory_lost": -1.0}
    )
    bot_names = ("random", "idle", "scripted", "planner")
    turns_alternate = False
    takes_narrow_actions = True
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
        size, most = int(self._rules.map_size), int(self._rules.max_factories)
        as_count("min_factories", min_factories, 1, most)
        if (room := size**2 // (2 * _TILES_PER_FACTORY)) < most:
            raise InputError(
                f"A {size}x{size} map is too small for {most} factories a side. Set max_factories to {room} or fewer, "
                f"or map_size to {int(np.ceil(np.sqrt(2 * most * _TILES_PER_FACTORY)))} or more."
            )
        self.action_space = MultiDiscreteArray((size, size), NVEC, DEPENDS_ON)
        bound = observation.GLOBALS_BOUND
        self.observation_space = spaces.Dict(
            obs=spaces.Box(0, observation.FULL, (size, size, observation.N_PLANES), np.uint8),
            mask=mask_space(self.action_space),
            globals=spaces.Box(-bound, bound, (observation.N_GLOBALS,), np.float32),
        )
        self.endless_idle_water = check_flag("endless_idle_water", endless_idle_water)
        self.record_replays = check_flag("record_replays", record_replays)
        self.bot_turn_seconds = as_number("bot_turn_seconds", bot_turn_seconds, 0, MAX_BOT_SECONDS)
        self.bot_reserve_seconds = as_number("bot_reserve_seconds", bot_reserve_seconds, 0, MAX_BOT_SECONDS)
        self._endless_water = np.zeros((n_matches, 2), bool)
        self._programs: dict[tuple[int, int], KaggleBot] = {}  # by (match, side)
        self._replays: dict[int, Replay] = {}

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        state, rng = self.matches[match], self.rngs[match]
        per_side = int(rng.integers(self._rules.min_factories, self._rules.max_factories + 1))
        start_match(state, *generate_map(rng, int(self._rules.map_size)), per_side)
        for side, name in enumerate(bots):
            self._endless_water[match, side] = self.endless_idle_water and name == "idle"
            if (match, side) in self._programs:
                self._programs.pop((match, side)).close()
            if name is not None and name not in self.bot_names:
                self._programs[match, side] = KaggleBot(name, side, self.bot_turn_seconds, self.bot_reserve_seconds)
        if self.record_replays:
            self._replays[match] = Replay(state, [name or "agent" for name in bots])
        while state["turn"] < 0 and not state["teams"]["forfeited"].any():
            programs = [self._programs.get((match, side)) for side in range(2)]
            actions = [bot.act(state) if bot else opening_action(state, side, rng) for side, bot in enumerate(programs)]
            for bot, fault in zip(programs, official_actions.play_early_turn(state, actions), strict=True):
                if bot and fault:
                    bot.forfeit(fault)
            if self.record_replays:
                self._replays[match].add(actions, state)

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        return observation.observe(self.matches, seats)

    def can_list(self, view: View) -> bool:
        return isinstance(view, Window)

    def acting_units(self, seats: np.ndarray, view: View) -> ActingUnits:
        assert isinstance(view, Window)
        return windows.acting_units(self.matches, seats, view)

    def observe_later(self, seats: np.ndarray) -> Callable[[], dict[str, np.ndarray]]:
        return Positions(self.matches, seats).observe

    def _as_grids(self, actions: np.ndarray) -> np.ndarray:
        grids = np.ascontiguousarray(actions, np.uint8)
        if is_out_of_range(self.matches, grids) or (actions.dtype != np.uint8 and (grids != actions).any()):
            raise InputError(f"An action is outside {self.action_space}.")
        return grids

    def step(self, actions: np.ndarray) -> Tick:
        grids, uses_grid = self._as_grids(actions), np.ones((self.n_matches, 2), bool)
        turns = {match: [self._official_action(match, side, grids) for side in range(2)] for match in self._replays}
        for (match, side), bot in self._programs.items():
            state, uses_grid[match, side] = self.matches[match], False
            if not is_over(state):
                action = turns[match][side] if match in turns else bot.act(state)
                if fault := official_actions.read_orders(self.matches, match, side, action):
                    bot.forfeit(fault)
        rewards, over, units, deeds = play_turns(
            self.matches, grids, uses_grid, self._endless_water, self.reports_units
        )
        for match, both in turns.items():
            self._replays[match].add(both, self.matches[match])
        seats, ids, cells, ended = units.T
        return Tick(rewards, over, np.zeros_like(over), Units(seats, ids, cells, ended, deeds))

    def _official_action(self, match: int, side: int, grids: np.ndarray) -> Any:
        state = self.matches[match]
        if (match, side) in self._programs:
            return self._programs[match, side].act(state)
        return official_actions.write_orders(state, *decode_actions(state, side, grids[2 * match + side]))

    def winner(self, match: int) -> int | None:
        first, second = (score(self.matches[match], side) for side in range(2))
        return None if first == second else int(second > first)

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

    def replay(self, match: int) -> dict[str, Any]:
        """The match so far, in the official viewer's format. Needs `record_replays`."""
        return self._replays[match].as_json()

    def has_bot(self, name: str) -> bool:
        return name in self.bot_names or is_program(name)

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        if name == "random":
            return super().bot_actions(name, seats)
        # Zeros do nothing: they serve `idle`, and programs, which give their own orders in `step`.
        grids = np.zeros((len(seats), *(self.action_space.shape or ())), np.uint8)
        if name in ("scripted", "planner"):
            fill_grids(self.matches, seats, name == "planner", grids)
        return grids

    def close(self) -> None:
        while self._programs:
            self._programs.popitem()[1].close()
