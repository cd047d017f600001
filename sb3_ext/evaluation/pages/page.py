"""A `MatchRecord` as one HTML file, which needs no server and no network."""

import json
import zlib
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from sb3_ext.evaluation.contest import Contest
from sb3_ext.evaluation.matches import Origin, result_text
from sb3_ext.evaluation.pages.record import MatchRecord
from sb3_ext.evaluation.pages.recording import record_games
from sb3_ext.util.files import atomic_write

_SCRIPTS = ("elements.js", "film.js", "charts.js", "units.js", "page.js")


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _heading(contest: Contest, report: dict[str, Any]) -> dict[str, Any]:
    agent = "/".join(Path(contest.model).parts[-2:])
    place = ", ".join(str(each) for each in (contest.resolved().env_id, report.get("map")) if each)
    return {"title": f"{agent} against {contest.opponent}", "subtitle": f"{place}. {result_text(report, 'The agent')}"}


def write_page(record: MatchRecord, contest: Contest, path: Path, fps: float | None = None) -> None:
    """All that comes from the match goes in as base64, so nobody's text can be taken for markup."""
    summary = record.summary() | _heading(contest, record.report) | {"fps": fps or record.fps}
    packed = {
        "summary": zlib.compress(json.dumps(summary, allow_nan=False).encode()),
        "frames": zlib.compress("\n".join(record.frames).encode()),
        "tiles": record.film.packed_tiles(),
        "changes": record.film.packed_changes(),
    }
    page = Template(_source("page.html")).substitute(
        {name: b64encode(data).decode() for name, data in packed.items()},
        style=_source("page.css"),
        script="\n".join(map(_source, _SCRIPTS)),
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def play_to_page(contest: Contest, path: Path, fps: float | None, every: int) -> dict[str, Any]:
    """Returns the match's report."""
    ((_, record),) = record_games(contest, {Origin(first_game=0, shares=(1,), table=0, number=0): every})
    write_page(record, contest, path, fps)
    return record.report
