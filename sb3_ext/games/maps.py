"""Finding a map's file, for the games that have them."""

import os
from collections.abc import Mapping
from pathlib import Path

from sb3_ext.util.errors import InputError, check_choice


def bundled_in(folder: Path, suffix: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.rglob(f"*{suffix}"))}


def find_map(name: str | Path, bundled: Mapping[str, Path], most_bytes: int) -> Path:
    """From a bundled map's name, with or without its suffix, or from a file's path."""
    path = bundled.get(str(name)) or Path(os.path.expanduser(str(name)))  # noqa: PTH111  (`Path`'s may raise)
    if not path.is_file():
        path = next((each for each in bundled.values() if each.name == str(name)), path)
    if not path.is_file():
        if path.suffix:
            raise InputError(f"There is no map file at {name}.")
        check_choice("map", str(name), bundled, ", or the path of a file")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is too large for a map of this game, which has at most {most_bytes:,} bytes.")
    return path
