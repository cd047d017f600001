"""Asking a bot or an agent for the actions of some seats."""

from typing import Any, cast

import numpy as np

from sb3_ext.core.players import actions_of
from sb3_ext.core.unit_lists import Choices, View, lists_view
from sb3_ext.envs.action_sheet import ActionSheet
from sb3_ext.envs.opponents import ListReader, Opponent
from sb3_ext.games.game import Game


class SeatPlay:
    """A game's actions for the next tick, and what the agent in each seat remembers."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.sheet = ActionSheet(game)
        self._memories: list[Any] = [None] * game.n_seats

    def can_list(self, view: View) -> bool:
        return lists_view(self.game, view)

    def forget(self, seats: slice) -> None:
        self._memories[seats] = [None] * (seats.stop - seats.start)

    def ask(self, player: Opponent | str, seats: np.ndarray, source: str) -> None:
        """Write its actions on the sheet. A string is one of the game's bots.

        :param source: whose actions they are, for messages
        """
        if isinstance(player, str):
            self.sheet.write(seats, self.game.bot_actions(player, seats), source)
            return
        memories = [self._memories[seat] for seat in seats]
        view = getattr(player, "view", None)
        if isinstance(view, View) and self.can_list(view):
            units = self.game.acting_units(seats, view)
            options, memories = cast(ListReader, player).choose(units, memories)
            self.sheet.write_choices(seats, Choices(units.rows, units.cells, options))
        else:
            actions, memories = actions_of(player, self.game, seats, memories)
            self.sheet.write(seats, actions, source)
        for seat, memory in zip(seats, memories, strict=True):
            self._memories[seat] = memory
