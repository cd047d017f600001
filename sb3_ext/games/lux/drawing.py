"""A picture of a match: the board, a scoreboard and a legend."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from sb3_ext.games.drawing import BOARD_PIXELS, SIDE_COLOURS, background, draw_scores, draw_title, font
from sb3_ext.games.game import Box
from sb3_ext.games.lux.board import is_day
from sb3_ext.games.lux.naming import name_factory, name_robot
from sb3_ext.games.lux.rules import lichen_of
from sb3_ext.games.lux.state import DEED, HEAVY, NONE, POWER, WATER, Match

_GROUND, _RUBBLE = np.array([232, 218, 196]), np.array([92, 72, 58])
_ICE, _ORE = (110, 225, 250), (250, 190, 20)
_LICHEN = np.array([(30, 150, 130), (205, 95, 170)])


def _terrain(match: Match) -> np.ndarray:
    """One colour a tile [y, x, 3]."""
    size = match.rules.map_size
    rubble, lichen, strain = (board[:size, :size] for board in (match.rubble, match.lichen, match.strain))
    colours = _GROUND + (_RUBBLE - _GROUND) * np.sqrt(rubble / match.rules.max_rubble)[..., None]
    cover = np.where(strain == NONE, 0, 0.3 + 0.7 * lichen / match.rules.max_lichen_per_tile)[..., None]
    colours += (_LICHEN[match.factories["side"][strain]] - colours) * cover
    colours[match.ice[:size, :size] > 0] = _ICE
    colours[match.ore[:size, :size] > 0] = _ORE
    return colours.astype(np.uint8).transpose(1, 0, 2)


def _draw_pieces(pen: ImageDraw.ImageDraw, match: Match, tile: int) -> None:
    for factory in match.factories[: match.n_factories]:
        if factory.alive:
            left, top = (factory.x - 1) * tile, (factory.y - 1) * tile
            pen.rectangle((left, top, left + 3 * tile - 1, top + 3 * tile - 1), SIDE_COLOURS[factory.side], "black")
            middle = (left + 1.5 * tile, top + 1.5 * tile)
            pen.text(middle, str(factory.cargo[WATER]), "white", font(tile), anchor="mm")
    for robot in match.robots[: match.n_robots]:
        left, top = robot.x * tile, robot.y * tile
        if robot.weight == HEAVY:
            pen.rectangle((left, top, left + tile - 1, top + tile - 1), SIDE_COLOURS[robot.side], "white", 2)
        else:
            pen.ellipse((left + 1, top + 1, left + tile - 2, top + tile - 2), SIDE_COLOURS[robot.side], "white")


def _draw_panel(pen: ImageDraw.ImageDraw, match: Match) -> None:
    draw_title(pen, f"Turn {match.turn}, {'day' if is_day(match) else 'night'}")
    robots = match.robots[: match.n_robots]
    factories = match.factories[: match.n_factories]
    for side in range(2):
        own = factories["cargo"][factories["alive"] & (factories["side"] == side)]
        lights, heavies = np.bincount(robots["weight"][robots["side"] == side], minlength=2)
        rows = {
            "lichen": f"{lichen_of(match, side):,}",
            "factories": len(own),
            "heavy / light": f"{heavies} / {lights}",
            "water": f"{own[:, WATER].sum():,}",
            "power": f"{own[:, POWER].sum():,}",
            "ice refined": f"{match.tallies[side, DEED.ice_refined]:,}",
        }
        draw_scores(pen, side, f"Player {side}", rows)


@cache
def _background() -> Image.Image:
    swatches = {"ice": _ICE, "ore": _ORE, "rubble": _RUBBLE, "lichen of 0": _LICHEN[0], "lichen of 1": _LICHEN[1]}
    return background(swatches, "square: heavy robot\ncircle: light robot\nnumber: factory's water")


def unit_boxes(match: Match, side: int) -> dict[str, Box]:
    tile = BOARD_PIXELS // int(match.rules.map_size)
    boxes = {}
    for index, factory in enumerate(match.factories[: match.n_factories]):
        if factory.alive and factory.side == side:
            boxes[name_factory(index)] = (int(factory.x - 1) * tile, int(factory.y - 1) * tile, 3 * tile, 3 * tile)
    robots = match.robots[: match.n_robots]
    for robot in robots[robots["side"] == side]:
        boxes[name_robot(robot)] = (int(robot["x"]) * tile, int(robot["y"]) * tile, tile, tile)
    return boxes


def draw(match: Match) -> np.ndarray:
    """The picture [576, 768, 3]."""
    size = int(match.rules.map_size)
    tile = BOARD_PIXELS // size
    image = _background().copy()
    image.paste(Image.fromarray(_terrain(match)).resize((size * tile, size * tile), Image.Resampling.NEAREST))
    pen = ImageDraw.Draw(image)
    _draw_pieces(pen, match, tile)
    _draw_panel(pen, match)
    return np.asarray(image)
