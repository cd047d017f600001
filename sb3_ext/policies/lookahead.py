"""Search in a game's own forward model, guided by an actor-critic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.arena_link import ArenaLink, HasArena
from sb3_ext.core.distributions import without_nans
from sb3_ext.core.naming import Decider
from sb3_ext.core.packing import Packed
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.unit_lists import lists_view
from sb3_ext.policies.actor_critic import Critic
from sb3_ext.policies.agent import Agent
from sb3_ext.search.findings import Finding, Ply, findings_in
from sb3_ext.search.search import Estimate, Found, Search
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError

if TYPE_CHECKING:
    from sb3_ext.games.game import Game
    from sb3_ext.games.seats import SeatTable

#: From a tick's rewards [S, R] to one number for each seat [S].
Weigh = Callable[[np.ndarray, "SeatTable"], np.ndarray]
_NOBODY = -1  # is to move, since the match is over


def searchable_arena(env: VecEnv) -> ArenaLink:
    if not isinstance(env.unwrapped, HasArena):
        raise InputError(
            "Search needs a Game with a forward model, from sb3_ext.make_vec_env and under no env_wrapper. "
            "MuZero learns a model of any other env."
        )
    env.unwrapped.arena.game.check_searchable()
    return env.unwrapped.arena


def check_can_look_ahead(agent: Agent) -> None:
    if agent.actor.state_shape is not None or agent.preprocessing.n_frames > 1:
        raise InputError("Search judges each position by itself, so it takes neither an LSTM nor stacked frames.")
    if agent.lens is not None:
        raise InputError("Search reads the game's own observations and actions, so it cannot play under a wrapper.")


@dataclass(frozen=True)
class Lookahead:
    """An agent that searches before each move. `Game.check_searchable` says in which games it can.

    :param gamma: for each move, whoever makes it
    :param critic: where the values come from a network of their own
    """

    agent: Agent
    search: Search
    gamma: float
    weigh: Weigh
    critic: Critic | None = None

    def __post_init__(self) -> None:
        check_can_look_ahead(self.agent)

    def __call__(self, observation: Observation, memories: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
        raise InputError("This agent searches, so it needs the game's positions and not only their observations.")

    def act_in(self, game: "Game", seats: np.ndarray) -> np.ndarray:
        """[B] actions. A seat with no decision gets 0."""
        actions = np.zeros(len(seats), np.int64)
        if (deciding := game.to_move()[seats]).any():
            actions[deciding] = self.plan(game, seats[deciding], not self.agent.deterministic).actions
        return actions

    def plan(self, game: "Game", seats: np.ndarray, explores: bool) -> Found:
        """For seats that are to move."""
        return self._grow(game, seats, explores)[0]

    def examine(self, game: "Game", seats: np.ndarray, explores: bool) -> list[tuple[Finding, tuple[str, ...]]]:
        """As `plan`, with all that each search has found, and the names of the moves in its line."""
        trees = self.search.new_trees(len(seats))
        found, futures = self._grow(game, seats, explores, trees)
        findings = findings_in(trees, found)
        return [(each, tuple(futures.name_of(row, ply) for ply in each.line)) for row, each in enumerate(findings)]

    @th.no_grad()
    def _grow(
        self, game: "Game", seats: np.ndarray, explores: bool, trees: np.ndarray | None = None
    ) -> "tuple[Found, _Futures]":
        logits, values, legal = self.assess(game, seats)
        root = Estimate(th.arange(len(seats)), th.from_numpy(logits), th.from_numpy(values))
        futures = _Futures(self, game, seats)
        return self.search(root, legal, futures.advance, self.gamma, explores, game.has_chance, trees), futures

    def assess(self, game: "Game", seats: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The logits [B, A], values [B] and legal actions [B, A] of seats that are to move."""
        view = self.agent.view
        if view is not None and lists_view(game, view):
            batch = Packed.from_units(game.acting_units(seats, view))
        else:
            observation, _ = self.agent.preprocessing(game.observe(seats), ())
            batch = self.agent.actor.pack(observation)
        if len(batch.rows) != len(seats):
            raise InputError(f"In {type(game).__name__}, a seat is to move, but its mask allows no action.")
        distribution, values, _ = self.agent.actor(batch)
        if self.critic is not None:
            values = self.critic(batch)
        logits = without_nans(distribution.logits.float())
        returns = values.seats.float() * self.agent.preprocessing.reward_std
        return logits.cpu().numpy(), returns.cpu().numpy(), batch.per_cell["mask"].numpy()


class _Futures:
    """The positions of B trees. To the search, a state is a position's number here."""

    def __init__(self, lookahead: Lookahead, game: "Game", seats: np.ndarray) -> None:
        self._lookahead = lookahead
        self._game = game
        self._n_seats = game.seat_table.seats_per_match
        self._sides = game.seat_table.side_of[: self._n_seats]
        # The sides of a match that has two pull against each other.
        self._signs = np.where(self._sides[:, None] == self._sides, 1, -1).astype(np.float32)
        self._rng = np.random.default_rng(int(th.randint(2**62, ())))  # so that SB3's seed decides it
        matches, places = np.divmod(seats, self._n_seats)
        roots = game.positions_of(matches)
        n_nodes = lookahead.search.n_simulations + 1
        check_memory("The search", n_nodes * sum(x.nbytes for x in roots.values()), "n_simulations or n_envs")
        size = n_nodes * len(seats)
        self._positions = {name: np.empty((size, *x.shape[1:]), x.dtype) for name, x in roots.items()}
        self._movers = np.full(size, _NOBODY)  # the place of the seat to move
        self._n_trees = len(seats)
        self._count = len(seats)
        self._keep(np.arange(len(seats)), roots, places)

    def _keep(self, numbers: np.ndarray, positions: dict[str, np.ndarray], movers: np.ndarray) -> None:
        for name, values in positions.items():
            self._positions[name][numbers] = values
        self._movers[numbers] = movers

    def _game_at(self, numbers: np.ndarray) -> "Game":
        return self._game.copy_at({name: values[numbers] for name, values in self._positions.items()}, self._rng)

    def name_of(self, row: int, ply: Ply) -> str:
        """Of a move in that row's tree, in the position in which it is made."""
        numbers = np.array([ply.node * self._n_trees + row])  # each simulation adds one position to each tree
        game = self._game_at(numbers)
        seat = int(self._movers[numbers[0]])
        return game.name_action(Decider((), 0, game.observe_seat(seat), seat, is_current=True), (ply.action,))

    def _play(self, parents: np.ndarray, actions: np.ndarray) -> tuple["Game", np.ndarray, np.ndarray]:
        """A game with these moves made, what each mover gained by its move [B], and who is to move next [B]."""
        game = self._game_at(parents)
        movers = self._movers[parents]
        moves = np.zeros((len(parents), self._n_seats), game.step_dtype)
        moves[np.arange(len(parents)), movers] = actions
        tick = game.step(moves.ravel())
        rewards = self._lookahead.weigh(tick.rewards, game.seat_table).reshape(moves.shape)
        gains = (rewards * self._signs[movers]).mean(axis=1)
        is_over = np.logical_or(tick.terminated, tick.truncated)
        to_move = game.to_move().reshape(moves.shape)
        if (to_move[~is_over].sum(axis=1) != 1).any():
            raise InputError(f"Search needs exactly one seat to move in each tick, unlike {type(game).__name__}.")
        return game, gains, np.where(is_over, _NOBODY, to_move.argmax(axis=1))

    def advance(self, states: th.Tensor, actions: th.Tensor) -> tuple[th.Tensor, Estimate]:
        """A finished match has one legal action, which changes nothing and costs nothing."""
        parents = states.numpy()
        numbers = self._count + np.arange(len(parents))
        self._count += len(parents)
        rewards, values, signs = np.zeros((3, len(parents)), np.float32)
        logits = np.zeros((len(parents), self._game.action_space.n), np.float32)  # type: ignore[attr-defined]
        legal = np.zeros(logits.shape, bool)
        legal[:, 0] = True
        rows = np.flatnonzero(self._movers[parents] != _NOBODY)
        if len(rows):
            game, rewards[rows], movers = self._play(parents[rows], actions.numpy()[rows])
            self._keep(numbers[rows], game.positions_of(np.arange(len(rows))), movers)
            going_on = np.flatnonzero(movers != _NOBODY)
            rows = rows[going_on]
        if len(rows):
            signs[rows] = self._signs[self._movers[parents[rows]], movers[going_on]]
            seats = going_on * self._n_seats + movers[going_on]
            logits[rows], values[rows], legal[rows] = self._lookahead.assess(game, seats)
        leaves = Estimate(th.from_numpy(numbers), th.from_numpy(logits), th.from_numpy(values), legal, signs)
        return th.from_numpy(rewards), leaves
