"""Maps: sets of armies, as JSON files."""

import json
import reprlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sb3_ext.core.hexes import ARMY_SLOTS
from sb3_ext.games.hexbattle.armies import MAX_ARMIES, MAX_COUNT
from sb3_ext.games.hexbattle.state import NAMES
from sb3_ext.games.maps import bundled_in, find_map
from sb3_ext.util.errors import InputError, as_count, check_choice, check_format
from sb3_ext.util.files import atomic_write

FORMAT_VERSION = 1
BUNDLED = bundled_in(Path(__file__).with_name("maps"), ".json")
_MAX_BYTES = 2**26


class Map(NamedTuple):
    name: str
    armies: np.ndarray  # [A, 7, 2]


def save_map(path: Path, armies: np.ndarray) -> None:
    lines = (json.dumps([[NAMES[kind], count] for kind, count in army if count]) for army in armies.tolist())
    with atomic_write(path) as file:
        file.write(f'{{"format_version": {FORMAT_VERSION}, "armies": [\n'.encode())
        file.write(",\n".join(lines).encode() + b"\n]}\n")


def _read_army(stacks: Any) -> list[tuple[int, int]]:
    is_pairs = isinstance(stacks, list) and all(isinstance(stack, list) and len(stack) == 2 for stack in stacks)
    if not is_pairs or not 1 <= len(stacks) <= ARMY_SLOTS:
        raise InputError(f'An army is 1 to {ARMY_SLOTS} stacks such as ["Pikeman", 20]; got {reprlib.repr(stacks)}.')
    for name, count in stacks:
        if isinstance(count, bool):
            raise InputError(f"The number of {name} must be a number, got {json.dumps(count)}.")
        if name not in NAMES:
            check_choice("creature", name, NAMES)
    filled = [(NAMES.index(name), as_count(f"The number of {name}", count, 1, MAX_COUNT)) for name, count in stacks]
    return filled + [(0, 0)] * (ARMY_SLOTS - len(filled))


def load_map(name: str | Path) -> Map:
    """A bundled one, or a file."""
    path = find_map(name, BUNDLED, _MAX_BYTES)
    try:
        contents = json.loads(path.read_bytes())
    except RecursionError:
        raise InputError(f"{path} is not a map: its brackets are nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"{path} is not a map, since it is not JSON: {error}") from None
    if not isinstance(contents, dict) or "format_version" not in contents:
        raise InputError(f"{path} is not a map: it has no format_version.")
    check_format(path, as_count(f"The format_version of {path}", contents["format_version"]), FORMAT_VERSION)
    if not isinstance(contents.get("armies"), list) or not 2 <= len(contents["armies"]) <= MAX_ARMIES:
        raise InputError(f"{path} must list 2 to {MAX_ARMIES:,} armies.")
    armies = []
    for number, stacks in enumerate(contents["armies"], start=1):
        try:
            armies.append(_read_army(stacks))
        except InputError as error:
            raise InputError(f"{path}, army {number}: {error}") from None
    return Map(path.stem, np.array(armies))
