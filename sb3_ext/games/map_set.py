"""The maps that a game's `map` setting names, and which of them each match is on."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from sb3_ext.util.errors import InputError, as_number

MAX_MAPS = 10_000
T = TypeVar("T")


def names_several(setting: Any) -> bool:
    """Whether it is a list of names, or names with their shares."""
    return isinstance(setting, list | tuple | Mapping) and all(isinstance(name, str | os.PathLike) for name in setting)


def parse_maps(setting: Any) -> dict[str, float]:
    """Shares that sum to one, from what `names_several` accepts. A name that is listed twice has twice the share."""
    given = setting if isinstance(setting, Mapping) else Counter(map(str, setting))
    if len(given) > MAX_MAPS:
        raise InputError(f"map names {len(given):,} maps, and the most is {MAX_MAPS:,}.")
    shares = {str(name): as_number(f"The share of map {str(name)!r}", share, 0, 1e15) for name, share in given.items()}
    total = sum(shares.values())
    if not total:
        raise InputError("map needs at least one name with a share above zero.")
    return {name: share / total for name, share in shares.items()}


class MapSet(Generic[T]):
    """Each game draws its map by the shares, from its own seed, unless the env has ordered one.

    :param setting: one map, a list, or names with shares
    :param load: reads one map
    """

    def __init__(self, setting: Any, n_matches: int, load: Callable[[Any], T]) -> None:
        self.is_mixed = names_several(setting)
        if isinstance(setting, list | tuple | Mapping) and not self.is_mixed:
            raise InputError(f"map takes a name, a list of names, or names with their shares, got {setting!r}.")
        self.shares = parse_maps(setting) if self.is_mixed else {str(setting): 1.0}
        self.maps = {name: load(name if self.is_mixed else setting) for name in self.shares}
        self.played = [name for name, share in self.shares.items() if share]
        self._chances = [self.shares[name] for name in self.played]
        self._names = [self.played[0]] * n_matches
        self._orders: dict[int, str] = {}

    @property
    def first(self) -> T:
        return self.maps[self.played[0]]

    @property
    def has_choice(self) -> bool:
        return len(self.played) > 1

    def order(self, match: int, name: str) -> None:
        """For the match's next game."""
        self._orders[match] = name

    def begin(self, match: int, rng: np.random.Generator) -> T:
        """The map of the game that begins now."""
        if match in self._orders:
            self._names[match] = self._orders.pop(match)
        elif self.has_choice:
            self._names[match] = self.played[rng.choice(len(self.played), p=self._chances)]
        return self.of(match)

    def name_of(self, match: int) -> str:
        return self._names[match]

    def of(self, match: int) -> T:
        return self.maps[self._names[match]]
