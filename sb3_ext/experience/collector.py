"""The one loop over ticks: an actor and an env give a rollout, in the learner's process or in a worker."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from stable_baselines3.common.type_aliases import TrainFreq
from stable_baselines3.common.utils import should_collect_more_steps
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.arena_link import MapScores, arena_of
from sb3_ext.core.deferred import Deferred
from sb3_ext.core.layout import has_decision
from sb3_ext.core.lens import Lens
from sb3_ext.core.mask_sources import ENTRY, METHOD, NOWHERE, MaskSource, mask_entry_in
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.sight import records_of
from sb3_ext.core.spaces import mask_shape
from sb3_ext.core.unit_lists import Choices
from sb3_ext.core.wrappers import preprocessing_of
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.agent import Agent
from sb3_ext.policies.base import NetworkPolicy, with_mask
from sb3_ext.util.errors import InputError, warn

_MAX_IDLE_TICKS = 100_000
_MOST_LOST_REWARDS = 20


@dataclass(frozen=True, kw_only=True)
class Orders:
    """All that a collector is told for one rollout, with every schedule already read."""

    step: int
    progress_remaining: float
    length: TrainFreq  # decisions of each seat on average, or episodes in all
    gamma: float
    discount_ticks: bool
    use_masking: bool = True
    map_scores: MapScores = field(default_factory=dict)  # of the learner's own env, which hears of every part's games

    def can_use(self, earlier: Any) -> bool:
        """Whether a rollout played under earlier orders serves an update under these."""
        return True


class Played(NamedTuple):
    """One step of the env."""

    observation: Observation  # before it, with its mask
    actions: Any  # [n_envs, *action_space.shape], or `Choices` on the sparse path
    n_decisions: int
    new_obs: Any
    rewards: np.ndarray  # [n_envs]
    dones: np.ndarray  # [n_envs]
    infos: list[dict[str, Any]]
    seconds: float


class Rollout(NamedTuple):
    n_steps: int  # decisions
    n_episodes: int
    is_whole: bool  # or else it was stopped
    experience: Any  # what the subclass recorded


OrdersT = TypeVar("OrdersT", bound=Orders)


def kept_part(actor: Actor, observation: Observation) -> Observation:
    """Only what the network reads of an observation with flat actions."""
    if actor.network.keeps_whole_observations:
        return observation
    entries = actor.pack(observation).per_row
    return {"mask": observation["mask"], **{name: values.numpy() for name, values in entries.items()}}


class Collector(ABC, Generic[OrdersT]):
    """Call `begin` after each reset of the env, and then `prepare` and `collect` for each rollout.

    A subclass says how to decide, and where decisions are recorded. Its buffer keeps them open in a `Ledger`.
    """

    orders: OrdersT
    #: The env's latest, in the env's own form.
    last_obs: Any = None

    def __init__(self, env: VecEnv, policy: NetworkPolicy) -> None:
        self.env = env
        self.policy = policy
        self.arena = arena_of(env)
        self.lens = Lens.from_live(env) if self.arena is not None and records_of(env) else None
        self._mask_shape = (env.num_envs, *mask_shape(env.action_space))
        self.n_steps = 0  # of the rollout so far
        self._idle_ticks = 0
        self._has_waited = False
        self._n_lost = 0  # rewards in a row

    # What a subclass provides

    @abstractmethod
    def _decide(self, observation: Observation) -> tuple[np.ndarray | Choices, int]:
        """Record a decision for each seat that has one. Returns all seats' actions, and how many decided."""

    @abstractmethod
    def _credit(self, played: Played) -> None:
        """Record a tick's rewards."""

    @abstractmethod
    def _cut_short(self, seats: np.ndarray, last: Observation) -> None:
        """These seats' episodes timed out, in these observations. `_end` follows for them too."""

    @abstractmethod
    def _end(self, seats: np.ndarray) -> None:
        """These seats' episodes are over."""

    @abstractmethod
    def _forget_episodes(self) -> None:
        """The env has been reset."""

    @abstractmethod
    def _finish(self, is_whole: bool) -> Any:
        """The rollout's experience."""

    def for_the_wire(self, experience: Any) -> Any:
        """What a worker sends of it."""
        return experience

    def callback_locals(self, played: Played) -> dict[str, Any]:
        """What SB3's own loop shows to callbacks, beyond the env's step. Values may be `Deferred`."""
        return {"action_masks": Deferred(played.observation.get, "mask")}

    # The loop

    def seat_learner(self, step: int, progress_remaining: float) -> None:
        """Let the live actor play "self", and move the pool and the reward schedules on."""
        if self.arena is not None:
            agent = Agent(self.policy.actor, preprocessing_of(self.env), lens=self.lens)
            self.arena.bind_learner(agent, progress_remaining)
            self.arena.update_pool(step)

    def take_map_scores(self, orders: Orders) -> None:
        if self.arena is not None:
            self.arena.take_map_scores(orders.map_scores)

    def begin(self, first_obs: Any) -> None:
        self.last_obs = first_obs
        self.masks = MaskSource(self.env, is_game=self.arena is not None)
        self._forget_episodes()

    def prepare(self, orders: OrdersT) -> None:
        self.orders = orders
        self.policy.set_training_mode(False)
        self.seat_learner(orders.step, orders.progress_remaining)
        self.take_map_scores(orders)

    @property
    def mask_source(self) -> str:
        return self.masks.kind if self.orders.use_masking else NOWHERE

    def collect(self, on_played: Callable[[Played], bool], on_recorded: Callable[[Played], None]) -> Rollout:
        """:param on_played: sees each tick before it is recorded, and may change it in place. False stops."""
        self.n_steps = 0
        n_episodes = 0
        goes_on = True
        while goes_on and should_collect_more_steps(self.orders.length, self.n_steps // self.env.num_envs, n_episodes):
            played = self._play()
            goes_on = on_played(played)
            n_episodes += self._record(played)
            on_recorded(played)
        return Rollout(self.n_steps, n_episodes, goes_on, self._finish(goes_on))

    def _with_mask(self, obs: Any, masks: np.ndarray | None) -> Observation:
        if self.mask_source == NOWHERE and isinstance(obs, dict):
            obs = {name: values for name, values in obs.items() if name != "mask"}
        return with_mask(obs, self.env.action_space, masks)

    def _observe(self) -> Observation:
        if self.mask_source == NOWHERE and isinstance(self.last_obs, np.ndarray):  # the usual small env, in short
            return {"obs": self.last_obs, "mask": np.ones(self._mask_shape, bool)}
        masks = self.masks.masks(self.last_obs) if self.orders.use_masking else None
        return self._with_mask(self.last_obs, masks)

    def _for_the_env(self, actions: np.ndarray) -> np.ndarray:
        actions = actions.reshape(self.env.num_envs, *(self.env.action_space.shape or ()))
        if self.arena is not None:  # a board of int64 would cost more to fill than to step
            return actions
        return actions.astype(self.env.action_space.dtype)

    def _play(self) -> Played:
        observation = self._observe()
        decided, n_decisions = self._decide(observation)
        actions: Any = decided if isinstance(decided, Choices) else self._for_the_env(decided)
        started = time.perf_counter()
        new_obs, rewards, dones, infos = self.env.step(actions)
        seconds = time.perf_counter() - started
        self.n_steps += n_decisions
        return Played(observation, actions, n_decisions, new_obs, rewards, dones, infos, seconds)

    def _record(self, played: Played) -> int:
        """Returns how many episodes ended."""
        if not np.isfinite(played.rewards).all():  # now, before a buffer that holds it is saved over a good one
            step = self.orders.step + self.n_steps
            raise FloatingPointError(f"The env gave a reward that is not finite at step {step}.")
        self._idle_ticks = 0 if played.n_decisions else self._idle_ticks + 1
        if self._idle_ticks > _MAX_IDLE_TICKS:
            raise InputError(f"No env has had a legal action for {_MAX_IDLE_TICKS:,} steps. True must mean legal.")
        self._has_waited |= played.n_decisions < self.env.num_envs
        self.last_obs = played.new_obs
        self.masks.note_step(played.dones, played.infos)
        self._credit(played)
        if not played.dones.any():
            return 0
        ended = np.flatnonzero(played.dones)
        timed_out = np.array([seat for seat in ended.tolist() if _has_timed_out(played.infos[seat])])
        if len(timed_out):
            self._cut_short(timed_out, self._last_observations(timed_out, played))
        self._end(ended)
        return len(ended)

    def _last_observations(self, seats: np.ndarray, played: Played) -> Observation:
        lasts = [played.infos[seat]["terminal_observation"] for seat in seats]
        last: Any
        if isinstance(lasts[0], dict):
            last = {name: np.stack([each[name] for each in lasts]) for name in lasts[0]}
        else:
            last = np.stack(lasts)
        if self.mask_source == METHOD:  # an env that has been reset cannot give it; the one before is the nearest
            return self._with_mask(last, played.observation["mask"][seats])
        last = self._with_mask(last, last[mask_entry_in(last)] if self.mask_source == ENTRY else None)
        is_blank = ~has_decision(last["mask"])
        if is_blank.any() and not self._has_waited:  # this env makes no seat wait: it blanks the mask at the end
            last["mask"] = last["mask"].copy()
            last["mask"][is_blank] = played.observation["mask"][seats[is_blank]]
        else:
            self._watch_for_lost_rewards(is_blank[played.rewards[seats] != 0])
        return last

    def _watch_for_lost_rewards(self, is_dropped: np.ndarray) -> None:
        """:param is_dropped: for each seat that was paid on the tick of its time-out"""
        self._n_lost = self._n_lost + len(is_dropped) if is_dropped.all() else 0
        if self._n_lost >= _MOST_LOST_REWARDS:
            warn(
                "This env pays rewards on the tick of a time-out, to seats that cannot act there, so those rewards are "
                "never learned from. If its limit on turns decides the result, report that end as terminated."
            )


def _has_timed_out(info: dict[str, Any]) -> bool:
    return bool(info.get("TimeLimit.truncated")) and info.get("terminal_observation") is not None
