"""What the games' pictures share: a square board with a scoreboard beside it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

BOARD_PIXELS, PANEL_PIXELS = 576, 192  # video codecs want multiples of 16
PANEL_LEFT = BOARD_PIXELS + 14
INK = (235, 235, 235)
SIDE_COLOURS = ((40, 100, 235), (225, 45, 55))
_PANEL = (28, 30, 36)
_LINE = 20
_CHARACTER = 16


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def background(swatches: Mapping[str, Any], note: str) -> Image.Image:
    """An empty picture with its legend: named colours, then some lines of text."""
    image = Image.new("RGB", (BOARD_PIXELS + PANEL_PIXELS, BOARD_PIXELS), _PANEL)
    pen = ImageDraw.Draw(image)
    top = 394
    for name, colour in swatches.items():
        pen.rectangle((PANEL_LEFT, top + 2, PANEL_LEFT + 12, top + 14), tuple(map(int, colour)))
        pen.text((PANEL_LEFT + 20, top), name, INK, font(14))
        top += _LINE
    pen.text((PANEL_LEFT, top + 10), note, INK, font(14))
    return image


def draw_title(pen: ImageDraw.ImageDraw, title: str) -> None:
    pen.text((PANEL_LEFT, 12), title, INK, font(18))


def draw_scores(pen: ImageDraw.ImageDraw, side: int, name: str, rows: Mapping[str, Any], colour: Any = None) -> None:
    """A side's banner, and up to six figures under it."""
    top = 52 + 160 * side
    right = PANEL_LEFT + PANEL_PIXELS - 28
    pen.rectangle((PANEL_LEFT, top, right, top + 22), colour or SIDE_COLOURS[side])
    pen.text((PANEL_LEFT + 6, top + 3), name, "white", font(15))
    for line, (label, value) in enumerate(rows.items()):
        pen.text((PANEL_LEFT, top + 28 + _LINE * line), label, INK, font(14))
        pen.text((right, top + 28 + _LINE * line), str(value), INK, font(14), anchor="ra")


def text_picture(text: str, like: str) -> np.ndarray:
    """[height, width, 3] a position that is written as text, with one character to a cell.

    :param like: a text of the game that decides the size, which must be the same throughout a video
    """
    sample = like.splitlines()
    n_lines = np.clip(len(sample) + 2, 12, 60)
    n_columns = np.clip(max(map(len, sample), default=0) + 2, 48, 120)
    image = Image.new("RGB", (_CHARACTER * (n_columns + 1), _CHARACTER * (n_lines + 1)), _PANEL)
    pen = ImageDraw.Draw(image)
    lines = [line[at : at + n_columns] for line in text.splitlines() for at in range(0, len(line) or 1, n_columns)]
    for row, line in enumerate(lines[:n_lines], start=1):
        for column, character in enumerate(line, start=1):
            pen.text((_CHARACTER * column, _CHARACTER * row), character, INK, font(14), anchor="mm")
    return np.asarray(image)
