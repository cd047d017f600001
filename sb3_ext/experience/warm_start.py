"""Settings for cloning recordings or a live teacher before reinforcement learning begins."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_ext.core.players import as_player, names_function
from sb3_ext.core.schedules import Schedule, parse_schedule
from sb3_ext.experience.players import by_map
from sb3_ext.util.errors import InputError, as_count, as_number, check_flag, check_keys, keywords_of

EPOCHS = 10
MOST_PASSES = 1_000_000
HELD_OUT = 0.1


def as_paths(name: str, given: Any) -> tuple[str, ...]:
    """From one or from a list."""
    paths = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in paths):
        raise InputError(f"{name} takes the paths of recordings or of their folders, got {given!r:.80}.")
    return tuple(map(os.fspath, paths))


def as_held_out(name: str, given: Any) -> float | tuple[str, ...]:
    """A share of the games, or recordings of its own."""
    return as_number(name, given, 0, 0.9) if isinstance(given, int | float) else as_paths(name, given)


def _as_player(given: Any) -> Any:
    if (player := as_player(given)) is None:
        raise InputError(f"warm_start's bot takes a bot's name, a path, a function or a model, got {given!r:.80}.")
    return player


def _as_players(given: Any) -> Any:
    if isinstance(given, Mapping) and given:
        return {str(name): _as_player(player) for name, player in given.items()}
    return _as_player(given)


def _check_sources(spec: Mapping[str, Any]) -> None:
    has_recordings = bool(spec.get("recordings"))
    is_whole = "steps" in spec if "bot" in spec else has_recordings
    if not is_whole:
        raise InputError(
            "warm_start needs a bot and steps, such as {bot: scripted, steps: 100000}, or recordings, such as "
            f"{{recordings: games.rec, epochs: 5}}; got {spec}."
        )
    if not has_recordings and (unused := sorted(spec.keys() & {"epochs", "held_out"})):
        raise InputError(f"warm_start's {unused[0]} is for recordings, and it names none.")
    if "bot" not in spec and {"steps", "epochs"} <= spec.keys():
        raise InputError("With recordings alone, warm_start takes epochs or steps, not both.")


@dataclass(frozen=True)
class WarmStart:
    """The policy learns another's choices and the critic the returns: first of any recordings, then of any bot.

    :param bot: anything that can be an opponent; or maps' names, each with one of those
    :param steps: the decisions that the bot labels. With no bot, those that are read, in place of `epochs`.
    :param symmetries: None uses the game's for recordings, and not for the bot
    """

    bot: Any = None
    steps: int = 0
    learning_rate: float | Schedule = 1e-3  # a schedule runs over the recordings, and again over the bot's steps
    batch_size: int | None = None  # by default the algorithm's; cloning is less noisy, and can take smaller ones
    recordings: tuple[str, ...] = ()
    epochs: int = EPOCHS
    held_out: float | tuple[str, ...] = HELD_OUT
    symmetries: bool | None = None

    @classmethod
    def parse(cls, spec: Any) -> "WarmStart | None":
        if spec is None or isinstance(spec, cls):
            return spec
        check_keys("warm_start setting", spec, keywords_of(cls))
        _check_sources(spec)
        checks: dict[str, Any] = {
            "bot": lambda _, value: _as_players(value),
            "steps": lambda name, value: as_count(name, value, 0),
            "learning_rate": lambda name, value: parse_schedule(name, value, 0),
            "batch_size": as_count,
            "recordings": as_paths,
            "epochs": lambda name, value: as_count(name, value, 0, MOST_PASSES),
            "held_out": as_held_out,
            "symmetries": check_flag,
        }
        given = {name: checks[name](f"warm_start's {name}", value) for name, value in spec.items()}
        if "bot" not in given and "steps" in given:
            given["epochs"] = 0
        return cls(**given)

    @property
    def live_steps(self) -> int:
        return 0 if self.bot is None else self.steps

    @property
    def function_names(self) -> list[str]:
        """Those that cloning would import."""
        return [player for player in by_map(self.bot).values() if names_function(player)]

    def recorded_steps(self, n_decisions: int) -> int:
        """How many decisions to read from recordings that hold so many."""
        return self.epochs * n_decisions + self.steps - self.live_steps

    def played_by_bot(self, seats: np.ndarray, n_seats: int, steps_done: int) -> np.ndarray:
        """Which of the seats [B] the bot still plays.

        The policy takes them over one by one, and has them all half-way. The bot goes on labelling,
        so the policy learns to recover from its own mistakes (DAgger, arXiv:1011.0686).
        """
        return (seats + 1) / n_seats > 2 * steps_done / self.steps
