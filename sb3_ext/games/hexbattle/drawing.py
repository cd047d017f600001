"""A picture of a battle, with what the active stack may do."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from sb3_ext.core.hexes import MOVE, REARS, SHOOT, STRUCK, X, Y
from sb3_ext.games.drawing import INK, SIDE_COLOURS, background, draw_scores, draw_title, font
from sb3_ext.games.hexbattle.state import BLOCKED, NAMES, Battle, legal_by_hex

_WIDTH = 36.5
RADIUS = _WIDTH / np.sqrt(3)
CENTRES = np.column_stack([5 + _WIDTH * (X + 0.5 + 0.5 * (Y % 2 == 0)), 10 + RADIUS * (1 + 1.5 * Y)])  # [165, (x, y)]
_CORNERS = RADIUS * np.array([(np.sin(turn), np.cos(turn)) for turn in np.arange(6) * np.pi / 3])
_GROUND, _OBSTACLE, _REACH, _TARGET, _ACTIVE = (
    (214, 208, 186),
    (70, 62, 54),
    (150, 205, 140),
    (255, 140, 0),
    (255, 240, 60),
)
_COLOURS = SIDE_COLOURS[::-1]  # the attacker is red
_ROSTER_TOP = 386


@cache
def _legend() -> Image.Image:
    return background(
        {"to move": _ACTIVE, "in its reach": _REACH, "can be attacked": _TARGET, "obstacle": _OBSTACLE}, ""
    )


def _initials(kind: int) -> str:
    first, *rest = NAMES[kind].split()
    return first[0] + rest[0][:2] if rest else first[:3]


def _draw_field(pen: ImageDraw.ImageDraw, battle: Battle) -> None:
    legal, occupants = legal_by_hex(battle), battle["occupants"]
    targets = {*occupants[STRUCK[legal[:, :MOVE]]], *occupants[:-1][legal[:, SHOOT]]}
    for centre, occupant, is_in_reach in zip(CENTRES, occupants, legal[:, MOVE], strict=False):
        fill = (
            _OBSTACLE if occupant == BLOCKED else _TARGET if occupant in targets else _REACH if is_in_reach else _GROUND
        )
        is_active = occupant >= 0 and occupant == battle["active"]
        pen.polygon((centre + _CORNERS).ravel().tolist(), _ACTIVE if is_active else fill, (120, 114, 100))


def _draw_stack(pen: ImageDraw.ImageDraw, stack: np.void, line: int) -> None:
    side, (x, y) = int(stack["side"]), CENTRES[stack["hex"]]
    rear_x = CENTRES[REARS[side, stack["hex"]], 0] if stack["wide"] else x
    pen.rounded_rectangle((min(x, rear_x) - 15, y - 14, max(x, rear_x) + 15, y + 14), 9, _COLOURS[side])
    pen.text((x, y - 6), _initials(stack["kind"]), "white", font(12), anchor="mm")
    pen.text((x, y + 6), str(stack["count"]), "white", font(12), anchor="mm")
    notes = [f"speed {stack['speed']}", *[f"{stack['shots']} shots"] * bool(stack["shots"])]
    notes += [name for name in ("flies", "waited", "defends") if stack[name]]
    left, top = 10 + 284 * side, _ROSTER_TOP + 26 * line
    pen.rounded_rectangle((left, top, left + 32, top + 20), 6, _COLOURS[side])
    pen.text((left + 16, top + 10), _initials(stack["kind"]), "white", font(12), anchor="mm")
    pen.text(
        (left + 38, top + 10),
        f"{stack['count']} {NAMES[stack['kind']]}: {', '.join(notes)}",
        INK,
        font(12),
        anchor="lm",
    )


def draw(battle: Battle) -> np.ndarray:
    """The picture [576, 768, 3]."""
    image = _legend().copy()
    pen = ImageDraw.Draw(image)
    _draw_field(pen, battle)
    draw_title(pen, f"Round {battle['round']}")
    for side, name in enumerate(("Attacker", "Defender")):
        stacks = battle["stacks"][(battle["stacks"]["side"] == side) & (battle["stacks"]["count"] > 0)]
        for line, stack in enumerate(stacks):
            _draw_stack(pen, stack, line)
        first, lost = battle["first_value"][side], battle["value_lost"][side]
        draw_scores(pen, side, name, {"army value": f"{first - lost:,}", "lost": f"{lost:,}"}, _COLOURS[side])
    return np.asarray(image)
