"""The rules before turn 0: laying out the map, bidding, and placing factories."""

import numpy as np
from numba import njit

from sb3_ext.games.lux.board import on_map
from sb3_ext.games.lux.state import METAL, NONE, POWER, WATER, Match

FACTORY_SPACING = 6  # centres must be further apart than this


def start_match(match: Match, rubble: np.ndarray, ice: np.ndarray, ore: np.ndarray, factories_per_side: int) -> None:
    """Clear the match and lay out a map, each of its boards [size, size]."""
    size = len(rubble)
    for name in ("teams", "tallies", "lichen", "can_spawn", "next_id", "n_factories", "n_robots"):
        match[name] = 0
    for name in ("strain", "factory_at", "robot_at"):
        match[name] = NONE
    match.rubble[:size, :size], match.ice[:size, :size], match.ore[:size, :size] = rubble, ice, ore
    resources = np.logical_or(ice, ore)
    in_three_rows = resources[:-2] | resources[1:-1] | resources[2:]
    covers_resource = in_three_rows[:, :-2] | in_three_rows[:, 1:-1] | in_three_rows[:, 2:]
    match.can_spawn[1 : size - 1, 1 : size - 1] = ~covers_resource
    match.factories_per_side = factories_per_side
    match.turn = first_turn(match)
    match.teams["factories_to_place"] = factories_per_side
    match.teams["water"] = match.teams["metal"] = factories_per_side * match.rules.init_water_metal_per_factory


def first_turn(match: Match) -> int:
    """The turn of the bids. One turn a factory follows, and then turn 0."""
    return -2 * int(match["factories_per_side"]) - 1


def settle_bids(match: Match, bids: tuple[int, int]) -> None:
    """The larger bid pays, and places first unless it is negative. Side 0 wins a tie."""
    for team, bid in zip(match.teams, bids, strict=True):
        team.bid = bid
        team.forfeited |= abs(bid) > team.water
    if not match.teams["forfeited"].any():
        winner = int(abs(bids[1]) > abs(bids[0]))
        match.teams[winner].water -= abs(bids[winner])
        match.teams[winner].metal -= abs(bids[winner])
        match.teams[winner if bids[winner] >= 0 else 1 - winner].place_first = True


def side_to_place(match: Match) -> int:
    # Outside compiled code, a record's fields are many times quicker to reach by key than as attributes.
    return int(match["teams"]["place_first"][0] != (match["turn"] % 2 == 0))


@njit(cache=True)
def put_factory(match: Match, index: int, side: int, x: int, y: int) -> None:
    """Stand an empty factory on the board."""
    factory = match.factories[index]
    factory.alive, factory.side, factory.x, factory.y, factory.order = True, side, x, y, NONE
    factory.lichen = factory.lichen_tiles = factory.connected_tiles = factory.field_size = 0
    for resource in range(5):
        factory.cargo[resource] = 0
    for dx in range(-FACTORY_SPACING, FACTORY_SPACING + 1):
        for dy in range(abs(dx) - FACTORY_SPACING, FACTORY_SPACING - abs(dx) + 1):
            if on_map(match, x + dx, y + dy):
                match.can_spawn[x + dx, y + dy] = False
                if abs(dx) <= 1 and abs(dy) <= 1:
                    match.factory_at[x + dx, y + dy] = index
                    match.rubble[x + dx, y + dy] = 0


@njit(cache=True)
def place_factory(match: Match, side: int, x: int, y: int, water: int, metal: int) -> None:
    """Place one of the side's factories. An impossible placement passes the turn."""
    team = match.teams[side]
    if team.factories_to_place <= 0 or water < 0 or metal < 0 or not on_map(match, x, y) or not match.can_spawn[x, y]:
        return
    put_factory(match, match.n_factories, side, x, y)
    cargo = match.factories[match.n_factories].cargo
    cargo[WATER], cargo[METAL] = min(water, team.water), min(metal, team.metal)
    cargo[POWER] = match.rules.init_power_per_factory
    team.water -= cargo[WATER]
    team.metal -= cargo[METAL]
    team.factories_to_place -= 1
    match.n_factories += 1
    match.next_id += 1
