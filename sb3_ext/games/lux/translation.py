"""An episode's turns as an agent of `LuxS2-v0` would have seen and chosen them.

A robot's action is what its queue makes it do in that turn. Its observation shows the queue that our own actions
would have left, since the front of the real one would give that action away.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from sb3_ext.core.layout import ActionLayout, as_labels
from sb3_ext.games.expressed import Expressed
from sb3_ext.games.lux import official
from sb3_ext.games.lux.accounts import play_turns
from sb3_ext.games.lux.actions import (
    FACTORY_ORDER,
    KINDS,
    MOVE_DIRECTION,
    NVEC,
    PICKUP_RESOURCE,
    ROBOT_KIND,
    TRANSFER_DIRECTION,
    TRANSFER_RESOURCE,
    decode_actions,
)
from sb3_ext.games.lux.episodes import Episode
from sb3_ext.games.lux.observation import observe
from sb3_ext.games.lux.official_actions import play_early_turn, read_orders
from sb3_ext.games.lux.rules import _validate, can_build
from sb3_ext.games.lux.state import (
    AMOUNT,
    BUILD_HEAVY,
    BUILD_LIGHT,
    CENTRE,
    DIG,
    DIRECTION,
    DX,
    DY,
    HEAVY,
    KIND,
    LIGHT,
    MOVE,
    NONE,
    PICKUP,
    POWER,
    RECHARGE,
    RESOURCE,
    TRANSFER,
    Match,
)

_ROBOT_ACTIONS = ("move", "transfer", "pick up", "dig", "self-destruct", "wait")
_FACTORY_ACTIONS = ("wait", "build", "build", "water")


class Decision(NamedTuple):
    observation: dict[str, np.ndarray]
    grid: np.ndarray  # [size, size, 6]
    units: np.ndarray  # [size * size, 6] the id of the factory or the robot that each component is for


class Turn(NamedTuple):
    decisions: list[Decision]  # of the sides asked for
    rewards: np.ndarray  # [2, R]


@njit(cache=True)
def _write_grids(matches: np.ndarray, grids: np.ndarray) -> None:
    """Fill grids [2, size, size, 6] with what the orders that have been given will do. What fails is a wait."""
    match = matches[0]
    for factory in match.factories[: match.n_factories]:
        builds = factory.order == BUILD_LIGHT or factory.order == BUILD_HEAVY
        weight = HEAVY if factory.order == BUILD_HEAVY else LIGHT
        if factory.alive and (not builds or can_build(match, factory, weight)):
            grids[factory.side, factory.x, factory.y, FACTORY_ORDER] = factory.order + 1
    for robot in match.robots[: match.n_robots]:
        _validate(match, robot)
        choice = grids[robot.side, robot.x, robot.y]
        choice[ROBOT_KIND] = RECHARGE if robot.doing == NONE else robot.doing
        direction = robot.queue[0, DIRECTION]
        resource = robot.queue[0, RESOURCE]
        amount = robot.queue[0, AMOUNT]
        if robot.doing == MOVE and direction != CENTRE:
            choice[MOVE_DIRECTION] = direction
        elif robot.doing == TRANSFER and min(amount, robot.cargo[resource]) > 0:
            home = match.factory_at[robot.x, robot.y]
            stays_home = home != NONE and home == match.factory_at[robot.x + DX[direction], robot.y + DY[direction]]
            choice[TRANSFER_DIRECTION] = CENTRE if stays_home else direction
            choice[TRANSFER_RESOURCE] = resource
        elif robot.doing == PICKUP and amount > 0:
            choice[PICKUP_RESOURCE] = resource
        elif robot.doing in (MOVE, TRANSFER, PICKUP):
            choice[ROBOT_KIND] = RECHARGE


def _robots_of(match: Match, side: int) -> np.ndarray:
    """Their indices."""
    return np.flatnonzero(match.robots["side"][: match.n_robots] == side)


def _factories_of(match: Match, side: int) -> np.ndarray:
    factories = match.factories[: match.n_factories]
    return np.flatnonzero(factories["alive"] & (factories["side"] == side))


class Translation:
    """:param episode: one that `winner` has accepted"""

    def __init__(self, episode: Episode, layout: ActionLayout) -> None:
        self._episode = episode
        self._layout = layout
        self._matches = official.match_for_config(episode.config)
        self._match = self._matches[0]
        official.read_observation(self._match, episode.first)
        self._repeating: dict[int, tuple[int, int]] = {}  # by robot's id, the kind and direction of its last action
        #: Each robot and each factory has one action in each turn.
        self.expressed = Expressed()

    def _observe(self, side: int) -> dict[str, np.ndarray]:
        own = _robots_of(self._match, side)
        lengths = self._match.robots["queue_length"]
        fronts = self._match.robots["queue"][:, 0]
        real_lengths = lengths[own]
        real_fronts = fronts[own]
        ids = self._match.robots["id"][own].tolist()
        last = np.array([self._repeating.get(each, (RECHARGE, CENTRE)) for each in ids], int).reshape(-1, 2)
        lengths[own] = np.isin(last[:, 0], (MOVE, DIG))
        fronts[own, KIND] = last[:, 0]
        fronts[own, DIRECTION] = last[:, 1]
        observation = observe(self._matches, np.array([side]))
        lengths[own] = real_lengths
        fronts[own] = real_fronts
        return {name: values[0] for name, values in observation.items()}

    def _takes_less(self, side: int, own: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """For each of these robots, whether it hands over or picks up less than our action would."""
        robots = self._match.robots
        _, ours = decode_actions(self._match, side, grid)
        fronts = robots["queue"][own, 0]
        # Our robots take the price of their next order on top.
        prices = self._match.robot_rules["action_queue_power_cost"][robots["weight"][own]]
        allowance = prices * (fronts[:, RESOURCE] == POWER)
        return np.isin(ours[own, KIND], (TRANSFER, PICKUP)) & (fronts[:, AMOUNT] + allowance < ours[own, AMOUNT])

    def _note_robots(self, side: int, mask: np.ndarray, grid: np.ndarray, units: np.ndarray) -> None:
        own = _robots_of(self._match, side)
        xs, ys, ids = (self._match.robots[name][own] for name in ("x", "y", "id"))
        units[xs, ys, ROBOT_KIND:] = ids[:, None]
        choices = grid[xs, ys]
        kinds = choices[:, ROBOT_KIND]
        masks = mask[xs, ys]
        masks[:, :KINDS] = False  # a factory's, on the same cell
        _, is_legal = as_labels(self._layout, masks, choices)
        can_order = masks.any(axis=1)
        is_legal &= can_order | (kinds == RECHARGE)  # without power for an order, ours can only wait
        differs = self._takes_less(side, own, grid)
        self.expressed.exact += int((is_legal & ~differs).sum())
        self.expressed.other_amount += int((is_legal & differs).sum())
        self.expressed.masked.update(_ROBOT_ACTIONS[kind] for kind in kinds[~is_legal].tolist())
        repeats = zip(kinds[can_order].tolist(), choices[can_order, MOVE_DIRECTION].tolist(), strict=True)
        self._repeating.update(zip(ids[can_order].tolist(), repeats, strict=True))

    def _note_factories(self, side: int, mask: np.ndarray, grid: np.ndarray, units: np.ndarray) -> None:
        for index in _factories_of(self._match, side).tolist():
            x, y = (self._match.factories[name][index] for name in ("x", "y"))
            units[x, y] = index
            order = grid[x, y, FACTORY_ORDER]
            if mask[x, y, order]:
                self.expressed.exact += 1
            else:
                self.expressed.masked[_FACTORY_ACTIONS[order]] += 1

    def _decision(self, side: int, observation: dict[str, np.ndarray], grid: np.ndarray) -> Decision:
        units = np.zeros(grid.shape, np.int32)
        self._note_factories(side, observation["mask"], grid, units)
        self._note_robots(side, observation["mask"], grid, units)
        return Decision(observation, grid, units.reshape(-1, len(NVEC)))

    def turns(self, sides: Sequence[int]) -> Iterator[Turn]:
        """Those after the bids and the placement."""
        size = self._episode.map_size
        nobody = np.zeros((1, 2), bool)
        for by_player in self._episode.actions:
            actions = [by_player.get(player, {}) for player in official.PLAYERS]
            if self._match.turn < 0:
                play_early_turn(self._match, actions)
                continue
            observations = {side: self._observe(side) for side in sides}
            for side, action in enumerate(actions):
                read_orders(self._matches, 0, side, action)
            grids = np.zeros((2, size, size, len(NVEC)), np.uint8)
            _write_grids(self._matches, grids)
            decisions = [self._decision(side, observations[side], grids[side]) for side in sides]
            rewards, *_ = play_turns(self._matches, grids, nobody, nobody, False)
            yield Turn(decisions, rewards)
