"""Several maps in one batch, for a game that takes only one as its `map`."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_ext.core.naming import Action, Decider
from sb3_ext.core.spaces import MultiDiscreteArray, action_layout, mask_shape
from sb3_ext.core.unit_lists import TARGETS, ActingUnits, FarView, View, Window, lists_view
from sb3_ext.games.game import Box, Game, Tick, Units
from sb3_ext.games.map_set import MapSet, names_several
from sb3_ext.games.padding import ListPart, corner, joined_lists, joined_observations, padded, widened
from sb3_ext.games.seats import SeatTable, shared_seat_table
from sb3_ext.util.errors import InputError

_SAME_ON_EVERY_MAP = ("reward_names", "unit_reward_names", "team_size", "team_sizes")
_OF_THE_FIRST_MAP = (
    *("default_reward_weights", "default_unit_reward_weights", "bot_names", "default_opponents", "symmetries"),
    *("skips_finished", "is_simultaneous", "turns_alternate", "takes_narrow_actions", "controls", "render_fps"),
)


def _refusal(what: str, by_map: Mapping[str, Any]) -> InputError:
    (first, expected), *others = by_map.items()
    name, found = next((name, found) for name, found in others if found != expected)
    return InputError(
        f"These maps cannot be played together. Their {what} differ in more than the size of the board: "
        f"{first} has {expected}, and {name} has {found}."
    )


def _common_actions(by_map: Mapping[str, Any]) -> spaces.Space:
    first, *others = by_map.values()
    if all(space == first for space in others):
        return first
    layout = action_layout(first)
    if not layout.is_grid or any(action_layout(space) != layout for space in others):
        raise _refusal("actions", by_map)
    grid = np.max([space.shape[:2] for space in by_map.values()], axis=0).tolist()
    depends_on = {component: (parent, options) for component, parent, options in layout.depends_on}
    return MultiDiscreteArray(grid, layout.nvec, depends_on, masked_by=dict(layout.masked_by))


def _common_entry(name: str, by_map: Mapping[str, Any]) -> spaces.Space:
    """The smallest space that holds each map's values, padded."""
    first, *others = each_one = list(by_map.values())
    if all(space == first for space in others):
        return first
    kinds = {(type(space), space.dtype, len(space.shape)) for space in each_one}
    if len(kinds) > 1 or not isinstance(first, spaces.Box | spaces.MultiBinary):
        raise _refusal(f"observations' {name!r}", by_map)
    shape = tuple(np.max([space.shape for space in each_one], axis=0).tolist())
    if isinstance(first, spaces.MultiBinary):
        return spaces.MultiBinary(shape)
    low = np.min([padded(space.low, shape) for space in each_one], axis=0)
    high = np.max([padded(space.high, shape) for space in each_one], axis=0)
    return spaces.Box(low, high, dtype=first.dtype)


def _common_observations(by_map: Mapping[str, spaces.Dict]) -> spaces.Dict:
    entries = {name: sorted(space.keys()) for name, space in by_map.items()}
    if len(set(map(tuple, entries.values()))) > 1:
        raise _refusal("observations", entries)
    first = next(iter(by_map.values()))
    return spaces.Dict(
        [(entry, _common_entry(entry, {name: space[entry] for name, space in by_map.items()})) for entry in first]
    )


def _grid_of(game: Game) -> tuple[int, ...]:
    """(1, 1) for flat actions, whose one cell is number 0."""
    return mask_shape(game.action_space)[:-1] or (1, 1)


class MapMixture(Game):
    """Each match is a game of one match. When it moves to another map, that game waits for the next to come.

    :param new_game: takes `n_matches` and one `map`
    """

    map_set: MapSet[Game]

    def __init__(self, new_game: Callable[..., Game], n_matches: int, maps: Any) -> None:
        super().__init__(n_matches)
        self._new_game = new_game
        self.map_set = MapSet(maps, n_matches, lambda name: new_game(n_matches=1, map=name))
        samples = self.map_set.maps
        first = self.map_set.first
        for name in _SAME_ON_EVERY_MAP:
            if any(getattr(game, name) != getattr(first, name) for game in samples.values()):
                raise _refusal(name, {each: getattr(game, name) for each, game in samples.items()})
        for name in (*_SAME_ON_EVERY_MAP, *_OF_THE_FIRST_MAP):
            setattr(self, name, getattr(first, name))
        if not self.map_set.has_choice:
            self.map_name = first.map_name or self.map_set.played[0]
        self.action_space = _common_actions({name: game.action_space for name, game in samples.items()})
        self.observation_space = _common_observations({name: game.observation_space for name, game in samples.items()})
        self._shapes = {name: space.shape or () for name, space in self.observation_space.items()}
        self._spare = defaultdict(list, {name: [game] for name, game in samples.items()})
        self.games = [self._take(self.map_set.name_of(match)) for match in range(n_matches)]
        self._listable: dict[View, bool] = {}
        if hasattr(first, "replay"):
            self.replay = lambda match: self.games[match].replay(0)  # type: ignore[attr-defined]

    @property
    def seat_table(self) -> SeatTable:
        return shared_seat_table(self.n_matches, self.map_set.first.seat_table.team_sizes)

    def _take(self, name: str) -> Game:
        return self._spare[name].pop() if self._spare[name] else self._new_game(n_matches=1, map=name)

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        self._spare[self.map_set.name_of(match)].append(self.games[match])
        self.map_set.begin(match, self.rngs[match])
        game = self.games[match] = self._take(self.map_set.name_of(match))
        game.rngs[0] = self.rngs[match]
        game.rewards_bots = self.rewards_bots
        game.reports_units = self.reports_units
        game.reset(0, bots)

    def _parts(self, seats: np.ndarray) -> list[tuple[np.ndarray, Game, np.ndarray]]:
        """For each match with some of these seats: their rows, its game, and their numbers there. Never empty."""
        matches, places = np.divmod(seats, self.seat_table.seats_per_match)
        rows_by_match = {match: np.flatnonzero(matches == match) for match in set(matches.tolist()) or {0}}
        return [(rows, self.games[match], places[rows]) for match, rows in rows_by_match.items()]

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        return joined_observations([(rows, game.observe(own)) for rows, game, own in self._parts(seats)], self._shapes)

    def observe_later(self, seats: np.ndarray) -> Callable[[], dict[str, np.ndarray]]:
        calls = [(rows, game.observe_later(own)) for rows, game, own in self._parts(seats)]
        return lambda: joined_observations([(rows, observe()) for rows, observe in calls], self._shapes)

    def _lists_as_if_padded(self, game: Game, view: View) -> bool:
        """A list has the cells of a grid and nothing of its size, so only grids may differ."""
        for name, space in game.observation_space.items():
            shape = space.shape or ()
            if shape == self._shapes[name]:
                continue
            is_grid = shape[:2] == _grid_of(game) and shape[2:] == self._shapes[name][2:]
            if not is_grid or not (isinstance(view, Window | FarView) or view == TARGETS):
                return False
        return lists_view(game, view)

    def can_list(self, view: View) -> bool:
        if view not in self._listable:
            self._listable[view] = all(self._lists_as_if_padded(game, view) for game in self.map_set.maps.values())
        return self._listable[view]

    def acting_units(self, seats: np.ndarray, view: View) -> ActingUnits:
        parts = [
            ListPart(rows, game.acting_units(own, view), _grid_of(game)[1]) for rows, game, own in self._parts(seats)
        ]
        return joined_lists(parts, _grid_of(self)[1])

    def step(self, actions: np.ndarray) -> Tick:
        seat_table = self.seat_table
        ticks = []
        units = []
        for match, game in enumerate(self.games):
            seats = seat_table.seats_in(match)
            game.rewards_bots = self.rewards_bots
            game.reports_units = self.reports_units
            tick = game.step(np.ascontiguousarray(actions[corner(game.action_space.shape or (), seats)]))
            ticks.append(tick[:-1])
            if tick.units is not None:
                cells = widened(np.asarray(tick.units.cells), _grid_of(game)[1], _grid_of(self)[1])
                units.append(tick.units._replace(seats=np.asarray(tick.units.seats) + seats.start, cells=cells))
        rewards, terminated, truncated = map(np.concatenate, zip(*ticks, strict=True))
        all_units = Units(*map(np.concatenate, zip(*units, strict=True))) if units else None
        return Tick(rewards, terminated, truncated, all_units)

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        actions = np.zeros((len(seats), *(self.action_space.shape or ())), self.step_dtype)
        for rows, game, own in self._parts(seats):
            actions[corner(game.action_space.shape or (), rows)] = game.bot_actions(name, own)
        return actions

    def has_bot(self, name: str) -> bool:
        return all(game.has_bot(name) for game in self.map_set.maps.values())

    def can_advise(self, name: str) -> bool:
        return all(game.can_advise(name) for game in self.map_set.maps.values())

    def to_move(self) -> np.ndarray:
        return np.concatenate([game.to_move() for game in self.games])

    def alive(self) -> np.ndarray:
        return np.concatenate([game.alive() for game in self.games])

    def winner(self, match: int) -> int | None:
        return self.games[match].winner(0)

    def ranks(self, match: int) -> Sequence[int]:
        return self.games[match].ranks(0)

    def forfeit_in(self, match: int) -> str | None:
        return self.games[match].forfeit_in(0)

    def stats(self, match: int, side: int) -> dict[str, float]:
        return self.games[match].stats(0, side)

    def render(self, match: int) -> np.ndarray:
        return self.games[match].render(0)

    def unit_boxes(self, match: int, side: int) -> Mapping[str, Box]:
        return self.games[match].unit_boxes(0, side)

    def position_text(self, seat: int) -> str:
        match, place = divmod(seat, self.seat_table.seats_per_match)
        return self.games[match].position_text(place)

    def _in_own_game(self, decider: Decider) -> tuple[Game, Decider]:
        if decider.seat is None:
            return self.games[0], decider
        match, place = divmod(decider.seat, self.seat_table.seats_per_match)
        return self.games[match], decider._replace(seat=place)

    def name_unit(self, decider: Decider) -> str | None:
        game, own = self._in_own_game(decider)
        return game.name_unit(own)

    def name_action(self, decider: Decider, action: Action) -> str:
        game, own = self._in_own_game(decider)
        return game.name_action(own, action)

    def action_for(self, match: int, gesture: str | tuple[int, int]) -> int | None:
        return self.games[match].action_for(0, gesture)

    def close(self) -> None:
        for game in chain(self.games, *self._spare.values()):
            game.close()


def _builds(new_game: Callable[..., Game], setting: Any) -> bool:
    try:
        new_game(n_matches=1, map=setting).close()
    except Exception:  # a game may refuse a map in any way
        return False
    return True


def _is_one_map(new_game: Callable[..., Game], setting: Any) -> bool:
    """Whether the game takes this list or mapping as a map of its own, such as the rows of a board."""
    parameter = inspect.signature(new_game).parameters.get("map")
    if parameter is not None and isinstance(parameter.default, list | tuple | Mapping):
        return True
    begins_with_a_map = len(setting) > 0 and _builds(new_game, next(iter(setting)))
    return not begins_with_a_map and _builds(new_game, setting)


def build_game(game_class: Callable[..., Game], n_matches: int, **settings: Any) -> Game:
    """The game itself, or a mixture of it if `map` names several and it takes only one."""
    maps = settings.get("map")
    new_game = partial(game_class, **{name: value for name, value in settings.items() if name != "map"})
    if not names_several(maps) or getattr(game_class, "takes_several_maps", False) or _is_one_map(new_game, maps):
        return game_class(n_matches=n_matches, **settings)
    return MapMixture(new_game, n_matches, maps)
