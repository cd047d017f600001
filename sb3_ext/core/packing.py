"""Observations reduced to what a network needs: the form that buffers keep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch as th

from sb3_ext.core.layout import acting_cells
from sb3_ext.core.unit_lists import ActingUnits

Tensors = dict[str, th.Tensor]
# What algorithms add to `per_row`, under names that no observation has.
STATE = "@state"  # the recurrent state before the decision
STARTS = "@starts"  # True at the first decision of each sequence
TARGET = "@target"  # for a value head


def sent_to(device: th.device, values: th.Tensor) -> th.Tensor:
    """Without waiting for the work that a CUDA device has queued. It reads unpinned memory before this returns."""
    if values.device == device:
        return values
    return values.to(device, non_blocking=device.type == "cuda")


def _taken(values: th.Tensor, indices: np.ndarray) -> th.Tensor:
    """Along the first axis. NumPy is the quicker, most of all for short rows."""
    if values.is_cpu and not values.requires_grad and values.dtype != th.bfloat16:
        return th.from_numpy(values.numpy().take(indices, axis=0))
    return values.index_select(0, th.from_numpy(indices).to(values.device))


@dataclass(frozen=True)
class Packed:
    """B decisions with N acting cells in all, ordered by decision."""

    n_rows: int
    per_row: Tensors  # each [B, ...]; at first, the observation without its mask
    per_cell: Tensors  # each [N, ...]; always "mask" [N, M] and "cell" [N], its flat index on the board
    rows: th.Tensor  # [N] the decision that each cell belongs to

    @classmethod
    def from_observation(cls, observation: Mapping[str, np.ndarray]) -> "Packed":
        """From a batch whose "mask" is boolean, [B, M] or [B, H, W, M]. Other entries are not copied."""
        mask = observation["mask"]
        flat = acting_cells(mask)
        rows, cells = np.divmod(flat, math.prod(mask.shape[1:-1]))
        per_row = {name: th.from_numpy(np.ascontiguousarray(x)) for name, x in observation.items() if name != "mask"}
        masks = mask.reshape(-1, mask.shape[-1]).take(flat, axis=0)
        per_cell = {"mask": th.from_numpy(masks), "cell": th.from_numpy(cells)}
        return cls(len(mask), per_row, per_cell, th.from_numpy(rows))

    @classmethod
    def from_units(cls, units: ActingUnits) -> "Packed":
        """What a network's `pack` would make of the observation, from a game's list in that network's view."""
        per_row = {name: th.from_numpy(values) for name, values in units.per_row.items()}
        per_cell = {"mask": th.from_numpy(units.masks), "cell": th.from_numpy(units.cells)}
        per_cell |= {name: th.from_numpy(values) for name, values in units.per_cell.items()}
        if units.windows is not None:
            per_cell["window"] = th.from_numpy(units.windows)
        return cls(units.n_rows, per_row, per_cell, th.from_numpy(units.rows))

    @classmethod
    def concatenate(cls, parts: Sequence["Packed"]) -> "Packed":
        starts = np.cumsum([0, *(part.n_rows for part in parts)]).tolist()
        return cls(
            starts[-1],
            {name: th.cat([part.per_row[name] for part in parts]) for name in parts[0].per_row},
            {name: th.cat([part.per_cell[name] for part in parts]) for name in parts[0].per_cell},
            th.cat([part.rows + start for part, start in zip(parts, starts, strict=False)]),
        )

    @classmethod
    def drain(cls, parts: list["Packed"]) -> "Packed":
        """As `concatenate`, but empties the list on the way, so that memory never holds two copies."""
        n_rows = sum(part.n_rows for part in parts)
        n_cells = sum(len(part.rows) for part in parts)
        whole = cls(
            n_rows,
            {name: x.new_empty((n_rows, *x.shape[1:])) for name, x in parts[0].per_row.items()},
            {name: x.new_empty((n_cells, *x.shape[1:])) for name, x in parts[0].per_cell.items()},
            th.empty(n_cells, dtype=th.long),
        )
        while parts:
            part = parts.pop()
            n_rows -= part.n_rows
            n_cells -= len(part.rows)
            for name, values in part.per_row.items():
                whole.per_row[name][n_rows : n_rows + len(values)] = values
            for name, values in part.per_cell.items():
                whole.per_cell[name][n_cells : n_cells + len(values)] = values
            whole.rows[n_cells : n_cells + len(part.rows)] = part.rows + n_rows
        return whole

    def deciding_rows(self) -> np.ndarray:
        """Those with an acting cell."""
        return np.bincount(self.rows.numpy()).nonzero()[0]

    def select(self, rows: np.ndarray) -> "Packed":
        """These decisions, in this order."""
        owners = self.rows.numpy()
        starts = np.searchsorted(owners, rows)
        counts = np.searchsorted(owners, rows, side="right") - starts
        new_rows = np.repeat(np.arange(len(rows)), counts)
        cells = np.arange(len(new_rows)) + (starts - counts.cumsum() + counts)[new_rows]
        return Packed(
            len(rows),
            {name: _taken(values, rows) for name, values in self.per_row.items()},
            {name: _taken(values, cells) for name, values in self.per_cell.items()},
            th.from_numpy(new_rows),
        )

    def with_own_rows(self) -> "Packed":
        """With copies of the entries that `from_observation` shares with the env."""
        per_row = {name: values.clone() for name, values in self.per_row.items()}
        return Packed(self.n_rows, per_row, self.per_cell, self.rows)

    def split(self, sizes: list[int]) -> list["Packed"]:
        """Views of so many decisions each, in order."""
        owners = self.rows.numpy()
        starts = np.cumsum([0, *sizes])
        counts = np.diff(np.searchsorted(owners, starts)).tolist()
        rows = th.from_numpy(owners - np.repeat(starts[:-1], counts)).split(counts)
        per_row = {name: values.split(sizes) for name, values in self.per_row.items()}
        per_cell = {name: values.split(counts) for name, values in self.per_cell.items()}
        return [
            Packed(size, {k: x[i] for k, x in per_row.items()}, {k: x[i] for k, x in per_cell.items()}, rows[i])
            for i, size in enumerate(sizes)
        ]

    def with_rows(self, per_row: Tensors) -> "Packed":
        return Packed(self.n_rows, {**self.per_row, **per_row}, self.per_cell, self.rows)

    def with_cells(self, **per_cell: th.Tensor) -> "Packed":
        return Packed(self.n_rows, self.per_row, {**self.per_cell, **per_cell}, self.rows)

    def to(self, device: th.device) -> "Packed":
        if self.rows.device == device:
            return self
        per_row = {name: sent_to(device, values) for name, values in self.per_row.items()}
        per_cell = {name: sent_to(device, values) for name, values in self.per_cell.items()}
        return Packed(self.n_rows, per_row, per_cell, sent_to(device, self.rows))

    def spread(self, choices: th.Tensor, grid: Sequence[int]) -> np.ndarray:
        """Whole actions [B, *grid, K] from the acting cells' choices [N, K], in the smallest type that fits."""
        dtype = np.min_scalar_type(self.per_cell["mask"].shape[1])
        if not grid and len(choices) == self.n_rows:
            return choices.cpu().numpy().astype(dtype)
        actions = np.zeros((self.n_rows, math.prod(grid), choices.shape[1]), dtype)
        actions[self.rows.cpu().numpy(), self.per_cell["cell"].cpu().numpy()] = choices.cpu().numpy()
        return actions.reshape(self.n_rows, *grid, -1)

    def gather(self, actions: np.ndarray, n_components: int) -> th.Tensor:
        """The acting cells' choices [N, K] from whole actions [B, ...]."""
        by_cell = actions.reshape(self.n_rows, -1, n_components)
        return th.from_numpy(by_cell[self.rows.cpu().numpy(), self.per_cell["cell"].cpu().numpy()].astype(np.int64))

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in (self.rows, *self.per_row.values(), *self.per_cell.values()))
