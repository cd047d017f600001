"""The hex battle as a `Game`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Self

import numpy as np
from gymnasium import spaces

from sb3_ext.core.hexes import N_ACTIONS, N_VALUES, RECORDS_VIEW
from sb3_ext.core.naming import Action, Decider
from sb3_ext.core.spaces import mask_space
from sb3_ext.core.unit_lists import ActingUnits, View
from sb3_ext.games.game import Box, Game, Tick
from sb3_ext.games.hexbattle import batch, drawing, naming, observation, opening, pointer, text
from sb3_ext.games.hexbattle.maps import Map, load_map
from sb3_ext.games.hexbattle.state import BATTLE, CREATURES, NOBODY, Battle
from sb3_ext.games.hexbattle.symmetries import SYMMETRIES
from sb3_ext.games.map_set import MapSet
from sb3_ext.games.standing import winner_by
from sb3_ext.util.errors import as_count, as_number, check_flag

_ILLEGAL_REWARD = -100


def _lead(values: np.ndarray) -> np.ndarray:
    """From -1 to 1, for each side [M, 2]."""
    return (values - values[:, ::-1]) / np.maximum(values.sum(axis=1, keepdims=True), 1)


class HexBattleGame(Game):
    """A tick is one action, with all the moves of a bot that follow it. The last six settings are vcmi-gym's.

    :param map: a bundled map's name, a file's path, or several. Each battle draws two of its armies.
    :param max_steps: a side's actions until the battle is cut short, as a draw
    """

    reward_names = ("vcmi", "value", "damage", "win", "lead")
    default_reward_weights = MappingProxyType({"vcmi": 1})
    bot_names = batch.BOT_NAMES
    skips_finished = True
    takes_several_maps = True
    map_set: MapSet[Map]
    turns_alternate = False  # the stacks move in the order of their speed
    render_fps = 3
    symmetries = SYMMETRIES
    controls = pointer.CONTROLS
    position_names = ("battles", "_movers")
    _pays_at_once = False

    def __init__(
        self,
        n_matches: int,
        map: str | Path | Sequence[str] | Mapping[str, float] = "train",
        obstacles: bool = True,
        max_steps: int = batch.MAX_STEPS,
        step_reward_mult: float = 1,
        step_reward_fixed: float = 0,
        reward_dmg_factor: float = 5,
        term_reward_mult: float = 1,
        reward_clip_tanh_army_frac: float = 1,
        reward_army_value_ref: float = 1000,
    ) -> None:
        super().__init__(n_matches)
        self.map_set = MapSet(map, n_matches, load_map)
        self.map_name = None if self.map_set.has_choice else self.map_set.first.name
        self.armies = self.map_set.first.armies
        self.obstacles = check_flag("obstacles", obstacles)
        self.max_steps = as_count("max_steps", max_steps, 1, 10**6)
        self.step_reward_mult = as_number("step_reward_mult", step_reward_mult)
        self.step_reward_fixed = as_number("step_reward_fixed", step_reward_fixed)
        self.reward_dmg_factor = as_number("reward_dmg_factor", reward_dmg_factor)
        self.term_reward_mult = as_number("term_reward_mult", term_reward_mult)
        self.reward_clip_tanh_army_frac = as_number("reward_clip_tanh_army_frac", reward_clip_tanh_army_frac, 0)
        self.reward_army_value_ref = as_number("reward_army_value_ref", reward_army_value_ref, 0)
        self.action_space = spaces.Discrete(N_ACTIONS)
        self.observation_space = spaces.Dict(obs=spaces.Box(-1, 1, (N_VALUES,)), mask=mask_space(self.action_space))
        self.battles = np.zeros(n_matches, BATTLE)
        self._bots = np.full((n_matches, 2), NOBODY)
        self._movers = np.full(n_matches, NOBODY)
        self._paid = np.zeros((3, n_matches, 2))  # how much of "value", "damage" and "lead" each seat has been paid for

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        armies = self.map_set.begin(match, self.rngs[match]).armies
        first, other, seed = self.rngs[match].integers(2**63, size=3).tolist()
        n_armies = len(armies)
        second = first + 1 + other % (n_armies - 1)  # never the same army
        pair = armies[[first % n_armies, second % n_armies]]
        opening.start(self.battles, match, CREATURES, pair, seed, self.obstacles)
        self._bots[match] = [NOBODY if name is None else self.bot_names.index(name) for name in bots]
        self._movers[match] = batch.let_bots_play(self.battles, match, self._bots[match], self.max_steps)
        self._paid[:, match] = 0

    def to_move(self) -> np.ndarray:
        return (self._movers[:, None] == np.arange(2)).ravel()

    def alive(self) -> np.ndarray:
        # Both sides get one observation, so the last of a battle cut short is worth what it is to the side to move.
        sides = self.battles["stacks"]["side"][np.arange(self.n_matches), self.battles["active"]]
        return ((self._movers != NOBODY)[:, None] | (sides[:, None] == np.arange(2))).ravel()

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        return observation.observe(self.battles, seats)

    def can_list(self, view: View) -> bool:
        return view == RECORDS_VIEW

    def acting_units(self, seats: np.ndarray, view: View) -> ActingUnits:
        return observation.acting_units(self.battles, seats)

    def observe_later(self, seats: np.ndarray) -> Callable[[], dict[str, np.ndarray]]:
        copies = self.battles.take(seats // 2)
        return partial(observation.observe, copies, 2 * np.arange(len(seats)) + seats % 2)

    def copy_at(self, positions: dict[str, np.ndarray], rng: np.random.Generator) -> Self:
        """A copy pays both sides for each move at once, since a search credits a reward to the move that caused it."""
        twin = super().copy_at(positions, rng)
        twin.battles["chance"] = rng.integers(2**63, size=twin.n_matches)
        twin._bots = np.full((twin.n_matches, 2), NOBODY)
        twin._paid = twin._totals()
        twin._pays_at_once = True
        return twin

    def _totals(self) -> np.ndarray:
        """[3, M, 2] each seat's "value", "damage" and "lead" since the start."""
        battles = self.battles
        losses = np.array([battles["value_lost"], battles["damage_taken"]])
        left = battles["first_value"] - battles["value_lost"]
        return np.array([*(losses[..., ::-1] - losses), _lead(left) - _lead(battles["first_value"])])

    def _vcmi_reward(
        self, value: np.ndarray, damage: np.ndarray, last_lead: np.ndarray, army: np.ndarray
    ) -> np.ndarray:
        reward = self.step_reward_mult * (value + self.reward_dmg_factor * damage) + self.step_reward_fixed
        reward += self.term_reward_mult * last_lead
        if self.reward_clip_tanh_army_frac:
            reward = self.reward_clip_tanh_army_frac * army * np.tanh(reward / (self.reward_clip_tanh_army_frac * army))
        return reward * self.reward_army_value_ref / army if self.reward_army_value_ref else reward

    def step(self, actions: np.ndarray) -> Tick:
        """A side is paid when it is next to move, or at the end, for all that has happened since its last action."""
        actions = np.where(self.to_move(), actions, 0).astype(np.int64).reshape(-1, 2)
        self.check_actions(actions)
        illegal = batch.step_all(self.battles, actions, self._bots, self.max_steps, self._movers)
        battles = self.battles
        has_ended = self._movers == NOBODY
        is_paid = (self.to_move().reshape(-1, 2) & (battles["n_actions"] > 0)) | has_ended[:, None]
        is_paid |= self._pays_at_once
        left = battles["first_value"] - battles["value_lost"]
        army = battles["first_value"].mean(axis=1, keepdims=True)
        value, damage, lead = gains = (self._totals() - self._paid) * is_paid
        self._paid += gains
        terminated = battles["active"] == NOBODY
        vcmi = self._vcmi_reward(value, damage, (left - left[:, ::-1]) * has_ended[:, None], army) * is_paid
        wins = np.sign(left - left[:, ::-1]) * terminated[:, None]
        rewards = np.stack([np.where(illegal, _ILLEGAL_REWARD, vcmi), value / army, damage, wins, lead], axis=-1)
        return Tick(rewards.reshape(self.n_seats, -1), terminated, has_ended & ~terminated)

    def winner(self, match: int) -> int | None:
        stands = self.battles["value_lost"][match] < self.battles["first_value"][match]
        return winner_by(stands)

    def stats(self, match: int, side: int) -> dict[str, float]:
        lost = self.battles["value_lost"][match].tolist()
        rounds = int(self.battles["round"][match])
        return {"net_value": lost[1 - side] - lost[side], "rounds": rounds}

    def render(self, match: int) -> np.ndarray:
        return drawing.draw(self.battles[match])

    def unit_boxes(self, match: int, side: int) -> dict[str, Box]:
        return drawing.unit_boxes(self.battles[match], side)

    def position_text(self, seat: int) -> str:
        return text.battle_text(self.battles[seat // 2], seat % 2)

    def _battle_of(self, decider: Decider) -> Battle | None:
        return self.battles[decider.seat // 2] if decider.seat is not None and decider.is_current else None

    def name_unit(self, decider: Decider) -> str | None:
        battle = self._battle_of(decider)
        return None if battle is None else naming.name_stack(battle, battle["active"])

    def name_action(self, decider: Decider, action: Action) -> str:
        return naming.name_action(self._battle_of(decider), action[0] or 0)

    def action_for(self, match: int, gesture: str | tuple[int, int]) -> int | None:
        return pointer.action_for(self.battles[match], gesture)

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        actions = np.zeros(len(seats), np.int64)
        moves = self.to_move()[seats]
        actions[moves] = batch.advise(self.battles, seats[moves] // 2, self.bot_names.index(name))
        return actions
