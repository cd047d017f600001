"""What all our algorithms share: one loop over ticks, self-play, logs and checkpoints."""

import math
import time
import warnings
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.match_log import MatchLog
from sb3_ext.algorithms.saving import SavedAlgorithm
from sb3_ext.algorithms.settings import CheckedAlgorithm, one_of, schedule
from sb3_ext.arena_link import ArenaLink, arena_of
from sb3_ext.errors import InputError, check_choice, keywords_of
from sb3_ext.mask_sources import ENTRY, METHOD, NOWHERE, MaskSource
from sb3_ext.policies.agent import Agent
from sb3_ext.policies.base import NetworkPolicy, with_mask
from sb3_ext.policies.policies import POLICIES, MaskedPolicy
from sb3_ext.preprocessing import Observation, Preprocessing
from sb3_ext.schedules import value_at
from sb3_ext.sight import Lens, WrapperRecord, differences, records_of
from sb3_ext.spaces import action_layout, check_observation_space
from sb3_ext.wrappers import preprocessing_of, untransposed

if TYPE_CHECKING:
    from sb3_ext.algorithms.rollout_workers import RolloutWorkers

Losses = dict[str, th.Tensor]  # by their names in the log; "loss" is the one minimised
_MAX_IDLE_TICKS = 100_000


class MaskedAlgorithm(CheckedAlgorithm, SavedAlgorithm):
    """Comes before the sb3-contrib class that a subclass extends. The subclass records what the loop plays."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = POLICIES
    checks: ClassVar = {"learning_rate": schedule(), "gamma": schedule(1), "discount_per": one_of("tick", "decision")}
    #: The settings that may be schedules.
    schedules: ClassVar[tuple[str, ...]] = ("learning_rate", "gamma")
    policy: NetworkPolicy
    max_grad_norm: float | None
    discount_per: str

    # A checkpoint's own configuration. Like `env_id`, the first is known only for our games.
    env_kwargs: dict[str, Any] | None = None
    preprocessing = Preprocessing()
    env_wrappers: tuple[WrapperRecord, ...] | None = None  # None in a checkpoint that does not say
    _mask_source = NOWHERE

    _lens: Lens | None = None
    _masks: MaskSource
    _arena: ArenaLink | None = None
    #: The progress remaining at the start of the latest rollout, where it and its update read their schedules.
    _rollout_progress = 1.0

    # For the algorithms that have them.
    cloned_steps, _rollout_is_cloned = 0, False
    _workers: "RolloutWorkers | None" = None

    @classmethod
    def setting_names(cls) -> set[str]:
        """All the constructor's keywords, its parents' included."""
        ours = [parent for parent in cls.__mro__ if issubclass(parent, MaskedAlgorithm) and "__init__" in vars(parent)]
        stock = next(parent for parent in cls.__mro__ if parent.__module__.startswith(("stable_", "sb3_contrib.")))
        return keywords_of(*ours, stock)

    @classmethod
    def _policy_class(cls, policy: Any) -> type[MaskedPolicy]:
        if not isinstance(policy, type):
            check_choice("policy", policy, cls.policy_aliases)
            policy = cls.policy_aliases[policy]
        if not issubclass(policy, MaskedPolicy):
            raise InputError(f"{policy.__name__} is not a MaskedPolicy. Valid choices: {', '.join(POLICIES)}.")
        return policy

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        action_layout(env.action_space)  # refuses continuous actions
        check_observation_space(env.observation_space)
        return untransposed(BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper))

    def _setup_model(self) -> None:
        self._is_set_up = False
        self._check_settings()
        self._build()
        self.policy.mask_source = self._mask_source
        self._rollout_progress = self._current_progress_remaining
        if self.env is not None:
            self._adopt(self.env)
        self._is_set_up = True

    def _build(self) -> None:
        """Make the policy, the buffer and the optimisers, from settings that have been checked."""
        super()._setup_model()  # type: ignore[safe-super]

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        assert self.env is not None
        self._adopt(self.env)

    # Self-play

    def as_agent(self, deterministic: bool = False) -> Agent:
        """The live policy with its preprocessing, as a callable over a game's raw observations."""
        return Agent(self.policy.actor, self.preprocessing, deterministic, self._lens)

    def bind(self, env: VecEnv, progress_remaining: float = 0.0) -> None:
        """Seat the live policy as "self" in one of our games, with its reward weights at that point of a run."""
        if self.env is not None:
            self.preprocessing = preprocessing_of(self.env)
        if (arena := arena_of(env)) is not None:
            arena.bind_learner(self.as_agent(), progress_remaining)

    def _update_env(self, env: VecEnv, step: int) -> None:
        if self._arena is not None:
            self.bind(env, self._current_progress_remaining)
            self._arena.update_pool(step)

    def _adopt(self, env: VecEnv) -> None:
        """Take the training env's configuration for checkpoints."""
        self._arena = arena_of(env)
        self.env_id, self.env_kwargs = (None, None) if self._arena is None else self._arena.recipe
        found = differences(self.preprocessing, self.env_wrappers, env, preprocessing_of(env))
        if found and self.num_timesteps:
            warnings.warn(
                f"This env differs from the one that the model was trained on: {'; '.join(found)}.", stacklevel=1
            )
        self.env_wrappers = records_of(env)
        self._lens = Lens.from_live(env) if self.env_wrappers and self.env_id else None
        self.bind(env, self._current_progress_remaining)
        if self.preprocessing.mean_and_std and self.policy.network_class.needs_raw_values:
            raise InputError("This policy needs the observation's own values. Set normalize to {norm_obs: false}.")

    # The loop

    def _decide(self, env: VecEnv, observation: Observation) -> tuple[np.ndarray, int]:
        """Record a decision for each seat that has one. Returns all seats' actions, and how many decided."""
        raise NotImplementedError

    def _record_tick(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict]) -> None:
        raise NotImplementedError

    def _record_ends(self, seats: np.ndarray, cut_short: np.ndarray, last: Observation) -> None:
        """`cut_short` are those of `seats` whose episodes timed out, and `last` their last observations."""
        raise NotImplementedError

    def _forget_episodes(self) -> None:
        """The env is about to be reset."""
        raise NotImplementedError

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any
    ) -> tuple[int, BaseCallback]:
        if self.env is None:
            raise InputError("This model has no env to learn in: pass one to load() or set_env().")
        self._adopt(self.env)
        # Before the env is reset, which draws from the pool; not at construction, where `load` has set no weights yet.
        self._update_env(self.env, 0 if reset_num_timesteps else self.num_timesteps)
        resets = reset_num_timesteps or self._last_obs is None
        if resets:
            self._forget_episodes()
        self._match_log, self._game_seconds, self._idle_ticks = MatchLog(self._stats_window_size), 0.0, 0
        total_timesteps, callback = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args)
        self._update_current_progress_remaining(self.num_timesteps, max(total_timesteps, 1))
        self._rollout_progress = self._current_progress_remaining
        if resets or "_masks" not in vars(self):
            self._masks = MaskSource(self.env, self.env_id is not None)
        self._mask_source = self.policy.mask_source = self._masks.kind
        return total_timesteps, callback

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # The last rollout overshoots, which would take a linear learning rate below zero.
        super()._update_current_progress_remaining(min(num_timesteps, total_timesteps), total_timesteps)

    def _scheduled(self, setting: Any) -> float:
        return value_at(setting, self._rollout_progress)

    def _learning_rate_now(self) -> float:
        return self.lr_schedule(self._rollout_progress)

    def _update_learning_rate(self, optimizers: list[th.optim.Optimizer] | th.optim.Optimizer) -> None:
        """SB3 reads the rate at the end of the rollout, which for the last one of a linear schedule is zero."""
        self.logger.record("train/learning_rate", self._learning_rate_now())
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            update_learning_rate(optimizer, self._learning_rate_now())

    def _observe(self, env: VecEnv) -> Observation:
        obs = self._last_obs
        return self._with_mask(obs, None if self._mask_source == NOWHERE else self._masks.masks(obs))

    def _with_mask(self, obs: Any, masks: np.ndarray | None = None) -> Observation:
        if self._mask_source == NOWHERE and isinstance(obs, dict):
            obs = {name: values for name, values in obs.items() if name != "mask"}
        return with_mask(obs, self.action_space, masks)

    def _entry_of(self, obs: Any) -> np.ndarray | None:
        return obs["action_mask"] if self._mask_source == ENTRY else None

    def _end_episodes(self, dones: np.ndarray, infos: list[dict], masks: np.ndarray) -> None:
        seats = np.flatnonzero(dones)
        cut_short = seats[[bool(infos[seat].get("TimeLimit.truncated")) for seat in seats]]
        last: Any = {}
        if lasts := [infos[seat]["terminal_observation"] for seat in cut_short]:
            is_dict = isinstance(self.observation_space, spaces.Dict)
            last = {name: np.stack([each[name] for each in lasts]) for name in lasts[0]} if is_dict else np.stack(lasts)
            # An env that has been reset cannot give its terminal mask; the one before is the nearest.
            last = self._with_mask(last, masks[cut_short] if self._mask_source == METHOD else self._entry_of(last))
        self._record_ends(seats, cut_short, last)
        self._update_info_buffer(infos, dones)
        self._match_log.add(infos)

    def _play_tick(self, env: VecEnv, callback: BaseCallback) -> bool:
        """Step every seat once. Returns whether training should go on. Callbacks see this method's locals."""
        observation = self._observe(env)
        actions, n_decisions = self._decide(env, observation)
        # A board of int64 costs more to fill than our games cost to step.
        actions = actions.reshape(env.num_envs, *(self.action_space.shape or ()))
        actions = actions if self.env_id else actions.astype(self.action_space.dtype)
        started = time.perf_counter()
        new_obs, rewards, dones, infos = env.step(actions)
        self._game_seconds += time.perf_counter() - started
        self.num_timesteps += n_decisions
        # As in SB3, callbacks come before anything is recorded, so that what they change in place counts.
        callback.update_locals(locals())
        goes_on = callback.on_step()
        if not np.isfinite(rewards).all():  # now, before a buffer that holds it is saved over a good one
            raise FloatingPointError(f"The env gave a reward that is not finite at step {self.num_timesteps}.")
        self._masks.note_step(dones, infos)
        self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        self._record_tick(rewards, dones, infos)
        if dones.any():
            self._end_episodes(dones, infos, observation["mask"])
        self._idle_ticks = 0 if n_decisions else self._idle_ticks + 1
        if self._idle_ticks > _MAX_IDLE_TICKS:
            raise InputError(f"No env has had a legal action for {_MAX_IDLE_TICKS:,} steps. True must mean legal.")
        return goes_on

    def _step_optimizer(self, optimizer: th.optim.Optimizer, losses: Losses) -> None:
        optimizer.zero_grad()
        losses["loss"].backward()
        size = losses["loss"]
        if self.max_grad_norm is not None:
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            size = th.nn.utils.clip_grad_norm_(weights, self.max_grad_norm, foreach=True)
        if not math.isfinite(size.item()):
            terms = ", ".join(f"{name} {loss.item():.3g}" for name, loss in losses.items())
            raise FloatingPointError(f"The gradient is not finite at step {self.num_timesteps} ({terms}).")
        optimizer.step()

    def dump_logs(self, *args: Any) -> None:
        self._match_log.record(self.logger)
        self.logger.record("time/game_seconds", self._game_seconds)
        self.logger.record("time/learner_seconds", (time.time_ns() - self.start_time) / 1e9 - self._game_seconds)
        super().dump_logs(*args)

    def _dismiss_workers(self) -> None:
        if self._workers is not None:
            self._workers.close()
        self._workers = None

    # Checkpoints

    def _excluded_save_params(self) -> list[str]:
        return [
            *super()._excluded_save_params(),
            "_last_obs",
            "_last_original_obs",
            "_match_log",
            "_workers",
            "_masks",
            "_lens",
            "_arena",
            "_is_set_up",
            "_rollout_progress",
        ]

    def resume_state(self) -> dict[str, Any]:
        """Attributes that checkpoints leave out, but that a resumed run needs."""
        return {}

    def _before_saving(self) -> None:
        if self.env is not None:
            self.preprocessing = preprocessing_of(self.env)
        for name, moments in self.preprocessing.mean_and_std.items():
            if not np.isfinite(moments).all():
                raise FloatingPointError(f"The env's {name} was not finite, which has spoilt its normalisation.")
