"""Whether a game's two players move strictly in turn, and one's gain is the other's loss."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from sb3_ext.envs.rewards import SeatRewards
from sb3_ext.games.game import Game
from sb3_ext.util.errors import InputError

_TRIAL_TICKS = 500


def movers(game: Game) -> np.ndarray:
    """[M] the side of the one seat that is to move in each match, or -1 if there are more or none."""
    seats = game.seat_table
    if seats.has_teams:
        return np.full(game.n_matches, -1)
    to_move = game.to_move().reshape(game.n_matches, seats.n_sides)
    return np.where(to_move.sum(axis=1) == 1, to_move.argmax(axis=1), -1)


def alternates(game: Game, new_game: Callable[[], Game], weights: SeatRewards) -> bool:
    """Whether its turns alternate, and it is zero-sum under these weights.

    :param new_game: builds one match of it. Random play there shows whether the weighted rewards cancel out, and
        the order of turns of a game that does not declare it.
    """
    if game.turns_alternate is False or game.is_simultaneous or game.seat_table.team_sizes != (1, 1):
        return False
    with closing(new_game()) as trial:
        return _passes_trial(trial, weights)


def _passes_trial(game: Game, weights: SeatRewards) -> bool:
    expected = None  # [1] the side that should move next, once a match has begun
    for _ in range(_TRIAL_TICKS):
        if expected is None:
            game.reset(0, (None,) * game.seat_table.n_sides)
        sides = movers(game)  # [1]; in a single match without teams, a side's number is its seat's
        is_in_turn = sides[0] >= 0 and (expected is None or sides[0] == expected[0])
        if not is_in_turn and game.turns_alternate:
            raise InputError(f"{type(game).__name__} sets turns_alternate, but its sides do not always move in turn.")
        if not is_in_turn:
            return False
        action = np.asarray(game.bot_actions("random", sides), game.step_dtype)
        tick = game.step(np.repeat(action, game.n_seats, axis=0))
        rewards = weights.of_seats(tick.rewards, game.seat_table)
        if abs(rewards.sum()) > 1e-5 * abs(rewards).max():
            return False
        has_ended = tick.terminated[0] or tick.truncated[0]
        expected = None if has_ended else game.seat_table.next_sides(sides)
    return True
