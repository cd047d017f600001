"""Any of OpenSpiel's turn-based and simultaneous games as a `Game`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyspiel
from gymnasium import spaces

from sb3_ext.core.spaces import mask_space
from sb3_ext.games.adapted import COOPERATIVE, AdaptedGame
from sb3_ext.games.drawing import text_picture
from sb3_ext.games.game import Tick
from sb3_ext.util.errors import InputError, as_count, as_mapping, check_choice, check_flag

_Type = pyspiel.GameType
MAX_SIMULATIONS = 1_000_000
_UCT_CONSTANT = 2.0
_TREE_MEGABYTES = 1000
_MOST_OPENINGS = 1000  # that end before anyone moves, as a blackjack may


def _load(source: str, parameters: Mapping[str, Any] | None) -> Any:
    """:param source: a game's name, with or without parameters: "go", or "go(board_size=9)" """
    check_choice("OpenSpiel game", source.partition("(")[0], pyspiel.registered_names())
    try:
        given = pyspiel.game_parameters_from_string(source) | as_mapping("source_kwargs", parameters)
        return pyspiel.load_game(given.pop("name"), given)
    except (pyspiel.SpielError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(f"OpenSpiel cannot build {source}: {error}") from None


def _check_playable(source: str, kind: Any) -> None:
    if kind.dynamics == _Type.Dynamics.MEAN_FIELD:
        raise InputError(f"{source} is a mean-field game, whose players are a distribution and have no seats.")
    if not kind.provides_observation_tensor and not kind.provides_information_state_tensor:
        raise InputError(f"OpenSpiel gives no tensor of a position of {source}, so a network has nothing to read.")
    if kind.chance_mode == _Type.ChanceMode.SAMPLED_STOCHASTIC:
        raise InputError(f"{source} draws its chance inside OpenSpiel, so our seeds could not tell its games apart.")


def _reads_information_state(source: str, kind: Any, wanted: bool | None) -> bool:
    if wanted is None:
        is_hidden = kind.information != _Type.Information.PERFECT_INFORMATION
        return kind.provides_information_state_tensor and (is_hidden or not kind.provides_observation_tensor)
    wanted = check_flag("information_state", wanted)
    if not (kind.provides_information_state_tensor if wanted else kind.provides_observation_tensor):
        raise InputError(f"{source} has no such tensor. Set information_state to {str(not wanted).lower()}.")
    return wanted


class OpenSpielGame(AdaptedGame):
    """A tick is one move, or one move of everyone, with the chance that follows it.

    :param information_state: whether `obs` is all that the player has seen, and not only what it sees now.
        By default it is where something is hidden, if OpenSpiel has that tensor.
    """

    render_fps = 2

    def __init__(
        self,
        source: str,
        n_matches: int,
        source_kwargs: Mapping[str, Any] | None = None,
        teams: Any = None,
        information_state: bool | None = None,
    ) -> None:
        self.rules = _load(source, source_kwargs)
        kind = self.rules.get_type()
        _check_playable(source, kind)
        if teams is None and kind.utility == _Type.Utility.IDENTICAL:
            teams = COOPERATIVE
        n_players = self.rules.num_players()
        super().__init__(n_matches, range(n_players), teams)
        self._source = source
        self._reads_information_state = _reads_information_state(source, kind, information_state)
        if self._reads_information_state:
            shape = self.rules.information_state_tensor_shape()
        else:
            shape = self.rules.observation_tensor_shape()
        self.action_space = spaces.Discrete(self.rules.num_distinct_actions())
        self.observation_space = spaces.Dict(
            obs=spaces.Box(-np.inf, np.inf, tuple(shape), np.float32),
            mask=mask_space(self.action_space),
            globals=spaces.Box(0, 1, (n_players,), np.float32),  # who it is, which many of the tensors leave out
        )
        self.is_simultaneous = kind.dynamics == _Type.Dynamics.SIMULTANEOUS
        self._can_search = not self.is_simultaneous and kind.reward_model == _Type.RewardModel.TERMINAL
        if self._can_search:
            self.bot_names = ("random", "mcts-100")
        self.states = [self.rules.new_initial_state() for _ in range(n_matches)]
        self._is_to_move = np.zeros((n_matches, n_players), bool)  # by seat

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        super().reset(match, bots)
        for _ in range(_MOST_OPENINGS):
            self.states[match] = self.rules.new_initial_state()
            self._go_to_decision(match)
            if not self.states[match].is_terminal():
                return
        raise InputError(f"{self._source} ends before any player has a move.")

    def _go_to_decision(self, match: int) -> None:
        state = self.states[match]
        while state.is_chance_node():
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            ends = np.cumsum(chances)
            state.apply_action(outcomes[np.searchsorted(ends, self.rngs[match].random() * ends[-1], side="right")])
        if state.is_simultaneous_node():
            self._is_to_move[match] = [bool(state.legal_actions(player)) for player in self.players]
        else:
            mover = state.current_player()
            self._is_to_move[match] = [player == mover for player in self.players]

    def to_move(self) -> np.ndarray:
        return self._is_to_move.flatten()

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        views = {name: np.zeros((len(seats), *each.shape), each.dtype) for name, each in self.observation_space.items()}  # type: ignore[misc]
        for row, (match, place) in enumerate(self.places_of(seats)):
            state = self.states[match]
            player = self.players[place]
            read = state.information_state_tensor if self._reads_information_state else state.observation_tensor
            views["obs"][row].reshape(-1)[:] = read(player)
            views["globals"][row, player] = 1
            if self._is_to_move[match, place]:
                views["mask"][row, state.legal_actions(player)] = True
        return views

    def _apply(self, match: int, actions: np.ndarray) -> None:
        """:param actions: [players] by seat"""
        state = self.states[match]
        moves = {self.players[place]: int(actions[place]) for place in np.flatnonzero(self._is_to_move[match])}
        for player, move in moves.items():
            if move not in state.legal_actions(player):  # most games do not check, and some then write out of bounds
                raise InputError(f"Action {move} of player {player} is not legal in this position of {self._source}.")
        if state.is_simultaneous_node():
            state.apply_actions([moves.get(player, 0) for player in range(len(self.players))])
        else:
            state.apply_action(moves[state.current_player()])

    def step(self, actions: np.ndarray) -> Tick:
        before = self.totals.copy()
        for match, by_seat in enumerate(actions.reshape(self.n_matches, -1)):
            state = self.states[match]
            if not state.is_terminal():
                self._apply(match, by_seat)
                self._go_to_decision(match)
                returns = state.returns()
                self.totals[match] = [returns[player] for player in self.players]
        is_over = np.array([state.is_terminal() for state in self.states])
        return Tick((self.totals - before).reshape(-1, 1), is_over, np.zeros_like(is_over))

    def _simulations_of(self, name: str) -> int | None:
        """None unless it is named like a tree search."""
        if (found := re.fullmatch(r"mcts-(\d+)", name)) is None:
            return None
        if not self._can_search:
            raise InputError(f"{name} needs a game of turns that pays only at its end, and {self._source} is not one.")
        return as_count(f"The number of simulations of {name}", found[1], 2, MAX_SIMULATIONS)

    def has_bot(self, name: str) -> bool:
        return name in self.bot_names or self._simulations_of(name) is not None

    can_advise = has_bot

    def _search(self, match: int, n_simulations: int) -> int:
        rollout_seed, tree_seed = self.rngs[match].integers(2**31, size=2).tolist()
        evaluator = pyspiel.RandomRolloutEvaluator(n_rollouts=1, seed=rollout_seed)
        bot = pyspiel.MCTSBot(
            self.rules,
            evaluator,
            _UCT_CONSTANT,
            n_simulations,
            _TREE_MEGABYTES,
            solve=True,
            seed=tree_seed,
            verbose=False,
        )
        return bot.step(self.states[match])

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        if (n_simulations := self._simulations_of(name)) is None:
            return super().bot_actions(name, seats)
        places = self.places_of(seats)
        return np.array(
            [self._search(match, n_simulations) if self._is_to_move[match, at] else 0 for match, at in places]
        )

    def render(self, match: int) -> np.ndarray:
        return text_picture(str(self.states[match]), like=str(self.rules.new_initial_state()))
