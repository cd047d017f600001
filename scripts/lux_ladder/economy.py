"""Both sides' economies in the course of a batch of matches."""

from typing import Any

import numpy as np

from sb3_ext.games.lux.rules import factories_of, lichen_of
from sb3_ext.games.lux.state import DEED, HEAVY, LIGHT, MAX_FACTORIES, POWER, WATER, Match

SAMPLE_TURNS = 50
#: What `measure` gives, with each figure's heading in a table.
FIGURES = {
    "ice_dug": "ice",
    "ore_dug": "ore",
    "power_generated": "power made",
    "power_held": "power held",
    "water_held": "water held",
    "lights": "lights",
    "heavies": "heavies",
    "lights_lost": "L lost",
    "heavies_lost": "H lost",
    "robots_crushed": "crushed",
    "factories": "factories",
    "lichen": "lichen",
    "lichen_dug_up": "dug up",
}


def measure(match: Match, side: int) -> dict[str, int]:
    """What the side holds now, and its totals since turn 0."""
    robots = match.robots[: match.n_robots]
    is_own = robots["side"] == side
    weights = robots["weight"][is_own]
    factories = match.factories[: match.n_factories]
    stocks = factories["cargo"][factories["alive"] & (factories["side"] == side)]
    own = match.tallies[side]
    enemy = match.tallies[1 - side]
    figures = {
        "ice_dug": own[DEED.ice],
        "ore_dug": own[DEED.ore],
        "power_generated": own[DEED.power],
        "power_held": stocks[:, POWER].sum() + robots["cargo"][is_own, POWER].sum(),
        "water_held": stocks[:, WATER].sum(),
        "lights": (weights == LIGHT).sum(),
        "heavies": (weights == HEAVY).sum(),
        "lights_lost": own[DEED.lights_lost],
        "heavies_lost": own[DEED.heavies_lost],
        "robots_crushed": enemy[DEED.lights_killed] + enemy[DEED.heavies_killed],  # by an enemy that survived
        "factories": factories_of(match, side),
        "lichen": lichen_of(match, side),
        "lichen_dug_up": enemy[DEED.lichen_destroyed],
    }
    return {name: int(value) for name, value in figures.items()}


class Economies:
    """Follows the first game of each of M matches."""

    def __init__(self, matches: np.ndarray) -> None:
        self._matches = matches
        self._next_sample = np.full(len(matches), SAMPLE_TURNS, float)
        self._samples: list[dict[int, list[dict[str, int]]]] = [{} for _ in matches]  # by turn, then side
        self._last_alive = np.zeros((len(matches), MAX_FACTORIES), int)  # each factory's turn

    def watch(self) -> None:
        """Call it after every tick."""
        turns = self._matches["turn"]
        np.copyto(self._last_alive, turns[:, None], where=self._matches["factories"]["alive"])
        for index in np.flatnonzero(turns >= self._next_sample).tolist():
            self._sample(index)
            self._next_sample[index] += SAMPLE_TURNS

    def _sample(self, index: int) -> None:
        match = self._matches[index]
        self._samples[index][int(match.turn)] = [measure(match, side) for side in range(2)]

    def finish(self, index: int) -> list[dict[str, Any]]:
        """For each side of a match that has just ended: its figures at the sampled turns, and its factories."""
        self._sample(index)
        self._next_sample[index] = np.inf
        match = self._matches[index]
        samples = self._samples[index]
        sides: list[dict[str, Any]] = []
        for side in range(2):
            series = {name: [both[side][name] for both in samples.values()] for name in FIGURES}
            sides.append({"turns": list(samples), **series, "sites": []})
        for factory, last_alive in zip(match.factories[: match.n_factories], self._last_alive[index], strict=False):
            died = None if factory.alive else int(last_alive) + 1
            sides[factory.side]["sites"].append({"x": int(factory.x), "y": int(factory.y), "died": died})
        return sides
