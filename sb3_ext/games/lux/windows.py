"""The observation as a list of acting units, each with the window around it. No board is made."""

import numpy as np
from numba import njit

from sb3_ext.core.unit_lists import ActingUnits, Window
from sb3_ext.games.lux.actions import N_OPTIONS, mask_factory, mask_robot
from sb3_ext.games.lux.board import borrowing
from sb3_ext.games.lux.observation import (
    N_GLOBALS,
    N_PLANES,
    N_TERRAIN_PLANES,
    describe_occupants,
    encode_globals,
    factory_centred_at,
    write_terrain,
)
from sb3_ext.games.lux.state import NONE, POWER, Match
from sb3_ext.games.lux.survey import Survey, survey


@njit(cache=True)
def _acting_cells(match: Match, side: int) -> np.ndarray:
    """Their flat indices, in order. A robot on a factory's centre shares its cell."""
    size = match.rules.map_size
    cells = np.empty(match.n_factories + match.n_robots, np.int64)
    count = 0
    for index in range(match.n_factories):
        factory = match.factories[index]
        if factory.alive and factory.side == side:
            cells[count] = factory.x * size + factory.y
            count += 1
    for index in range(match.n_robots):
        robot = match.robots[index]
        can_queue = robot.cargo[POWER] >= match.robot_rules[robot.weight].action_queue_power_cost
        if robot.side == side and can_queue and not _has_own_centre(match, side, robot.x, robot.y):
            cells[count] = robot.x * size + robot.y
            count += 1
    cells[:count].sort()
    return cells[:count]


@njit(cache=True)
def _has_own_centre(match: Match, side: int, x: int, y: int) -> bool:
    index = factory_centred_at(match, x, y)
    return index != NONE and match.factories[index].side == side


@borrowing
def _write_mask(match: Match, side: int, x: int, y: int, legal: np.ndarray) -> None:
    if _has_own_centre(match, side, x, y):
        mask_factory(match, match.factories[match.factory_at[x, y]], legal)
    robot = match.robot_at[x, y]
    if robot != NONE and match.robots[robot].side == side:
        mask_robot(match, match.robots[robot], legal)


@borrowing
def _write_window(
    match: Match, side: int, near: Survey, x: int, y: int, size: int, planes: int, window: np.ndarray
) -> None:
    """Fill a window that starts as zeros. `planes` is N_TERRAIN_PLANES or N_PLANES."""
    reach = size // 2
    first_y = max(y - reach, 0)
    stop_y = min(y + reach + 1, match.rules.map_size)
    for tile_x in range(max(x - reach, 0), min(x + reach + 1, match.rules.map_size)):
        start = ((tile_x - x + reach) * size + first_y - y + reach) * planes
        write_terrain(match, side, near.targets, tile_x, first_y, stop_y, window[start:], planes)
        if planes == N_PLANES:
            for tile_y in range(first_y, stop_y):
                if match.robot_at[tile_x, tile_y] != NONE or match.factory_at[tile_x, tile_y] != NONE:
                    describe_occupants(match, near, tile_x, tile_y, window[start + (tile_y - first_y) * planes :])
    if planes < N_PLANES:
        describe_occupants(match, near, x, y, window[-N_PLANES:])  # it leaves the terrain's planes alone


@njit(cache=True)
def _list_units(matches: np.ndarray, seats: np.ndarray, size: int, planes: int) -> tuple[np.ndarray, ...]:
    acting = [_acting_cells(matches[seat // 2], seat % 2) for seat in seats]
    n_cells = 0
    for own in acting:
        n_cells += len(own)
    rows = np.empty(n_cells, np.int64)
    cells = np.empty(n_cells, np.int64)
    masks = np.zeros((n_cells, N_OPTIONS), np.bool_)
    windows = np.zeros((n_cells, size * size * planes + N_PLANES - planes), np.uint8)
    vectors = np.zeros((len(seats), N_GLOBALS), np.float32)
    place = 0
    for row, seat in enumerate(seats):
        match = matches[seat // 2]
        side = seat % 2
        encode_globals(match, side, vectors[row])
        near = survey(match, side)
        for cell in acting[row]:
            x, y = divmod(cell, match.rules.map_size)
            rows[place] = row
            cells[place] = cell
            _write_mask(match, side, x, y, masks[place])
            _write_window(match, side, near, x, y, size, planes, windows[place])
            place += 1
    return rows, cells, masks, windows, vectors


def _with_fewer_planes(windows: np.ndarray, window: Window) -> np.ndarray:
    """From windows that hold all planes of every tile."""
    n_tiles = window.size**2
    tiles = windows.reshape(len(windows), n_tiles, N_PLANES)
    square = tiles[:, :, : window.planes].reshape(len(windows), n_tiles * window.planes)
    return np.hstack([square, tiles[:, n_tiles // 2, window.planes :]])


def acting_units(matches: np.ndarray, seats: np.ndarray, window: Window) -> ActingUnits:
    planes = N_TERRAIN_PLANES if window.planes == N_TERRAIN_PLANES else N_PLANES
    rows, cells, masks, windows, vectors = _list_units(matches, seats, window.size, planes)
    if planes != window.planes:
        windows = _with_fewer_planes(windows, window)
    return ActingUnits(len(seats), rows, cells, masks, {"globals": vectors}, windows)
