"""Who the learner plays against, and how the seats are shared among them."""

from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple, Protocol

import numpy as np

from sb3_ext.core.leaning import UNIFORM, Leaning, check_rule
from sb3_ext.core.players import as_player, name_of
from sb3_ext.core.unit_lists import ActingUnits, View
from sb3_ext.games.seats import SeatTable
from sb3_ext.games.standing import Standing, duels_of
from sb3_ext.util.errors import InputError, as_number

SELF = "self"
POOL = "pool"


class Opponent(Protocol):
    """Acts on a batch of raw observations. The env keeps each seat's memory, which starts as None."""

    def __call__(self, observation: dict[str, np.ndarray], memories: Sequence[Any]) -> tuple[np.ndarray, list[Any]]: ...


class ListReader(Opponent, Protocol):
    """An opponent that can also act on a list of units, unless its `view` is None."""

    @property
    def view(self) -> View | None: ...

    def choose(self, units: ActingUnits, memories: Sequence[Any]) -> tuple[np.ndarray, list[Any]]: ...


class Learner(Opponent, Protocol):
    def snapshot(self) -> Opponent: ...


class Table(NamedTuple):
    """The plan for one match of the batch."""

    opponent: str | None  # None: drawn anew for each game
    n_rows: int  # the learner's seats in it; in self-play they run on into the other sides


def match_info(
    opponent: str,
    side: int,
    standing: Standing,
    forfeit: str | None,
    stats: dict[str, float],
    rewards: dict[str, float],
    map_name: str | None,
) -> dict[str, Any]:
    """What a seat's `info` says of its finished match. It has a map among several, and ranks among three sides."""
    outcome = standing.outcome(side)
    match = {"opponent": opponent, "side": side, "outcome": outcome, "forfeit": forfeit}
    if len(standing.ranks) > 2:
        match["ranks"] = list(standing.ranks)
    if map_name is not None:
        match["map"] = map_name
    success = {"is_success": outcome > 0} if forfeit is None else {}
    return {**success, "match": {**match, "stats": stats, "rewards": rewards}}


def duels_in(match: Mapping[str, Any]) -> list[int]:
    """The outcome against each other side, from the "match" of an `info`."""
    return duels_of(match["side"], match["ranks"]) if "ranks" in match else [match["outcome"]]


class Lineup(dict[str, float]):
    """The opponents' shares, by name."""

    def __init__(self, shares: Mapping[str, float], objects: Mapping[str, Any]) -> None:
        super().__init__(shares)
        #: Those that were given as functions, classes or models.
        self.objects = dict(objects)


def _players_with_shares(opponents: Any) -> list[tuple[Any, Any]]:
    if isinstance(opponents, Mapping):
        return [(as_player(given) or str(given), share) for given, share in opponents.items()]
    if isinstance(opponents, list | tuple):
        return [(as_player(given) or str(given), 1) for given in opponents]
    if (player := as_player(opponents)) is None:
        raise InputError(f"opponents must be a name, or names with their shares of the seats; got {opponents!r}.")
    return [(player, 1)]


def parse_opponents(opponents: Any) -> Lineup:
    """Shares that sum to one, from one opponent, a list of them, or each with its share."""
    objects = dict(opponents.objects) if isinstance(opponents, Lineup) else {}
    players = _players_with_shares(opponents)
    taken = {SELF, POOL, *(player for player, _ in players if isinstance(player, str))}
    shares = {}
    for player, share in players:
        name = name_of(player)
        if not isinstance(player, str):
            numbered = (f"{name}_{number}" for number in count(2))
            name = next(each for each in chain([name], numbered) if each not in taken and each not in objects)
            objects[name] = player
        shares[name] = as_number(f"The share of opponent {name!r}", share, 0)
    if not sum(shares.values()):
        raise InputError("opponents needs at least one name with a share above zero.")
    return Lineup({name: share / sum(shares.values()) for name, share in shares.items()}, objects)


def plan_tables(
    shares: Mapping[Any, float], n_rows: int, seats: SeatTable, mirror: bool, side: int | None = None
) -> list[Table]:
    """Seat the learner's rows. With `mirror`, all sides of a self-play match are rows."""
    wanted = np.array(list(shares.values())) * n_rows
    counts = np.floor(wanted + 1e-9).astype(int)
    counts[np.argsort(counts - wanted, kind="stable")[: n_rows - counts.sum()]] += 1  # largest remainders
    groups: dict[Any, int] = dict(zip(shares, counts.tolist(), strict=True))
    if ((counts == 0) & (wanted > 0)).any():
        groups = {None: n_rows}  # too few rows for everyone to have a table
    tables = []
    for name, n_seats in groups.items():
        size = seats.seats_per_match if name == SELF and mirror else seats.most_rows(side)
        tables += [Table(name, min(size, n_seats - start)) for start in range(0, n_seats, size)]
    return tables


def plan_seating(
    shares: Mapping[str, float], rule: str, n_rows: int, seats: SeatTable, mirror: bool, side: int | None
) -> tuple[list[Table], Leaning]:
    """The tables, and what draws an opponent for each game of those that have none of their own."""
    if check_rule("opponent_sampling", rule) == UNIFORM:
        return plan_tables(shares, n_rows, seats, mirror, side), Leaning(shares, rule)
    # The learner is always its own match, so "self" keeps its tables, at which both sides can learn.
    others = {name: share for name, share in shares.items() if name != SELF}
    tables = plan_tables({SELF: shares.get(SELF, 0), None: sum(others.values())}, n_rows, seats, mirror, side)
    self_is_seated = any(table.opponent == SELF for table in tables)
    return tables, Leaning(others if self_is_seated else shares, rule)
