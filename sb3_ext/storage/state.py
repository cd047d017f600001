"""What a run adds to a checkpoint so that it can go on: buffers, snapshots' weights, statistics."""

import zipfile
from collections.abc import Mapping
from typing import IO, Any

import torch as th

from sb3_ext.storage import entries
from sb3_ext.storage.archive import Source, open_checkpoint

_STATE = "resume.json"


def add_state(file: IO[bytes], state: Mapping[str, Any]) -> None:
    """To the checkpoint that has just been saved in this open file. Give a torch module as its `state_dict()`."""
    with zipfile.ZipFile(file, "a") as archive:
        entries.write_entries(archive, _STATE, state)


def read_state(source: Source, device: th.device | str = "cpu", trusted: bool | None = None) -> dict[str, Any]:
    """Tensors that were on the CPU stay there, and the others go to `device`."""
    with open_checkpoint(source) as archive:
        archive.manifest()
        nodes = archive.read_json(_STATE)
        entries.check_trust(archive, nodes, trusted)
        return entries.build_entries(archive, nodes, device)
