"""What a game is to the rest of the package."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import ClassVar, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from sb3_ext.core.layout import ActionLayout, sample_legal
from sb3_ext.core.naming import Names
from sb3_ext.core.spaces import action_layout
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.core.unit_lists import ActingUnits, View
from sb3_ext.games.map_set import MapSet
from sb3_ext.games.position_text import observation_text
from sb3_ext.games.seats import SeatTable, shared_seat_table
from sb3_ext.games.standing import ranks_by, sole_leader
from sb3_ext.util.errors import InputError

MAX_BOT_SECONDS = 1e6  # the most that any time limit of a bot may be set to
#: A part of a picture, in pixels: its left, top, width and height.
Box = tuple[int, int, int, int]


class Units(NamedTuple):
    """What each of the U units on the boards earned in one step, ordered by seat."""

    seats: np.ndarray  # [U]
    ids: np.ndarray  # [U] the same throughout the unit's match, from 0 to below 2**32
    cells: np.ndarray  # [U] flat index of the cell that chose its action, or -1 if it has none of its own
    ended: np.ndarray  # [U] it died, or its match terminated
    rewards: np.ndarray  # [U, len(unit_reward_names)], unweighted


class Tick(NamedTuple):
    """What one step did to M matches with S seats in all."""

    rewards: np.ndarray  # [S, len(reward_names)], unweighted
    terminated: np.ndarray  # [M] ended by the rules
    truncated: np.ndarray  # [M] stopped by a limit that the players cannot see
    units: Units | None = None  # needed only while `reports_units` is set


class Game(Names, ABC):
    """A batch of matches, as arrays. A match has two sides, unless `team_sizes` says otherwise.

    A seat is one agent's place. Seats are numbered by match, then by side, then within the side's team, as
    `seat_table` lists them. With two sides, that is `(2 * match + side) * team_size + agent`.
    Opponents, self-play, reward weights, resets and logging are not the game's business: `GameVecEnv` supplies them.
    A subclass takes `n_matches` and its own settings as keywords.
    """

    #: One seat's view: `Dict(obs=..., mask=...)`, optionally with `globals`.
    observation_space: spaces.Dict
    action_space: spaces.Space
    reward_names: Sequence[str]
    default_reward_weights: Mapping[str, float]
    #: The rewards that a game on a grid can credit to single units, if any.
    unit_reward_names: Sequence[str] = ()
    default_unit_reward_weights: Mapping[str, float] = MappingProxyType({})
    reports_units = False  # set by the env
    #: Set by the env for `zero_sum`. Without it, a game need not work out the rewards of its bots' seats.
    rewards_bots = False
    bot_names: Sequence[str] = ("random",)
    #: Whom `evaluate` plays unless told, if not all the bots.
    default_opponents: Sequence[str] = ()
    #: The settings that decide what a model reads. They go with it to another env id of the same game.
    observation_settings: ClassVar[Sequence[str]] = ()
    #: For results, where all matches are on one map.
    map_name: str | None = None
    #: Whether it takes a list as its `map`, and keeps a `map_set`. Any other game is then built for each match and map.
    takes_several_maps: ClassVar[bool] = False
    map_set: MapSet | None = None
    team_size: int = 1
    #: The number of seats of each side, in place of two teams of `team_size`. A co-operative game has one side.
    team_sizes: Sequence[int] | None = None
    #: Whether `step` may be called while some matches are finished, and spends nothing on those. What it reports of
    #: them is ignored. Otherwise MARS keeps them busy with games that do not count.
    skips_finished = False
    #: Its sides choose at once, though it asks them in separate ticks.
    is_simultaneous = False
    #: Whether exactly one side moves in each tick, and never twice running. None leaves it to be guessed.
    turns_alternate: bool | None = None
    #: Whether `step` takes the smallest unsigned integers that hold its actions, and checks their range itself.
    #: That saves time on a large board, but arithmetic on them wraps around.
    takes_narrow_actions: ClassVar[bool] = False
    #: How a person plays, for a game that has `action_for`.
    controls: ClassVar[str] = ""
    render_fps: ClassVar[int] = 10
    #: The turns and mirror images of a seat's view under which the rules stay the same. Cloning learns from them too.
    symmetries: Sequence[Symmetry] = ()
    #: A forward model, for search: the attributes that hold all that changes in a match, as arrays [n_matches, ...].
    position_names: Sequence[str] = ()
    #: Whether `step` draws anything at random. Without chance, a search tries each move once, and sees further.
    has_chance = True
    #: Whether a position holds something that its mover does not see. A search would then cheat.
    hides_information = False

    def __init__(self, n_matches: int) -> None:
        self.n_matches = n_matches
        #: Each match's source of chance. The env seeds it anew before each `reset`.
        self.rngs = [np.random.default_rng(match) for match in range(n_matches)]

    @property
    def seat_table(self) -> SeatTable:
        sizes = (self.team_size, self.team_size) if self.team_sizes is None else tuple(self.team_sizes)
        return shared_seat_table(self.n_matches, sizes)

    @property
    def n_seats(self) -> int:
        return self.seat_table.n_seats

    @property
    def step_dtype(self) -> np.dtype:
        """Of the actions that `step` is given: the action space's, unless it `takes_narrow_actions`."""
        if self.takes_narrow_actions:
            return np.min_scalar_type(max(self._action_layout.nvec))
        return np.dtype(self.action_space.dtype)

    @cached_property
    def _action_layout(self) -> ActionLayout:
        return action_layout(self.action_space)

    @abstractmethod
    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        """Start the match afresh. `bots` names the bot on each side, or None, for games that must know."""

    @abstractmethod
    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        """New arrays [B, ...], each row from its seat's own point of view. With no decision, the mask is all False."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Tick:
        """Advance every match by actions [S, *action_space.shape]; those of seats not to move are ignored."""

    def observe_seat(self, seat: int) -> dict[str, np.ndarray]:
        """What `observe` gives for this seat, without the batch's axis."""
        return {name: values[0] for name, values in self.observe(np.array([seat])).items()}

    def winner(self, match: int) -> int | None:
        """The side that won a finished match, or None for a draw. A game defines this or `ranks`.

        A co-operative game needs neither. If it can be won, it gives 0 for that.
        """
        if self.seat_table.is_cooperative:
            return None
        self.check_scoring()
        return sole_leader(self.ranks(match))

    def ranks(self, match: int) -> Sequence[int]:
        """Each side's place in a finished match. The lowest number is best, and sides that tie share theirs."""
        winner = self.winner(match)
        return ranks_by([side == winner for side in range(self.seat_table.n_sides)])

    def check_scoring(self) -> None:
        is_scored = type(self).winner is not Game.winner or type(self).ranks is not Game.ranks
        if not is_scored and not self.seat_table.is_cooperative:
            raise InputError(f"{type(self).__name__} must define the method winner, or ranks.")

    def map_of(self, match: int) -> str | None:
        """Where `map` names several, the one that the match is on, as it is spelled there."""
        return self.map_set.name_of(match) if self.map_set is not None and self.map_set.is_mixed else self.map_name

    def can_list(self, view: View) -> bool:
        """Whether `acting_units` gives this view. Networks that read no more are then spared `observe`."""
        return False

    def acting_units(self, seats: np.ndarray, view: View) -> ActingUnits:
        """Exactly what that view would keep of `observe(seats)`."""
        raise NotImplementedError

    def observe_later(self, seats: np.ndarray) -> Callable[[], dict[str, np.ndarray]]:
        """A call that gives what `observe(seats)` gives now, however far the game has gone on by then.

        It is made only if a callback looks. So a game that lists its units should copy its state here, and no more.
        """
        observation = self.observe(seats)
        return lambda: observation

    def positions_of(self, matches: np.ndarray) -> dict[str, np.ndarray]:
        """Copies [B, ...] of the arrays in `position_names`."""
        return {name: getattr(self, name)[matches] for name in self.position_names}

    def copy_at(self, positions: dict[str, np.ndarray], rng: np.random.Generator) -> Self:
        """A game with one match at each of these positions, in which no bot plays. It may change the arrays in place.

        Its chance comes from `rng`. A game that keeps a generator's state in its positions must seed that anew here.
        """
        twin = copy.copy(self)
        for name, values in positions.items():
            setattr(twin, name, values)
            twin.n_matches = len(values)
        twin.rngs = [rng] * twin.n_matches
        return twin

    def check_searchable(self) -> None:
        """Refuse, with the reason, unless a search can look ahead in this game."""
        reasons = {
            "its players move at once": self.is_simultaneous,
            "it hides information, which a search of its true positions would see": self.hides_information,
            "it has more than two sides, so one's gain is not another's loss": self.seat_table.n_sides > 2,
            "its actions are not Discrete": not isinstance(self.action_space, spaces.Discrete),
            "it has no forward model: see position_names in docs/search.md": not self.position_names,
        }
        for reason, holds in reasons.items():
            if holds:
                raise InputError(f"{type(self).__name__} cannot be searched, because {reason}.")

    def forfeit_in(self, match: int) -> str | None:
        """If a finished match ended because an outside player crashed, hung or broke the protocol: who, and why.

        The first line should stand alone. Such a match has no result, and its last tick pays nothing.
        """
        return None

    def to_move(self) -> np.ndarray:
        """[S] True for the seats that have a decision now."""
        return np.ones(self.n_seats, bool)

    def alive(self) -> np.ndarray:
        """[S] False for the seats that will not move again in their match."""
        return np.ones(self.n_seats, bool)

    def stats(self, match: int, side: int) -> dict[str, float]:
        """Figures about the side's match so far, for logs and evaluation."""
        return {}

    def render(self, match: int) -> np.ndarray:
        """A picture [height, width, 3] of bytes."""
        raise NotImplementedError(f"{type(self).__name__} draws no picture.")

    def unit_boxes(self, match: int, side: int) -> Mapping[str, Box]:
        """Where the side's units are in the picture, by their `name_unit`. Of two that overlap, the later is on top."""
        return {}

    def position_text(self, seat: int) -> str:
        """What a person in this seat may know of the match, for a terminal. By default, the seat's observation."""
        return observation_text(self.observe_seat(seat))

    def action_for(self, match: int, gesture: str | tuple[int, int]) -> int | None:
        """The legal action that a key's name, or a click at (x, y) in the picture, stands for, if any."""
        raise NotImplementedError

    def has_bot(self, name: str) -> bool:
        """Whether `name` is an opponent that the game plays itself."""
        return name in self.bot_names

    def can_advise(self, name: str) -> bool:
        """Whether `bot_actions` answers for that bot in any seat, so that it can be cloned."""
        return name in self.bot_names

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        """What the bot would do now in these seats [B, *action_space.shape]. This one is `random`."""
        masks = self.observe(seats)["mask"]
        rngs = (self.rngs[match] for match in self.seat_table.match_of[seats].tolist())
        actions = [sample_legal(self._action_layout, mask, rng) for mask, rng in zip(masks, rngs, strict=True)]
        return np.array(actions, self.step_dtype).reshape(len(seats), *(self.action_space.shape or ()))

    def check_actions(self, actions: np.ndarray) -> None:
        """For a `step` that hands them to compiled code, which would read past its tables."""
        if ((actions < 0) | (actions >= self._action_layout.nvec)).any():
            raise InputError(f"An action is outside {self.action_space}.")

    def close(self) -> None:
        """Release whatever the game holds."""
