"""What a goose sees. Training and the submission share this file, so it imports numpy alone.

A goose is a board of *ages*: for each of its cells, in how many moves it leaves that cell if it does not eat.
So its tail has 1, its head has its length, and a goose that is out has zeros. Cells are numbered row by row.
"""

import numpy as np

ROWS = 7
COLUMNS = 11
N_CELLS = ROWS * COLUMNS
N_GEESE = 4
LAST_TURN = 199
HUNGER_RATE = 40
DIRECTIONS = ("NORTH", "EAST", "SOUTH", "WEST")
AHEAD, RIGHT, BACK, LEFT = range(4)  # the actions: so many quarter turns from the heading
WINDOW = 11
OLDEST_SHOWN = 6
PLANE_LIMITS = (OLDEST_SHOWN, 1, 1, 1, 1)  # ages, its own body, rivals' heads, the cells next to those, food
N_GLOBALS = 6

_STEPS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # [direction, (row, column)]


def _cells_at(offsets: np.ndarray) -> np.ndarray:
    """[N_CELLS, ...] where offsets [..., (row, column)] lead from each cell. The board wraps around."""
    rows, columns = np.divmod(np.arange(N_CELLS), COLUMNS)
    return np.add.outer(rows, offsets[..., 0]) % ROWS * COLUMNS + np.add.outer(columns, offsets[..., 1]) % COLUMNS


NEIGHBOURS = _cells_at(_STEPS)  # [N_CELLS, direction]
_OFFSETS = np.moveaxis(np.indices((WINDOW, WINDOW)), 0, -1) - WINDOW // 2
_WINDOWS = _cells_at(np.stack([np.rot90(_OFFSETS, heading) for heading in range(4)]))  # [N_CELLS, heading, H, W]


def direction_of(actions: np.ndarray, headings: np.ndarray) -> np.ndarray:
    return (headings + actions) % 4


def heads_of(geese: np.ndarray) -> np.ndarray:
    """[B, N_CELLS] True at the heads of geese [B, G, N_CELLS]."""
    return ((geese > 0) & (geese == geese.max(axis=2, keepdims=True))).any(axis=1)


def next_to(cells: np.ndarray) -> np.ndarray:
    """[B, N_CELLS] True beside any of these cells [B, N_CELLS]."""
    return np.any(cells[:, NEIGHBOURS.T], axis=1)


def _mask(ages: np.ndarray, heads: np.ndarray, headings: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """[B, action] True but for turning back and for running into a body. A goose with no way out may do the latter."""
    goals = NEIGHBOURS[heads[:, None], direction_of(np.arange(4), headings[:, None])]
    allowed = np.ones(goals.shape, bool)
    allowed[:, BACK] = turns == 0
    safe = allowed & (np.take_along_axis(ages, goals, axis=1) <= 1)
    return np.where(safe.any(axis=1, keepdims=True), safe, allowed)


def view(geese: np.ndarray, food: np.ndarray, headings: np.ndarray, turns: np.ndarray) -> dict[str, np.ndarray]:
    """The board around the head of the first goose of each row, turned so that it looks up.

    geese: [B, N_GEESE, N_CELLS] ages; food: [B, N_CELLS]; headings, turns: [B]
    """
    ages = geese.max(axis=1)
    lengths = geese.max(axis=2)
    heads = geese[:, 0].argmax(axis=1)
    rival_heads = heads_of(geese[:, 1:])
    planes = np.stack([ages.clip(max=OLDEST_SHOWN), geese[:, 0] > 0, rival_heads, next_to(rival_heads), food], axis=-1)
    rows = np.arange(len(geese))[:, None, None]
    own_length = lengths[:, 0].astype(int)
    figures = [
        turns / LAST_TURN,
        (turns % HUNGER_RATE) / HUNGER_RATE,
        1 / own_length.clip(min=1),
        np.tanh((own_length - lengths[:, 1:].max(axis=1)) / 4),
        (lengths[:, 1:] > 0).mean(axis=1),
        headings % 2,  # whether the board's long side lies ahead
    ]
    return {
        "obs": planes.reshape(-1, len(PLANE_LIMITS)).take(rows * N_CELLS + _WINDOWS[heads, headings], axis=0),
        "mask": _mask(ages, heads, headings, turns) & (own_length > 0)[:, None],
        "globals": np.stack(figures, axis=1, dtype=np.float32),
    }
