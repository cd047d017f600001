"""A person against an agent or a bot: in a window where the game has controls for one, or else in the terminal."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

import numpy as np

from sb3_ext.core.spaces import action_layout
from sb3_ext.envs.map_mixture import MapMixture
from sb3_ext.envs.window import Window
from sb3_ext.evaluation import terminal
from sb3_ext.evaluation.contest import Contest, Venue
from sb3_ext.evaluation.playback import MAX_FPS
from sb3_ext.games.game import Game
from sb3_ext.util.errors import InputError, as_number, warn

_VERDICTS = ("A draw", "You have won", "You have lost")  # by the outcome


def _play(venue: Venue, next_actions: Callable[[], np.ndarray]) -> dict[str, Any]:
    venue.env.reset()
    report = None
    length = 0
    while report is None:
        report = venue.arena.step(next_actions()).infos[0].get("match")
        length += 1
    return {**report, "length": length}


def _play_in_window(venue: Venue, window: Window) -> dict[str, Any]:
    game = venue.game

    def next_actions() -> np.ndarray:
        action = None if venue.arena.observe()["mask"].any() else 0
        window.show(game.render(0))
        while action is None:
            action = game.action_for(0, window.wait_for_gesture())
        return np.array([action])

    print(game.controls)
    report = _play(venue, next_actions)
    window.show(game.render(0))
    print(f"{_VERDICTS[report['outcome']]}. Press a key to close the window.")
    with suppress(KeyboardInterrupt):
        window.wait_for_gesture()
    return report


def _moves_armies(game: Game) -> bool:
    """As Lux and µRTS do. A game on a grid that writes its own text is meant to be played, whatever its turns."""
    own = game.games[0] if isinstance(game, MapMixture) else game
    has_text = type(own).position_text is not Game.position_text
    return action_layout(game.action_space).is_grid and game.turns_alternate is False and not has_text


def _play_in_terminal(venue: Venue) -> dict[str, Any]:
    game = venue.game
    if _moves_armies(game):
        raise InputError(
            f"In {venue.env_id} whole armies move at once, and --human is for turn-based games. "
            "Try --env HexBattle-v0 or --env Connect4-v0."
        )
    seats = venue.arena.seats
    print(terminal.INSTRUCTIONS)
    report = _play(venue, lambda: np.stack([terminal.ask_action(game, seat) for seat in seats.tolist()]))
    print(f"\n{game.position_text(int(seats[0])).rstrip()}")
    return report


def play_human(contest: Contest, fps: float | None = None, in_terminal: bool = False) -> dict[str, Any] | None:
    """The person takes the agent's seats, against `contest.opponent`. Returns the report, or None if they left.

    :param in_terminal: even where the game has controls for a window, and there is a display
    """
    venue = Venue(contest, 1)
    with closing(venue.env), ExitStack() as stack, suppress(KeyboardInterrupt):
        rate = venue.game.render_fps if fps is None else as_number("fps", fps, 0.1, MAX_FPS)
        if venue.game.controls and not in_terminal:
            window = stack.enter_context(closing(Window(venue.env_id, rate)))
            if window.is_visible:
                return _play_in_window(venue, window)
        if fps is not None:
            warn("--fps has no effect, since the game is played in the terminal.")
        return _play_in_terminal(venue)
    return None
