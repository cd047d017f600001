"""The engine's own bots, by Gym-µRTS's names for them."""

from typing import Any

import numpy as np

from sb3_ext.games.microrts import java
from sb3_ext.games.microrts.actions import ATTACK, FIRST_OPTIONS, NOOP, OFFSET, PRODUCE, PRODUCED_TYPE, REACH
from sb3_ext.util.errors import warn

_PARTIAL = "ai.abstraction.partialobservability"
BOT_CLASSES = {
    "passiveAI": "ai.PassiveAI",
    "randomAI": "ai.RandomBiasedSingleUnitAI",
    "randomBiasedAI": "ai.RandomBiasedAI",
    "workerRushAI": "ai.abstraction.WorkerRush",
    "lightRushAI": "ai.abstraction.LightRush",
    "heavyRushAI": "ai.abstraction.HeavyRush",
    "rangedRushAI": "ai.abstraction.RangedRush",
    **{name: f"{_PARTIAL}.{name}" for name in ("POWorkerRush", "POLightRush", "POHeavyRush", "PORangedRush")},
    "coacAI": "ai.coac.CoacAI",
    "mayari": "mayariBot.mayari",
    "rojo": "ai.competition.rojobot.Rojo",
    "tiamat": "ai.competition.tiamat.Tiamat",
    "mixedBot": "ai.JZ.MixedBot",
    "izanagi": "ai.competition.IzanagiBot.Izanagi",
    "droplet": "GNS.Droplet",
    "guidedRojoA3N": "ai.competition.GRojoA3N.GuidedRojoA3N",
    "naiveMCTSAI": "ai.mcts.naivemcts.NaiveMCTS",
}
_DRAWING_FROM_THE_SAMPLER = ("randomAI", "randomBiasedAI")
_THROWING_IN_FOG = ("coacAI", "rojo")  # for as long as they see too little; they then play on


class Bot:
    """One bot in one seat, for one match: several keep plans that their `reset` does not clear."""

    def __init__(self, name: str, side: int, seed: int, is_in_fog: bool) -> None:
        self.name = name
        self.side = side
        self._may_throw = is_in_fog and name in _THROWING_IN_FOG
        self._ai = java.java_class(BOT_CLASSES[name])(java.unit_types())
        self._chance = java.java_class("java.util.Random")(seed) if name in _DRAWING_FROM_THE_SAMPLER else None
        if name == "randomAI":
            java.private_field(BOT_CLASSES[name], "r").set(self._ai, self._chance)

    def act(self, state: Any) -> Any:
        """The engine's `PlayerAction`."""
        if self._chance is not None:  # the engine has one unseeded generator for all matches
            java.private_field("util.Sampler", "generator").set(None, self._chance)
        try:
            return self._ai.getAction(self.side, state)
        except java.java_class("java.lang.Exception") as error:
            if not self._may_throw:
                raise
            warn(
                f"{self.name} threw {type(error).__name__}, and gave no orders on that tick. It was not written for "
                "partial_observability and may stand still for a whole match, so a win against it says little."
            )
            return java.java_class("rts.PlayerAction")()

    def advise(self, state: Any, mask: np.ndarray) -> np.ndarray:
        """Its orders as actions [H, W, 7]. One that the engine's mask [H, W, 78] forbids becomes a no-op."""
        actions = np.zeros((*mask.shape[:2], len(FIRST_OPTIONS)), np.uint8)
        for order in self.act(state).getActions():
            y, x = order.m_a.getY(), order.m_a.getX()
            action = order.m_b
            kind = action.getType()
            choices = {0: kind}
            if kind == ATTACK:
                dy, dx = action.getLocationY() - y, action.getLocationX() - x
                choices[OFFSET] = (dy + REACH) * (2 * REACH + 1) + dx + REACH if max(abs(dy), abs(dx)) <= REACH else -1
            elif kind != NOOP:
                choices[kind] = action.getDirection()  # a type's number is also that of its direction's component
            if kind == PRODUCE:
                choices[PRODUCED_TYPE] = action.getUnitType().ID
            if all(choice >= 0 and mask[y, x, FIRST_OPTIONS[part] + choice] for part, choice in choices.items()):
                actions[y, x, list(choices)] = list(choices.values())
        return actions
