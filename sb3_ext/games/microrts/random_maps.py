"""Random maps that are fair: whatever one player has, the other has in its mirror image."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from sb3_ext.games.microrts.maps import MAX_SIDE, Map, Unit, load_map
from sb3_ext.util.errors import as_count

MIN_SIDE = 8
_NAME = re.compile(r"random(\d{1,9})x(\d{1,9})(?:-(\d{1,18}))?")
_HIT_POINTS = {"Resource": 1, "Base": 10, "Barracks": 4, "Worker": 1}
# The axes that are reversed: a half turn, as on most of the engine's own maps, or either mirror.
_FLIPS = {(0, 1): 0.6, (0,): 0.2, (1,): 0.2}
_TILES_FOR_TWO_BASES = 144
_SMALLEST_GAP = 4  # between a unit and its image, so that no game begins with a fight

Tile = tuple[int, int]  # (y, x)


class _NoRoomError(Exception):
    """This draft cannot be finished."""


class _Draft:
    """Everything is placed twice: for player 0, and in the image for player 1."""

    def __init__(self, shape: tuple[int, int], rng: np.random.Generator) -> None:
        self._rng = rng
        self._flips = list(_FLIPS)[rng.choice(len(_FLIPS), p=list(_FLIPS.values()))]
        self._places = np.indices(shape)  # [2, H, W]
        self._images = np.flip(self._places, tuple(axis + 1 for axis in self._flips))
        self._gaps = abs(self._places - self._images).sum(axis=0)  # [H, W] from each tile to its image
        self._is_taken = self._gaps == 0  # a tile that is its own image cannot hold a pair
        self._is_kept_clear = np.zeros(shape, bool)
        self.walls = np.zeros(shape, bool)
        self.units: list[Unit] = []

    def _with_image(self, tiles: np.ndarray) -> np.ndarray:
        return tiles | np.flip(tiles, self._flips)

    def _steps_from(self, tile: Tile) -> np.ndarray:
        return abs(self._places[0] - tile[0]) + abs(self._places[1] - tile[1])

    def _image_of(self, tile: Tile) -> Tile:
        y, x = self._images[:, *tile].tolist()
        return y, x

    def _nearer_to(self, tile: Tile) -> np.ndarray:
        """[H, W] than to its image."""
        return self._steps_from(tile) < self._steps_from(self._image_of(tile))

    def _place(self, kind: str, allowed: np.ndarray, resources: int = 0) -> Tile:
        """On any free tile of those allowed [H, W]."""
        tiles = np.argwhere(allowed & ~self._is_taken & (~self._is_kept_clear | (kind == "Worker")))
        if not len(tiles):
            raise _NoRoomError
        y, x = self._rng.choice(tiles).tolist()
        for player, tile in enumerate([(y, x), self._image_of((y, x))]):
            owner = -1 if kind == "Resource" else player
            self.units.append(Unit(len(self.units), owner, kind, tile[1], tile[0], resources, _HIT_POINTS[kind]))
            self._is_taken[tile] = True
            if kind in ("Base", "Barracks"):  # what they produce needs somewhere to stand
                self._is_kept_clear |= self._steps_from(tile) == 1
        return y, x

    def _add_resources(self, allowed: np.ndarray, n_piles: int | np.integer) -> None:
        amount = int(self._rng.choice([10, 20, 25, 40], p=[0.2, 0.4, 0.3, 0.1]))
        first = self._place("Resource", allowed, amount)
        for count in range(1, n_piles):
            self._place("Resource", self._steps_from(first) <= 1 + count // 2, amount)

    def _add_camp(self, allowed: np.ndarray) -> Tile:
        """A base with its workers and resources. Returns the base's tile."""
        rng = self._rng
        is_inland = np.pad(np.ones(np.subtract(self.walls.shape, 2), bool), 1)
        base = self._place("Base", allowed & is_inland)
        steps = self._steps_from(base)
        farthest = 4 if rng.random() < 0.8 else max(4, max(self.walls.shape) // 2)
        is_own = self._nearer_to(base)
        self._add_resources(is_own & (steps >= 3) & (steps <= farthest), rng.integers(1, 3 + max(steps.shape) // 12))
        is_at_home = is_own & (self._gaps >= _SMALLEST_GAP)
        for _ in range(rng.choice(4, p=[0.1, 0.6, 0.2, 0.1])):
            self._place("Worker", is_at_home & (steps <= 2))
        if rng.random() < 0.15:
            self._place("Barracks", is_at_home & is_inland & (steps >= 2) & (steps <= 3))
        return base

    def add_units(self) -> None:
        rng = self._rng
        is_far_from_image = self._gaps >= self._gaps.max() / 2
        home = self._add_camp(is_far_from_image)
        if self.walls.size >= _TILES_FOR_TWO_BASES and rng.random() < 0.25:
            self._add_camp(is_far_from_image & self._nearer_to(home) & (self._steps_from(home) >= 4))
        for _ in range(rng.integers(1 + max(self.walls.shape) // 8)):
            self._add_resources(self._nearer_to(home) & (self._steps_from(home) > 4), rng.integers(1, 4))

    def add_walls(self) -> None:
        """Straight stretches, one or two tiles thick, or none at all."""
        rng = self._rng
        height, width = self.walls.shape
        share = 0 if rng.random() < 0.4 else rng.uniform(0.03, 0.2)
        while self.walls.mean() < share:
            sides = rng.permutation([rng.integers(1, 3), rng.integers(2, 1 + min(height, width) // 2)])
            y, x = rng.integers((height, width))
            self.walls[y : y + sides[0], x : x + sides[1]] = True
            self.walls = self._with_image(self.walls)
        self.walls &= ~self._is_kept_clear
        for unit in self.units:
            self.walls[unit.y, unit.x] = False

    def join_up(self) -> None:
        """Wall up the ground that nobody can reach. Every unit and pile must be within everybody's reach."""
        is_ground = ~self.walls
        for unit in self.units:
            is_ground[unit.y, unit.x] = unit.type == "Worker"
        regions, _ = ndimage.label(is_ground)
        is_reached = regions == np.bincount(regions[is_ground]).argmax()
        is_touched = ndimage.binary_dilation(is_reached)
        is_fair = np.array_equal(is_reached, self._with_image(is_reached))
        if not is_fair or not all((is_reached if u.type == "Worker" else is_touched)[u.y, u.x] for u in self.units):
            raise _NoRoomError
        self.walls |= is_ground & ~is_reached


@dataclass(frozen=True)
class RandomMaps:
    """All those of one size."""

    name: str
    shape: tuple[int, int]  # (height, width)

    def draw(self, rng: np.random.Generator) -> Map:
        while True:
            draft = _Draft(self.shape, rng)
            try:
                draft.add_units()
                draft.add_walls()
                draft.join_up()
            except _NoRoomError:
                continue
            stock = int(rng.choice([5, 10, 20], p=[0.7, 0.15, 0.15]))
            return Map(self.name, draft.walls, (stock, stock), tuple(draft.units))


def generate_map(width: int, height: int, seed: int) -> Map:
    """The one that `map` knows as `random<width>x<height>-<seed>`. Its `save` writes the engine's XML."""
    seed = as_count("A random map's seed", seed, 0)
    maps = _of_size(width, height)
    return replace(maps.draw(np.random.default_rng(seed)), name=f"{maps.name}-{seed}")


def _of_size(width: int, height: int) -> RandomMaps:
    width = as_count("A random map's width", width, MIN_SIDE, MAX_SIDE)
    height = as_count("A random map's height", height, MIN_SIDE, MAX_SIDE)
    return RandomMaps(f"random{width}x{height}", (height, width))


def maps_named(name: str | Path) -> Map | RandomMaps:
    """As `load_map`, but "random16x16" is a new map for each game, and "random16x16-7" the one with that seed."""
    parts = _NAME.fullmatch(str(name))
    if parts is None or Path(name).is_file():
        return load_map(name)
    width, height, seed = parts.groups()
    return _of_size(int(width), int(height)) if seed is None else generate_map(int(width), int(height), int(seed))
