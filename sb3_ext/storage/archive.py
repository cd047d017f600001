"""A checkpoint's zip, opened for reading, and its manifest."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError, check_format
from sb3_ext.util.shipped import SHIPPED_AGENTS_HINT, shipped_model

FORMAT_VERSION = 2
STOCK_FORMAT = 0  # of a zip that `MaskablePPO` or `PPO` wrote, which has no manifest
MANIFEST = "sb3_ext.json"
ATTRIBUTES = "data"  # SB3's name for the member
PICKLED = ":serialized:"
_MAX_JSON_BYTES = 2**30

Source = str | Path | io.BufferedIOBase


def resolve(source: Source) -> Source:
    """SB3 lets ".zip" be left off, but trips over the zoo's folder of the same name."""
    if not isinstance(source, str | Path) or Path(source).is_file():
        return source
    if Path(f"{source}.zip").is_file():
        return f"{source}.zip"
    if shipped := shipped_model(source):
        return shipped
    is_bare_name = Path(source).stem == str(source)
    hint = f" Nor is that the name of {SHIPPED_AGENTS_HINT}." if is_bare_name else ""
    raise FileNotFoundError(f"There is no checkpoint at {source}.{hint}")


def title_of(source: Source) -> str:
    """For messages."""
    return str(source if isinstance(source, str | Path) else getattr(source, "name", "The checkpoint"))


class Archive(zipfile.ZipFile):
    """All that is read through one of these is of one version of the file, even if a run replaces it meanwhile."""

    def __init__(self, source: Source) -> None:
        self.title = title_of(source)
        try:
            super().__init__(resolve(source))
        except (NotImplementedError, UnicodeDecodeError):
            raise zipfile.BadZipFile from None

    def open(self, *args: Any, **kwargs: Any) -> IO[bytes]:
        """zipfile has other errors for a member that claims a password, an unknown method or an impossible place."""
        try:
            return super().open(*args, **kwargs)
        except (RuntimeError, OSError, ValueError):
            raise zipfile.BadZipFile from None

    def damaged(self, how: str) -> InputError:
        return InputError(f"{self.title} is damaged: {how}.")

    def has(self, member: str) -> bool:
        return member in self.NameToInfo

    def read_json(self, member: str) -> dict[str, Any]:
        if not self.has(member):
            raise self.damaged(f"it has no {member}")
        if self.getinfo(member).file_size > _MAX_JSON_BYTES:
            raise self.damaged(f"its {member} is larger than the limit of {_MAX_JSON_BYTES // 2**30} GB")
        try:
            contents = json.loads(self.read(member))
        except (ValueError, RecursionError) as error:
            raise self.damaged(f"its {member} is not JSON ({error})") from None
        if not isinstance(contents, dict):
            raise self.damaged(f"its {member} is not a JSON object")
        return contents

    def read_array(self, member: str) -> np.ndarray:
        with self.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def _is_stock_ppo(self) -> bool:
        """SB3 does not save the algorithm's name, but only PPO and its kin have a clip range."""
        nodes = self.read_json(ATTRIBUTES) if self.has(ATTRIBUTES) else {}
        policy = nodes.get("policy_class")
        return "clip_range" in nodes and isinstance(policy, dict) and PICKLED in policy

    def manifest(self) -> dict[str, Any]:
        """The format version, algorithm and env id."""
        if not self.has(MANIFEST):
            if all(member.header_offset > 0 for member in self.infolist()):  # a .pth inside is a zip too
                raise zipfile.BadZipFile
            if self._is_stock_ppo():
                return {"format_version": STOCK_FORMAT, "algo": "mppo", "env_id": None}
            raise InputError(f"{self.title} was not saved by an sb3_ext algorithm, nor by MaskablePPO or PPO.")
        manifest = self.read_json(MANIFEST)
        version = manifest.get("format_version")
        if type(version) is not int or version < 1:
            raise self.damaged(f"the format_version in its {MANIFEST} is {version!r}")
        check_format(self.title, version, FORMAT_VERSION)
        if not isinstance(manifest.get("algo"), str):
            raise self.damaged(f"its {MANIFEST} names no algo")
        return manifest


@contextmanager
def open_checkpoint(source: Source) -> Iterator[Archive]:
    try:
        with Archive(source) as archive:
            unpacked_size = sum(member.file_size for member in archive.infolist())
            check_memory(f"Unpacked, {archive.title}", unpacked_size, "the size of what it holds")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(f"{title_of(source)} is not a checkpoint, or is cut short or damaged.") from None
