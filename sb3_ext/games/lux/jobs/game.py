"""`LuxS2Jobs-v0` as a `Game`."""

from collections.abc import Callable, Sequence
from functools import partial
from types import MappingProxyType

import numpy as np
from gymnasium import spaces

from sb3_ext.core.naming import Action, Decider
from sb3_ext.core.spaces import MultiDiscreteArray, mask_space
from sb3_ext.core.unit_lists import TARGETS, ActingUnits, View
from sb3_ext.games.game import Tick, Units
from sb3_ext.games.lux import opening
from sb3_ext.games.lux.actions import NVEC
from sb3_ext.games.lux.base import BaseLuxGame
from sb3_ext.games.lux.jobs import messages, naming
from sb3_ext.games.lux.jobs.batch import ask_crews, best_answers, give_crews_orders, plan_crews
from sb3_ext.games.lux.jobs.bots import FOREMAN, TABLES
from sb3_ext.games.lux.jobs.crew import FACTORY_ASKS, MAX_OPTIONS, MAX_QUESTIONS, ROBOT_ASKS, clear_crew, new_crews
from sb3_ext.games.lux.jobs.terms import GLOBAL, KIND_NAMES, N_TERMS, TERMS_BOUND, UNIT
from sb3_ext.games.lux.official import Dictionary
from sb3_ext.games.lux.rules import score
from sb3_ext.games.lux.state import DEED, NONE
from sb3_ext.util.errors import InputError

_EVEN_LICHEN = 2000  # added to both sides' in `lichen_share`, so that a lead of a few tiles counts for little
_PRIORS_BOUND = TERMS_BOUND * float(np.abs(FOREMAN).sum(axis=1).max())


def _floats(*shape: int) -> spaces.Box:
    return spaces.Box(-TERMS_BOUND, TERMS_BOUND, shape, np.float32)


class LuxJobsGame(BaseLuxGame):
    """A tick is one turn, from the bids on. Each cell of the action grid is one of that turn's questions."""

    reward_names = (*BaseLuxGame.reward_names, "lichen_share")
    default_reward_weights = MappingProxyType({"win": 0.5, "lichen_share": 1.0})
    unit_reward_names = DEED._fields
    default_unit_reward_weights = MappingProxyType(
        {"water": 0.002, "ice": 0.001, "ore": 0.002, "tiles_cleared": 0.1, "lichen_destroyed": 0.001}
        | {"lights_killed": 0.2, "heavies_killed": 2.0, "lights_lost": -0.2, "heavies_lost": -2.0, "factory_lost": -2.0}
    )
    #: These play turn by turn, as in `LuxS2-v0`.
    grid_bot_names: Sequence[str] = ("idle", "scripted", "planner")
    bot_names = ("random", *TABLES, *grid_bot_names)
    skips_finished = True
    default_opponents = tuple(TABLES)

    def _set_up(self) -> None:
        grid = (MAX_QUESTIONS, 1)
        self.action_space = MultiDiscreteArray(grid, (MAX_OPTIONS,))
        self.observation_space = spaces.Dict(
            obs=_floats(*grid, len(UNIT)),
            targets=_floats(*grid, MAX_OPTIONS, N_TERMS),
            kinds=spaces.Box(0, len(KIND_NAMES) - 1, (*grid, MAX_OPTIONS), np.uint8),
            priors=spaces.Box(-_PRIORS_BOUND, _PRIORS_BOUND, (*grid, MAX_OPTIONS), np.float32),
            mask=mask_space(self.action_space),
            globals=_floats(len(GLOBAL)),
        )
        self.crews = new_crews(self.n_matches)
        self._has_crew = np.zeros(self.n_seats, bool)
        self._is_planned = np.zeros(self.n_seats, bool)
        self._grid_bots: dict[int, str] = {}  # by seat
        self._grids = np.zeros((self.n_seats, self.map_size, self.map_size, len(NVEC)), np.uint8)

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        self.start(match, bots)
        for side, name in enumerate(bots):
            seat = 2 * match + side
            clear_crew(self.crews, seat)
            self._grid_bots.pop(seat, None)
            if name in self.grid_bot_names:
                self._grid_bots[seat] = str(name)
            self._has_crew[seat] = seat not in self._grid_bots and not self.has_program(match, side)
        ask_crews(self.matches, self.crews, self._has_crew & (self.seat_table.match_of == match))

    def to_move(self) -> np.ndarray:
        return self.crews["n_questions"] > 0

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        return messages.as_observation(messages.acting_units(self.crews, seats))

    def can_list(self, view: View) -> bool:
        return view == TARGETS

    def acting_units(self, seats: np.ndarray, view: View) -> ActingUnits:
        return messages.acting_units(self.crews, seats)

    def observe_later(self, seats: np.ndarray) -> Callable[[], dict[str, np.ndarray]]:
        return partial(messages.as_observation, messages.acting_units(self.crews, seats))

    def name_unit(self, decider: Decider) -> str:
        number = decider.cell[0]
        if decider.seat is None or not decider.is_current:
            return f"question {number}"
        crew = self.crews[decider.seat]
        return naming.name_asker(self.matches[decider.seat // 2], crew, crew["questions"][number])

    def name_action(self, decider: Decider, action: Action) -> str:
        option = action[0] or 0
        if decider.seat is not None and decider.is_current:
            crew = self.crews[decider.seat]
            return naming.name_option(self.matches[decider.seat // 2], crew, crew["questions"][decider.cell[0]], option)
        if "kinds" in decider.observation:
            return naming.name_kind(int(decider.observation["kinds"][decider.cell][option]))
        return super().name_action(decider, action)

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        if name == "random":
            return super().bot_actions(name, seats)
        if name not in TABLES:  # its seats are never asked, so this is a wish to clone it
            raise InputError(f"{name} chooses no jobs. The bots that do are {', '.join(TABLES)}.")
        return best_answers(self.crews, seats, TABLES[name]).reshape(len(seats), MAX_QUESTIONS, 1, 1)

    def step(self, actions: np.ndarray) -> Tick:
        answers = np.ascontiguousarray(actions, np.int64).reshape(-1, MAX_QUESTIONS)
        if not 0 <= answers.min() <= answers.max() < MAX_OPTIONS:
            self.check_actions(actions)
        has_begun = self.matches["turn"] >= 0
        self._is_planned = self._has_crew & has_begun.repeat(2)
        cells = self._cells_of_askers() if self.reports_units else {}
        plan_crews(self.matches, self.crews, self._is_planned, answers)
        tick = self.play_turn(self._grids, self._fill_grids(has_begun))
        for match in np.flatnonzero(~has_begun).tolist():
            if self.in_opening(match):
                self.play_opening_turn(match, [self._opening_action(match, side, answers) for side in range(2)])
        ask_crews(self.matches, self.crews, self._has_crew)

        rewards = np.concatenate([tick.rewards, self._lichen_shares(tick.terminated)], axis=1)
        units = self._with_cells(tick.units, cells) if self.reports_units and tick.units is not None else None
        return tick._replace(rewards=rewards, units=units)

    def _fill_grids(self, has_begun: np.ndarray) -> np.ndarray:
        """Returns [M, 2] which sides play by them."""
        uses_grid = np.zeros(self.n_seats, bool)
        for name in dict.fromkeys(self._grid_bots.values()):
            seats = [seat for seat, bot in self._grid_bots.items() if bot == name and has_begun[seat // 2]]
            if seats:
                self._grids[seats] = self.grid_actions(name, np.array(seats))
                uses_grid[seats] = True
        return uses_grid.reshape(-1, 2)

    def _opening_action(self, match: int, side: int, answers: np.ndarray) -> Dictionary:
        seat = 2 * match + side
        if seat in self._grid_bots:
            return opening.opening_action(self.matches[match], side, self.rngs[match])
        return messages.opening_action(self.matches[match], self.crews[seat], answers[seat, 0])

    def own_action(self, match: int, side: int) -> Dictionary:
        return messages.planned_action(self.matches[match], self.crews[2 * match + side])

    def give_own_orders(self) -> None:
        give_crews_orders(self.matches, self.crews, self._is_planned)

    def _lichen_shares(self, is_over: np.ndarray) -> np.ndarray:
        """[S, 1] paid at the end: the lead as a share of all lichen, or 1 for outlasting the enemy's factories."""
        shares = np.zeros((self.n_matches, 2))
        for match in is_over.nonzero()[0].tolist():
            first, second = (score(self.matches[match], side) for side in range(2))
            share = (first - second) / (first + second + 2 * _EVEN_LICHEN)
            shares[match, 0] = share if min(first, second) >= 0 else np.sign(first - second)
            shares[match, 1] = -shares[match, 0]
        return shares.reshape(-1, 1)

    def _cells_of_askers(self) -> dict[tuple[int, int], int]:
        """By seat and unit id. A factory's id is its index."""
        cells = {}
        for seat in np.flatnonzero(self.to_move()).tolist():
            crew = self.crews[seat]
            questions = crew["questions"][: crew["n_questions"]]
            for cell, (asker, who) in enumerate(zip(questions["asker"], questions["who"].tolist(), strict=True)):
                if asker == ROBOT_ASKS:
                    cells[seat, int(crew["workers"]["id"][who])] = cell
                elif asker == FACTORY_ASKS:
                    cells[seat, who] = cell
        return cells

    def _with_cells(self, units: Units, cells: dict[tuple[int, int], int]) -> Units:
        """A unit has a cell only in the turn in which it decides. The ledger credits the turns between to that."""
        keys = zip(units.seats.tolist(), units.ids.tolist(), strict=True)
        return units._replace(cells=np.array([cells.get(key, NONE) for key in keys], np.int64))
