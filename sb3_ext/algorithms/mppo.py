"""Masked PPO."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import explained_variance
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.algorithms.cloning import CloningAlgorithm
from sb3_ext.algorithms.data_parallel import MOST_LEARNERS
from sb3_ext.algorithms.ppo_learner import PPOLearner
from sb3_ext.algorithms.settings import MOST_EPOCHS, check_buffer_kwargs, count, number, optional, parsed_by, schedule
from sb3_ext.algorithms.teacher import Teacher, frozen, load_teacher
from sb3_ext.algorithms.unit_credit import UnitCredit
from sb3_ext.core.schedules import parse_schedule, value_at
from sb3_ext.core.spaces import entries_of, mask_shape
from sb3_ext.experience.env_part import MakeCollector
from sb3_ext.experience.policy_collector import PolicyCollector, PolicyOrders
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer
from sb3_ext.experience.turning import Turner
from sb3_ext.experience.warm_start import WarmStart
from sb3_ext.experience.workers import Report
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.storage.checkpoints import model_in
from sb3_ext.util.errors import InputError, as_mapping, check_flag, warn

_USERS_OF = {"separate_critic": "mppg and mppo_dna", "lstm_hidden_size": "mppo_lstm"}
POLICY_SEARCH_SPACE = {
    **MaskedAlgorithm.search_space,
    "n_steps": [16, 32, 64, 128],
    "batch_size": [64, 128, 256, 512],
    "n_epochs": {"int": [1, 4]},
    "gae_lambda": [0.6, 0.8, 0.9, 0.95, 0.98],
    "clip_range": [0.1, 0.2, 0.3, 0.4],
    "ent_coef": {"log": [1e-4, 0.1]},
}


class MPPO(CloningAlgorithm, MaskablePPO):  # type: ignore[misc]
    """PPO that pays only for the cells and seats that act.

    It takes `MaskablePPO`'s arguments; `gamma`, `gae_lambda` and `ent_coef` may be schedules too.
    The mask comes from the observation's "mask", else from `action_masks()`, else all is legal.

    :param per_cell_ratio: clip each acting cell's ratio by itself. With many cells their product
        would clip almost always.
    :param discount_per: whether a seat that waits is discounted for each "tick", or once a "decision"
    :param warm_start: `dict(bot=..., steps=...)` or `dict(recordings=..., epochs=...)`: clone those first
    :param critic_warmup: for so many steps, after any cloning, only the critic learns
    :param teacher: `dict(kl_coef=..., checkpoint=...)`: add a KL term to a frozen policy. By default that is the
        policy itself, as it is when cloning has ended.
    :param unit_credit: `dict(share=..., gamma=..., gae_lambda=...)`: mix each unit's own advantage
        into its cell's. It implies `per_cell_ratio`.
    :param rollout_workers: share the seats among so many Ray workers, which play on during updates
    :param max_staleness: drop a worker's rollout if its weights are more than so many updates old
    :param learners: train in so many processes, each with its share of the seats and of every minibatch
    """

    algo_name = "mppo"
    learner_class: ClassVar[Any] = PPOLearner
    checks: ClassVar = {
        **MaskedAlgorithm.checks,
        "n_steps": count(),
        "batch_size": optional(count()),
        "n_epochs": count(1, MOST_EPOCHS),
        "gae_lambda": schedule(1),
        "clip_range": schedule(),
        "clip_range_vf": optional(lambda name, value: parse_schedule(name, value, 0) or None),
        "normalize_advantage": check_flag,
        "ent_coef": schedule(),
        "vf_coef": number(),
        "max_grad_norm": number(),
        "target_kl": optional(number()),
        "per_cell_ratio": check_flag,
        "warm_start": parsed_by(WarmStart.parse),
        "critic_warmup": count(0),
        "teacher": parsed_by(Teacher.parse),
        "unit_credit": parsed_by(UnitCredit.parse),
        "rollout_workers": count(0),
        "max_staleness": count(0),
        "learners": count(1, MOST_LEARNERS),
    }
    schedules: ClassVar = (*MaskedAlgorithm.schedules, "clip_range", "ent_coef", "gae_lambda")
    search_space: ClassVar = {**POLICY_SEARCH_SPACE, "vf_coef": {"log": [0.1, 2]}}
    #: The `policy_kwargs` that the algorithm needs, with their defaults.
    policy_parts: ClassVar[Mapping[str, Any]] = {}
    policy: MaskedPolicy
    rollout_buffer: CompactRolloutBuffer
    max_staleness: float = 4
    warmed_steps = 0  # of `critic_warmup`
    _warms_critic = False  # on the latest rollout
    _teacher_source: str | None = None  # the checkpoint that the learner's teacher came from, if any
    #: The weights of a teacher that was frozen before the run was resumed, until the learner has it again.
    teacher_weights: dict[str, Any] | None = None

    def __init__(
        self,
        policy: str | type[MaskedPolicy],
        env: GymEnv | str,
        *args: Any,
        per_cell_ratio: bool = False,
        discount_per: str = "tick",
        warm_start: Mapping[str, Any] | None = None,
        unit_credit: Mapping[str, Any] | None = None,
        rollout_workers: int = 0,
        max_staleness: int = 4,
        learners: int = 1,
        critic_warmup: int = 0,
        teacher: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.per_cell_ratio = per_cell_ratio
        self.discount_per = discount_per
        self.warm_start = WarmStart.parse(warm_start)
        self.unit_credit = UnitCredit.parse(unit_credit)
        self.rollout_workers = rollout_workers
        self.max_staleness = max_staleness
        self.learners = learners
        self.critic_warmup = critic_warmup
        self.teacher = Teacher.parse(teacher)
        # SB3 would refuse the name "MlpPolicy" for a dictionary, so it is given the class.
        super().__init__(self._policy_class(policy), env, *args, **kwargs)

    def _build(self) -> None:
        self.rollout_buffer_class = self.rollout_buffer_class or CompactRolloutBuffer
        if not issubclass(self.rollout_buffer_class, CompactRolloutBuffer):
            raise InputError("rollout_buffer_class must be CompactRolloutBuffer or a subclass of it.")
        check_buffer_kwargs("rollout_buffer_kwargs", self.rollout_buffer_kwargs, self.rollout_buffer_class)
        self.policy_kwargs = {**self.policy_parts, **as_mapping("policy_kwargs", self.policy_kwargs)}
        for name, users in _USERS_OF.items():
            if bool(self.policy_kwargs.get(name)) != (name in self.policy_parts):
                raise InputError(f"{name} is needed by {users}, and taken by no other algorithm.")
        super()._build()

    def _new_collector(self, env: VecEnv) -> PolicyCollector:
        return PolicyCollector(env, self.policy, self.rollout_buffer)

    def _adopt(self, env: VecEnv) -> None:
        super()._adopt(env)
        if self.unit_credit is None and not self._has_bot_to_clone:
            return
        arena = self._collector.arena
        if arena is None:
            raise InputError("unit_credit and warm_start need a Game, and this env is not one.")
        if self.unit_credit is not None:
            arena.report_units()
            if self.policy.actor_critic.unit_value_net is None:
                raise InputError(f"With unit_credit, {self.policy_class.__name__} needs unit_values: true.")
        if self._has_bot_to_clone:
            self._collector.adviser_for(self.warm_start)

    @property
    def _has_bot_to_clone(self) -> bool:
        return self.warm_start is not None and self.cloned_steps < self.warm_start.live_steps

    @property
    def is_cloning(self) -> bool:
        """Whether the next update will be from recordings, or from a bot's rollout."""
        return self.is_studying or self._has_bot_to_clone

    @property
    def is_warming_critic(self) -> bool:
        """Whether the next update will leave the policy as it is."""
        return not self.is_cloning and self.warmed_steps < self.critic_warmup

    @property
    def _latest_warm_start(self) -> WarmStart | None:
        """If the latest rollout was a bot's."""
        orders = getattr(self._collector, "orders", None)
        return None if orders is None else orders.warm_start

    # The teacher

    def _appoint_teacher(self) -> None:
        """Give the learner the one that the setting asks for, once it exists. Another `kl_coef` keeps the same one."""
        wanted = self.teacher
        if wanted is None or (wanted.checkpoint is None and self.is_cloning):
            return
        if self._learner.teacher is not None and self._teacher_source == wanted.checkpoint:
            return
        self._dismiss_learners()  # they start again, each with a copy of it
        if wanted.checkpoint is None:
            self._learner.teacher = frozen(self.policy.actor)
            if self.teacher_weights is not None:
                self._learner.teacher.load_state_dict(self.teacher_weights)
        else:
            assert self.env is not None
            self._learner.teacher = load_teacher(model_in(Path(wanted.checkpoint)), self.policy, self.env)
        self._teacher_source = wanted.checkpoint
        self.teacher_weights = None

    def resume_state(self) -> dict[str, Any]:
        if self.teacher is None or self.teacher.checkpoint is not None:
            return super().resume_state()
        weights = self.teacher_weights
        if self._learner.teacher is not None:
            weights = dict(self._learner.teacher.state_dict())
        return super().resume_state() | {"teacher_weights": weights}

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "teacher_weights", "_teacher_source", "_warms_critic"]

    # A rollout

    def _orders(self, length: TrainFreq, use_masking: bool) -> PolicyOrders:
        unit_discounting = None
        if (credit := self.unit_credit) is not None:
            unit_discounting = (self._scheduled(credit.gamma), self._scheduled(credit.gae_lambda))
        return PolicyOrders(
            **vars(super()._orders(length, use_masking)),
            gae_lambda=self._scheduled(self.gae_lambda),
            unit_discounting=unit_discounting,
            warm_start=self.warm_start if self.is_cloning else None,
            cloned_steps=self.cloned_steps,
        )

    def collect_rollouts(  # type: ignore[override]
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: CompactRolloutBuffer,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        """Step the env until its seats have made `n_rollout_steps` decisions each, on average."""
        if self.is_studying:
            return self._take_lesson(callback, n_rollout_steps)
        if self._learners is None:
            self.rollout_buffer = self._collector.buffer = rollout_buffer
        self._appoint_teacher()
        self._warms_critic = self.is_warming_critic
        callback.update_locals(locals())
        return self._collect(env, callback, TrainFreq(n_rollout_steps, TrainFrequencyUnit.STEP), use_masking).is_whole

    def _count_steps(self, n_steps: int) -> None:
        super()._count_steps(n_steps)
        if self._collector.orders.warm_start is not None:
            self.cloned_steps += n_steps
        elif self._warms_critic:
            self.warmed_steps += n_steps

    def _collector_for_workers(self) -> MakeCollector:
        spaces = (self.observation_space, self.action_space)
        make_buffer = partial(type(self.rollout_buffer), self.n_steps, *spaces, "cpu", **self.rollout_buffer_kwargs)
        return partial(PolicyCollector.with_own_buffer, make_buffer)

    def _take_reports(self, reports: list[Report]) -> None:
        self.rollout_buffer.fill([self._collector.from_the_wire(report.experience) for report in reports])
        if self.max_staleness and self._latest_warm_start is None and len(self.rollout_buffer.returns):
            self.rollout_buffer.note_lags(self._learner.log_probs_now)

    # An update

    def _learning_rate_now(self) -> float:
        if (warm_start := self._latest_warm_start) is None:
            return super()._learning_rate_now()
        return value_at(warm_start.learning_rate, 1 - self._collector.orders.cloned_steps / warm_start.steps)

    def _turner(self) -> Turner | None:
        """For a bot's rollout, which holds only what the network reads, as the env's wrappers have left it."""
        symmetries = self._collector.arena.game.symmetries
        if not symmetries:
            return None
        if not self.env_wrappers and self.preprocessing.changes_nothing:
            shape = getattr(entries_of(self.observation_space).get("obs"), "shape", ())
            turner = Turner(symmetries, self.policy.actor, shape, mask_shape(self.action_space)[:-1])
            if turner.turns:
                return turner
        warn(
            "Symmetries have no effect on this live teacher. They need a policy that reads whole observations or "
            "windows, with no wrapper, normalize or frame_stack. Recordings take them with any policy."
        )
        return None

    def _settings(self, **given: Any) -> Any:
        if self.unit_credit is not None:
            given["unit_share"] = self._scheduled(self.unit_credit.share)
        if (warm_start := self._latest_warm_start) is not None:
            given["clones"] = True
            given["cloning_batch_size"] = warm_start.batch_size
            given["cloning_turner"] = self._turner() if warm_start.symmetries else None
        if self.teacher is not None:
            given["kl_coef"] = self._scheduled(self.teacher.kl_coef)
        return super()._settings(warms_critic=self._warms_critic, **given)

    def train(self) -> None:
        if self._lesson is not None:
            self._train_on_lesson(self._lesson)
            return
        self._n_updates += self._update(self.rollout_buffer, self._settings()).n_epochs
        for name in (*self.schedules, "clip_range_vf"):
            if name != "learning_rate" and getattr(self, name) is not None:
                self.logger.record(f"train/{name}", self._scheduled(getattr(self, name)))
        self.logger.record("train/explained_variance", explained_variance(*self._values_and_returns()))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def learn(  # type: ignore[override]
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        use_masking: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        tb_log_name = tb_log_name or type(self).__name__
        try:
            return super().learn(
                total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, use_masking, progress_bar
            )
        finally:
            self._end_learning()
