"""The reader of what release 0.1.0 wrote, which is SB3's own pickles, and the upgrades of its attributes."""

import io
from collections.abc import Collection
from typing import Any

import torch as th

from sb3_ext.storage.archive import Archive, Source, open_checkpoint
from sb3_ext.storage.entries import is_pickled, unpickle
from sb3_ext.storage.trust import require_trust

_RESUME_STATE = "resume.pkl"
_STATE_OF_ONE_CALL = ("_game_seconds", "_idle_ticks", "_rollout_is_cloned", "_is_checked")


def _upgrade(attributes: dict[str, Any]) -> None:
    """Bring old attributes up to date, in place. Those that are plain JSON are always there; any other may not be."""
    for name in _STATE_OF_ONE_CALL:
        attributes.pop(name, None)
    if "alternating" in attributes:  # MuZero saved its own guess there, just as it saved a user's setting
        attributes["_env_alternates"] = attributes["alternating"]
        attributes["_keeps_alternation"] = True
        attributes["alternating"] = None


def check_trust(archive: Archive, nodes: dict[str, Any], trusted: bool | None) -> None:
    pickled = ", ".join(repr(name) for name, node in nodes.items() if is_pickled(node))
    require_trust(archive.title, f"it has format 1, whose entries {pickled} are pickled", trusted)


def build_attributes(archive: Archive, nodes: dict[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    """At least those that are wanted. No other is unpickled."""
    attributes = {}
    for name, node in nodes.items():
        if not is_pickled(node):
            attributes[name] = node
        elif name in wanted:
            attributes |= unpickle(archive, name, node)
    _upgrade(attributes)
    return attributes


def read_resume_state(source: Source) -> dict[str, Any] | None:
    """What a run of that release added to its `resume.zip`, or None for any other file.

    All is put on the CPU: buffers belong there, and snapshots' weights are copied from it.
    """
    with open_checkpoint(source) as archive:
        if not archive.has(_RESUME_STATE):
            return None
        require_trust(archive.title, f"its {_RESUME_STATE} is pickled")
        return th.load(io.BytesIO(archive.read(_RESUME_STATE)), map_location="cpu", weights_only=False)
