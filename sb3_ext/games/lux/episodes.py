"""Whole games that others played: Kaggle's episodes, and the replays of the official viewer."""

import gzip
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sb3_ext.games.lux.official import PLAYERS, Dictionary
from sb3_ext.games.lux.simulator import Simulator
from sb3_ext.games.standing import winner_by
from sb3_ext.util.errors import InputError

SUFFIXES = (".json", ".json.gz")
MOST_BYTES = 2**30  # once unpacked
_FAULTS = (EOFError, zlib.error, gzip.BadGzipFile, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class UnfinishedError(InputError):
    """A sound file, whose game has no result."""


class Episode(NamedTuple):
    config: Mapping[str, Any]
    teams: Sequence[str]
    first: Dictionary  # the whole observation at the start
    actions: list[Dictionary]  # of each turn, by player
    last: Dictionary  # the observation at the end

    @classmethod
    def from_kaggle(cls, episode: Mapping[str, Any]) -> "Episode":
        if episode.get("name", "lux_ai_s2") != "lux_ai_s2":
            raise InputError(f"it is an episode of {episode['name']}, not of lux_ai_s2")
        steps = episode["steps"]
        if failed := [side["status"] for side in steps[-1] if side["status"] != "DONE"]:
            raise UnfinishedError(f"a player's status at the end is {failed[0]}")
        first, last = (json.loads(step[0]["observation"]["obs"]) for step in (steps[0], steps[-1]))
        # A step holds the actions that led to it.
        actions = [{name: side["action"] or {} for name, side in zip(PLAYERS, step, strict=True)} for step in steps[1:]]
        teams = (episode.get("info") or {}).get("TeamNames") or PLAYERS
        config = episode["configuration"].get("env_cfg") or _config_for(first)
        return cls(config, [str(teams[side]) for side in range(2)], first, actions, last)

    @classmethod
    def from_replay(cls, replay: Mapping[str, Any], config: Mapping[str, Any] | None = None) -> "Episode":
        """A replay does not hold its rules, so they are the default ones unless they are given."""
        observations = replay["observations"]
        names = (replay.get("metadata") or {}).get("players") or {}
        teams = [str(names.get(player, player)) for player in PLAYERS]
        return cls(config or _config_for(observations[0]), teams, observations[0], replay["actions"], observations[-1])

    @property
    def map_size(self) -> int:
        return len(self.first["board"]["rubble"])

    def winner(self) -> int | None:
        """Plays it through, and refuses it unless our engine ends where the file does."""
        simulator = Simulator.from_observation(self.first, self.config)
        n_played = 0
        while n_played < len(self.actions) and not simulator.done:
            simulator.step(self.actions[n_played])
            n_played += 1
        is_whole = n_played == len(self.actions)
        if is_whole and simulator.forfeits:
            raise UnfinishedError(f"{' and '.join(simulator.forfeits)} forfeited")
        if not is_whole or _pieces(simulator.observation()) != _pieces(self.last):
            raise InputError("its actions do not lead to its last position. It is damaged, or had other rules")
        if not simulator.done:
            raise UnfinishedError(f"it stops at turn {self.last['real_env_steps']}, before the game's end")
        return winner_by(list(simulator.rewards.values()))


def _config_for(first: Dictionary) -> Dictionary:
    return {"map_size": len(first["board"]["rubble"])}


def _pieces(obs: Dictionary) -> dict[str, Any]:
    teams = (obs[kind][player] for kind in ("units", "factories") for player in PLAYERS)
    return {
        name: (list(piece["pos"]), piece["power"], piece["cargo"]) for team in teams for name, piece in team.items()
    }


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Around all work on a file's contents."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"Cannot import {path}: {str(error).rstrip('.')}.") from None
    except _FAULTS as error:
        raise InputError(f"Cannot import {path}: it is cut short or damaged ({error!r:.200}).") from None


def read_episode(path: Path) -> Episode:
    """In either format, with or without gzip."""
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    with gzip.open(path) if is_packed else path.open("rb") as source:
        text = source.read(MOST_BYTES + 1)
    if len(text) > MOST_BYTES:
        raise InputError(f"it is longer than {MOST_BYTES // 2**20:,} MB")
    contents = json.loads(text)
    if isinstance(contents, dict) and "steps" in contents:
        return Episode.from_kaggle(contents)
    if isinstance(contents, dict) and "observations" in contents:
        return Episode.from_replay(contents)
    raise InputError("it is neither a Kaggle episode, which has steps, nor a replay, which has observations")
