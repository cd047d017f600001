"""Who the learner plays against, and how the seats are shared among them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from sb3_ext.core.leaning import UNIFORM, Leaning, check_rule
from sb3_ext.core.unit_lists import ActingUnits, View
from sb3_ext.games.seats import SeatTable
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
    n_rows: int  # the learner's seats in it; in self-play they run on into the other side


def outcome_of(side: int, winner: int | None) -> int:
    if winner is None:
        return 0
    return 1 if winner == side else -1


def match_info(
    opponent: str,
    side: int,
    outcome: int,
    forfeit: str | None,
    stats: dict[str, float],
    rewards: dict[str, float],
    map_name: str | None,
) -> dict[str, Any]:
    """What a seat's `info` says of its finished match. It names the map only where there are several."""
    match = {"opponent": opponent, "side": side, "outcome": outcome, "forfeit": forfeit}
    if map_name is not None:
        match["map"] = map_name
    success = {"is_success": outcome > 0} if forfeit is None else {}
    return {**success, "match": {**match, "stats": stats, "rewards": rewards}}


def parse_opponents(opponents: Any) -> dict[str, float]:
    """Shares that sum to one, from a name, a list of names, or names with their shares."""
    if isinstance(opponents, str | os.PathLike):
        opponents = [opponents]
    if isinstance(opponents, list | tuple):
        opponents = dict.fromkeys(map(str, opponents), 1)
    if not isinstance(opponents, Mapping):
        raise InputError(f"opponents must be a name, or names with their shares of the seats; got {opponents!r}.")
    shares = {str(name): as_number(f"The share of opponent {name!r}", share, 0) for name, share in opponents.items()}
    if not sum(shares.values()):
        raise InputError("opponents needs at least one name with a share above zero.")
    return {name: share / sum(shares.values()) for name, share in shares.items()}


def plan_tables(shares: Mapping[Any, float], n_rows: int, seats: SeatTable, mirror: bool) -> list[Table]:
    """Seat the learner's rows. With `mirror`, all sides of a self-play match are rows."""
    wanted = np.array(list(shares.values())) * n_rows
    counts = np.floor(wanted + 1e-9).astype(int)
    counts[np.argsort(counts - wanted, kind="stable")[: n_rows - counts.sum()]] += 1  # largest remainders
    groups: dict[Any, int] = dict(zip(shares, counts.tolist(), strict=True))
    if ((counts == 0) & (wanted > 0)).any():
        groups = {None: n_rows}  # too few rows for everyone to have a table
    tables = []
    for name, count in groups.items():
        size = seats.seats_per_match if name == SELF and mirror else min(seats.team_sizes)
        tables += [Table(name, min(size, count - start)) for start in range(0, count, size)]
    return tables


def plan_seating(
    shares: Mapping[str, float], rule: str, n_rows: int, seats: SeatTable, mirror: bool
) -> tuple[list[Table], Leaning]:
    """The tables, and what draws an opponent for each game of those that have none of their own."""
    if check_rule("opponent_sampling", rule) == UNIFORM:
        return plan_tables(shares, n_rows, seats, mirror), Leaning(shares, rule)
    # The learner is always its own match, so "self" keeps its tables, at which both sides can learn.
    others = {name: share for name, share in shares.items() if name != SELF}
    tables = plan_tables({SELF: shares.get(SELF, 0), None: sum(others.values())}, n_rows, seats, mirror)
    self_is_seated = any(table.opponent == SELF for table in tables)
    return tables, Leaning(others if self_is_seated else shares, rule)
