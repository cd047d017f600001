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

from sb3_ext.core.layout import has_decision
from sb3_ext.core.packing import Packed
from sb3_ext.core.preprocessing import Observation
from sb3_ext.experience.ledger import NONE, Ledger, Settled
from sb3_ext.policies.base import with_mask
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError

_RECORD = np.dtype(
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

    @property
    def dones(self) -> th.Tensor:
        """[B]"""
        return (self.discounts == 0).float()


def through(convert: Callable[[Any], Any], observation: Observation, space: spaces.Space) -> Observation:
    """Apply one of `VecNormalize`'s conversions, which takes an observation in the env's own form."""
    if not isinstance(space, spaces.Dict):
        return {**observation, "obs": convert(observation["obs"])}
    return {**observation, **convert({name: observation[name] for name in space.spaces})}


class CompactReplayBuffer(ReplayBuffer):
    """A ring of `buffer_size` decisions from all seats. Memory is taken only as it fills."""

    # The algorithm sets these.
    n_steps = 1
    gamma = 0.99
    discount_ticks = True
    pack: Callable[[Observation], Observation] | None = None  # to what its network reads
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
        self.buffer_size = max(buffer_size, 4 * n_envs)
        self.observation_space = observation_space
        self.action_space = action_space
        self.device = get_device(device)
        self._n_actions = int(action_space.n)
        self.handle_timeout_termination = handle_timeout_termination
        self._allocate({})  # observations are sized by the first to come
        self._records = np.zeros(self.buffer_size, _RECORD)
        self._n_added = 0
        self.drop_open_decisions(n_envs)

    def drop_open_decisions(self, n_envs: int) -> None:
        """For when the env has been reset under them."""
        self.n_envs = n_envs
        self._ledger = Ledger(n_envs, discount_dtype=np.float64)

    def reset(self) -> None:
        self._n_added = 0
        self._records["is_ready"] = False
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
    def rewards(self) -> np.ndarray:  # type: ignore[override]
        """[size] for each place that is filled. One that is open, or only a last observation, has 0."""
        return self._records["reward"][: self.size()]

    @property
    def actions(self) -> np.ndarray:  # type: ignore[override]
        return self._records["action"][: self.size()]

    @property
    def observations(self) -> Any:  # type: ignore[override]
        """[size, ...] what the network keeps of them."""
        entries = {name: x[: self.size()] for name, x in self._entries.items() if name != "mask" and name[0] != "@"}
        return entries if isinstance(self.observation_space, spaces.Dict) else entries.get("obs", entries)

    @property
    def nbytes(self) -> int:
        """When full."""
        return self._records.nbytes + sum(values.nbytes for values in self._entries.values())

    def _allocate(self, like: Observation) -> None:
        size = _RECORD.itemsize + sum(x.itemsize * math.prod(x.shape[1:]) for x in like.values())
        check_memory("The replay buffer", self.buffer_size * size, "buffer_size")
        self._entries = {name: np.zeros((self.buffer_size, *x.shape[1:]), x.dtype) for name, x in like.items()}

    def _keep(self, observation: Observation, actions: Any) -> np.ndarray:
        """Store a batch of observations. Returns their places."""
        observation = {**observation, "mask": np.packbits(observation["mask"], axis=1)}
        if not self._entries:
            self._allocate(observation)
        count = len(observation["mask"])
        places = np.arange(self._n_added, self._n_added + count) % self.buffer_size
        if self._n_added + count > self.buffer_size:  # a seat may have waited a whole turn of the ring
            self._ledger.drop((self._ledger.places - self.pos) % self.buffer_size < count)
        self._n_added += count
        for name, values in observation.items():
            kept = self._entries[name]
            kept[places] = values.round() if kept.dtype.kind != "f" and values.dtype.kind == "f" else values
        self._records[places] = (0, 0, 0, NONE, False)
        self._records["action"][places] = actions
        return places

    def _note(self, settled: Settled) -> None:
        self._records["reward"][settled.places] = settled.rewards
        self._records["ticks"][settled.places] = settled.ticks
        self._records["successor"][settled.places] = settled.successors
        self._records["is_ready"][settled.places] = True

    def add_decisions(self, seats: np.ndarray, observation: Observation, actions: np.ndarray) -> None:
        self._note(self._ledger.decide(seats, self._keep(observation, actions)))

    def add_rewards(self, rewards: np.ndarray) -> None:
        """Credit one tick's rewards [n_envs] to each seat's open decision."""
        self._ledger.gamma = self.gamma
        self._ledger.discount_ticks = self.discount_ticks
        self._ledger.credit(rewards)

    def close_decisions(self, seats: np.ndarray) -> None:
        """The seats' episodes have ended."""
        self._note(self._ledger.end(seats))

    def cut_short(self, seats: np.ndarray, last: Observation) -> None:
        """The seats' episodes timed out, in these last observations."""
        if not self.handle_timeout_termination:
            self.close_decisions(seats)
            return
        can_act = has_decision(last["mask"])
        successors = self._keep({name: values[can_act] for name, values in last.items()}, 0)
        self._note(self._ledger.time_out(seats, can_act, successors))

    def add(
        self,
        obs: Any,
        next_obs: Any,
        action: np.ndarray,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
        next_action_masks: Any = None,
    ) -> None:
        """A batch of whole transitions, as in SB3, such as demonstrations. Each takes two places."""
        before = with_mask(obs, self.action_space)
        after = with_mask(next_obs, self.action_space, next_action_masks)
        if self.pack is not None:
            before = self.pack(before)
            after = self.pack(after)
        owners = np.arange(len(before["mask"]))
        own = Ledger(len(owners))  # the env's seats keep their open decisions
        own.decide(owners, self._keep(before, np.ravel(action)))
        own.credit(np.ravel(reward))
        is_time_out = np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)
        has_ended = np.ravel(done).astype(bool) & ~(is_time_out & self.handle_timeout_termination)
        self._note(own.end(owners[has_ended]))
        goes_on = ~has_ended & has_decision(after["mask"])
        successors = self._keep({name: values[goes_on] for name, values in after.items()}, 0)
        self._note(own.time_out(owners, goes_on, successors))

    def can_sample(self) -> bool:
        is_ready = self._records["is_ready"][: self.size()]
        return bool(is_ready[:64].any() or is_ready.any())  # the first few nearly always settle it

    def _observations(self, places: np.ndarray, env: VecNormalize | None) -> Packed:
        observation = {name: values[places] for name, values in self._entries.items() if not name.startswith("@")}
        observation["mask"] = np.unpackbits(observation["mask"], axis=1, count=self._n_actions).view(bool)
        if env is not None and env.norm_obs:
            observation = through(env.normalize_obs, observation, self.observation_space)
        return Packed.from_observation(observation)

    def transitions(self, places: np.ndarray, env: VecNormalize | None = None) -> Transitions:
        """Each runs over `n_steps` decisions, or as many as are ready."""
        entries = self._records[places]
        rewards = entries["reward"].copy()
        ticks = entries["ticks"].copy()
        successors = entries["successor"].copy()
        for _ in range(self.n_steps - 1):
            goes_on = (successors != NONE) & self._records["is_ready"][successors]
            following = self._records[successors[goes_on]]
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
        if not self.can_sample():
            raise InputError("The replay buffer holds no finished transition yet, so there is nothing to sample.")
        places = np.random.randint(self.size(), size=batch_size)
        while len(unready := np.flatnonzero(~self._records["is_ready"][places])):
            places[unready] = np.random.randint(self.size(), size=len(unready))
        return self.transitions(places, env)

    def __getstate__(self) -> dict[str, Any]:
        """Only the part that is filled, and no open decisions."""
        state = {name: value for name, value in vars(self).items() if name not in ("_ledger", "pack")}
        state["_entries"] = {name: values[: self.size()] for name, values in self._entries.items()}
        state["_records"] = self._records[: self.size()]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).pop("_open", None)
        records = state["_records"] if "_records" in state else state["_ledger"]  # the name in release 0.1.0
        self._records = np.zeros(self.buffer_size, _RECORD)
        self._records[: self.size()] = records
        self._allocate(state["_entries"])
        for name, values in state["_entries"].items():
            self._entries[name][: len(values)] = values
        self.drop_open_decisions(self.n_envs)
