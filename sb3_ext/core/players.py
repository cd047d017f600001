"""Players that a user gives as Python objects, or as their import paths: functions, classes and models."""

import copy
import inspect
import io
import os
import pkgutil
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from sb3_ext.core.layout import as_labels, has_decision
from sb3_ext.core.spaces import action_layout
from sb3_ext.util.errors import InputError, blaming, check_choice
from sb3_ext.util.shipped import SHIPPED_AGENTS_HINT, shipped_model

if TYPE_CHECKING:
    from sb3_ext.games.game import Game


@dataclass(frozen=True)
class SavedModel:
    """A model as it was when it was given. Unlike the model, it can go to another process."""

    name: str
    checkpoint: bytes = field(repr=False)


def check_names_file(kind: str, name: str, other_names: Iterable[str]) -> None:
    """Refuse a name that is neither a path nor a shipped agent's, with all that it could have been."""
    if not name or not (Path(name).exists() or shipped_model(name)):
        others = f", or module:function, or the path of a checkpoint, or {SHIPPED_AGENTS_HINT}"
        check_choice(kind, name, other_names, others)


def as_player(given: Any) -> Any:
    """A name, a `SavedModel` or a callable. None for anything else."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if not inspect.isclass(given) and hasattr(given, "predict") and hasattr(given, "save"):
        file = io.BytesIO()
        given.save(file)
        return SavedModel(type(given).__name__, file.getvalue())
    if callable(given) and not isinstance(given, Hashable):
        return partial(given)  # so that it can be a key
    return given if callable(given) or isinstance(given, SavedModel) else None


def names_function(player: Any) -> bool:
    return isinstance(player, str) and re.fullmatch(r"[\w.]+:[\w.]+", player) is not None


def import_player(path: str) -> Any:
    """From "module:name"."""
    module, _, name = path.partition(":")
    with blaming(f"Cannot import {path}"):
        return pkgutil.resolve_name(f"{module.removesuffix('.py')}:{name}")


def name_of(player: Any) -> str:
    if isinstance(player, partial):
        return name_of(player.func)
    if isinstance(player, SavedModel):
        return player.name
    return player if isinstance(player, str) else getattr(player, "__name__", type(player).__name__)


def actions_of(player: Any, game: "Game", seats: np.ndarray, memories: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Those of a player of a batch of seats, and its next memories. One that searches is given the game itself."""
    if hasattr(player, "act_in"):
        return player.act_in(game, seats), list(memories)
    return player(game.observe(seats), memories)


class SeatView(dict):
    """One seat's observation. It also answers to PettingZoo's keys, so that a bot written for that plays as it is."""

    def __missing__(self, key: str) -> np.ndarray:
        if key == "action_mask":
            return self["mask"].astype(np.int8)
        if key == "observation" and "obs" in self:
            return self["obs"]
        raise KeyError(key)


def _new_instance(player: Any) -> Callable[[SeatView], Any]:
    """What plays one seat for one match. Only a plain function is shared."""
    if inspect.isclass(player.func if isinstance(player, partial) else player):
        return player()
    return copy.deepcopy(player)


class FunctionPlayer:
    """Plays a batch of seats. A seat's memory is its own instance of the player.

    :param player: a function from one seat's observation to its action; or a class, or an object, that is called so
    """

    def __init__(self, player: Any, action_space: spaces.Space, name: str) -> None:
        self._player = player
        self._space = action_space
        self._layout = action_layout(action_space)
        self._title = f"The player {name}"

    def _checked(self, answer: Any, mask: np.ndarray) -> np.ndarray:
        action = np.asarray(answer)
        shape = self._space.shape or ()
        if action.dtype.kind not in "biu" or action.size != np.prod(shape):
            raise InputError(f"{self._title} gave {answer!r:.80}, and an action is whole numbers of shape {shape}.")
        options = action.reshape(-1, len(self._layout.nvec))
        if ((options < 0) | (options >= self._layout.nvec)).any():
            raise InputError(f"{self._title} gave an action outside {self._space}.")
        labels, is_legal = as_labels(self._layout, mask.reshape(-1, self._layout.n_options), options)
        if not is_legal.all():
            raise InputError(f"{self._title} gave an action that the observation's mask forbids: {answer!r:.80}.")
        return labels.reshape(shape)

    def __call__(self, observation: dict[str, np.ndarray], memories: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
        actions = np.zeros((len(memories), *(self._space.shape or ())), np.int64)
        instances = list(memories)
        for row in np.flatnonzero(has_decision(observation["mask"])).tolist():
            view = SeatView({name: values[row].copy() for name, values in observation.items()})
            with blaming(f"{self._title} failed"):
                if instances[row] is None:
                    instances[row] = _new_instance(self._player)
                answer = instances[row](view)
            actions[row] = self._checked(answer, observation["mask"][row])
        return actions, instances
