"""Batches whose boards differ in size. Whole boards are padded with zeros, below and to the right; lists are not."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sb3_ext.core.unit_lists import ActingUnits


def corner(shape: Sequence[int], *rows: Any) -> tuple[Any, ...]:
    """The index of an array of this shape in a padded one, or in these rows of a batch of them."""
    return (*rows, *(slice(size) for size in shape))


def padded(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    whole = np.zeros(shape, values.dtype)
    whole[corner(values.shape)] = values
    return whole


def widened(cells: np.ndarray, width: int | np.ndarray, new_width: int) -> np.ndarray:
    """Flat indices on a board, as those on a wider one. A negative one, which stands for no cell, stays."""
    return np.where(cells < 0, cells, cells + cells // width * (new_width - width))


def joined_observations(
    parts: Sequence[tuple[np.ndarray, Mapping[str, np.ndarray]]], shapes: Mapping[str, Sequence[int]]
) -> dict[str, np.ndarray]:
    """One batch from one or more parts, each with its rows in that batch.

    :param shapes: of each entry of one padded row
    """
    n_rows = sum(len(rows) for rows, _ in parts)
    _, first = parts[0]
    whole = {name: np.zeros((n_rows, *shapes[name]), values.dtype) for name, values in first.items()}
    for rows, observation in parts:
        for name, values in observation.items():
            whole[name][corner(values.shape[1:], rows)] = values
    return whole


class ListPart(NamedTuple):
    rows: np.ndarray  # [B] of its seats in the whole batch
    units: ActingUnits
    width: int  # of its boards


def joined_lists(parts: Sequence[ListPart], width: int) -> ActingUnits:
    """One list from one or more parts, with the cells counted on boards of this width."""
    rows = np.concatenate([part.rows[part.units.rows] for part in parts])
    by_unit = np.argsort(rows, kind="stable")
    by_row = np.argsort(np.concatenate([part.rows for part in parts]))
    lists = [part.units for part in parts]
    cells = np.concatenate([widened(part.units.cells, part.width, width) for part in parts])
    masks = np.concatenate([each.masks for each in lists])
    per_row = {name: np.concatenate([each.per_row[name] for each in lists])[by_row] for name in lists[0].per_row}
    per_cell = {name: np.concatenate([each.per_cell[name] for each in lists])[by_unit] for name in lists[0].per_cell}
    all_windows = [each.windows for each in lists if each.windows is not None]
    windows = np.concatenate(all_windows)[by_unit] if all_windows else None
    return ActingUnits(len(by_row), rows[by_unit], cells[by_unit], masks[by_unit], per_row, windows, per_cell)
