"""A forward model that speaks the official engine's dictionaries."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from sb3_ext.games.lux import official
from sb3_ext.games.lux.drawing import draw
from sb3_ext.games.lux.early_game import first_turn
from sb3_ext.games.lux.official import PLAYERS
from sb3_ext.games.lux.official_actions import play_early_turn, read_orders
from sb3_ext.games.lux.rules import is_over, play_turn, score
from sb3_ext.games.lux.state import MATCH
from sb3_ext.util.errors import InputError, check_keys


@njit(cache=True)
def _play_turn(matches: np.ndarray) -> bool:
    """Takes the array, because numba is slow to type a lone record on every call."""
    play_turn(matches[0])
    return is_over(matches[0])


class Simulator:
    """One match of Lux AI Season 2, from any observation onwards, bidding and placement included.

    >>> simulator = Simulator.from_observation(obs, env_cfg)
    >>> simulator.step({"player_0": {"factory_0": 1}, "player_1": {}})
    >>> simulator.observation()["units"]
    """

    def __init__(self, matches: np.ndarray, factions: list[str]) -> None:
        self._matches = matches  # [1]
        self._factions = factions
        self._is_early, self._done = matches[0].turn < 0, is_over(matches[0])
        #: Why a player forfeited, by player. A malformed action forfeits, as in the official engine.
        self.forfeits: dict[str, str] = {}

    @classmethod
    def from_observation(cls, obs: Mapping[str, Any], env_cfg: Any) -> "Simulator":
        """Start from one player's whole observation, under an official `EnvConfig` or its dictionary."""
        matches = official.match_for_config(env_cfg)
        try:
            official.read_observation(matches[0], obs)
        except KeyError as error:
            raise InputError(f"Not a whole observation of one player: it has no {error}.") from None
        return cls(matches, [obs["teams"].get(player, {}).get("faction", "AlphaStrike") for player in PLAYERS])

    def step(self, actions: Mapping[str, Any]) -> None:
        """Play one turn from each player's action. A player who is left out gives no new orders."""
        check_keys("player", actions, PLAYERS)
        if self._done:
            raise InputError("The match is over.")
        both = [actions.get(player, {}) for player in PLAYERS]
        if self._is_early:
            match = self._matches[0]
            is_bidding = match.turn == first_turn(match)
            faults = play_early_turn(match, both)
            if is_bidding and not any(faults):
                self._factions = [action["faction"] for action in both]
            self._is_early, self._done = match.turn < 0, any(faults)
        else:
            faults = [read_orders(self._matches, 0, side, action) for side, action in enumerate(both)]
            self._done = _play_turn(self._matches)
        self.forfeits = {player: fault for player, fault in zip(PLAYERS, faults, strict=True) if fault}

    def observation(self) -> dict[str, Any]:
        """The state, as the official engine gives it to each player."""
        return official.write_observation(self._matches[0], self._factions)

    @property
    def done(self) -> bool:
        return self._done

    @property
    def rewards(self) -> dict[str, int]:
        """Each player's lichen, or -1000 for one who has forfeited or lost every factory."""
        return {player: score(self._matches[0], side) for side, player in enumerate(PLAYERS)}

    def copy(self) -> "Simulator":
        """An independent simulator in the same state, for looking ahead."""
        twin = copy.copy(self)
        used = MATCH.fields["robots"][1] + self._matches[0].n_robots * MATCH["robots"].base.itemsize  # type: ignore[index]
        twin._matches = np.zeros(1, MATCH)
        twin._matches.view(np.uint8)[:used] = self._matches.view(np.uint8)[:used]
        twin.forfeits = dict(self.forfeits)
        return twin

    def render(self) -> np.ndarray:
        """A picture [height, width, 3]."""
        return draw(self._matches[0])
