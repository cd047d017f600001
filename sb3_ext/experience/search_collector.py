"""Play by searching. Moves go to a journal, which a `HistoryBuffer` reads after each rollout, wherever either is."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch as th
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.layout import has_decision
from sb3_ext.core.packing import Packed
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.wrappers import preprocessing_of
from sb3_ext.experience.collector import Collector, Orders, Played, kept_part
from sb3_ext.experience.histories import POLICY, VALUE, HistoryBuffer, Journal
from sb3_ext.networks.training_pass import training_pass
from sb3_ext.policies.agent import Agent
from sb3_ext.policies.base import NetworkPolicy
from sb3_ext.policies.lookahead import Lookahead, check_can_look_ahead, searchable_arena
from sb3_ext.policies.planning import PlanningPolicy
from sb3_ext.search.search import Found, Search


@dataclass(frozen=True, kw_only=True)
class SearchOrders(Orders):
    search: Search
    #: Both sides' moves then go into one history, and a value changes its sign with each.
    alternating: bool


class SearchCollector(Collector[SearchOrders]):
    def __init__(self, env: VecEnv, policy: NetworkPolicy) -> None:
        super().__init__(env, policy)
        self._journal: Journal = []
        self._rows = np.arange(env.num_envs)
        self._histories = self._rows  # of each row

    def prepare(self, orders: SearchOrders) -> None:
        super().prepare(orders)
        if self.arena is not None:
            self.arena.report_moves(orders.alternating)

    def _forget_episodes(self) -> None:
        self._journal.append((HistoryBuffer.abandon, self._rows))

    @abstractmethod
    def _plan(self, batch: Packed, rows: np.ndarray | None) -> Found:
        """:param rows: those of the env that the batch is from. None for last positions, which have left the env."""

    def _searched(self, observation: Observation, is_last: bool) -> tuple[Observation, np.ndarray]:
        """A copy with each row's targets, and its action. A row with no decision has a policy of zeros and no value."""
        kept = {name: values.copy() for name, values in kept_part(self.policy.actor, observation).items()}
        mask = kept["mask"]
        policies = np.zeros(mask.shape, np.float16)
        values = np.full(len(mask), np.nan, np.float32)
        actions = np.zeros(len(mask), np.int64)
        rows = np.flatnonzero(has_decision(mask))
        if len(rows):
            batch = Packed.from_observation({name: entry[rows] for name, entry in kept.items()})
            actions[rows], policies[rows], values[rows] = self._plan(batch, None if is_last else rows)
        return {**kept, POLICY: policies, VALUE: values}, actions

    def _decide(self, observation: Observation) -> tuple[np.ndarray, int]:
        self._positions, actions = self._searched(observation, is_last=False)
        return actions, int(np.count_nonzero(~np.isnan(self._positions[VALUE])))

    def _credit(self, played: Played) -> None:
        positions = self._positions
        actions = played.actions
        rewards = np.array(played.rewards, np.float32)
        has_moved = ~np.isnan(positions[VALUE])
        moved = np.flatnonzero(has_moved)
        credited = self._histories = self._rows
        if self.orders.alternating and self.arena is not None:
            self._histories, actions = self.arena.last_moves()
            # Where the env played the move, all that is known of it is its action, and what it cost the other side.
            replies = np.flatnonzero(~np.isin(self._histories, self._histories[has_moved]))
            positions[POLICY][replies, actions[replies]] = 1
            rewards[replies] = -rewards[replies]
            credited = moved = np.union1d(moved, replies)
        if len(moved):
            moves = {name: values[moved] for name, values in positions.items()}
            self._journal.append((HistoryBuffer.add_decisions, self._histories[moved], moves, actions[moved]))
        self._journal.append((HistoryBuffer.credit, self._histories[credited], rewards[credited]))

    def _cut_short(self, seats: np.ndarray, last: Observation) -> None:
        positions, _ = self._searched(last, is_last=True)
        self._journal.append((HistoryBuffer.cut_short, self._histories[seats], positions))

    def _end(self, seats: np.ndarray) -> None:
        self._journal.append((HistoryBuffer.close_decisions, np.unique(self._histories[seats])))

    def _finish(self, is_whole: bool) -> Journal:
        journal = self._journal
        self._journal = []
        return journal


class PlannerCollector(SearchCollector):
    """Searches in a learned model."""

    policy: PlanningPolicy

    def prepare(self, orders: SearchOrders) -> None:
        super().prepare(orders)
        self.policy.planner.follow(orders.search, orders.gamma, orders.alternating)

    def _plan(self, batch: Packed, rows: np.ndarray | None) -> Found:
        return self.policy.planner.plan(batch, explores=rows is not None)


class LookaheadCollector(SearchCollector):
    """Searches in the game's own forward model."""

    def __init__(self, env: VecEnv, policy: NetworkPolicy) -> None:
        super().__init__(env, policy)
        self._arena = searchable_arena(env)
        check_can_look_ahead(self._agent())

    def _agent(self) -> Agent:
        return Agent(self.policy.actor, preprocessing_of(self.env), lens=self.lens)

    @th.no_grad()
    def _plan(self, batch: Packed, rows: np.ndarray | None) -> Found:
        if rows is None:  # only its value is ever read
            values = self.policy.actor(batch).values.seats.float().cpu().numpy()
            return Found(np.zeros(batch.n_rows, np.int64), np.zeros(batch.per_cell["mask"].shape), values)
        arena = self._arena
        agent = self._agent()
        lookahead = Lookahead(agent, self.orders.search, self.orders.gamma, arena.reward_weights.of_seats)
        with training_pass():
            found = lookahead.plan(arena.game, arena.seats[rows], explores=True)
        return found._replace(values=found.values / agent.preprocessing.reward_std)  # as the env's rewards are
