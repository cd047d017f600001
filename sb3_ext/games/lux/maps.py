"""Random maps whose statistics match the official generator's: caves and mountains, rich or poor.

As there, the underlying noise is mirrored but the terrain is not, so maps are only loosely symmetric.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

# Deposits lie in bands of a field: (share of tiles that rank above the band, tiles in it at 48x48).
Bands = tuple[tuple[float, int], ...]
_CAVE_ICE = (((0.0005, 22), (0.083, 16)), ((0.0005, 6), (0.085, 11)))  # (rich, poor)
_CAVE_ORE = (((0.0005, 28), (0.185, 11)), ((0.0005, 8), (0.186, 6)))
_MOUNTAIN_ICE = (((0.0005, 25), (0.47, 12)), ((0.0005, 11), (0.47, 5)))
_MOUNTAIN_ORE = (((0.15, 23), (0.38, 13)), ((0.15, 9), (0.38, 7)))


class Map(NamedTuple):
    rubble: np.ndarray  # [size, size], 0 to 100
    ice: np.ndarray  # [size, size] bool
    ore: np.ndarray


def _unit_range(field: np.ndarray) -> np.ndarray:
    return (field - field.min()) / np.ptp(field)


def _noise(rng: np.random.Generator, size: int, grain: float) -> np.ndarray:
    """A smooth field [size, size] in [0, 1], with features about `grain` of the map across."""
    return _unit_range(ndimage.gaussian_filter(rng.normal(size=(size, size)), grain * size, mode="wrap"))


def _mirrored_noise(rng: np.random.Generator, size: int) -> np.ndarray:
    field = _noise(rng, size, 0.12) + 0.4 * _noise(rng, size, 0.05)
    return _unit_range(field + field[::-1])


def _deposits(field: np.ndarray, bands: Bands) -> np.ndarray:
    from_top = np.argsort(-field, axis=None, kind="stable")
    chosen = np.zeros(field.size, bool)
    for above, tiles in bands:
        start = round(above * field.size)
        chosen[from_top[start : start + max(round(tiles * field.size / 48**2), 2)]] = True
    return chosen.reshape(field.shape)


def _caves(rng: np.random.Generator, size: int, ice_grade: int, ore_grade: int) -> Map:
    """Bare floors inside soft walls, in hard rock. Ice lies in the walls and ore in the rock."""
    hollowness = ndimage.gaussian_filter(rng.normal(size=(size, size)), 1.8)
    hollowness[[0, -1]] = hollowness[:, [0, -1]] = -1  # rock along the edges
    hollow = hollowness > np.quantile(hollowness, rng.normal(0.56, 0.035))
    floor = ndimage.binary_erosion(hollow, np.ones((3, 3)))
    floor &= hollowness > np.quantile(hollowness[hollow], 0.71)
    hardness = 50 + 50 * _mirrored_noise(rng, size) ** 0.8
    rubble = np.where(floor, 0, np.where(hollow, hardness.round() // 5, hardness.round()))
    ice = _deposits(_mirrored_noise(rng, size) * (hollow & ~floor), _CAVE_ICE[ice_grade])
    ore = _deposits((hardness / 200 + _mirrored_noise(rng, size)) * ~hollow, _CAVE_ORE[ore_grade])
    return Map(rubble, ice, ore)


@cache
def _log_distances(size: int) -> np.ndarray:
    """[4 * size, 4 * size] from the middle tile, so that a peak's slope is a slice of it."""
    offsets = np.arange(-2 * size, 2 * size)
    return np.log(np.hypot(offsets[:, None], offsets) + 0.15)


def _mountains(rng: np.random.Generator, size: int, ice_grade: int, ore_grade: int) -> Map:
    """A few peaks above bare plains. Ice caps the peaks and rings their feet; ore lies on the slopes."""
    n_peaks = rng.integers(max(2, size**2 // 750), max(4, size**2 // 375) + 1)
    height = np.zeros((size, size))
    for x, y in rng.integers(size, size=(n_peaks, 2)):
        # Each peak is reflected in the nearest edges, so ground stays high there and falls across the map.
        for peak_x in (x, -x if 2 * x < size else 2 * size - 2 - x):
            for peak_y in (y, -y if 2 * y < size else 2 * size - 2 - y):
                height -= _log_distances(size)[2 * size - peak_x :, 2 * size - peak_y :][:size, :size]
    height = _unit_range(_unit_range(height) * (8 + _mirrored_noise(rng, size)))
    ground = height + 1.3 * _noise(rng, size, 0.06)
    plain = (ground < np.quantile(ground, np.clip(rng.normal(0.29, 0.07), 0.1, 0.45))) & (height < 0.7)
    height = np.where(plain, 0, height**1.6)
    ice = _deposits(height, _MOUNTAIN_ICE[ice_grade])
    ore = _deposits(height, _MOUNTAIN_ORE[ore_grade])
    return Map((100 * height).round(), ice, ore & ~ice)


def generate_map(rng: np.random.Generator, size: int) -> Map:
    is_cave, ice_grade, ore_grade, transposed = rng.integers(2, size=4)
    rubble, ice, ore = (_caves if is_cave else _mountains)(rng, size, ice_grade, ore_grade)
    boards = (rubble.astype(np.int16), ice, ore)
    return Map(*(board.T if transposed else board for board in boards))
