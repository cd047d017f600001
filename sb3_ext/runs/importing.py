"""Lux's episodes and replays as a recording."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sb3_ext.core.spaces import action_layout
from sb3_ext.experience.recordings.writing import RecordedGame, TrackWriter
from sb3_ext.games.lux import LuxGame
from sb3_ext.games.lux.episodes import SUFFIXES, Episode, UnfinishedError, naming, read_episode
from sb3_ext.games.lux.official import to_json
from sb3_ext.games.lux.translation import Translation
from sb3_ext.util.errors import InputError

ENV_ID = "LuxS2-v0"


def translated(episode: Episode, sides: Sequence[int], winner: int | None, source: str) -> RecordedGame:
    layout = action_layout(LuxGame(1).action_space)
    translation = Translation(episode, layout)
    writers = [TrackWriter(layout) for _ in sides]
    by_tick = []
    for tick, turn in enumerate(translation.turns(sides)):
        for writer, decision in zip(writers, turn.decisions, strict=True):
            writer.add(tick, *decision)
        by_tick.append(turn.rewards)
    rewards = np.array(by_tick).reshape(len(by_tick), 2, -1)
    tracks = [
        writer.finish(rewards[:, side], rewards[:, 1 - side], player=episode.teams[side], side=side)
        for side, writer in zip(sides, writers, strict=True)
    ]
    identity = hashlib.sha256(to_json(episode.actions).encode()).hexdigest()[:16]
    return RecordedGame(tracks, "", winner, source, translation.expressed, identity)


@dataclass(frozen=True)
class Import:
    """Of one file.

    :param teams: whose sides to keep; with none, all are kept
    :param is_named: by the user, so that a fault in it is an error. One that was found in a folder is left out.
    """

    path: Path
    teams: Sequence[str]
    winners_only: bool
    is_named: bool

    def _game(self) -> RecordedGame:
        episode = read_episode(self.path)
        wanted = {team.casefold() for team in self.teams}
        sides = [side for side, team in enumerate(episode.teams) if not wanted or team.casefold() in wanted]
        if not sides:
            return RecordedGame.left_out(f"the teams are {' and '.join(sorted(episode.teams))}")
        winner = episode.winner()
        if self.winners_only:
            sides = [side for side in sides if side == winner]
        if not sides:
            return RecordedGame.left_out("no side that was asked for won")
        return translated(episode, sides, winner, self.path.name)

    def games(self) -> list[RecordedGame]:
        try:
            with naming(self.path):
                return [self._game()]
        except InputError as error:
            if self.is_named and not isinstance(error, UnfinishedError):
                raise
            return [RecordedGame.left_out(str(error).rstrip("."))]


def imports_of(paths: Sequence[Path], teams: Sequence[str], winners_only: bool) -> Iterator[Import]:
    """Each file once. A folder stands for the replays in it, at any depth."""
    seen = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no replay at {path}.")
        files = [path]
        if path.is_dir():
            files = sorted(file for file in path.rglob("[!.]*") if file.name.lower().endswith(SUFFIXES))
        if not files:
            raise InputError(f"The folder {path} holds neither a checkpoint nor a {' or '.join(SUFFIXES)} file.")
        for file in files:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield Import(file, teams, winners_only, is_named=file is path)
