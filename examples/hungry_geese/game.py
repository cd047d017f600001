"""The rules of Hungry Geese at Kaggle's default settings, for a batch of matches, and Kaggle's `greedy` agent."""

from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

import sb3_ext
from examples.hungry_geese import view
from examples.hungry_geese.view import BACK, COLUMNS, HUNGER_RATE, LAST_TURN, N_CELLS, N_GEESE, NEIGHBOURS

N_FOODS = 2
_PLACES = np.stack(np.divmod(np.arange(N_CELLS), COLUMNS), axis=1)
_DISTANCES = np.abs(_PLACES[:, None] - _PLACES).sum(axis=2)  # as `greedy` counts them: never across an edge
_COLOURS = np.array([(240, 240, 240), (60, 130, 240), (60, 200, 90), (240, 190, 40)])
_FOOD_COLOUR = (230, 50, 50)


def _shorten(geese: np.ndarray, which: np.ndarray) -> None:
    """Take the tail off those [M] of the geese [M, N_CELLS], in place."""
    geese -= (geese > 0) & which[:, None]


class HungryGeese(sb3_ext.Game):
    team_sizes = (1,) * N_GEESE
    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(
        obs=spaces.Box(0, np.tile(view.PLANE_LIMITS, (view.WINDOW, view.WINDOW, 1)), dtype=np.uint8),
        mask=sb3_ext.mask_space(action_space),
        globals=spaces.Box(-1, 1, (view.N_GLOBALS,), np.float32),
    )
    reward_names = ("win", "food")
    default_reward_weights = {"win": 1, "food": 0.05}  # noqa: RUF012
    bot_names = ("random", "greedy")
    turns_alternate = False

    def __init__(self, n_matches: int) -> None:
        super().__init__(n_matches)
        self.geese = np.zeros((n_matches, N_GEESE, N_CELLS), np.uint8)  # ages
        self.food = np.zeros((n_matches, N_CELLS), bool)
        self.headings = np.zeros((n_matches, N_GEESE), int)
        self.scores = np.zeros((n_matches, N_GEESE), int)  # Kaggle's rewards
        self.turns = np.zeros(n_matches, int)

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        cells = self.rngs[match].permutation(N_CELLS)
        for array in (self.geese, self.food, self.headings, self.scores, self.turns):
            array[match] = 0
        self.geese[match, range(N_GEESE), cells[:N_GEESE]] = 1
        self.food[match, cells[-N_FOODS:]] = True

    def _from_seats(self, seats: np.ndarray) -> np.ndarray:
        """[B, N_GEESE, N_CELLS] each seat's own goose, and then its rivals."""
        matches, sides = np.divmod(seats, N_GEESE)
        return self.geese[matches[:, None], (sides[:, None] + np.arange(N_GEESE)) % N_GEESE]

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        matches = seats // N_GEESE
        return view.view(self._from_seats(seats), self.food[matches], self.headings.flat[seats], self.turns[matches])

    def alive(self) -> np.ndarray:
        return self.geese.any(axis=2).ravel()

    def to_move(self) -> np.ndarray:
        return self.alive()

    def _move(self, side: int, actions: np.ndarray) -> np.ndarray:
        """Move that side's goose in every match by actions [M], and return whether it has eaten [M]."""
        matches = np.arange(self.n_matches)
        geese = self.geese[:, side]
        lengths = geese.max(axis=1)
        moves = (lengths > 0) & ((actions != BACK) | (self.turns == 0))
        self.headings[:, side] = view.direction_of(actions, self.headings[:, side])
        heads = NEIGHBOURS[geese.argmax(axis=1), self.headings[:, side]]
        eats = moves & self.food[matches, heads]
        self.food[matches[eats], heads[eats]] = False
        _shorten(geese, ~eats)
        survives = moves & (geese[matches, heads] == 0)
        geese[matches, heads] = lengths + eats
        _shorten(geese, (self.turns + 1) % HUNGER_RATE == 0)
        geese[~survives] = 0
        return eats

    def _remove_collided(self) -> None:
        crowds = (self.geese > 0).sum(axis=1)  # [M, N_CELLS]
        self.geese[np.take_along_axis(crowds, self.geese.argmax(axis=2), axis=1) > 1] = 0

    def _add_food(self) -> None:
        missing = N_FOODS - self.food.sum(axis=1)
        for match in np.flatnonzero(missing):
            free = np.flatnonzero(~self.geese[match].any(axis=0) & ~self.food[match])
            self.food[match, self.rngs[match].permutation(free)[: missing[match]]] = True

    def step(self, actions: np.ndarray) -> sb3_ext.Tick:
        was_alive = self.geese.any(axis=2)
        eaten = np.stack([self._move(side, actions[side::N_GEESE]) for side in range(N_GEESE)], axis=1)
        self._remove_collided()
        self._add_food()
        self.turns += 1

        lengths = self.geese.max(axis=2)
        self.scores = np.where(lengths > 0, 100 * (self.turns[:, None] + 1) + lengths, self.scores)
        is_over = ((lengths > 0).sum(axis=1) <= 1) | (self.turns >= LAST_TURN)
        has_finished = was_alive & ((lengths == 0) | is_over[:, None])
        is_first = self.scores > np.sort(self.scores, axis=1)[:, -2:-1]
        wins = np.where(is_first, 1, -1) * has_finished
        rewards = np.stack([wins, eaten], axis=-1, dtype=np.float32).reshape(self.n_seats, 2)
        return sb3_ext.Tick(rewards, terminated=is_over, truncated=np.zeros_like(is_over))

    def ranks(self, match: int) -> list[int]:
        return [int((self.scores[match] > score).sum()) for score in self.scores[match]]

    def stats(self, match: int, side: int) -> dict[str, float]:
        return {"length": float(self.scores[match, side] % 100)}

    def bot_actions(self, name: str, seats: np.ndarray) -> np.ndarray:
        """`greedy` takes the safe step that is nearest to food. If it has none, it takes any that the mask allows."""
        if name != "greedy":
            return super().bot_actions(name, seats)
        matches = seats // N_GEESE
        geese = self._from_seats(seats)
        headings = self.headings.flat[seats]
        goals = NEIGHBOURS[geese[:, 0].argmax(axis=1)]  # [B, direction]
        dangers = geese.any(axis=1) | view.next_to(view.heads_of(geese[:, 1:]))
        is_unsafe = np.take_along_axis(dangers, goals, axis=1)
        is_unsafe[np.arange(len(seats)), view.direction_of(np.array(BACK), headings)] |= self.turns[matches] > 0
        first_food = self.food[matches].argmax(axis=1, keepdims=True)
        second_food = N_CELLS - 1 - self.food[matches, ::-1].argmax(axis=1, keepdims=True)
        distances = np.minimum(_DISTANCES[goals, first_food], _DISTANCES[goals, second_food])
        directions = np.where(is_unsafe, np.inf, distances).argmin(axis=1)
        actions = (directions - headings) % 4
        is_boxed_in = is_unsafe.all(axis=1)
        if is_boxed_in.any():  # Kaggle's takes any of the four, but a teacher must keep to the mask
            actions[is_boxed_in] = super().bot_actions("random", seats[is_boxed_in])
        return actions

    def render(self, match: int) -> np.ndarray:
        geese = self.geese[match]
        brightness = np.where(view.heads_of(geese[None]), 1, 0.6) * (geese > 0)  # [N_GEESE, N_CELLS]
        picture = brightness.T @ _COLOURS + np.outer(self.food[match], _FOOD_COLOUR)
        return picture.astype(np.uint8).reshape(-1, COLUMNS, 3).repeat(32, axis=0).repeat(32, axis=1)
