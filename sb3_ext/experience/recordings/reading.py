"""Reading a recording, one chunk at a time. It holds only JSON and arrays of numbers, so nothing in it can run."""

import io
import json
import math
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from sb3_ext.core.layout import ActionLayout
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.experience.recordings.blocks import from_block
from sb3_ext.experience.recordings.tracks import Chunk, Track, Valuation
from sb3_ext.experience.recordings.writing import FORMAT_VERSION, INDEX, SUFFIX, member_names
from sb3_ext.util.errors import InputError, as_count, check_format

_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError),
    *(AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)
_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip's member; it ends with the lengths of the two fields that follow


def recordings_in(paths: Iterable[str | Path]) -> list[Path]:
    """Each file once. A folder stands for the recordings in it, at any depth."""
    files: dict[Path, Path] = {}
    for path in (Path(each).expanduser() for each in paths):
        if not path.exists():
            raise InputError(f"There is no recording at {path}.")
        found = sorted(path.rglob(f"[!.]*{SUFFIX}")) if path.is_dir() else [path]
        if not found:
            raise InputError(f"The folder {path} holds no {SUFFIX} file. `sb3-ext record` makes them.")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _FAULTS as error:
        raise InputError(f"The recording {path} is damaged ({type(error).__name__}: {error}).") from None


def _place_of(archive: zipfile.ZipFile, name: str) -> tuple[int, int, int]:
    """A member's offset, size and checksum. With those it is read without the table of contents, which is large."""
    _require(name in archive.NameToInfo, f"{name} is missing")
    member = archive.getinfo(name)
    _require(member.compress_type == zipfile.ZIP_STORED, f"{name} has been compressed again")
    return member.header_offset, member.file_size, member.CRC


def _read_member(path: Path, offset: int, size: int, checksum: int) -> Mapping[str, np.ndarray]:
    with path.open("rb") as file:
        file.seek(offset)
        name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        file.seek(name_length + extra_length, io.SEEK_CUR)
        contents = file.read(size)
    _require(zlib.crc32(contents) == checksum, "it has changed since it was opened")
    return from_block(contents)


class Recording:
    """The index of a file whose checksums have all been verified. The file is not kept open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not zipfile.is_zipfile(path):
            path.open("rb").close()  # `is_zipfile` hides why it could not read
            raise InputError(
                f"{path} is cut short, or is not a recording: it has no table of contents at its end. "
                "`sb3-ext record` makes one from a player or from replays."
            )
        with _naming_damage(path), zipfile.ZipFile(path) as archive:
            self._read_index(archive)

    def _read_index(self, archive: zipfile.ZipFile) -> None:
        if INDEX not in archive.NameToInfo:
            raise InputError(f"{self.path} is not a recording: it has no {INDEX}.")
        index = json.loads(archive.read(INDEX))
        check_format(self.path, index["format_version"], FORMAT_VERSION)
        broken = archive.testzip()
        _require(broken is None, f"{broken} fails its checksum")
        self.env_id = str(index["env_id"])
        self.settings = dict(index["observation_settings"])
        self.reward_names = tuple(index["reward_names"])
        actions = index["actions"]
        links = tuple((component, parent, tuple(options)) for component, parent, options in actions["depends_on"])
        masked_by = tuple((component, parent) for component, parent in actions.get("masked_by", ()))
        self.layout = ActionLayout(tuple(actions["nvec"]), links, actions["is_grid"], masked_by)
        self.tracks = [
            StoredTrack(self, archive, (number, place), game)
            for number, game in enumerate(index["games"])
            for place in range(len(game["tracks"]))
        ]


def _replayed(places: np.ndarray, values: np.ndarray, bounds: list[int], size: int) -> np.ndarray:
    """[D, size]: each row is the one before it, with the changes from `bounds[d]` to `bounds[d + 1]`."""
    rows = np.empty((len(bounds) - 1, size), values.dtype)
    previous: Any = 0
    for row, start, stop in zip(rows, bounds, bounds[1:], strict=False):
        row[:] = previous
        row[places[start:stop]] = values[start:stop]
        previous = row
    return rows


class StoredTrack(Track):
    def __init__(self, recording: Recording, archive: zipfile.ZipFile, numbers: tuple[int, int], game: Any) -> None:
        entry = game["tracks"][numbers[1]]
        self._path = recording.path
        self._layout = recording.layout
        self.game = str(game["digest"])
        self.map_name = str(game["map"])
        self.n_decisions = as_count(f"The number of decisions in {recording.path}", entry["decisions"])
        self.shapes = {name: tuple(map(int, shape)) for name, shape in entry["shapes"].items()}
        self.grid = self.shapes["mask"][:-1]
        _require(self.n_chunks < len(archive.filelist), "it lists more decisions than it holds")
        self._members = np.array([_place_of(archive, name) for name in member_names(*numbers, self.n_chunks)])

    def _arrays(self, index: int) -> Mapping[str, np.ndarray]:
        return _read_member(self._path, *self._members[index].tolist())

    def chunk(self, index: int) -> Chunk:
        """Checked, since compiled code will index with it."""
        span = self.span(index)
        n_decisions = span.stop - span.start
        layout = self._layout
        with _naming_damage(self._path):
            arrays = self._arrays(index)
            counts, cells, actions = (arrays[name].astype(np.int64) for name in ("counts", "cells", "actions"))
            masks = np.unpackbits(arrays["masks"], axis=1, count=layout.n_options).view(bool)
            units = arrays["units"].astype(np.int64) if "units" in arrays else cells[:, None]
            _require(counts.shape == (n_decisions,) and counts.min() > 0, "a chunk has other decisions than listed")
            n_cells = counts.sum()
            _require(cells.shape == masks.shape[:-1] == (n_cells,), "a chunk's columns differ in length")
            _require(units.shape in ((n_cells, 1), actions.shape), "a chunk's units have the wrong shape")
            _require(actions.shape == (n_cells, len(layout.nvec)), "a chunk's actions have the wrong shape")
            _require(cells.min() >= 0 and cells.max() < math.prod(self.grid), "a cell is off the board")
            _require(actions.min() >= 0 and (actions < layout.nvec).all(), "an action does not exist")
        rows = np.repeat(np.arange(n_decisions), counts)
        return Chunk(n_decisions, rows, cells, masks, actions, units, partial(self._observe, arrays, n_decisions))

    def _observe(
        self, arrays: Mapping[str, np.ndarray], n_decisions: int, symmetry: Symmetry | None
    ) -> dict[str, np.ndarray]:
        entries = {}
        for name in sorted(self.shapes.keys() - {"mask"}):
            shape = self.shapes[name]
            size = math.prod(shape)
            with _naming_damage(self._path):
                flat = np.cumsum(arrays[f"gaps.{name}"], dtype=np.int64)
                bounds = np.searchsorted(flat, np.arange(n_decisions + 1) * size)
                places = flat - np.repeat(np.arange(n_decisions) * size, np.diff(bounds))
                if symmetry is not None:  # moving the changes costs far less than moving the boards
                    moved, shape = symmetry.places(name, shape)
                    places = moved[places]
                rows = _replayed(places, arrays[f"values.{name}"], bounds.tolist(), size)
            entries[name] = rows.reshape(n_decisions, *shape)
            if symmetry is not None:
                entries[name] = symmetry.signed(name, entries[name])
        return entries

    def has_returns(self, valuation: Valuation | None) -> bool:
        return valuation is not None

    def returns(self, index: int, valuation: Valuation | None) -> np.ndarray:
        assert valuation is not None
        with _naming_damage(self._path):
            arrays = self._arrays(-1)
            ticks = arrays["ticks"].astype(np.int64)
            _require(ticks.shape == (self.n_decisions,), "a track has other decisions than listed")
            own, rivals = np.einsum("tsr,r->st", arrays["rewards"], valuation.weights)
            rewards = own - valuation.zero_sum * rivals
            if not valuation.discount_ticks:
                rewards = np.add.reduceat(rewards, ticks)
                ticks = np.arange(len(ticks))
            returns = scipy.signal.lfilter([1], [1, -valuation.gamma], rewards[::-1])[::-1]
            return returns[ticks[self.span(index)]].astype(np.float32)
