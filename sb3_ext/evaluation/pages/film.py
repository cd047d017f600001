"""A match's pictures, without loss, in a form that a browser can seek in at once. `film.js` reads it.

A board repeats itself. So pictures are cut into square tiles, each distinct tile is kept once, and a picture is the
numbers of those tiles that differ from the picture before.
"""

import zlib

import numpy as np
from PIL import Image

from sb3_ext.games.padding import padded
from sb3_ext.util.errors import InputError

MAX_PICTURES = 10_000  # a browser holds them all
_MOST_TILE_BYTES = 2**28
_TILE_SIDES = range(8, 25)
_PIXELS_PER_NUMBER = 8  # about what a tile's number costs, over a match
_UNCHANGED = 0  # tiles are numbered from 1


def _cut(picture: np.ndarray, side: int) -> np.ndarray:
    """[tiles, side * side * 3] from [height, width, 3], row by row."""
    n_rows, n_columns = (-(-length // side) for length in picture.shape[:2])
    whole = padded(picture, (n_rows * side, n_columns * side, 3))
    return whole.reshape(n_rows, side, n_columns, side * 3).swapaxes(1, 2).reshape(n_rows * n_columns, -1)


def _best_side(picture: np.ndarray) -> int:
    """One that fits the board's own grid gives far fewer distinct tiles than any other."""

    def cost(side: int) -> int:
        tiles = _cut(picture, side)
        return len({tile.tobytes() for tile in tiles}) * side**2 + len(tiles) * _PIXELS_PER_NUMBER

    return min(_TILE_SIDES, key=cost)


def _as_rgb(picture: np.ndarray) -> Image.Image:
    return Image.fromarray(np.asarray(picture, np.uint8)).convert("RGB")


class Film:
    """:param sample: a picture of the match. Any of another size is scaled to it."""

    def __init__(self, sample: np.ndarray) -> None:
        image = _as_rgb(sample)
        self.width, self.height = image.size
        self.tile_side = _best_side(np.asarray(image))
        self._numbers: dict[bytes, int] = {}
        self._latest: np.ndarray | None = None
        self._packer = zlib.compressobj()
        self._packed_changes: list[bytes] = []  # one for each picture

    def add(self, picture: np.ndarray) -> None:
        tiles = _cut(np.asarray(_as_rgb(picture).resize((self.width, self.height))), self.tile_side)
        if len(self._packed_changes) == MAX_PICTURES or len(self._numbers) * tiles.shape[1] > _MOST_TILE_BYTES:
            raise InputError("This game's pictures are too many for one page. Raise --every, or write an .mp4.")
        is_new = np.ones(len(tiles), bool) if self._latest is None else (tiles != self._latest).any(axis=1)
        changes = np.full(len(tiles), _UNCHANGED, "<u4")
        changes[is_new] = [self._numbers.setdefault(tile.tobytes(), len(self._numbers) + 1) for tile in tiles[is_new]]
        self._packed_changes.append(self._packer.compress(changes.tobytes()))
        self._latest = tiles

    def packed_tiles(self) -> bytes:
        """RGB bytes [distinct tiles, side, side, 3], deflated."""
        return zlib.compress(b"".join(self._numbers))

    def packed_changes(self) -> bytes:
        """Numbers [pictures, tiles] of 32 bits, deflated."""
        return b"".join(self._packed_changes) + self._packer.copy().flush()
