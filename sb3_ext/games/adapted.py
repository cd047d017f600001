"""What the adapters of other libraries' games share: teams by the players' names, and bots of the user's."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from sb3_ext.core.players import actions_of
from sb3_ext.games.game import Game
from sb3_ext.games.standing import ranks_by
from sb3_ext.util.errors import InputError, as_mapping

COOPERATIVE = "cooperative"
#: From a player as a user names it, its game and its name, to a bot's name or a player of a batch of seats.
LoadPlayer = Callable[[Any, Game, str], Any]


def parse_teams(teams: Any, players: Sequence[Hashable]) -> list[list[Any]]:
    """The players of each side. By default each plays for itself."""
    if teams is None:
        return [[player] for player in players]
    if teams == COOPERATIVE:
        return [list(players)]
    is_table = isinstance(teams, list | tuple) and all(isinstance(team, list | tuple) and team for team in teams)
    if not is_table or sorted(repr(each) for team in teams for each in team) != sorted(map(repr, players)):
        raise InputError(
            f"teams takes {COOPERATIVE!r}, or lists that hold each of {list(players)} once; got {teams!r}."
        )
    return [list(team) for team in teams]


class AdaptedGame(Game):
    """One reward, and one object of the library's for each match. Sides rank by their members' mean total reward."""

    reward_names = ("reward",)
    default_reward_weights = MappingProxyType({"reward": 1})

    def __init__(self, n_matches: int, players: Sequence[Hashable], teams: Any) -> None:
        super().__init__(n_matches)
        sides = parse_teams(teams, players)
        self.team_sizes = tuple(map(len, sides))
        #: The library's name for the player in each seat of a match.
        self.players = [player for side in sides for player in side]
        self.totals = np.zeros((n_matches, len(players)))
        self._bots: dict[str, Any] = {}
        self._bots_memories: list[dict[tuple[str, int], Any]] = [{} for _ in range(n_matches)]

    def add_bots(self, bots: Mapping[str, Any] | None, load_player: LoadPlayer) -> None:
        """Once the spaces are set."""
        for name, player in as_mapping("bots", bots).items():
            if not isinstance(name, str) or name in ("self", "pool", "random"):
                raise InputError(f"A bot cannot be named {name!r}. Give it another name.")
            self._bots[name] = load_player(player, self, name)
        self.bot_names = (*self.bot_names, *self._bots)

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        self.totals[match] = 0
        self._bots_memories[match].clear()

    def places_of(self, seats: np.ndarray) -> list[tuple[int, int]]:
        """Each seat's match, and its number within that."""
        return [divmod(seat, len(self.players)) for seat in seats.tolist()]

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        if name not in self._bots:
            return super().bot_actions(name, seats)
        if isinstance(self._bots[name], str):  # another name for one of the game's own
            return self.bot_actions(self._bots[name], seats)
        places = self.places_of(seats)
        memories = [self._bots_memories[match].get((name, place)) for match, place in places]
        actions, memories = actions_of(self._bots[name], self, seats, memories)
        for (match, place), memory in zip(places, memories, strict=True):
            self._bots_memories[match][name, place] = memory
        return actions

    def ranks(self, match: int) -> Sequence[int]:
        seats = self.seat_table
        sums = np.bincount(seats.side_of[: seats.seats_per_match], self.totals[match])
        return ranks_by(np.round(sums / seats.team_sizes, 9))  # rounding must not break a tie
