"""A replay buffer that keeps decisions, each observation once, and masks as bits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ext.capacity import check_memory
from sb3_ext.layout import has_decision
from sb3_ext.packing import Packed
from sb3_ext.preprocessing import Observation

NONE = -1
_LEDGER = np.dtype(
    [
        ("action", "i4"),
        ("reward", "f4"),  # all that followed until the seat's next decision, already discounted
        ("ticks", "i4"),  # the power of gamma that the next decision is worth
        ("successor", "i8"),  # where the next observation is kept; none where the episode ended
        ("is_ready", "?"),  # False while it is open, and for an observation kept only to bootstrap from
    ]
)


class Transitions(NamedTuple):
    observations: Packed
    actions: th.Tensor  # [B]
    rewards: th.Tensor  # [B]
    discounts: th.Tensor  # [B] zero where the episode ended
    next_observations: Packed  # with their own masks


def through(convert: Callable[[Any], Any], observation: Observation, space: spaces.Space) -> Observation:
    """Apply one of `VecNormalize`'s conversions, which takes an observation in the env's own form."""
    if not isinstance(space, spaces.Dict):
        return {**observation, "obs": convert(observation["obs"])}
    return {**observation, **convert({name: observation[name] for name in space.spaces})}


class CompactReplayBuffer(ReplayBuffer):
    """A ring of `buffer_size` decisions from all seats. Memory is taken only as it fills.

    A decision stays open until its seat decides again or its episode ends, and collects the rewards between.
    """

    n_steps, gamma, discount_ticks = 1, 0.99, True  # set by the algorithm
    _entries: Observation

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        device: th.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
    ) -> None:
        # The parents' constructors would allocate each observation twice.
        self.buffer_size, self.device = max(buffer_size, 4 * n_envs), get_device(device)
        self.observation_space, self.action_space = observation_space, action_space
        self._n_actions = int(action_space.n)
        self.handle_timeout_termination = handle_timeout_termination
        self._allocate({})  # observations are sized by the first to come
        self._ledger = np.zeros(self.buffer_size, _LEDGER)
        self._n_added = 0
        self.drop_open_decisions(n_envs)

    def drop_open_decisions(self, n_envs: int) -> None:
        """For when the env has been reset under them."""
        self.n_envs, self._open = n_envs, np.full(n_envs, NONE)

    def reset(self) -> None:
        self._n_added, self._ledger["is_ready"] = 0, False
        self.drop_open_decisions(self.n_envs)

    def size(self) -> int:
        return min(self._n_added, self.buffer_size)

    @property
    def pos(self) -> int:  # type: ignore[override]
        return self._n_added % self.buffer_size

    @property
    def full(self) -> bool:  # type: ignore[override]
        return self._n_added >= self.buffer_size

    @property
    def nbytes(self) -> int:
        """When full."""
        return self._ledger.nbytes + sum(values.nbytes for values in self._entries.values())

    def _allocate(self, like: Observation) -> None:
        size = _LEDGER.itemsize + sum(x.itemsize * math.prod(x.shape[1:]) for x in like.values())
        check_memory("The replay buffer", self.buffer_size * size, "buffer_size")
        self._entries = {name: np.zeros((self.buffer_size, *x.shape[1:]), x.dtype) for name, x in like.items()}

    def _keep(self, seats: np.ndarray, observation: Observation, actions: Any) -> np.ndarray:
        """Store the seats' observations, as what follows their open decisions. Returns where."""
        observation = {**observation, "mask": np.packbits(observation["mask"], axis=1)}
        if not self._entries:
            self._allocate(observation)
        places = np.arange(self._n_added, self._n_added + len(seats)) % self.buffer_size
        if self._n_added + len(seats) > self.buffer_size:  # a seat may have waited a whole turn of the ring
            self._open[(self._open - self.pos) % self.buffer_size < len(seats)] = NONE
        self._n_added += len(seats)
        for name, values in observation.items():
            kept = self._entries[name]
            kept[places] = values.round() if kept.dtype.kind != "f" and values.dtype.kind == "f" else values
        self._ledger[places] = (0, 0, 0, NONE, False)
        self._ledger["action"][places] = actions
        self._close(seats, places)
        return places

    def _close(self, seats: np.ndarray, successors: np.ndarray) -> None:
        entries = self._open[seats]
        is_open = entries != NONE
        self._ledger["successor"][entries[is_open]] = successors[is_open]
        self._ledger["is_ready"][entries[is_open]] = True
        self._open[seats] = NONE

    def add_decisions(self, seats: np.ndarray, observation: Observation, actions: np.ndarray) -> None:
        self._open[seats] = self._keep(seats, observation, actions)

    def add_rewards(self, rewards: np.ndarray) -> None:
        """Credit one tick's rewards [n_envs] to each seat's open decision."""
        is_open = self._open != NONE
        entries, ticks = self._open[is_open], self._ledger["ticks"]
        waited = ticks[entries] if self.discount_ticks else 0
        self._ledger["reward"][entries] += rewards[is_open] * self.gamma**waited
        ticks[entries] = waited + 1

    def close_decisions(self, seats: np.ndarray) -> None:
        """The seats' episodes have ended."""
        self._close(seats, np.full(len(seats), NONE))

    def cut_short(self, seats: np.ndarray, last: Observation) -> None:
        """The seats' episodes timed out. Where it was not a seat's turn there is no target, so the decision is lost."""
        if not self.handle_timeout_termination:
            return
        can_act = has_decision(last["mask"])
        self._keep(seats[can_act], {name: values[can_act] for name, values in last.items()}, 0)
        self._open[seats] = NONE

    def can_sample(self) -> bool:
        is_ready = self._ledger["is_ready"][: self.size()]
        return bool(is_ready[:64].any() or is_ready.any())  # the first few nearly always settle it

    def _observations(self, places: np.ndarray, env: VecNormalize | None) -> Packed:
        observation = {name: values[places] for name, values in self._entries.items() if not name.startswith("@")}
        observation["mask"] = np.unpackbits(observation["mask"], axis=1, count=self._n_actions).view(bool)
        if env is not None and env.norm_obs:
            observation = through(env.normalize_obs, observation, self.observation_space)
        return Packed.from_observation(observation)

    def transitions(self, places: np.ndarray, env: VecNormalize | None = None) -> Transitions:
        """Each runs over `n_steps` decisions, or as many as are ready."""
        entries = self._ledger[places]
        rewards, ticks, successors = (entries[name].copy() for name in ("reward", "ticks", "successor"))
        for _ in range(self.n_steps - 1):
            goes_on = (successors != NONE) & self._ledger["is_ready"][successors]
            following = self._ledger[successors[goes_on]]
            rewards[goes_on] += self.gamma ** ticks[goes_on] * following["reward"]
            ticks[goes_on] += following["ticks"]
            successors[goes_on] = following["successor"]
        has_next = successors != NONE
        return Transitions(
            self._observations(places, env).to(self.device),
            self.to_torch(entries["action"].astype(np.int64), copy=False),
            self.to_torch(self._normalize_reward(rewards, env), copy=False),
            self.to_torch((has_next * self.gamma**ticks).astype(np.float32), copy=False),
            self._observations(np.where(has_next, successors, places), env).to(self.device),
        )

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Transitions:  # type: ignore[override]
        places = np.random.randint(self.size(), size=batch_size)
        while len(unready := np.flatnonzero(~self._ledger["is_ready"][places])):
            places[unready] = np.random.randint(self.size(), size=len(unready))
        return self.transitions(places, env)

    def __getstate__(self) -> dict[str, Any]:
        """Only the part that is filled."""
        entries = {name: values[: self.size()] for name, values in self._entries.items()}
        return {**vars(self), "_entries": entries, "_ledger": self._ledger[: self.size()]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._allocate(filled := self._entries)
        self._ledger = np.zeros(self.buffer_size, _LEDGER)
        self._ledger[: self.size()] = state["_ledger"]
        for name, values in filled.items():
            self._entries[name][: len(values)] = values
        self.drop_open_decisions(self.n_envs)
