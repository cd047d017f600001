"""A picture of a match. The engine's own needs a display."""

from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sb3_ext.games.drawing import BOARD_PIXELS, SIDE_COLOURS, background, draw_scores, draw_title, font
from sb3_ext.games.game import Box
from sb3_ext.games.microrts.actions import ATTACK, NOOP, STEPS, UNIT_TYPES
from sb3_ext.games.microrts.match import Match
from sb3_ext.games.microrts.naming import name_unit

_GROUND, _GRID, _WALL = (238, 236, 228), (205, 203, 195), (60, 84, 60)
_FILLS = {
    "Resource": (90, 200, 90),
    "Base": (255, 255, 255),
    "Barracks": (150, 150, 150),
    "Worker": (190, 180, 165),
    "Light": (255, 150, 40),
    "Heavy": (250, 225, 40),
    "Ranged": (70, 215, 225),
}
_SQUARES = ("Resource", "Base", "Barracks")


@cache
def _legend() -> Image.Image:
    return background({name.lower(): colour for name, colour in _FILLS.items()}, "line: a unit's order")


def _draw_order(pen: ImageDraw.ImageDraw, unit: Any, action: Any, tile: int) -> None:
    x, y = unit.getX() + 0.5, unit.getY() + 0.5
    if action.getType() == ATTACK:
        colour = (0, 0, 0)
        goal = (action.getLocationX() + 0.5, action.getLocationY() + 0.5)
    else:
        dy, dx = STEPS[action.getDirection()]
        colour = SIDE_COLOURS[unit.getPlayer()]
        goal = (x + 0.8 * dx, y + 0.8 * dy)
    pen.line([tile * value for value in (x, y, *goal)], colour, max(1, tile // 14))


def _draw_unit(pen: ImageDraw.ImageDraw, unit: Any, kind: str, tile: int) -> None:
    x, y = tile * (unit.getX() + 0.5), tile * (unit.getY() + 0.5)
    radius = tile * (0.3 if kind == "Worker" else 0.43)
    outline = "black" if unit.getPlayer() < 0 else SIDE_COLOURS[unit.getPlayer()]
    shape = pen.rectangle if kind in _SQUARES else pen.ellipse
    shape((x - radius, y - radius, x + radius, y + radius), _FILLS[kind], outline, max(1, tile // 12))
    if unit.getResources() and tile >= 16:
        pen.text((x, y), str(unit.getResources()), "black", font(int(0.4 * tile)), anchor="mm")
    if (health := unit.getHitPoints() / unit.getMaxHitPoints()) < 1:
        pen.rectangle((x - radius, y - radius, x + radius * (2 * health - 1), y - radius + tile / 8), "darkred")


def _tile_pixels(match: Match) -> int:
    return BOARD_PIXELS // max(match.map.shape)


def unit_boxes(match: Match, side: int) -> dict[str, Box]:
    tile = _tile_pixels(match)
    own = (unit for unit in match.state.getUnits() if unit.getPlayer() == side)
    return {name_unit(unit): (tile * unit.getX(), tile * unit.getY(), tile, tile) for unit in own}


def draw(match: Match) -> np.ndarray:
    """The picture [576, 768, 3], with no fog."""
    walls = match.map.walls
    tile = _tile_pixels(match)
    state = match.state
    ground = np.where(walls[..., None], _WALL, _GROUND).astype(np.uint8).repeat(tile, axis=0).repeat(tile, axis=1)
    if tile >= 8:
        ground[::tile] = ground[:, ::tile] = _GRID
    image = _legend().copy()
    image.paste(Image.fromarray(ground))
    pen = ImageDraw.Draw(image)
    units = [(unit, UNIT_TYPES[unit.getType().ID]) for unit in state.getUnits()]
    for unit, _ in units:
        if (action := state.getUnitAction(unit)) is not None and action.getType() != NOOP:
            _draw_order(pen, unit, action, tile)
    for unit, kind in units:
        _draw_unit(pen, unit, kind, tile)

    draw_title(pen, f"Tick {match.time}")
    for side, bot in enumerate(match.bots):
        own = match.census(side)
        rows = {
            "resources": state.getPlayer(side).getResources(),
            "bases / barracks": f"{own['Base']} / {own['Barracks']}",
            **{kind.lower(): own[kind] for kind in ("Worker", "Light", "Heavy", "Ranged")},
        }
        draw_scores(pen, side, f"Player {side}" if bot is None else bot.name, rows)
    return np.asarray(image)
