"""A user's own arrays as tracks. They are read a chunk at a time, so they may be mapped from disk."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_ext.core.layout import acting_cells, as_labels
from sb3_ext.core.spaces import action_layout, as_mask, entries_of, mask_shape
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.core.wrappers import MASK_KEYS
from sb3_ext.experience.recordings.tracks import CHUNK_DECISIONS, Chunk, Track, Valuation
from sb3_ext.util.errors import InputError, check_keys

_NAMES = ("observations", "actions", "masks", "returns", "episode_starts")
_FEWEST_PARTS = 20  # of arrays that do not say where games start, so that a share of them can be held out


def _as_numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in shape.") from None
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise InputError(f"{name} must be an array of numbers, with one row for each step.")
    return array


class Arrays:
    """:param given: "observations" and "actions", and optionally "masks", "returns" and "episode_starts" """

    def __init__(self, given: Mapping[str, Any], observation_space: spaces.Space, action_space: spaces.Space) -> None:
        check_keys("array", given, _NAMES)
        arrays = {name: values for name, values in given.items() if values is not None}
        if missing := sorted({"observations", "actions"} - arrays.keys()):
            raise InputError(f"Cloning from arrays needs {' and '.join(missing)}.")
        self.action_space = action_space
        self.layout = action_layout(action_space)
        self.spaces = {name: space for name, space in entries_of(observation_space).items() if name != "mask"}
        observations = arrays.pop("observations")
        entries = observations if isinstance(observations, Mapping) else {"obs": observations}
        if missing := sorted(self.spaces.keys() - entries.keys()):
            raise InputError(f"observations needs an array for each entry of the env's, and has none for {missing}.")
        if own_masks := [entries[key] for key in MASK_KEYS if key in entries]:
            arrays.setdefault("masks", own_masks[0])
        elif "masks" not in arrays and "mask" in entries_of(observation_space):
            raise InputError("This env has masks, so the arrays need them too: as masks, or among the observations.")
        self.entries = {name: _as_numbers(f"The observations' {name}", entries[name]) for name in self.spaces}
        self.columns = {name: _as_numbers(name, values) for name, values in arrays.items()}
        self.n_steps = len(self.columns["actions"])
        self._check_shapes()

    def _check_shapes(self) -> None:
        for name, values in (self.entries | self.columns).items():
            if len(values) != self.n_steps:
                raise InputError(f"There are {self.n_steps:,} rows of actions, and {len(values):,} of {name}.")
        for name, values in self.entries.items():
            if values.shape[1:] != (shape := self.spaces[name].shape):
                raise InputError(f"Each row of the observations' {name} has shape {values.shape[1:]}, not {shape}.")
        sizes = {"actions": math.prod(self.action_space.shape or ()), "returns": 1, "episode_starts": 1}
        for name in sizes.keys() & self.columns.keys():
            if self.columns[name].size != self.n_steps * sizes[name]:
                shape = self.columns[name].shape[1:]
                raise InputError(f"Each row of {name} has shape {shape}, and needs {sizes[name]} values.")

    def tracks(self) -> list[Track]:
        if "episode_starts" in self.columns:
            starts = np.flatnonzero(self.columns["episode_starts"]).tolist()
        else:
            length = int(np.clip(self.n_steps // _FEWEST_PARTS, 1, CHUNK_DECISIONS))
            starts = list(range(0, self.n_steps, length))
        tracks: list[Track] = [_ArrayTrack(self, *ends) for ends in pairwise(sorted({0, *starts, self.n_steps}))]
        for track in tracks:  # so that a bad row is refused before any is learned
            for index in range(track.n_chunks):
                track.chunk(index).observe(None)
                if track.has_returns(None):
                    track.returns(index, None)
        return tracks


class _ArrayTrack(Track):
    map_name = ""

    def __init__(self, arrays: Arrays, start: int, stop: int) -> None:
        self._arrays = arrays
        self._start = start
        self.game = (id(arrays), start)
        self.n_decisions = stop - start
        self.grid = mask_shape(arrays.action_space)[:-1]

    def _steps(self, index: int) -> slice:
        span = self.span(index)
        return slice(self._start + span.start, self._start + span.stop)

    def chunk(self, index: int) -> Chunk:
        arrays = self._arrays
        layout = arrays.layout
        steps = self._steps(index)
        n_steps = steps.stop - steps.start
        if "masks" in arrays.columns:
            dense = as_mask(arrays.columns["masks"][steps], arrays.action_space)
        else:
            dense = np.ones((n_steps, *mask_shape(arrays.action_space)), bool)
        flat = acting_cells(dense)
        rows, cells = np.divmod(flat, int(np.prod(self.grid)))
        masks = dense.reshape(-1, layout.n_options)[flat]
        actions = arrays.columns["actions"][steps].reshape(-1, len(layout.nvec))[flat]
        exists = ((actions >= 0) & (actions < layout.nvec) & (actions == np.floor(actions))).all(axis=1)
        if not exists.all():
            raise InputError(f"The action of row {steps.start + rows[~exists][0]} is outside {arrays.action_space}.")
        actions, is_legal = as_labels(layout, masks, actions)
        if not is_legal.all():
            row = steps.start + rows[~is_legal][0]
            raise InputError(f"The action of row {row} is illegal under its mask. True must mean legal.")
        return Chunk(n_steps, rows, cells, masks, actions, cells[:, None], partial(self._observe, steps))

    def _observe(self, steps: slice, symmetry: Symmetry | None) -> dict[str, np.ndarray]:
        entries = {}
        for name, values in self._arrays.entries.items():
            _check_finite(f"the observations' {name}", values, steps)
            space = self._arrays.spaces[name]
            entries[name] = np.array(values[steps], space.dtype)
            if entries[name].dtype.kind != "f" and len(faults := np.argwhere(entries[name] != values[steps])):
                raise InputError(f"Row {steps.start + faults[0, 0]} of the observations' {name} is outside {space}.")
        return entries if symmetry is None else symmetry.observation(entries)

    def has_returns(self, valuation: Valuation | None) -> bool:
        return "returns" in self._arrays.columns

    def returns(self, index: int, valuation: Valuation | None) -> np.ndarray:
        returns = self._arrays.columns["returns"]
        _check_finite("returns", returns, self._steps(index))
        return np.array(returns[self._steps(index)], np.float32).ravel()


def _check_finite(name: str, values: np.ndarray, steps: slice) -> None:
    if values.dtype.kind == "f" and len(faults := np.argwhere(~np.isfinite(values[steps]))):
        raise InputError(f"Row {steps.start + faults[0, 0]} of {name} is not finite.")
