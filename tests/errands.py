"""A tiny game for `UnitPolicy`, in which units pick errands that take several ticks."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ext import Game, MultiDiscreteArray, Tick, mask_space, register_game
from sb3_ext.core.unit_lists import TARGETS, ActingUnits
from sb3_ext.games.game import Units

LEAST_TICKS = 4  # of an errand


class Errands(Game):
    """A free unit is offered errands. When done, one of kind 0 pays its first feature, and of kind 1 its second.

    The priors favour the first feature whatever the kind, as does the bot `hasty`. Games end at different ticks.
    """

    reward_names = ("win", "pay")
    default_reward_weights = {"pay": 1}  # noqa: RUF012
    unit_reward_names = ("pay",)
    default_unit_reward_weights = {"pay": 1}  # noqa: RUF012
    bot_names = ("random", "hasty", "wise")
    skips_finished = True

    def __init__(self, n_matches, n_units=3, n_targets=4, lists=True):
        super().__init__(n_matches)
        self.offers_lists = lists
        grid = (n_units, 1)
        self.action_space = MultiDiscreteArray(grid, (n_targets,))
        self.observation_space = spaces.Dict(
            obs=spaces.Box(0, 1, (*grid, 2), np.float32),
            targets=spaces.Box(0, 1, (*grid, n_targets, 2), np.float32),
            kinds=spaces.Box(0, 1, (*grid, n_targets), np.uint8),
            priors=spaces.Box(0, 1, (*grid, n_targets), np.float32),
            globals=spaces.Box(0, 1, (1,), np.float32),
            mask=mask_space(self.action_space),
        )
        units = (self.n_seats, n_units)
        self.targets = np.zeros((*units, n_targets, 2), np.float32)
        self.kinds = np.zeros((*units, n_targets), np.uint8)
        self.legal = np.zeros((*units, n_targets), bool)
        self.busy_for = np.zeros(units, int)
        self.owed = np.zeros(units)
        self.earned = np.zeros(self.n_seats)
        self.ticks_left = np.zeros(n_matches, int)

    def _offer(self, match):
        rng = self.rngs[match]
        seats = self.seat_table.seats_in(match)
        self.targets[seats] = rng.random(self.targets[seats].shape)
        self.kinds[seats] = rng.integers(2, size=self.kinds[seats].shape)
        self.legal[seats] = rng.random(self.legal[seats].shape) < 0.8
        self.legal[seats, :, 0] = True

    def reset(self, match, bots):
        seats = self.seat_table.seats_in(match)
        self.busy_for[seats] = self.owed[seats] = self.earned[seats] = 0
        self.ticks_left[match] = self.rngs[match].integers(15, 25)
        self._offer(match)

    def _is_free(self):
        return (self.busy_for == 0) & (self.ticks_left.repeat(2) > 0)[:, None]

    def to_move(self):
        return self._is_free().any(axis=1)

    def observe(self, seats):
        is_free = self._is_free()[seats]
        by_unit = {
            "obs": np.stack([is_free, self.owed[seats]], axis=2).astype(np.float32),
            "targets": self.targets[seats],
            "kinds": self.kinds[seats],
            "priors": self.targets[seats, :, :, 0],
            "mask": self.legal[seats] & is_free[:, :, None],
        }
        clock = (self.ticks_left[seats // 2, None] / 25).astype(np.float32)
        return {"globals": clock, **{name: values[:, :, None] for name, values in by_unit.items()}}

    def can_list(self, view):
        return self.offers_lists and view == TARGETS

    def acting_units(self, seats, view):
        entries = Errands.observe(self, seats)
        per_row = {"globals": entries.pop("globals")}
        rows, cells = self._is_free()[seats].nonzero()
        per_cell = {name: values[rows, cells, 0] for name, values in entries.items()}
        return ActingUnits(len(seats), rows, cells, per_cell.pop("mask"), per_row, per_cell=per_cell)

    def pays(self):
        """[S, units, K]"""
        return np.where(self.kinds, self.targets[..., 1], self.targets[..., 0])

    def step(self, actions):
        is_free = self._is_free()
        is_live = self.ticks_left > 0
        seats, cells = is_free.nonzero()
        chosen = actions[seats, cells, 0, 0]
        assert self.legal[seats, cells, chosen].all(), "illegal errand"
        self.owed[seats, cells] = self.pays()[seats, cells, chosen]
        self.busy_for[seats, cells] = LEAST_TICKS + cells
        is_working = is_live.repeat(2)[:, None]
        self.busy_for -= is_working
        paid = self.owed * (is_working & (self.busy_for == 0))
        self.earned += paid.sum(axis=1)
        self.ticks_left -= is_live
        for match in np.flatnonzero(self.to_move()[::2]):
            self._offer(match)

        is_over = is_live & (self.ticks_left == 0)
        wins = np.sign(self.earned - self.earned.reshape(-1, 2)[:, ::-1].ravel()) * is_over.repeat(2)
        owners, ids = np.indices(is_free.shape).reshape(2, -1)
        units = Units(owners, ids, np.where(is_free.ravel(), ids, -1), is_over[owners // 2], paid.reshape(-1, 1))
        return Tick(np.column_stack([wins, paid.sum(axis=1)]), is_over, np.zeros_like(is_over), units)

    def winner(self, match):
        first, second = self.earned[self.seat_table.seats_in(match)]
        return None if first == second else int(second > first)

    def bot_actions(self, name, seats):
        if name == "random":
            return super().bot_actions(name, seats)
        scores = self.pays() if name == "wise" else self.targets[..., 0]
        return np.where(self.legal, scores, -1)[seats].argmax(axis=2)[:, :, None, None]


def share_of_wise_choices(model, **settings):
    """Of the first choices in fresh games. The priors get about 0.63, and chance about 0.31."""
    game = Errands(100, **settings)
    for match in range(game.n_matches):
        game.reset(match, (None, None))
    seats = np.arange(game.n_seats)
    actions, _ = model.predict(game.observe(seats), deterministic=True)
    return np.mean(actions == game.bot_actions("wise", seats))


class OneErrand(gym.Env):
    """The first choice of one unit of `Errands`, as flat actions."""

    def __init__(self):
        self.game = Errands(1, n_units=1)
        self.action_space = spaces.Discrete(4)
        entries = self.game.observation_space.items()
        self.observation_space = spaces.Dict(
            {name: spaces.Box(0, 1, box.shape[2:] or box.shape, box.dtype.type) for name, box in entries}
        )

    def _observe(self):
        entries = self.game.observe(np.array([0]))
        return {name: entries[name].reshape(box.shape) for name, box in self.observation_space.items()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.game.rngs[0] = self.np_random
        self.game.reset(0, (None, None))
        return self._observe(), {}

    def step(self, action):
        assert self.game.legal[0, 0, action], "illegal errand"
        return self._observe(), float(self.game.pays()[0, 0, action]), True, False, {}


register_game("Errands-v0", Errands)
