"""Whom a user may name to be played, recorded or cloned, and another one on each map."""

import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sb3_ext.core.arena_link import ArenaLink, LoadAgent
from sb3_ext.core.players import (
    FunctionPlayer,
    SavedModel,
    actions_of,
    as_player,
    check_names_file,
    import_player,
    name_of,
    names_function,
)
from sb3_ext.core.unit_lists import Choices
from sb3_ext.util.errors import InputError, warn

if TYPE_CHECKING:
    from sb3_ext.games.game import Game

DEFAULT = "default"  # in place of a map's name: every other map


def by_map(players: Any) -> dict[str, Any]:
    """From one player, or from maps' names with their players."""
    return dict(players) if isinstance(players, Mapping) else {DEFAULT: players}


def _short_name(map_name: str) -> str:
    """A map may be named by its file or without it."""
    return re.sub(r"\.(xml|txt|json|db)$", "", Path(map_name).name)


def map_in(game: "Game", match: int) -> str:
    """Empty for a game without maps."""
    return game.map_of(match) or ""


def maps_of(game: "Game") -> list[str]:
    """All that its matches may be on."""
    map_set = game.map_set
    return list(map_set.played) if map_set is not None and map_set.is_mixed else [map_in(game, 0)]


def check_maps(players: Any, maps: Collection[str]) -> None:
    """That each of these maps has a player."""
    named = {_short_name(name) for name in by_map(players)}
    played = {_short_name(name) for name in maps}
    if unused := sorted(named - played - {DEFAULT}):
        warn(f"The player for {', '.join(unused)} has no effect, since the maps are: {', '.join(sorted(played))}.")
    if DEFAULT not in named and (left := sorted(played - named)):
        raise InputError(f"No player is named for the map {left[0]!r}. Name one for it, or as the {DEFAULT}.")


def load_player(player: Any, game: "Game", load_agent: LoadAgent, name: str | None = None) -> Any:
    """A name, for one that the game plays itself, or else a callable over a batch of observations and memories.

    :param name: for messages, where it is not the player's own
    """
    name = name or name_of(player)
    if isinstance(player, str) and game.has_bot(player):
        return player
    if names_function(player):
        player = import_player(player)
    player = as_player(player)
    if player is None:
        raise InputError(f"{name} is no function, class or model, so it cannot play.")
    if isinstance(player, SavedModel):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{player.name}.zip")
            path.write_bytes(player.checkpoint)
            return load_agent(str(path), game)
    if callable(player):
        return FunctionPlayer(player, game.action_space, name)
    check_names_file("player", player, game.bot_names)
    return load_agent(player, game)


class Players:
    """:param players: one, or one for each map"""

    def __init__(self, players: Any, game: "Game", load_agent: LoadAgent) -> None:
        self._game = game
        self._names = {_short_name(name): player for name, player in by_map(players).items()}
        self.loaded = {player: load_player(player, game, load_agent) for player in self._names.values()}

    def at(self, match: int) -> Any:
        """The key in `loaded` of whoever plays the map that this match is on."""
        name = _short_name(map_in(self._game, match))
        return self._names[name if name in self._names else DEFAULT]


class Adviser:
    """What a live teacher would do in the learner's seats."""

    def __init__(self, players: Any, arena: ArenaLink) -> None:
        self.players = players
        self._arena = arena
        self._game = arena.game
        self._is_one_bot = isinstance(players, str) and self._game.can_advise(players)
        self._memories: dict[int, Any] = {}  # by row
        if self._is_one_bot:
            arena.check_teacher(players)
            return
        self._players = Players(players, self._game, arena.load_agent)
        self._n_rows = len(arena.seats)
        check_maps(players, maps_of(self._game))
        for player in self._players.loaded.values():
            if isinstance(player, str) and not self._game.can_advise(player):
                raise InputError(
                    f"{player} is a program, which cannot advise in another's game. Record it with `sb3-ext record`, "
                    "and clone the recording."
                )

    def forget(self, rows: Sequence[int]) -> None:
        """Their games have ended."""
        for row in rows:
            self._memories.pop(row, None)

    def _ask(self, player: Any, rows: np.ndarray) -> np.ndarray:
        game = self._game
        seats = self._arena.seats[rows]
        if isinstance(player, str):
            return game.bot_actions(player, seats)
        memories = [self._memories.get(row) for row in rows.tolist()]
        view = getattr(player, "view", None)
        if view is not None and self._arena.can_list(view):
            units = game.acting_units(seats, view)
            options, memories = player.choose(units, memories)
            choices = Choices(units.rows, units.cells, options)
            actions = choices.spread(len(rows), game.action_space.shape or (), game.step_dtype)
        else:
            actions, memories = actions_of(player, game, seats, memories)
        self._memories.update(zip(rows.tolist(), memories, strict=True))
        return actions

    def actions(self, deciding: np.ndarray) -> np.ndarray:
        """[rows, *action_space.shape], of which only these rows count."""
        if self._is_one_bot:
            return self._arena.bot_actions(self.players)
        game = self._game
        shape = game.action_space.shape or ()
        actions = np.zeros((self._n_rows, *shape), game.step_dtype)
        matches = game.seat_table.match_of[self._arena.seats[deciding]]
        keys = [self._players.at(match) for match in matches.tolist()]
        for key, player in self._players.loaded.items():
            if len(rows := deciding[[each == key for each in keys]]):
                actions[rows] = np.reshape(self._ask(player, rows), (len(rows), *shape))
        return actions
