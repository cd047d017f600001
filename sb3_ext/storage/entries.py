"""Named values in a zip: one JSON member with a line for each, and their arrays beside it.

A value that is not data is pickled, in the way that SB3 writes and reads.
"""

import base64
import json
import pickle
import zipfile
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np
import torch as th
from stable_baselines3.common.save_util import json_to_data

from sb3_ext.storage.archive import PICKLED, Archive
from sb3_ext.storage.encoding import TYPE, Decoder, Encoder, import_paths_in
from sb3_ext.storage.forms import NotData
from sb3_ext.storage.names import named
from sb3_ext.storage.trust import require_trust
from sb3_ext.util.errors import InputError, warn

_MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, MemoryError, RuntimeError, TypeError)
_REMEDY = "Make that importable, or give the entry another value with custom_objects."


def is_pickled(node: Any) -> bool:
    return isinstance(node, dict) and PICKLED in node


def write_entries(archive: zipfile.ZipFile, member: str, values: Mapping[str, Any]) -> None:
    lines = []
    for number, (name, value) in enumerate(values.items()):
        encoder = Encoder(f"arrays/{member.removesuffix('.json')}_{number}_")
        try:
            node = encoder.encode(value)
        except (NotData, RecursionError):
            node = {TYPE: str(type(value)), PICKLED: base64.b64encode(cloudpickle.dumps(value)).decode()}
            encoder.arrays.clear()
        for array_member, array in encoder.arrays.items():
            with archive.open(array_member, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
        lines.append(f"  {json.dumps(name)}: {json.dumps(node, allow_nan=False)}")
    archive.writestr(member, "{\n" + ",\n".join(lines) + "\n}\n")


def check_trust(archive: Archive, nodes: Mapping[str, Any], trusted: bool | None) -> None:
    """Look through all the entries before any is built."""
    found = []
    for name, node in nodes.items():
        if is_pickled(node):
            found.append(f"its entry {name!r} is pickled")
        elif path := next(import_paths_in(node), None):
            found.append(f"its entry {name!r} names {path!r}, which is not in sb3_ext's registry")
    if found:
        require_trust(archive.title, "; ".join(found), trusted)


def unpickle(archive: Archive, name: str, node: Any) -> dict[str, Any]:
    """The one entry. As in SB3, it is left out with a warning if its module no longer has what it names."""
    try:
        return json_to_data(json.dumps({name: node}))
    except ImportError as error:
        raise InputError(f"The entry {name!r} of {archive.title} cannot be loaded: {error}. {_REMEDY}") from error
    except (pickle.UnpicklingError, EOFError, ValueError, LookupError) as error:
        raise archive.damaged(f"its entry {name!r} cannot be unpickled ({error})") from error


def _can_import(archive: Archive, name: str, node: Any) -> bool:
    for path in import_paths_in(node):
        try:
            named(path)
        except AttributeError as error:  # as for a pickle
            warn(f"The entry {name!r} of {archive.title} is left out: {error}. {_REMEDY}")
            return False
        except (ImportError, TypeError, ValueError) as error:
            raise InputError(f"The entry {name!r} of {archive.title} needs {path}: {error}. {_REMEDY}") from error
    return True


def build_entries(archive: Archive, nodes: Mapping[str, Any], device: th.device | str) -> dict[str, Any]:
    """This runs whatever code they hold, so `check_trust` comes first."""
    values: dict[str, Any] = {}
    for name, node in nodes.items():
        if is_pickled(node):
            values |= unpickle(archive, name, node)
        elif _can_import(archive, name, node):
            try:
                values[name] = Decoder(archive.read_array, device).decode(node)
            except (*_MALFORMED, ValueError) as error:
                cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
                raise InputError(f"The entry {name!r} of {archive.title} cannot be read ({cause}).") from error
    return values
