"""The player for agents of `LuxS2-v0`."""

import numpy as np

from sb3_ext.games.lux.actions import NVEC, decode_actions
from sb3_ext.games.lux.observation import observe
from sb3_ext.games.lux.official import Dictionary
from sb3_ext.games.lux.official_actions import write_orders
from sb3_ext.games.lux.opening import opening_action
from sb3_ext.games.lux.player import Player


class GridPlayer(Player):
    def _open(self) -> Dictionary:
        return opening_action(self._matches[0], self._side, np.random.default_rng())

    def _give_orders(self) -> Dictionary:
        match = self._matches[0]
        grid = self._ask_agent(observe(self._matches, np.array([self._side])), len(NVEC))
        return write_orders(match, *decode_actions(match, self._side, grid))
