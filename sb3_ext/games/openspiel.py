"""Any of OpenSpiel's turn-based and simultaneous games as a `Game`."""

import math
import re
import struct
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, starmap
from typing import Any, Self

import numpy as np
import pyspiel
from gymnasium import spaces

from sb3_ext.core.naming import Action, Decider
from sb3_ext.core.spaces import mask_space
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.games.adapted import COOPERATIVE, AdaptedGame
from sb3_ext.games.drawing import text_picture
from sb3_ext.games.game import Tick
from sb3_ext.util.errors import InputError, as_count, as_mapping, check_choice, check_flag

_Type = pyspiel.GameType
_EVERYONE = int(pyspiel.PlayerId.SIMULTANEOUS)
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


def _tensor_shape(source: str, rules: Any, is_information_state: bool) -> list[int]:
    try:
        return rules.information_state_tensor_shape() if is_information_state else rules.observation_tensor_shape()
    except pyspiel.SpielError as error:
        raise InputError(f"OpenSpiel gives no tensor of a position of {source}: {error}") from None


class OpenSpielGame(AdaptedGame):
    """A tick is one move, or one move of everyone, with the chance that follows it.

    :param information_state: whether `obs` is all that the player has seen, and not only what it sees now.
        By default it is where something is hidden, if OpenSpiel has that tensor.
    """

    render_fps = 2
    skips_finished = True
    position_names = ("states", "totals", "_is_to_move")
    _checks_moves = True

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
        shape = _tensor_shape(source, self.rules, self._reads_information_state)
        self._tensor_shape = tuple(shape)
        self._tensor_format = f"{math.prod(shape)}f"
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
        self.has_chance = kind.chance_mode != _Type.ChanceMode.DETERMINISTIC
        self.hides_information = kind.information != _Type.Information.PERFECT_INFORMATION
        if kind.short_name == "connect_four":
            mirrored = range(shape[-1])[::-1]
            self.symmetries = [Symmetry(boards=(), channels={"obs": mirrored}, options=mirrored)]
        self.states = np.fromiter((self.rules.new_initial_state() for _ in range(n_matches)), object)
        self._is_to_move = np.zeros((n_matches, n_players), bool)  # by seat

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        super().reset(match, bots)
        for _ in range(_MOST_OPENINGS):
            self.states[match] = state = self.rules.new_initial_state()
            self._draw_chance(state, match)
            if not state.is_terminal():
                self._is_to_move[match] = self._movers_in([state])[0]
                return
        raise InputError(f"{self._source} ends before any player has a move.")

    def _draw_chance(self, state: Any, match: int) -> None:
        while state.is_chance_node():
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            ends = list(accumulate(chances))
            state.apply_action(outcomes[bisect(ends, self.rngs[match].random() * ends[-1])])

    def _movers_in(self, states: list[Any]) -> np.ndarray:
        """[M, P] by seat."""
        movers = np.array([state.current_player() for state in states])
        is_to_move = movers[:, None] == self.players
        for row in np.flatnonzero(movers == _EVERYONE):
            is_to_move[row] = [bool(states[row].legal_actions(player)) for player in self.players]
        return is_to_move

    def to_move(self) -> np.ndarray:
        return self._is_to_move.flatten()

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        matches, places = np.divmod(seats, len(self.players))
        players = np.take(self.players, places)
        viewers = list(zip(self.states[matches].tolist(), players.tolist(), strict=True))
        if self._reads_information_state:
            tensors = (state.information_state_tensor(player) for state, player in viewers)
        else:
            tensors = (state.observation_tensor(player) for state, player in viewers)
        # `struct` reads a list of floats several times as fast as numpy.
        obs = np.frombuffer(bytearray().join(starmap(struct.Struct(self._tensor_format).pack, tensors)), np.float32)
        movers = np.flatnonzero(self._is_to_move[matches, places])
        legal = [viewers[row][0].legal_actions(viewers[row][1]) for row in movers.tolist()]
        mask = np.zeros((len(seats), self.rules.num_distinct_actions()), bool)
        mask[movers.repeat(list(map(len, legal))), list(chain.from_iterable(legal))] = True
        return {
            "obs": obs.reshape(len(seats), *self._tensor_shape),
            "mask": mask,
            "globals": np.eye(len(self.players), dtype=np.float32)[players],
        }

    def copy_at(self, positions: dict[str, np.ndarray], rng: np.random.Generator) -> Self:
        twin = super().copy_at(positions, rng)
        twin._checks_moves = False  # a search tries only what the mask allows
        return twin

    def _check_legal(self, moves: np.ndarray) -> None:
        """Most games do not check, and some then write out of bounds."""
        for match, place in np.argwhere(self._is_to_move).tolist():
            move = int(moves[match, place])
            player = self.players[place]
            if move not in self.states[match].legal_actions(player):
                raise InputError(f"Action {move} of player {player} is not legal in this position of {self._source}.")

    def _after_everyone(self, state: Any, moves: list[int]) -> Any:
        by_player = dict(zip(self.players, moves, strict=True))
        if (mover := state.current_player()) != _EVERYONE:
            return state.child(by_player[mover])
        state = state.clone()
        state.apply_actions([by_player[player] for player in sorted(by_player)])
        return state

    def _after(self, states: list[Any], moves: np.ndarray) -> Iterator[Any]:
        """New states, since a search may hold the old ones. `moves` [M, P] are by seat, and 0 for those who wait."""
        if self.is_simultaneous:
            return map(self._after_everyone, states, moves.tolist())
        return (state.child(move) for state, move in zip(states, moves.sum(axis=1).tolist(), strict=True))

    def step(self, actions: np.ndarray) -> Tick:
        moves = np.where(self._is_to_move, actions.reshape(self.n_matches, -1), 0)
        if self._checks_moves:
            self._check_legal(moves)
        matches = np.flatnonzero(self._is_to_move.any(axis=1))
        self.states[matches] = np.fromiter(self._after(self.states[matches].tolist(), moves[matches]), object)
        if self.has_chance:
            for match in matches.tolist():
                self._draw_chance(self.states[match], match)
        states = self.states.tolist()
        before = self.totals
        returns = np.fromiter(chain.from_iterable(state.returns() for state in states), float)
        self.totals = returns.reshape(moves.shape)[:, self.players]
        self._is_to_move = self._movers_in(states)
        is_over = self._is_to_move.sum(axis=1) == 0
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

    def _state_and_player(self, seat: int) -> tuple[Any, int]:
        match, place = divmod(seat, len(self.players))
        return self.states[match], self.players[place]

    def name_action(self, decider: Decider, action: Action) -> str:
        if decider.seat is None or not decider.is_current:  # OpenSpiel names a move only in its position
            return super().name_action(decider, action)
        state, player = self._state_and_player(decider.seat)
        return state.action_to_string(player, action[0])

    def position_text(self, seat: int) -> str:
        state, player = self._state_and_player(seat)
        kind = self.rules.get_type()
        if not self.hides_information:
            return str(state)
        if self._reads_information_state and kind.provides_information_state_string:
            return state.information_state_string(player)
        return state.observation_string(player) if kind.provides_observation_string else super().position_text(seat)

    def render(self, match: int) -> np.ndarray:
        return text_picture(str(self.states[match]), like=str(self.rules.new_initial_state()))
