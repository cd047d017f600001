"""A picture of a battle."""

import numpy as np
from PIL import ImageDraw

from sb3_ext.games.drawing import BOARD_PIXELS, SIDE_COLOURS, background, draw_scores, draw_title

_FLOOR, _WALL, _BLOW = (232, 228, 216), (70, 72, 80), (250, 180, 20)


def tile_pixels(walls: np.ndarray) -> int:
    return BOARD_PIXELS // max(walls.shape)


def draw(walls: np.ndarray, places: np.ndarray, health: np.ndarray, blows: np.ndarray, turn: int) -> np.ndarray:
    """Places [2, T, 2], health [2, T] out of 100, and the step [2, T, 2] of each agent's last blow, if any."""
    image = background({"wall": _WALL, "blow": _BLOW}, "A disc is filled by\nits agent's health")
    pen = ImageDraw.Draw(image)
    size = tile_pixels(walls)
    pen.rectangle((0, 0, size * walls.shape[1] - 1, size * walls.shape[0] - 1), _FLOOR)
    for y, x in size * np.argwhere(walls):
        pen.rectangle((x, y, x + size - 1, y + size - 1), _WALL)
    for side, agent in np.argwhere(health):
        y, x = size * (places[side, agent] + 0.5)
        disc = (x - 0.4 * size, y - 0.4 * size, x + 0.4 * size, y + 0.4 * size)
        pen.ellipse(disc, "white", SIDE_COLOURS[side], max(size // 16, 1))
        pen.pieslice(disc, -90, 3.6 * health[side, agent] - 90, SIDE_COLOURS[side])
    for (y, x), (dy, dx) in zip(size * (places[health > 0] + 0.5), size * blows[health > 0], strict=True):
        if dy or dx:
            pen.line((x + 0.2 * dx, y + 0.2 * dy, x + 0.7 * dx, y + 0.7 * dy), _BLOW, max(size // 8, 1))
    draw_title(pen, f"Turn {turn}")
    for side, name in enumerate(("Blue", "Red")):
        draw_scores(pen, side, name, {"agents": (health[side] > 0).sum(), "hit points": round(health[side].sum() / 10)})
    return np.asarray(image)
