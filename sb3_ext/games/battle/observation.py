"""An agent's view, its globals and its mask. Side 1 sees a mirror."""

import numpy as np

from sb3_ext.games.battle.actions import N_MOVES, STAY, STEPS

RADIUS = 6
WALL, ALLY, ALLY_HEALTH, ENEMY, ENEMY_HEALTH = range(5)  # the planes of a view
LIMITS = np.array([1, 1, 100, 1, 100], np.uint8)  # health is in tenths of a hit point
VIEW = (2 * RADIUS + 1, 2 * RADIUS + 1, len(LIMITS))
N_GLOBALS = 6


def _legal_actions(views: np.ndarray, places: np.ndarray, span: np.ndarray) -> np.ndarray:
    """[B, 21] from views [B, 13, 13, 5], and places [B, 2] from 0 to `span` [B, 2].

    Blows land before anyone moves, so only one at an enemy can hit.
    """
    targets = views[:, RADIUS + STEPS[:, 0], RADIUS + STEPS[:, 1]]
    mask = targets[..., ENEMY] > 0
    mask[:, :N_MOVES] = ~targets[:, :N_MOVES, [WALL, ALLY, ENEMY]].any(axis=2)
    mask[:, STAY] = True
    reached = places[:, None] + STEPS  # a view shows what lies past the outer wall as free
    return mask & ((reached > 0) & (reached < span[:, None])).all(axis=2)


def observe(
    alive: np.ndarray, all_places: np.ndarray, all_views: np.ndarray, shapes: np.ndarray, seats: np.ndarray
) -> dict[str, np.ndarray]:
    """For seats [B], from the engines' arrays [M, 2, T, ...] and their maps' shapes [M, 2]."""
    matches, sides, agents = np.unravel_index(seats, alive.shape)
    views = all_views[matches, sides, agents]
    places = all_places[matches, sides, agents]
    offsets = all_places[matches, 1 - sides] - places[:, None]
    enemies = alive[matches, 1 - sides]
    nearest = offsets[np.arange(len(seats)), np.where(enemies, np.square(offsets).sum(axis=2), np.inf).argmin(1)]

    span = shapes[matches] - 1
    mirrored = sides == 1
    views[mirrored] = views[mirrored, :, ::-1]
    places[mirrored, 1] = span[mirrored, 1] - places[mirrored, 1]
    nearest[mirrored, 1] *= -1

    vectors = np.hstack([2 * places / span - 1, nearest / span * enemies.any(axis=1, keepdims=True)])
    summary = np.column_stack([vectors, alive[matches, sides].mean(axis=1), enemies.mean(axis=1)])
    is_alive = alive[matches, sides, agents, None]
    return {
        "obs": views,
        "globals": (summary * is_alive).astype(np.float32),
        "mask": _legal_actions(views, places, span) & is_alive,
    }
