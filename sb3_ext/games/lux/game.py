"""Lux AI Season 2 as a `Game` in which every robot and factory chooses its action in every turn."""

from collections.abc import Callable, Sequence
from functools import cached_property
from types import MappingProxyType

import numpy as np
from gymnasium import spaces

from sb3_ext.core.naming import Action, Decider
from sb3_ext.core.spaces import MultiDiscreteArray, mask_space
from sb3_ext.core.unit_lists import ActingUnits, View, Window
from sb3_ext.games.game import Tick
from sb3_ext.games.lux import naming, observation, windows
from sb3_ext.games.lux.accounts import is_out_of_range
from sb3_ext.games.lux.actions import DEPENDS_ON, FACTORY_ORDER, NVEC
from sb3_ext.games.lux.base import BaseLuxGame
from sb3_ext.games.lux.opening import opening_action
from sb3_ext.games.lux.positions import Positions
from sb3_ext.games.lux.state import DEED
from sb3_ext.games.lux.symmetries import SYMMETRIES
from sb3_ext.util.errors import InputError


class LuxGame(BaseLuxGame):
    """Matches start at turn 0, after the scripted opening."""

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
    takes_narrow_actions = True
    symmetries = SYMMETRIES

    @cached_property
    def action_space(self) -> MultiDiscreteArray:  # type: ignore[override]
        return MultiDiscreteArray((self.map_size, self.map_size), NVEC, DEPENDS_ON)

    @cached_property
    def observation_space(self) -> spaces.Dict:  # type: ignore[override]
        bound = observation.GLOBALS_BOUND
        return spaces.Dict(
            obs=spaces.Box(0, observation.FULL, (self.map_size, self.map_size, observation.N_PLANES), np.uint8),
            mask=mask_space(self.action_space),
            globals=spaces.Box(-bound, bound, (observation.N_GLOBALS,), np.float32),
        )

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        self.start(match, bots)
        state = self.matches[match]
        rng = self.rngs[match]
        while self.in_opening(match):
            actions = [None if self.has_program(match, side) else opening_action(state, side, rng) for side in range(2)]
            self.play_opening_turn(match, actions)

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
        return self.play_turn(self._as_grids(actions), np.ones((self.n_matches, 2), bool))

    def name_unit(self, decider: Decider) -> str:
        is_factory = decider.component == FACTORY_ORDER
        if decider.seat is None or not decider.is_current:
            return f"{'factory' if is_factory else 'robot'} at {decider.cell}"
        state = self.matches[decider.seat // 2]
        if is_factory:
            return naming.name_factory(state["factory_at"][decider.cell])
        return naming.name_robot(state["robots"][state["robot_at"][decider.cell]])

    def name_action(self, decider: Decider, action: Action) -> str:
        return naming.name_grid_action(decider.component, action)

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        if name == "random":
            return super().bot_actions(name, seats)
        return self.grid_actions(name, seats)
