"""What all our SB3 classes share: joining a collector to a learner, callbacks, logs and checkpoints."""

import time
import warnings
from dataclasses import fields
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, TrainFreq
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.callback_locals import allow_deferred_locals
from sb3_ext.algorithms.explaining import explain
from sb3_ext.algorithms.learner import Learner, Update
from sb3_ext.algorithms.match_log import MatchLog
from sb3_ext.algorithms.play_search import needs_positions, planning_with, predict_by_search, search_of
from sb3_ext.algorithms.saving import SavedAlgorithm
from sb3_ext.algorithms.settings import CheckedAlgorithm, one_of, schedule
from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.deferred import DeferredDict
from sb3_ext.core.env_differences import differences
from sb3_ext.core.mask_sources import NOWHERE
from sb3_ext.core.preprocessing import Preprocessing
from sb3_ext.core.schedules import value_at
from sb3_ext.core.sight import WrapperRecord, records_of
from sb3_ext.core.spaces import action_layout, check_observation_space
from sb3_ext.core.wrappers import preprocessing_of, untransposed
from sb3_ext.experience.collector import Collector, Orders, Played, Rollout
from sb3_ext.policies.agent import Agent
from sb3_ext.policies.base import NetworkPolicy
from sb3_ext.policies.explanation import Explanation
from sb3_ext.policies.policies import IN_PLACE_OF_MASKABLE, POLICIES, MaskedPolicy
from sb3_ext.util.errors import InputError, check_choice, keywords_of, warn

# Methods that models had in release 0.1.0, and that collectors and learners have now.
_FORMER_HOOKS = {
    *("_decide", "_record_tick", "_record_ends", "_train_phases", "_optimize", "loss", "target_quantiles"),
    *("policy_losses", "value_losses", "ppo_losses", "actor_losses", "critic_losses", "auxiliary_losses"),
}
_NOT_SAVED = (
    *("_last_obs", "_last_original_obs", "_is_set_up", "_rollout_progress", "_game_seconds"),
    *("_collector", "_learner", "_match_log", "_n_ticks"),
)


@cache
def _field_names(settings_class: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(settings_class))


def steps_by_tick(n_steps: int, n_ticks: int) -> list[int]:
    """Steps that came all at once, spread over a rollout's ticks, since callbacks time themselves by their calls."""
    return np.diff(np.linspace(0, n_steps, n_ticks + 1).round()).astype(int).tolist()


class MaskedAlgorithm(CheckedAlgorithm, SavedAlgorithm):
    """Comes before the SB3 class that a subclass extends, whose `learn` calls `collect_rollouts` and `train`."""

    learner_class: ClassVar[Any]
    trains_critic: ClassVar[bool] = True
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = POLICIES
    checks: ClassVar = {"learning_rate": schedule(), "gamma": schedule(1), "discount_per": one_of("tick", "decision")}
    #: The settings that may be schedules.
    schedules: ClassVar[tuple[str, ...]] = ("learning_rate", "gamma")
    #: What `-optimize` searches, unless a recipe has its own. Networks and opponents are left alone.
    search_space: ClassVar[dict[str, Any]] = {
        "learning_rate": {"log": [1e-4, 5e-3]},
        "gamma": [0.9, 0.95, 0.98, 0.99, 0.995, 0.999],
    }
    policy: NetworkPolicy
    gamma: Any
    max_grad_norm: float | None
    discount_per: str

    # A checkpoint's own configuration. Like `env_id`, the first is known only for our games.
    env_kwargs: dict[str, Any] | None = None
    preprocessing = Preprocessing()
    env_wrappers: tuple[WrapperRecord, ...] | None = None  # None in a checkpoint that does not say
    _mask_source = NOWHERE

    cloned_steps = 0  # of a live teacher, where the algorithm can have one

    _collector: Any = None  # a `Collector`, once there is an env
    _learner: Any
    #: The progress remaining at the start of the latest rollout, where it and its update read their schedules.
    _rollout_progress = 1.0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        mixins = [parent for parent in cls.__mro__ if not issubclass(parent, MaskedAlgorithm)]
        defined = {name for parent in (cls, *mixins) for name in vars(parent)}
        if names := ", ".join(sorted(_FORMER_HOOKS & defined)):
            warnings.warn(
                f"sb3_ext does not call {names} of {cls.__name__}. Losses belong to its learner_class, and play to "
                "its collector: see docs/architecture.md.",
                stacklevel=3,
            )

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
        policy = IN_PLACE_OF_MASKABLE.get(policy, policy)
        if not issubclass(policy, MaskedPolicy):
            raise InputError(f"{policy.__name__} is not a MaskedPolicy. Valid choices: {', '.join(POLICIES)}.")
        return policy

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        action_layout(env.action_space)  # refuses continuous actions
        check_observation_space(env.observation_space)
        return untransposed(BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper))

    # Setting up

    def _setup_model(self) -> None:
        self._is_set_up = False
        self._check_settings()
        self._build()
        self._rollout_progress = self._current_progress_remaining
        self._join_policy()
        self._is_set_up = True

    def _build(self) -> None:
        """Make the policy, the buffer and the optimisers, from settings that have been checked."""
        super()._setup_model()  # type: ignore[safe-super]

    def _new_collector(self, env: VecEnv) -> Collector:
        raise NotImplementedError

    def _new_learner(self) -> Learner:
        return self.learner_class(self.policy)

    def _join_policy(self) -> None:
        self.policy.mask_source = self._mask_source
        self._learner = self._new_learner()
        self._collector = None
        if self.env is not None:
            self._adopt(self.env)

    def _take_up(self, name: str) -> None:
        super()._take_up(name)
        if name == "policy":  # such as one under `torch.compile`
            self._join_policy()

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)
        assert self.env is not None
        self._adopt(self.env)

    def _adopt(self, env: VecEnv) -> None:
        """Make it the collector's env, check that the settings suit it, and take its configuration for checkpoints."""
        if self._collector is None or self._collector.env is not env:
            self._collector = self._new_collector(env)
        arena = self._collector.arena
        self.env_id, self.env_kwargs = (None, None) if arena is None else arena.recipe
        preprocessing = preprocessing_of(env)
        found = "; ".join(differences(self.preprocessing, self.env_wrappers, env, preprocessing))
        if found and self.num_timesteps:
            warn(f"This env differs from the one that the model was trained on: {found}.")
        self.preprocessing = preprocessing
        self.env_wrappers = records_of(env)
        self.bind(env, self._current_progress_remaining)
        if preprocessing.mean_and_std and self.policy.network_class.needs_raw_values:
            raise InputError("This policy needs the observation's own values. Set normalize to {norm_obs: false}.")

    def check_workers(self) -> None:
        """Refuse an env that the model's other processes could not share out, without starting them."""

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any
    ) -> tuple[int, BaseCallback]:
        if self.env is None:
            raise InputError("This model has no env to learn in: pass one to load() or set_env().")
        self._adopt(self.env)
        # Before the env is reset, which draws from the pool; not at construction, where `load` has set no weights yet.
        self._collector.seat_learner(0 if reset_num_timesteps else self.num_timesteps, self._current_progress_remaining)
        resets = reset_num_timesteps or self._last_obs is None
        self._match_log = MatchLog(self._stats_window_size)
        self._game_seconds = 0.0
        total_timesteps, callback = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args)
        self._update_current_progress_remaining(self.num_timesteps, max(total_timesteps, 1))
        self._rollout_progress = self._current_progress_remaining
        if resets or self._collector.last_obs is None:
            self._collector.begin(self._last_obs)
        return total_timesteps, callback

    def _end_learning(self) -> None:
        self._refresh_preprocessing()

    # Self-play

    def _refresh_preprocessing(self) -> None:
        if self.env is not None:
            self.preprocessing = preprocessing_of(self.env)

    def as_agent(self, deterministic: bool = False) -> Agent:
        """The live policy with its preprocessing, as a callable over a game's raw observations."""
        self._refresh_preprocessing()
        lens = None if self._collector is None else self._collector.lens
        return Agent(self.policy.actor, self.preprocessing, deterministic, lens)

    def bind(self, env: VecEnv, progress_remaining: float = 0.0) -> None:
        """Seat the live policy as "self" in one of our games, with its reward weights at that point of a run."""
        if (arena := arena_of(env)) is not None:
            arena.bind_learner(self.as_agent(), progress_remaining)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
        *,
        simulations: int | None = None,
        env: VecEnv | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """As sb3-contrib's.

        :param simulations: of a search for each move
        :param env: that gave the observation, if it is not the model's own. A search starts from its positions.
        """
        if simulations is None:
            return self.policy.predict(observation, state, episode_start, deterministic, action_masks)
        search = search_of(self, simulations)
        if needs_positions(self.policy.actor, search):
            return predict_by_search(self, observation, env or self.env, deterministic, action_masks, search), state
        with planning_with(self.policy.actor, search):
            return self.policy.predict(observation, state, episode_start, deterministic, action_masks)

    def explain(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        action_masks: np.ndarray | None = None,
        *,
        simulations: int | None = None,
        env: GymEnv | None = None,
    ) -> Explanation | list[Explanation]:
        """Each acting unit's legal options with their probabilities, and the value. A batch gets a list.

        :param simulations: of a search, in place of the model's own number
        :param env: that gave the observation, if it is not the model's own. Its positions give fuller names.
        """
        if self.policy.training:
            self.policy.set_training_mode(False)
        batch, is_batch = self.policy.as_batch(observation, action_masks)
        states = self.policy.as_states(len(batch["mask"]), state, episode_start)
        self._refresh_preprocessing()
        explanations = explain(self, batch, states, env or self.env, simulations)
        return explanations if is_batch else explanations[0]

    # Schedules

    def gamma_now(self) -> float:
        return self._scheduled(self.gamma)

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # The last rollout overshoots, which would take a linear schedule below zero.
        super()._update_current_progress_remaining(min(num_timesteps, total_timesteps), total_timesteps)

    def _scheduled(self, setting: Any) -> Any:
        return value_at(setting, self._rollout_progress)

    def _learning_rate_now(self) -> float:
        return self.lr_schedule(self._rollout_progress)

    def _update_learning_rate(self, optimizers: list[th.optim.Optimizer] | th.optim.Optimizer) -> None:
        """SB3 reads the rate at the end of the rollout, which for the last one of a linear schedule is zero."""
        rate = self._learning_rate_now()
        self.logger.record("train/learning_rate", rate)
        for optimizer in optimizers if isinstance(optimizers, list) else [optimizers]:
            update_learning_rate(optimizer, rate)

    # A rollout

    def _orders(self, length: TrainFreq, use_masking: bool) -> Orders:
        arena = self._collector.arena
        return Orders(
            step=self.num_timesteps,
            progress_remaining=self._rollout_progress,
            length=length,
            gamma=self.gamma_now(),
            discount_ticks=self.discount_per == "tick",
            use_masking=use_masking,
            map_scores={} if arena is None else arena.map_scores(),
        )

    def _collect(self, env: VecEnv, callback: BaseCallback, length: TrainFreq, use_masking: bool = True) -> Rollout:
        """One rollout, with the callbacks around it."""
        if env is not self._collector.env:
            self._adopt(env)
        collector = self._collector
        if collector.last_obs is None:
            collector.begin(self._last_obs)
        self._rollout_progress = self._current_progress_remaining
        collector.prepare(self._orders(length, use_masking))
        if self._mask_source != collector.mask_source:
            self._mask_source = self.policy.mask_source = collector.mask_source
        allow_deferred_locals(callback)
        callback.on_rollout_start()
        rollout = self._play_rollout(callback)
        if rollout.is_whole:
            callback.on_rollout_end()
        return rollout

    def _play_rollout(self, callback: BaseCallback) -> Rollout:
        self._collector.last_obs = self._last_obs  # a callback may have reset the env
        self._n_ticks = 0
        rollout = self._collector.collect(partial(self._on_played, callback), self._on_recorded)
        self._take_experience(rollout.experience)
        return rollout

    def _take_experience(self, experience: Any) -> None:
        """From the model's own collector, where that has not filled the model's buffer itself."""

    def _count_steps(self, n_steps: int) -> None:
        self.num_timesteps += n_steps

    def _on_played(self, callback: BaseCallback, played: Played) -> bool:
        """As in SB3, callbacks come before anything is recorded, so that what they change in place counts."""
        self._count_steps(played.n_decisions)
        self._game_seconds += played.seconds
        shown = DeferredDict(played._asdict() | self._collector.callback_locals(played))
        shown["n_steps"] = self._n_ticks
        shown["num_collected_steps"] = self._n_ticks + 1
        self._n_ticks += 1
        callback.update_locals(shown)
        return callback.on_step()

    def _on_recorded(self, played: Played) -> None:
        self._last_obs = played.new_obs
        self._last_episode_starts = played.dones
        if played.dones.any():
            self._note_episodes(played.infos, played.dones)

    def _note_episodes(self, infos: list[dict[str, Any]], dones: np.ndarray) -> None:
        self._update_info_buffer(infos, dones)
        self._match_log.add(infos)

    # An update

    def _settings(self, **given: Any) -> Any:
        """The learner's: those given, and for the rest the model's attributes as their schedules stand."""
        settings_class = self._learner.settings_class
        for name in _field_names(settings_class):
            if name not in given and hasattr(self, name):
                given[name] = self._scheduled(getattr(self, name))
        return settings_class(**given)

    def _run_learner(self, buffer: Any, settings: Any) -> Update:
        return self._learner.update(buffer, settings)

    def _update(self, buffer: Any, settings: Any) -> Update:
        self._update_learning_rate(self._learner.optimizers())
        update = self._run_learner(buffer, settings)
        for name, figure in update.figures.items():
            self.logger.record(f"train/{name}", figure)
        return update

    def dump_logs(self, *args: Any) -> None:
        self._match_log.record(self.logger)
        self.logger.record("time/game_seconds", self._game_seconds)
        self.logger.record("time/learner_seconds", (time.time_ns() - self.start_time) / 1e9 - self._game_seconds)
        super().dump_logs(*args)

    # Checkpoints

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *_NOT_SAVED]

    def resume_state(self) -> dict[str, Any]:
        """Attributes that checkpoints leave out, but that a resumed run needs."""
        return {}

    def _before_saving(self) -> None:
        self._refresh_preprocessing()
        for name, moments in self.preprocessing.mean_and_std.items():
            if not np.isfinite(moments).all():
                raise FloatingPointError(f"The env's {name} was not finite, which has spoilt its normalisation.")
