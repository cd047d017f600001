"""Writing a recording. docs/cloning.md describes the format, and every later version must read what this writes."""

import hashlib
import json
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sb3_ext.core.layout import ActionLayout, acting_cells, as_labels
from sb3_ext.core.spaces import action_layout
from sb3_ext.experience.recordings.blocks import to_block
from sb3_ext.experience.recordings.tracks import CHUNK_DECISIONS
from sb3_ext.util.files import atomic_write

if TYPE_CHECKING:
    from sb3_ext.games.expressed import Expressed
    from sb3_ext.games.game import Game

FORMAT_VERSION = 1
SUFFIX = ".rec"
INDEX = "recording.json"


def member_names(game: int, track: int, n_chunks: int) -> list[str]:
    """A track's chunks, and then its rewards."""
    return [f"{game}/{track}/{part}" for part in (*range(n_chunks), "rewards")]


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


class WrittenTrack(NamedTuple):
    entry: dict[str, Any]  # for the index
    members: list[bytes]


class TrackWriter:
    """One seat's game so far, compressed as it goes."""

    def __init__(self, layout: ActionLayout) -> None:
        self._layout = layout
        self._chunks: list[bytes] = []
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._ticks: list[int] = []  # of each decision
        self._n_actions = 0
        self._n_masked = 0
        self._begin_chunk()

    def _begin_chunk(self) -> None:
        self._previous: dict[str, np.ndarray] = {}
        self._columns: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(
        self, tick: int, observation: Mapping[str, np.ndarray], action: np.ndarray, units: np.ndarray | None = None
    ) -> None:
        """One seat's decision. With nothing legal, there is none.

        :param units: [H * W, 1 or K] the id of the unit that each cell, or each of its components, belongs to
        """
        mask = observation["mask"]
        cells = acting_cells(mask[None])
        if not len(cells):
            return
        self._shapes = {name: values.shape for name, values in observation.items()}
        columns = self._columns
        for name in sorted(observation.keys() - {"mask"}):
            self._add_changes(name, observation[name].ravel())
        columns["counts"].append(np.array([len(cells)]))
        columns["cells"].append(cells)
        columns["masks"].append(mask.reshape(-1, self._layout.n_options)[cells])
        columns["actions"].append(np.reshape(action, (-1, len(self._layout.nvec)))[cells])
        if units is not None:
            columns["units"].append(units[cells])
        self._ticks.append(tick)
        if len(self._ticks) % CHUNK_DECISIONS == 0:
            self._end_chunk()

    def _add_changes(self, name: str, values: np.ndarray) -> None:
        """Little of a board changes between two decisions."""
        places = np.flatnonzero(values != self._previous.get(name, 0))
        self._columns[f"gaps.{name}"].append(places + (len(self._ticks) % CHUNK_DECISIONS) * values.size)
        self._columns[f"values.{name}"].append(values[places])
        self._previous[name] = values.copy()

    def _end_chunk(self) -> None:
        arrays = {name: np.concatenate(parts) for name, parts in self._columns.items()}
        _, is_legal = as_labels(self._layout, arrays["masks"], arrays["actions"])
        self._n_actions += len(is_legal)
        self._n_masked += int((~is_legal).sum())
        for name, column in arrays.items():
            if name == "masks":
                arrays[name] = np.packbits(column, axis=1)
            elif name.startswith("gaps."):
                arrays[name] = _narrowed(np.diff(column, prepend=0))
            elif not name.startswith("values."):
                arrays[name] = _narrowed(column.astype(np.int64))
        self._chunks.append(to_block(arrays))
        self._begin_chunk()

    def finish(self, own: np.ndarray, rivals: np.ndarray, **labels: Any) -> WrittenTrack:
        """:param own: [T, R] the seat's rewards on each tick, unweighted
        :param rivals: the same for the mean of the other side's seats
        :param labels: plain facts for the index, such as the player's name
        """
        if self._columns:
            self._end_chunk()
        rewards = np.stack([own, rivals], axis=1).astype(np.float32)
        last = to_block({"ticks": np.array(self._ticks, np.uint32), "rewards": rewards})
        counts = {"decisions": len(self._ticks), "actions": self._n_actions, "masked": self._n_masked}
        return WrittenTrack({**labels, **counts, "shapes": self._shapes}, [*self._chunks, last])


class RecordedGame(NamedTuple):
    tracks: Sequence[WrittenTrack]
    map_name: str
    winner: int | None
    source: str  # where it comes from, or why it is left out
    #: For a game that was played with other actions than ours.
    expressed: "Expressed | None" = None
    #: The same whichever of its sides are recorded. By default, its tracks tell it from other games.
    identity: str | None = None

    @classmethod
    def left_out(cls, reason: str) -> "RecordedGame":
        return cls((), "", None, reason)


class RecordingWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.games: list[dict[str, Any]] = []

    def add_game(self, game: RecordedGame) -> bool:
        """Returns False, and adds nothing, if none of its seats decided."""
        digest = hashlib.sha256()
        tracks = [track for track in game.tracks if track.entry["decisions"]]
        for place, track in enumerate(tracks):
            names = member_names(len(self.games), place, len(track.members) - 1)
            for name, contents in zip(names, track.members, strict=True):
                self._archive.writestr(zipfile.ZipInfo(name), contents)
                digest.update(contents)
        if tracks:
            labels = {"map": game.map_name, "winner": game.winner, "source": game.source}
            entries = [track.entry for track in tracks]
            self.games.append({"digest": game.identity or digest.hexdigest()[:16], **labels, "tracks": entries})
        return bool(tracks)


def observation_settings_of(game: "Game") -> dict[str, Any]:
    """Those that the game keeps as plain attributes."""
    found = {name: getattr(game, name, None) for name in game.observation_settings}
    return {name: value for name, value in found.items() if isinstance(value, bool | int | float | str)}


@contextmanager
def write_recording(path: Path, env_id: str, game: "Game") -> Iterator[RecordingWriter]:
    """An older file stays whole until the new one is."""
    layout = action_layout(game.action_space)
    index = {
        "format_version": FORMAT_VERSION,
        "env_id": env_id,
        "observation_settings": observation_settings_of(game),
        "reward_names": list(game.reward_names),
        "actions": {
            "nvec": layout.nvec,
            "depends_on": layout.depends_on,
            "is_grid": layout.is_grid,
            "masked_by": layout.masked_by,
        },
    }
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        writer = RecordingWriter(archive)
        yield writer
        archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index | {"games": writer.games}), zipfile.ZIP_DEFLATED)
