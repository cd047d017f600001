"""Pages of the games that an evaluation lost. They are played again, so that no other game has to be drawn."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count, groupby
from pathlib import Path
from typing import Any

from sb3_ext.core.randomness import one_thread
from sb3_ext.evaluation.contest import Contest, Venue
from sb3_ext.evaluation.matches import Played
from sb3_ext.evaluation.pages.film import MAX_PICTURES
from sb3_ext.evaluation.pages.page import write_page
from sb3_ext.evaluation.pages.recording import record_games
from sb3_ext.evaluation.playback import needing_pictures
from sb3_ext.util.errors import warn

_LONGEST_NAME = 60


def check_can_draw(contest: Contest) -> None:
    with closing((venue := Venue(contest.against("self"), 1)).env), needing_pictures():
        venue.env.reset()
        venue.game.render(0)


def first_losses(played: Played, most: int) -> Played:
    """Those that finished first."""
    return played._replace(games=[game for game in played.games if game["outcome"] < 0][:most])


def _free_path(folder: Path, names: Sequence[str]) -> Path:
    """No page that is there is replaced, since it may be another agent's."""
    stem = "-".join(re.sub(r"\W+", "_", name).strip("_")[-_LONGEST_NAME:] for name in names)
    return next(path for number in count(1) if not (path := folder / f"{stem}-{number}.html").exists())


def _ticks_per_frame(game: dict[str, Any]) -> int:
    return math.ceil(game["l"] / (MAX_PICTURES - 1))


def write_losses(contest: Contest, losses: Played, folder: Path) -> Iterator[Path]:
    """Each page, as it is written."""
    for _, together in groupby(losses.games, key=lambda game: game["origin"].first_game):
        games = {game["origin"]: game for game in together}
        with one_thread():
            for origin, record in record_games(contest, {at: _ticks_per_frame(game) for at, game in games.items()}):
                report = record.report
                if (report["outcome"], report["length"], report["forfeit"]) != (-1, games[origin]["l"], None):
                    warn(
                        f"A loss against {contest.opponent} went otherwise when it was played again, so it has no "
                        "page. A player that goes by the clock, or by chance of its own, does not repeat its games."
                    )
                    continue
                path = _free_path(folder, (losses.map_name, contest.opponent))
                write_page(record, contest, path)
                yield path
