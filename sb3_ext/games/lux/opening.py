"""The scripted opening that training, evaluation and exported agents share."""

from typing import Any

import numpy as np
from numba import njit

from sb3_ext.games.lux.board import steps_from_wall
from sb3_ext.games.lux.early_game import first_turn, side_to_place
from sb3_ext.games.lux.state import MAX_MAP_SIZE, Match

BID_DEVIATION = 5
FAR = 20  # no distance counts for more than this
# A site's score, in tiles of distance to ice.
ORE_WEIGHT, ICE_RUBBLE_WEIGHT, OPEN_GROUND_WEIGHT = 0.03, 0.002, 0.02
FIELD_RADIUS = 5
# The most that open ground can add to a site's score, with a margin for rounding.
_STEPS = np.maximum(abs(np.arange(-FIELD_RADIUS, FIELD_RADIUS + 1)) - 1, 0)
_MOST_FOR_OPEN_GROUND = 1e-9 + sum(OPEN_GROUND_WEIGHT / steps for steps in np.add.outer(_STEPS, _STEPS).flat if steps)


@njit(cache=True)
def best_site(match: Match) -> tuple[int, int]:
    """Beside ice that no factory has yet, then with open ground for lichen, then near ore."""
    size = match.rules.map_size
    to_ice = np.full((size, MAX_MAP_SIZE), float(FAR))
    to_ore = np.full((size, MAX_MAP_SIZE), float(FAR))
    steps_in_y = np.empty(MAX_MAP_SIZE)
    for x in range(size):
        for y in range(size):
            if not (match.ice[x, y] or match.ore[x, y]):
                continue
            distances = to_ice if match.ice[x, y] else to_ore
            handicap = ICE_RUBBLE_WEIGHT * match.rubble[x, y]
            for factory in match.factories[: match.n_factories]:
                if steps_from_wall(x - factory.x, y - factory.y) <= 1:
                    handicap += 4
            steps_in_y[:] = FAR
            for cy in range(max(y - FAR, 0), min(y + FAR, size)):
                steps_in_y[cy] = steps_from_wall(0, y - cy)
            for cx in range(max(x - FAR, 0), min(x + FAR, size)):
                steps_in_x = steps_from_wall(x - cx, 0)
                for cy in range(MAX_MAP_SIZE):  # a whole row, so that it vectorises
                    distances[cx, cy] = min(distances[cx, cy], steps_in_x + steps_in_y[cy] + handicap)

    best_score, best = -np.inf, (0, 0)
    for x in range(size):
        for y in range(size):
            score = -to_ice[x, y] - ORE_WEIGHT * to_ore[x, y]
            if not match.can_spawn[x, y] or score + _MOST_FOR_OPEN_GROUND < best_score:
                continue
            for fx in range(max(x - FIELD_RADIUS, 0), min(x + FIELD_RADIUS + 1, size)):
                for fy in range(max(y - FIELD_RADIUS, 0), min(y + FIELD_RADIUS + 1, size)):
                    steps = steps_from_wall(fx - x, fy - y)
                    if steps > 0:
                        score += OPEN_GROUND_WEIGHT * max(0.0, 1 - match.rubble[fx, fy] / 30) / steps
            if score > best_score:
                best_score, best = score, (x, y)
    return best


def opening_action(match: Match, side: int, rng: np.random.Generator) -> dict[str, Any]:
    """The side's action before turn 0, in the official engine's format."""
    if match["turn"] == first_turn(match):
        return {"faction": "AlphaStrike", "bid": round(rng.normal(0, BID_DEVIATION))}
    if side != side_to_place(match):
        return {}
    team = match["teams"][side]
    share = int(match["rules"]["init_water_metal_per_factory"])
    water = min(share, int(team["water"]))
    metal = min(share, int(team["metal"]))
    return {"spawn": list(best_site(match)), "water": water, "metal": metal}
