"""A picture of a battle, with what the active stack may do."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from sb3_ext.core.hexes import MOVE, REARS, SHOOT, STRUCK, X, Y
from sb3_ext.games.drawing import INK, SIDE_COLOURS, background, draw_scores, draw_title, font
from sb3_ext.games.game import Box
from sb3_ext.games.hexbattle.naming import HEX_NAMES, SIDE_NAMES, describe_stack, initials, name_stack
from sb3_ext.games.hexbattle.state import BLOCKED, Battle, legal_by_hex, living_stacks

_WIDTH = 36.5
RADIUS = _WIDTH / np.sqrt(3)
CENTRES = np.column_stack([5 + _WIDTH * (X + 0.5 + 0.5 * (Y % 2 == 0)), 10 + RADIUS * (1 + 1.5 * Y)])  # [165, (x, y)]
_CORNERS = RADIUS * np.array([(np.sin(turn), np.cos(turn)) for turn in np.arange(6) * np.pi / 3])
_GROUND = (214, 208, 186)
_OBSTACLE = (70, 62, 54)
_REACH = (150, 205, 140)
_TARGET = (255, 140, 0)
_ACTIVE = (255, 240, 60)
_COLOURS = SIDE_COLOURS[::-1]  # the attacker is red
_LINES = (120, 114, 100)
_ROSTER_TOP = 386


@cache
def _legend() -> Image.Image:
    return background(
        {"to move": _ACTIVE, "in its reach": _REACH, "can be attacked": _TARGET, "obstacle": _OBSTACLE}, ""
    )


@cache
def _hex_names() -> Image.Image:
    """A stencil, since writing them anew would take longer than the rest of the picture."""
    stencil = Image.new("L", _legend().size)
    pen = ImageDraw.Draw(stencil)
    for (x, y), name in zip(CENTRES, HEX_NAMES, strict=True):
        pen.text((x, y + 9), name, 255, font(10), anchor="mm")
    return stencil


def _draw_field(pen: ImageDraw.ImageDraw, battle: Battle) -> None:
    legal = legal_by_hex(battle)
    occupants = battle["occupants"]
    targets = {*occupants[STRUCK[legal[:, :MOVE]]], *occupants[:-1][legal[:, SHOOT]]}
    for centre, occupant, is_in_reach in zip(CENTRES, occupants, legal[:, MOVE], strict=False):
        if occupant >= 0 and occupant == battle["active"]:
            fill = _ACTIVE
        elif occupant == BLOCKED:
            fill = _OBSTACLE
        elif occupant in targets:
            fill = _TARGET
        else:
            fill = _REACH if is_in_reach else _GROUND
        pen.polygon((centre + _CORNERS).ravel().tolist(), fill, _LINES)


def _box_of(stack: np.void) -> Box:
    x, y = CENTRES[stack["hex"]]
    rear_x = CENTRES[REARS[stack["side"], stack["hex"]], 0] if stack["wide"] else x
    return round(min(x, rear_x)) - 15, round(y) - 14, round(abs(x - rear_x)) + 30, 28


def unit_boxes(battle: Battle, side: int) -> dict[str, Box]:
    return {name_stack(battle, index): _box_of(battle["stacks"][index]) for index in living_stacks(battle, side)}


def _draw_stack(pen: ImageDraw.ImageDraw, battle: Battle, index: int, line: int) -> None:
    stack = battle["stacks"][index]
    side = int(stack["side"])
    x, y = CENTRES[stack["hex"]]
    left, top, width, height = _box_of(stack)
    pen.rounded_rectangle((left, top, left + width, top + height), 9, _COLOURS[side])
    pen.text((x, y - 6), initials(stack["kind"]), "white", font(12), anchor="mm")
    pen.text((x, y + 6), str(stack["count"]), "white", font(12), anchor="mm")
    left = 10 + 284 * side
    top = _ROSTER_TOP + 26 * line
    pen.rounded_rectangle((left, top, left + 32, top + 20), 6, _COLOURS[side])
    pen.text((left + 16, top + 10), initials(stack["kind"]), "white", font(12), anchor="mm")
    pen.text((left + 38, top + 10), describe_stack(battle, index), INK, font(12), anchor="lm")


def draw(battle: Battle) -> np.ndarray:
    """The picture [576, 768, 3]."""
    image = _legend().copy()
    pen = ImageDraw.Draw(image)
    _draw_field(pen, battle)
    image.paste(_LINES, mask=_hex_names())
    draw_title(pen, f"Round {battle['round']}")
    for side, name in enumerate(SIDE_NAMES):
        for line, index in enumerate(living_stacks(battle, side)):
            _draw_stack(pen, battle, index, line)
        first = battle["first_value"][side]
        lost = battle["value_lost"][side]
        draw_scores(pen, side, name, {"army value": f"{first - lost:,}", "lost": f"{lost:,}"}, _COLOURS[side])
    return np.asarray(image)
