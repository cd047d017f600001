"""An observation as text, for a person who plays a game that writes no text of its own."""

from collections.abc import Mapping

import numpy as np


def _grid(cells: np.ndarray) -> str:
    """From strings [H, W]."""
    width = max(map(len, cells.flat))
    return "\n".join(" ".join(cell.rjust(width) for cell in row) for row in cells)


def _top_planes(board: np.ndarray) -> str:
    """From flags [H, W, C]. A plane that is set everywhere says nothing of any tile."""
    telling = board & ~board.all(axis=(0, 1))
    return _grid(np.where(telling.any(axis=2), telling.argmax(axis=2).astype(str), "."))


def _entry_text(name: str, values: np.ndarray) -> str:
    if values.ndim == 3 and np.isin(values, (0, 1)).all():
        return f"{name}, with the first plane that is set on each tile:\n{_top_planes(values.astype(bool))}"
    numbers = np.char.mod("%.3g", values.astype(float))
    if values.ndim == 3:
        planes = np.flatnonzero(values.any(axis=(0, 1)))
        return "\n".join(f"{name}, plane {plane}:\n{_grid(numbers[..., plane])}" for plane in planes)
    if values.ndim == 2:
        return f"{name}:\n{_grid(numbers)}"
    return f"{name}: {' '.join(numbers.flat)}"


def observation_text(observation: Mapping[str, np.ndarray]) -> str:
    """Of one seat. It shows nothing that the seat may not know."""
    return "\n".join(_entry_text(name, np.asarray(values)) for name, values in observation.items() if name != "mask")
