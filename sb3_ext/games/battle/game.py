"""MAgent2's Battle as a `Game`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_ext.core.naming import Action, Decider
from sb3_ext.core.spaces import mask_space
from sb3_ext.games.battle import drawing, maps, naming, observation
from sb3_ext.games.battle.actions import MIRRORED, N_ACTIONS, N_MOVES, STAY, STEPS
from sb3_ext.games.battle.bots import team_actions
from sb3_ext.games.battle.engine import Engine
from sb3_ext.games.battle.observation import ALLY_HEALTH, LIMITS, N_GLOBALS, RADIUS, VIEW
from sb3_ext.games.battle.random_maps import draw_walls, load_or_plan
from sb3_ext.games.battle.symmetries import SYMMETRIES
from sb3_ext.games.game import Box, Game, Tick
from sb3_ext.games.map_set import MapSet
from sb3_ext.games.standing import winner_by
from sb3_ext.util.errors import InputError, as_count, as_number

MAX_TEAM_SIZE = 500
_LAST_TURNS = 3  # in which a blow counts towards a kill


class BattleGame(Game):
    """:param map: a bundled layout's name, a file's path, "random10x14", or several; by default an open field
    :param team_share: how much of each reward is the team's mean, and not the agent's own
    """

    reward_names = ("magent", "damage", "win")
    default_reward_weights = MappingProxyType({"magent": 1})
    bot_names = ("random", "scripted")
    turns_alternate = False
    takes_several_maps = True
    map_set: MapSet[maps.Map]
    render_fps = 5
    symmetries = SYMMETRIES

    def __init__(
        self,
        n_matches: int,
        map: str | Path | Sequence[str] | Mapping[str, float] | None = None,
        map_size: int | None = None,
        team_size: int = 6,
        team_share: float = 0.0,
        max_steps: int = 200,
    ) -> None:
        super().__init__(n_matches)
        if map is not None and map_size is not None:
            raise InputError("A map has its own size: set map or map_size, not both.")
        self.team_size = size = as_count("team_size", team_size, 1, MAX_TEAM_SIZE)
        map_size = 12 if map_size is None else map_size
        if map is None:
            self.map_set = MapSet(map_size, n_matches, partial(maps.open_field, team_size=size))
        else:
            self.map_set = MapSet(map, n_matches, partial(load_or_plan, team_size=size))
        self.map = self.map_set.first
        self.map_name = None if self.map_set.has_choice else self.map.name
        self.team_share = as_number("team_share", team_share, 0, 1)
        self.max_steps = as_count("max_steps", max_steps, 1, 10**6)
        self.action_space = spaces.Discrete(N_ACTIONS)
        self.observation_space = spaces.Dict(
            obs=spaces.Box(0, np.broadcast_to(LIMITS, VIEW), dtype=np.uint8),
            globals=spaces.Box(-1, 1, (N_GLOBALS,)),
            mask=mask_space(self.action_space),
        )
        agents = (n_matches, 2, size)
        self.is_alive = np.zeros(agents, bool)
        self.places = np.zeros((*agents, 2), np.int64)
        self.views = np.zeros((*agents, *VIEW), np.uint8)
        self.turns = np.zeros(n_matches, np.int64)
        self.fields = [self.map] * n_matches  # each match's own, with any walls that were drawn for it
        self.engines = [self._new_engine(match) for match in range(n_matches)]
        self._shapes = np.tile(self.map.walls.shape, (n_matches, 1))  # [M, 2] of each match's map
        self._actions = np.full(agents, STAY)
        self._targets = np.full((_LAST_TURNS, *agents), -1)  # whom each agent struck at, by turn
        self._killers = np.zeros((n_matches, 2), np.int64)

    def _new_engine(self, match: int) -> Engine:
        shape = self.fields[match].walls.shape
        return Engine(shape, self.is_alive[match], self.places[match], self.views[match])

    @property
    def health(self) -> np.ndarray:
        """[M, 2, T] in tenths of a hit point. The engine lets an agent live at exactly zero; it shows as 1."""
        return np.maximum(self.views[..., RADIUS, RADIUS, ALLY_HEALTH].astype(np.int64), self.is_alive)

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        rng = self.rngs[match]
        before = self.fields[match]
        field = self.map_set.begin(match, rng)
        if field.is_random:
            field = draw_walls(field, self.team_size, rng)
        self.fields[match] = field
        if field.walls.shape != before.walls.shape:
            self.engines[match] = self._new_engine(match)
            self._shapes[match] = field.walls.shape
        left = rng.choice(field.spawns, self.team_size, replace=False)
        right = np.column_stack([left[:, 0], field.walls.shape[1] - 1 - left[:, 1]])
        self.engines[match].reset(field.walls, np.array([left, right]), int(rng.integers(1, 2**31 - 1)))
        self.turns[match] = 0
        self._actions[match] = STAY
        self._targets[:, match] = -1
        self._killers[match] = 0

    def alive(self) -> np.ndarray:
        return self.is_alive.flatten()

    to_move = alive

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        return observation.observe(self.is_alive, self.places, self.views, self._shapes, seats)

    def _struck_at(self, actions: np.ndarray) -> np.ndarray:
        """[M, 2, T] the enemy that each agent's action strikes at, or -1."""
        aims = (self.places + STEPS[actions]) @ (maps.MAX_SIZE, 1)
        enemies = np.where(self.is_alive, self.places @ (maps.MAX_SIZE, 1), -(maps.MAX_SIZE**2))[:, ::-1]
        strikes = (aims[..., None] == enemies[:, :, None]) & ((actions >= N_MOVES) & self.is_alive)[..., None]
        return np.where(strikes.any(axis=3), strikes.argmax(axis=3), -1)

    def step(self, actions: np.ndarray) -> Tick:
        actions = np.where(self.is_alive, actions.reshape(self.is_alive.shape), STAY).astype(np.int64)
        self.check_actions(actions)
        actions[:, 1] = MIRRORED[actions[:, 1]]
        self._actions = actions
        before = self.health
        self._targets = np.concatenate([self._struck_at(actions)[None], self._targets[:-1]])
        # The engine moves its groups in the order of their orders, so a coin decides that.
        steps = zip(self.engines, actions, self.rngs, strict=True)
        own = np.array([engine.step(orders, int(rng.random() < 0.5)) for engine, orders, rng in steps])
        self.turns += 1
        for match, side, victim in np.argwhere((before > 0) & ~self.is_alive):
            self._killers[match, 1 - side] += (self._targets[:, match, 1 - side] == victim).any(axis=0).sum()

        stands: Any = self.is_alive.any(axis=2)
        damage = (self._targets[0] >= 0) - np.maximum(before - self.health, 0) / 20
        wins = np.broadcast_to((stands.astype(int) - stands[:, ::-1])[..., None], own.shape)
        rewards = np.stack([own, damage, wins], axis=-1)
        rewards += self.team_share * (rewards.mean(axis=2, keepdims=True) - rewards)
        terminated = ~stands.all(axis=1)
        return Tick(rewards.reshape(self.n_seats, -1), terminated, ~terminated & (self.turns >= self.max_steps))

    def winner(self, match: int) -> int | None:
        return winner_by(self.is_alive[match].any(axis=1))

    def stats(self, match: int, side: int) -> dict[str, float]:
        living = self.is_alive[match].sum(axis=1).tolist()
        turns = int(self.turns[match])
        kills = {"kills": self.team_size - living[1 - side], "killers": int(self._killers[match, side])}
        return {"survivors": living[side], **kills, "turns": turns}

    def render(self, match: int) -> np.ndarray:
        blows = STEPS[self._actions[match]] * (self._actions[match] >= N_MOVES)[..., None]
        walls = self.fields[match].walls
        return drawing.draw(walls, self.places[match], self.health[match], blows, int(self.turns[match]))

    def unit_boxes(self, match: int, side: int) -> dict[str, Box]:
        size = drawing.tile_pixels(self.fields[match].walls)
        corners = (size * self.places[match, side]).tolist()
        living = np.flatnonzero(self.is_alive[match, side]).tolist()
        return {naming.name_agent(member): (corners[member][1], corners[member][0], size, size) for member in living}

    def name_unit(self, decider: Decider) -> str | None:
        return None if decider.seat is None else naming.name_agent(self.seat_table.member_of[decider.seat])

    def name_action(self, decider: Decider, action: Action) -> str:
        side = 0 if decider.seat is None else self.seat_table.side_of[decider.seat]
        return naming.name_action(action[0] or 0, side)

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        if name == "random":
            return super().bot_actions(name, seats)
        actions = np.full(self.is_alive.shape, STAY)
        health = self.health
        for team in np.unique(seats // self.team_size).tolist():
            match, side = divmod(team, 2)
            noise = self.rngs[match].random((self.team_size, N_ACTIONS))
            walls = self.fields[match].walls
            actions[match, side] = team_actions(walls, self.places[match], health[match], side, noise)
        actions[:, 1] = MIRRORED[actions[:, 1]]
        return actions.ravel()[seats]
