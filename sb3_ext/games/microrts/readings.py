"""What was read from the engine for some seats, from which their observation or their list of units is made."""

from dataclasses import dataclass

import numpy as np

from sb3_ext.core.unit_lists import ActingUnits, Window
from sb3_ext.games.microrts.details import Details
from sb3_ext.games.microrts.observation import with_fog
from sb3_ext.games.windows import cut_windows


@dataclass(frozen=True)
class Reading:
    """Of B seats with N acting cells. Later ticks leave it as it is."""

    sides: np.ndarray  # [B]
    planes: np.ndarray  # [B, H, W, 27] in the engine's orientation
    rows: np.ndarray  # [N]
    cells: np.ndarray  # [N]
    masks: np.ndarray  # [N, 78]
    is_foggy: bool
    details: Details | None

    def _boards(self, rows: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Those of these rows, and the other entries of all rows."""
        boards = self.planes[rows]
        turned = self.sides[rows] == 1
        boards[turned] = boards[turned, ::-1, ::-1]
        if self.is_foggy:
            boards = with_fog(boards)
        if self.details is None:
            return boards, {}
        planes, summaries = self.details.encode(len(self.sides))
        return np.concatenate([boards, planes[rows]], axis=-1), {"globals": summaries}

    def observe(self) -> dict[str, np.ndarray]:
        n_rows, height, width, _ = self.planes.shape
        boards, others = self._boards(np.arange(n_rows))
        masks = np.zeros((n_rows, height * width, self.masks.shape[1]), bool)
        masks[self.rows, self.cells] = self.masks
        return {"obs": boards, "mask": masks.reshape(n_rows, height, width, self.masks.shape[1]), **others}

    def acting_units(self, window: Window) -> ActingUnits:
        deciding, places = np.unique(self.rows, return_inverse=True)
        boards, others = self._boards(deciding)
        windows = cut_windows(boards, places, self.cells, window.size, window.planes)
        return ActingUnits(len(self.sides), self.rows.copy(), self.cells.copy(), self.masks.copy(), others, windows)
