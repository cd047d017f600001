"""What MuZero and AlphaZero share: they play by searching, and learn from histories of those moves."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import save_to_pkl
from stable_baselines3.common.type_aliases import MaybeCallback, TrainFreq
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.off_policy import MaskedOffPolicyAlgorithm
from sb3_ext.algorithms.remote_buffer import RemoteBuffer
from sb3_ext.algorithms.settings import MOST_STEPS_AHEAD, count, number
from sb3_ext.experience.histories import HistoryBuffer, Journal
from sb3_ext.experience.search_collector import SearchCollector, SearchOrders
from sb3_ext.experience.workers import MakeCollector, Report, RolloutWorkers
from sb3_ext.search.search import Search
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError, check_flag, keywords_of, warn


def check_search(name: str, settings: Any) -> Any:
    """They are kept as they were given, so that a checkpoint holds plain data."""
    Search.parse(settings)
    return settings


class SearchAlgorithm(MaskedOffPolicyAlgorithm, OffPolicyAlgorithm):  # type: ignore[misc]
    collector_class: ClassVar[type[SearchCollector]]
    checks: ClassVar = {
        **MaskedOffPolicyAlgorithm.checks,
        "n_steps": count(0, MOST_STEPS_AHEAD),
        "search": check_search,
        "priority_alpha": number(1),
        "priority_beta": number(1),
        "vf_coef": number(),
        "rollout_workers": count(0),
    }
    search_space: ClassVar = {
        **MaskedOffPolicyAlgorithm.search_space,
        "batch_size": [64, 128, 256],
        "n_steps": {"int": [1, 10]},
        "priority_alpha": [0, 0.5, 1],
        "search.value_scale": {"log": [0.02, 0.3]},
    }
    search: Mapping[str, Any] | None
    unroll_steps = 0  # only a learned model is trained on the moves that follow
    buffer_class = HistoryBuffer
    discount_per = "decision"  # one step of the model
    max_staleness = math.inf  # old moves are what a replay buffer is for
    action_space: spaces.Discrete
    replay_buffer: Any  # a `HistoryBuffer`, or while workers run a `RemoteBuffer`
    _env_alternates: bool | None = None
    #: For a checkpoint that does not say whether that was the user's word: it stands while the env's settings do.
    _keeps_alternation = False

    @classmethod
    def setting_names(cls) -> set[str]:
        return keywords_of(
            *(each for each in cls.__mro__ if issubclass(each, SearchAlgorithm) and "__init__" in vars(each))
        )

    def _build(self) -> None:
        if self.train_freq.unit.value != "step":
            raise InputError(f"{type(self).__name__}'s train_freq counts steps, and must be a number.")
        super()._build()
        self._check_memory()

    def _check_memory(self) -> None:
        """An update draws all its positions at once, each with a policy for every unrolled move."""
        n_positions = self.batch_size * max(self.gradient_steps, 1)
        n_bytes = 4 * n_positions * (self.unroll_steps + self.n_steps + 2) * (int(self.action_space.n) + 8)
        check_memory("One update's targets", n_bytes, "batch_size, gradient_steps or unroll_steps")

    @property
    def alternating(self) -> bool | None:
        """The user's setting, or else what the env has said. Only the first goes with the model to another env."""
        setting = vars(self)["alternating"]
        return self._env_alternates if setting is None else setting

    @alternating.setter
    def alternating(self, setting: bool | None) -> None:
        vars(self)["alternating"] = None if setting is None else check_flag("alternating", setting)

    def _new_collector(self, env: VecEnv) -> SearchCollector:
        return self.collector_class(env, self.policy)

    def _adopt(self, env: VecEnv) -> None:
        is_new = self._collector is None or self._collector.env is not env
        recipe_before = (self.env_id, self.env_kwargs)
        super()._adopt(env)
        if (self.env_id, self.env_kwargs) != recipe_before:
            self._keeps_alternation = False
        if self._env_alternates is None or (is_new and not self._keeps_alternation):
            self._ask_env()
        if self.alternating and self._collector.arena is None:
            raise InputError("alternating needs a Game, and this env is not one.")

    def _ask_env(self) -> None:
        before = self.alternating
        if vars(self)["alternating"] is not None:
            self._env_alternates = None
            return
        arena = self._collector.arena
        self._env_alternates = arena is not None and arena.alternates()
        if before not in (None, self.alternating) and self.replay_buffer.size():
            warn(
                f"In this env, alternating is {self.alternating}, unlike where the replay buffer was filled. "
                "Empty it with model.replay_buffer.reset()."
            )

    # Playing

    def _orders(self, length: TrainFreq, use_masking: bool) -> SearchOrders:
        common = vars(super()._orders(length, use_masking))
        return SearchOrders(**common, search=Search.parse(self.search), alternating=bool(self.alternating))

    def _take_experience(self, experience: Journal) -> None:
        self.replay_buffer.record(experience)

    def _collector_for_workers(self) -> MakeCollector:
        return self.collector_class

    def _take_reports(self, reports: list[Report]) -> None:
        for report in reports:
            self.replay_buffer.record(report.experience, report.first_row)

    def _start_workers(self) -> RolloutWorkers:
        workers = super()._start_workers()
        self.replay_buffer.drop_open_decisions(self.n_envs)
        empty = HistoryBuffer(self.buffer_size, self.observation_space, self.action_space, n_envs=self.n_envs)
        self.replay_buffer = RemoteBuffer(self.replay_buffer, empty)
        return workers

    def _dismiss_workers(self) -> None:
        super()._dismiss_workers()
        if isinstance(remote := self.replay_buffer, RemoteBuffer):
            try:
                self.replay_buffer = remote.fetch()
            finally:
                remote.close()

    # Learning

    def train(self, gradient_steps: int, batch_size: int) -> None:
        gamma = self.gamma_now()
        discount = -gamma if self.alternating else gamma
        settings = self._settings(gradient_steps=gradient_steps, batch_size=batch_size, discount=discount)
        if self._update(self.replay_buffer, settings).n_epochs:
            self._n_updates += gradient_steps
            self.logger.record("train/n_updates", self._n_updates)

    def dump_logs(self, *args: Any) -> None:
        """TensorBoard gets the losses twice: against steps, and under "by_update/" against updates."""
        losses = {name: x for name, x in self.logger.name_to_value.items() if name.endswith(("_loss", "_error"))}
        super().dump_logs(*args)
        for output in self.logger.output_formats:
            if (writer := getattr(output, "writer", None)) is not None:
                for name, figure in losses.items():
                    writer.add_scalar(name.replace("train/", "by_update/"), figure, self._n_updates)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 100,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """`log_interval` counts episodes."""
        if not Search.parse(self.search).n_simulations:
            raise InputError(
                f"{type(self).__name__} learns its policy from its search, so n_simulations must be at least 1."
            )
        tb_log_name = tb_log_name or type(self).__name__
        try:
            return super().learn(
                total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
            )
        finally:
            self._end_learning()

    # Checkpoints

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []

    def _local_buffer(self) -> HistoryBuffer:
        return self.replay_buffer.fetch() if isinstance(self.replay_buffer, RemoteBuffer) else self.replay_buffer

    def save_replay_buffer(self, path: Any) -> None:
        save_to_pkl(path, self._local_buffer(), self.verbose)

    def resume_state(self) -> dict[str, Any]:
        return {"replay_buffer": self._local_buffer()}
