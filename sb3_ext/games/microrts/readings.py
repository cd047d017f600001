"""What was read from the engine for some seats, from which their observation or their list of units is made."""

from dataclasses import dataclass

import numpy as np

from sb3_ext.core.unit_lists import ActingUnits, FarView, Window
from sb3_ext.games.boards import Boards, blank_boards, cut_view, stacked
from sb3_ext.games.microrts.details import Details
from sb3_ext.games.microrts.more_details import encode_all
from sb3_ext.games.microrts.observation import N_PLANES, add_fog
from sb3_ext.games.padding import widened


@dataclass(frozen=True)
class Reading:
    """Of B seats with N acting cells, from each seat's point of view. Later ticks leave it as it is."""

    space: tuple[int, ...]  # the shape of the observation's "obs", which holds the largest map
    shapes: np.ndarray  # [B, 2] of each seat's own map
    planes: list[np.ndarray]  # each [tiles, 27]
    rows: np.ndarray  # [N]
    cells: np.ndarray  # [N] on the seat's own map
    masks: np.ndarray  # [N, 78]
    is_foggy: bool
    details: Details | None
    has_more_details: bool

    def _boards(self, rows: np.ndarray) -> tuple[Boards, dict[str, np.ndarray]]:
        """Those of these rows, and the other entries of all rows."""
        boards = blank_boards(self.shapes[rows], self.space[-1])
        if len(rows):
            np.concatenate([self.planes[row] for row in rows.tolist()], out=boards.tiles[:, :N_PLANES])
        if self.is_foggy:
            add_fog(boards)
        if self.details is None:
            return boards, {}
        board_of_row = np.full(len(self.shapes), -1)
        board_of_row[rows] = np.arange(len(rows))
        first = N_PLANES + 2 * self.is_foggy
        if self.has_more_details:
            return boards, {"globals": encode_all(self.details, boards, board_of_row, first, self.is_foggy)}
        return boards, {"globals": self.details.encode(boards, board_of_row, first)}

    def _cells_of_the_space(self) -> np.ndarray:
        return widened(self.cells, self.shapes[self.rows, 1], self.space[1])

    def observe(self) -> dict[str, np.ndarray]:
        n_rows = len(self.shapes)
        height, width, _ = self.space
        boards, others = self._boards(np.arange(n_rows))
        masks = np.zeros((n_rows, height * width, self.masks.shape[1]), bool)
        masks[self.rows, self._cells_of_the_space()] = self.masks
        mask = masks.reshape(n_rows, height, width, self.masks.shape[1])
        return {"obs": stacked(boards, (height, width)), "mask": mask, **others}

    def acting_units(self, view: Window | FarView) -> ActingUnits:
        deciding, owners = np.unique(self.rows, return_inverse=True)
        boards, others = self._boards(deciding)
        windows = cut_view(boards, owners, self.cells, view)
        cells = self._cells_of_the_space()
        return ActingUnits(len(self.shapes), self.rows.copy(), cells, self.masks.copy(), others, windows)
