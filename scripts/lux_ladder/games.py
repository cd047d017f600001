"""Games between two contestants, each on the official map of its seed."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from stable_baselines3.common.utils import set_random_seed

from sb3_ext.core.unit_lists import Choices, Window
from sb3_ext.envs.arena import Arena
from sb3_ext.games.lux import LuxGame, observation, windows
from sb3_ext.games.lux.actions import NVEC
from sb3_ext.games.lux.base import BaseLuxGame
from sb3_ext.games.lux.maps import Map
from sb3_ext.policies.agent import Agent
from sb3_ext.registry import load_agent
from sb3_ext.util.errors import InputError
from sb3_ext.util.files import atomic_write
from scripts.lux_ladder.contestants import Contestant
from scripts.lux_ladder.economy import Economies
from tests.games.lux.oracle import official_env

_OFFICIAL_SETTINGS = {"map_size": 48, "min_factories": 2, "max_factories": 5, "endless_idle_water": False}
# A slow machine must not make a bot forfeit. The reserve stays official, since bots plan by what they are told of it.
_TURN_SECONDS = 600
_MAX_TABLES = 25
_STAND_IN = "planner"  # a bot that plays by grid after the scripted opening, as a `LuxGame` checkpoint does


def official_map(seed: int) -> tuple[Map, int]:
    """The map of the official engine's game with this seed, and each side's number of factories."""
    board = official_env().reset(seed=seed)[0]["player_0"]["board"]
    return Map(board["rubble"], board["ice"], board["ore"]), int(board["factories_per_team"])


class _LadderGame(BaseLuxGame):
    """Goes before a Lux game among a class's bases."""

    seeds: Sequence[int]  # of each match
    grid_agent: Agent | None = None  # plays in the place of the bot that plays by grid
    grid_memories: list[Any]  # of each seat

    def new_map(self, match: int) -> tuple[Map, int]:
        self.rngs[match] = np.random.default_rng(self.seeds[match])
        return official_map(self.seeds[match])

    def grid_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        agent = self.grid_agent
        if agent is None or name != _STAND_IN:
            return super().grid_actions(name, seats)
        memories = [self.grid_memories[seat] for seat in seats]
        if isinstance(agent.view, Window):
            units = windows.acting_units(self.matches, seats, agent.view)
            options, memories = agent.choose(units, memories)
            shape = (self.map_size, self.map_size, len(NVEC))
            grids = Choices(units.rows, units.cells, options).spread(len(seats), shape, np.dtype(np.uint8))
        else:
            grids, memories = agent(observation.observe(self.matches, seats), memories)
        for seat, memory in zip(seats, memories, strict=True):
            self.grid_memories[seat] = memory
        return grids.astype(np.uint8, copy=False)


def _act(arena: Arena, agent: Agent, memories: list[Any]) -> tuple[np.ndarray | Choices, list[Any]]:
    if agent.view is None or not arena.can_list(agent.view):
        return agent(arena.observe(), memories)
    units = arena.acting_units(agent.view)
    options, memories = agent.choose(units, memories)
    return Choices(units.rows, units.cells, options), memories


@dataclass(frozen=True)
class Pairing:
    """The player has side 0 on even seeds, and side 1 on odd ones."""

    player: Contestant
    opponent: Contestant
    max_turns: int = 1000
    deterministic: bool = False  # checkpoints take their best actions
    replays: Path | None = None  # a folder

    def __post_init__(self) -> None:
        if self.player.kind == "program":
            raise InputError(f"{self.player.name} is a competition bot, which can only be an opponent.")

    @property
    def key(self) -> dict[str, Any]:
        """What all its results have in common."""
        return {
            "player": self.player.label,
            "opponent": self.opponent.label,
            "max_turns": self.max_turns,
            "deterministic": self.deterministic,
        }

    @property
    def _player_hosts(self) -> bool:
        """The host has the arena's rows, and the matches are of its game."""
        return self.player.game_class is not LuxGame or self.opponent.game_class is LuxGame

    def play(self, seeds: Sequence[int]) -> Iterator[dict[str, Any]]:
        """Each game's result, as soon as it ends."""
        # A program is a process, and a replay can take hundreds of megabytes.
        n_tables = 1 if self.opponent.kind == "program" or self.replays else _MAX_TABLES
        waiting = list(seeds)
        while waiting:
            side = waiting[0] % 2
            batch = [seed for seed in waiting if seed % 2 == side][:n_tables]
            waiting = [seed for seed in waiting if seed not in batch]
            yield from self._play_batch(batch, side)

    def _arena(self, host: Contestant, guest: Contestant, seeds: Sequence[int], hosts_side: int) -> Arena:
        needs_stand_in = guest.kind == "checkpoint" and guest.game_class is not host.game_class
        settings: dict[str, Any] = host.settings | _OFFICIAL_SETTINGS
        settings["max_episode_length"] = self.max_turns
        settings["record_replays"] = self.replays is not None
        settings["bot_turn_seconds"] = _TURN_SECONDS
        arena = Arena(
            type("LadderGame", (_LadderGame, host.game_class), {}),
            len(seeds),
            lambda path, game, _: load_agent(path, game, self.deterministic),
            opponents=_STAND_IN if needs_stand_in else guest.name,
            side=hosts_side,
            max_forfeits=None,
            **settings,
        )
        game = cast(_LadderGame, arena.game)
        game.seeds = seeds
        if needs_stand_in:
            game.grid_agent = load_agent(guest.name, LuxGame(1), self.deterministic)
            game.grid_memories = [None] * game.n_seats
        return arena

    def _play_batch(self, seeds: Sequence[int], side: int) -> Iterator[dict[str, Any]]:
        if self._player_hosts:
            host = self.player
            arena = self._arena(host, self.opponent, seeds, side)
        else:
            host = self.opponent
            arena = self._arena(host, self.player, seeds, 1 - side)
        game = cast(_LadderGame, arena.game)
        agent = load_agent(host.name, game, self.deterministic) if host.kind == "checkpoint" else None
        memories: list[Any] = [None] * len(seeds)
        economies = Economies(game.matches)
        playing = set(range(len(seeds)))
        set_random_seed(seeds[0])
        with closing(game):
            arena.reset()
            while playing:
                if agent is None:
                    step = arena.step(arena.bot_actions(host.name))
                else:
                    actions, memories = _act(arena, agent, memories)
                    step = arena.step(actions)
                economies.watch()
                for match in sorted(playing.intersection(np.flatnonzero(step.dones).tolist())):
                    playing.remove(match)
                    self._keep_replay(game, match, side)
                    yield self._result(game, match, side, economies.finish(match))
                if playing and step.dones.any():
                    arena.restart(step, defers=True)  # a finished match cannot be stepped; its next game is ignored

    def _result(self, game: _LadderGame, match: int, side: int, sides: list[dict[str, Any]]) -> dict[str, Any]:
        forfeit = game.forfeit_in(match)
        outcomes = {side: "win", 1 - side: "loss", None: "draw"}
        return {
            **self.key,
            "seed": game.seeds[match],
            "side": side,
            "outcome": outcomes[game.winner(match)] if forfeit is None else "forfeit",
            "forfeit": forfeit,
            "own": sides[side],
            "enemy": sides[1 - side],
        }

    def _keep_replay(self, game: _LadderGame, match: int, side: int) -> None:
        if self.replays is None:
            return
        replay = game.replay(match)
        seed = game.seeds[match]
        players = {f"player_{side}": self.player.label, f"player_{1 - side}": self.opponent.label}
        replay["metadata"] = {"seed": seed, "players": players}
        names = (re.sub(r"\W+", "_", each.label)[-60:].strip("_") for each in (self.player, self.opponent))
        with atomic_write(self.replays / f"{'-'.join(names)}-{seed}.json") as file:
            file.write(json.dumps(replay).encode())
