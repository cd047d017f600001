"""The sparse path's two messages: the units that act, from a game, and their choices, back to it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Window(NamedTuple):
    """What an acting cell sees of a board [H, W, C], as one row of values.

    First comes the square around the cell, [size, size, planes] flattened, with zeros beyond the board's edge.
    The cell's own remaining C - planes values follow.
    """

    size: int
    planes: int


class FarView(NamedTuple):
    """A `Window`, followed by a view of the whole board that grows coarser with distance.

    For each side in `blocks`, 3x3 square blocks of that side lie around the cell, which is the middle one's centre. In
    each, the tiles are counted at which each of `planes` is above zero. A count is given as its entry of `FAR_LEVELS`,
    and these are [blocks, 3, 3, planes] flattened. Nothing is counted beyond the edge, so padding has no effect.
    """

    window: Window
    planes: tuple[int, ...]
    blocks: tuple[int, ...]

    @property
    def edges(self) -> np.ndarray:
        """[blocks, 4] where the three blocks begin and the last ends, along either axis, from the cell."""
        sides = np.array(self.blocks)[:, None]
        return sides * np.arange(-1, 3) - sides // 2

    @property
    def n_values(self) -> int:
        """After the window's."""
        return len(self.blocks) * 9 * len(self.planes)


#: Each count's logarithm as a byte, so that one unit stands out and a field of walls fits. The last serves for more.
FAR_LEVELS = np.round(36 * np.log1p(np.arange(1180))).astype(np.uint8)
#: What a network reads of an observation: windows, or a form that the network and a game know by name.
View: TypeAlias = Window | FarView | str
#: `UnitPolicy`'s view. `per_cell` holds the acting cells' part of each of "obs" [N, C], "targets" [N, K, F],
#: "kinds" [N, K] and "priors" [N, K] that the observation has, and `per_row` holds "globals", if it has them.
TARGETS = "targets"


class ActingUnits(NamedTuple):
    """The N cells of B seats that have a legal option, ordered by seat and then by cell. All arrays are new."""

    n_rows: int  # B
    rows: np.ndarray  # [N] int64, each cell's place among the B seats
    cells: np.ndarray  # [N] int64, flat index on the board; 0 for flat actions
    masks: np.ndarray  # [N, M] True where legal
    per_row: dict[str, np.ndarray]  # each [B, ...], such as "globals"
    windows: np.ndarray | None = None  # [N, values], for a `Window` or a `FarView`
    per_cell: Mapping[str, np.ndarray] = MappingProxyType({})  # each [N, ...], for `TARGETS`


class Choices(NamedTuple):
    """What the N acting cells of B seats do. Every other cell's action is 0."""

    rows: np.ndarray  # [N]
    cells: np.ndarray  # [N]
    options: np.ndarray  # [N, K]

    def spread(self, n_rows: int, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
        """Whole actions [B, *shape]."""
        actions = np.zeros((n_rows, *shape), dtype)
        actions.reshape(n_rows, -1, self.options.shape[1])[self.rows, self.cells] = self.options
        return actions


def lists_view(game: Any, view: View) -> bool:
    """As `Game.can_list`, but False for a subclass that changes `observe`, and inherits lists that ignore that."""
    definers = (vars(cls) for cls in type(game).__mro__ if {"observe", "acting_units"} & vars(cls).keys())
    return "acting_units" in next(definers) and game.can_list(view)
