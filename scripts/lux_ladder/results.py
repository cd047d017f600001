"""A file of finished games, one line of JSON each. Several processes may add to it at once."""

import json
from pathlib import Path
from typing import Any

from sb3_ext.util.errors import InputError, warn

_LINE_START = '{"player": '


def read_results(path: Path) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    results = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip():
            continue
        if not _LINE_START.startswith(line[: len(_LINE_START)]):
            raise InputError(f"{path} is not a file of the ladder's results: see its line {number}.")
        try:
            results.append(json.loads(line))
        except ValueError:
            warn(f"Line {number} of {path} was cut short, so its game counts as not played.")
    return results


def append_result(path: Path, result: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # In one write, so that processes do not mix their lines. The line break comes first, to end a line cut short.
    with path.open("ab", buffering=0) as file:
        file.write(f"\n{json.dumps(result)}".encode())
