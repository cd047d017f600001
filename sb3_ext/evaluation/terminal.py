"""Asking a person for moves in a terminal."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sb3_ext.core.layout import acting_cells
from sb3_ext.core.naming import Action, Decider
from sb3_ext.core.spaces import action_layout
from sb3_ext.games.game import Game
from sb3_ext.policies.choices import choices_in
from sb3_ext.policies.explainer import unit_name
from sb3_ext.util.errors import InputError, check_choice

_QUIT = "quit"
INSTRUCTIONS = f"Answer with a move's name, or the number before it. {_QUIT!r} or Ctrl-D ends the game."


class _Menu(NamedTuple):
    labels: list[str]
    answers: dict[str, Action]


def _menu(names: Sequence[str], actions: Sequence[Action]) -> _Menu:
    """Moves are numbered, unless a number could be taken for another move's name."""
    seen: Counter[str] = Counter()
    by_name = {}
    for given, action in zip(names, actions, strict=True):
        name = " ".join(given.split())
        seen[name] += 1
        by_name[name if seen[name] == 1 else f"{name} ({seen[name]})"] = action
    if any(name.isdigit() for name in by_name):
        return _Menu(list(by_name), by_name)
    labels = [f"{number:{len(str(len(names)))}}) {name}" for number, name in enumerate(by_name, 1)]
    return _Menu(labels, by_name | {str(number): action for number, action in enumerate(actions, 1)})


def _print_in_columns(labels: Sequence[str]) -> None:
    width = max(map(len, labels)) + 3
    n_columns = max(shutil.get_terminal_size().columns // width, 1)
    for first in range(0, len(labels), n_columns):
        print("".join(label.ljust(width) for label in labels[first : first + n_columns]).rstrip())


def _ask(who: str, answers: Mapping[str, Action]) -> Action:
    """Until the answer is a legal move. Leaving raises KeyboardInterrupt, as closing a window does."""
    while True:
        try:
            answer = " ".join(input(f"{who}> ").split())
        except EOFError:
            print()
            raise KeyboardInterrupt from None
        if answer in answers:
            return answers[answer]
        if len(alike := [name for name in answers if name.lower() == answer.lower()]) == 1:
            return answers[alike[0]]
        if answer.lower() in (_QUIT, "q"):
            raise KeyboardInterrupt
        try:
            check_choice("move", answer, [name for name in answers if not name.isdigit()] or answers)
        except InputError as error:
            print(error)


def ask_action(game: Game, seat: int) -> np.ndarray:
    """A whole legal action, with one question for each choice in it. A seat that has no decision is not asked."""
    layout = action_layout(game.action_space)
    observation = game.observe_seat(seat)
    mask = observation["mask"]
    options = np.zeros((*mask.shape[:-1], len(layout.nvec)), np.int64)
    if mask.any():
        print(f"\n{game.position_text(seat).rstrip()}")
    for flat_cell in acting_cells(mask[None]).tolist():
        cell = divmod(flat_cell, mask.shape[1]) if layout.is_grid else ()
        choices = list(choices_in(layout, mask[cell], np.zeros(layout.n_options)))
        for component, actions in choices:
            decider = Decider(cell, component, observation, seat, is_current=True)
            menu = _menu([str(game.name_action(decider, action)) for action in actions], list(actions))
            _print_in_columns(menu.labels)
            action = _ask(unit_name(game, decider, len(choices)) or "Your move", menu.answers)
            options[cell] += [option or 0 for option in action]
    return options.reshape(game.action_space.shape or ())
