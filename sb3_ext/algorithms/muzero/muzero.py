"""MuZero as an SB3 algorithm."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch as th
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.save_util import save_to_pkl
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, TrainFreq
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.muzero.learner import MuZeroLearner
from sb3_ext.algorithms.muzero.remote import RemoteBuffer, reanalysed
from sb3_ext.algorithms.off_policy import MaskedOffPolicyAlgorithm
from sb3_ext.algorithms.settings import MOST_STEPS_AHEAD, count, number, schedule
from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.spaces import entries_of
from sb3_ext.experience.histories import HistoryBuffer, Journal
from sb3_ext.experience.search_collector import SearchCollector, SearchOrders
from sb3_ext.experience.workers import MakeCollector, Report, RolloutWorkers
from sb3_ext.networks.latent import ResidualTower
from sb3_ext.networks.resnet import ResNet
from sb3_ext.policies.planning import PlanningPolicy
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.search.search import Search
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError, as_mapping, check_flag, keywords_of, warn

_MOST_REANALYSING = 1000


def _is_channels_first(board: spaces.Box, env: VecEnv) -> bool:
    """SB3 hands over any image that way. A `Game`'s boards stay as they are."""
    return is_image_space(board) and arena_of(env) is None


class MuZero(MaskedOffPolicyAlgorithm, OffPolicyAlgorithm):  # type: ignore[misc]
    """Learns a model of the game, and searches in it for each move. Arguments that SB3 has keep their meaning.

    :param n_steps: of rewards in a value's target, before a search's value takes over
    :param unroll_steps: how many moves ahead the model is trained
    :param search: the settings of `Search`
    :param reanalyse_ratio: how many old positions are searched anew for each step that is played
    :param priority_alpha: the power of its error in value by which a position is drawn; 0 draws evenly
    :param priority_beta: how far the loss corrects for drawing unevenly, from 0 to 1
    :param alternating: whether two players move strictly in turn in a zero-sum game. By default, the env is asked.
    :param rollout_workers: so many actors play on Ray, where the buffer and reanalysing then run too
    """

    algo_name = "muzero"
    learner_class = MuZeroLearner
    checks: ClassVar = {
        **MaskedOffPolicyAlgorithm.checks,
        "n_steps": count(0, MOST_STEPS_AHEAD),
        "unroll_steps": count(1, MOST_STEPS_AHEAD),
        "reanalyse_ratio": schedule(_MOST_REANALYSING),
        "priority_alpha": number(1),
        "priority_beta": number(1),
        "vf_coef": number(),
        "rollout_workers": count(0),
    }
    schedules: ClassVar = (*MaskedOffPolicyAlgorithm.schedules, "reanalyse_ratio")
    search_space: ClassVar = {
        **MaskedOffPolicyAlgorithm.search_space,
        "batch_size": [64, 128, 256],
        "n_steps": {"int": [1, 10]},
        "unroll_steps": {"int": [1, 5]},
        "reanalyse_ratio": [0, 0.5, 1, 2],
        "priority_alpha": [0, 0.5, 1],
        "search.value_scale": {"log": [0.02, 0.3]},
    }
    buffer_class = HistoryBuffer
    discount_per = "decision"  # one step of the model
    max_staleness = math.inf  # old moves are what a replay buffer is for
    policy: PlanningPolicy
    action_space: spaces.Discrete
    replay_buffer: Any  # a `HistoryBuffer`, or while workers run a `RemoteBuffer`
    _env_alternates: bool | None = None
    #: For a checkpoint that does not say whether that was the user's word: it stands while the env's settings do.
    _keeps_alternation = False

    def __init__(
        self,
        policy: str | type[MaskedPolicy] | type[PlanningPolicy],
        env: GymEnv | str,
        learning_rate: Any = 1e-3,
        buffer_size: int = 100_000,
        learning_starts: int = 1000,
        batch_size: int = 128,
        gamma: Any = 0.99,
        train_freq: int = 16,
        gradient_steps: int = 4,
        n_steps: int = 5,
        unroll_steps: int = 5,
        search: Mapping[str, Any] | None = None,
        reanalyse_ratio: Any = 1.0,
        priority_alpha: float = 0.5,
        priority_beta: float = 1.0,
        vf_coef: float = 1.0,
        max_grad_norm: float | None = 5.0,
        alternating: bool | None = None,
        rollout_workers: int = 0,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        policy_kwargs = as_mapping("policy_kwargs", policy_kwargs)
        if not (isinstance(policy, type) and issubclass(policy, PlanningPolicy)):
            network = self._policy_class(policy).network_class
            policy_kwargs["network_class"] = ResidualTower if network is ResNet else network
            policy = PlanningPolicy
        super().__init__(
            policy,
            env,
            learning_rate,
            buffer_size=buffer_size,
            learning_starts=learning_starts,
            batch_size=batch_size,
            gamma=gamma,
            train_freq=train_freq,
            gradient_steps=gradient_steps,
            n_steps=n_steps,
            policy_kwargs=policy_kwargs,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device=device,
            support_multi_env=True,
            seed=seed,
            sde_support=False,
        )
        if policy_kwargs.get("network_class") is ResidualTower and self.env is not None:
            board = entries_of(self.observation_space).get("obs")
            # Only a new model is told so: one that is loaded keeps the settings that it was saved with.
            if isinstance(board, spaces.Box) and _is_channels_first(board, self.env):
                self.policy_kwargs.setdefault("channels_first", True)
        self.unroll_steps = unroll_steps
        self.search = search
        self.reanalyse_ratio = reanalyse_ratio
        self.priority_alpha = priority_alpha
        self.priority_beta = priority_beta
        self.vf_coef = vf_coef
        self.max_grad_norm = max_grad_norm
        self.alternating = alternating
        self.rollout_workers = rollout_workers
        if _init_setup_model:
            self._setup_model()

    @classmethod
    def setting_names(cls) -> set[str]:
        return keywords_of(MuZero, cls)

    def _build(self) -> None:
        if self.train_freq.unit.value != "step":
            raise InputError("MuZero's train_freq counts steps, and must be a number.")
        super()._build()
        self._check_memory()
        self._inform_planner()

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
        return SearchCollector(env, self.policy)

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
        self._inform_planner()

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

    def _inform_planner(self) -> None:
        self.policy.planner.follow(Search.parse(self.search), self._scheduled(self.gamma), bool(self.alternating))

    # Playing

    def _orders(self, length: TrainFreq, use_masking: bool) -> SearchOrders:
        common = vars(super()._orders(length, use_masking))
        return SearchOrders(**common, search=Search.parse(self.search), alternating=bool(self.alternating))

    def _take_experience(self, experience: Journal) -> None:
        self.replay_buffer.record(experience)

    def _collector_for_workers(self) -> MakeCollector:
        return SearchCollector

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

    def _reanalyse(self) -> None:
        if not (n_positions := round(self._scheduled(self.reanalyse_ratio) * self.train_freq.frequency * self.n_envs)):
            return
        if isinstance(self.replay_buffer, RemoteBuffer):
            self.replay_buffer.reanalyse_meanwhile(self.policy.planner, n_positions)
        elif (chosen := self.replay_buffer.to_reanalyse(n_positions)) is not None:
            self.replay_buffer.refresh(chosen[0], reanalysed(self.policy.planner, chosen[1]))

    def train(self, gradient_steps: int, batch_size: int) -> None:
        self._reanalyse()
        settings = self._settings(gradient_steps=gradient_steps, batch_size=batch_size)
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
        tb_log_name: str = "MuZero",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """`log_interval` counts episodes."""
        if not Search.parse(self.search).n_simulations:
            raise InputError("MuZero learns its policy from its search, so n_simulations must be at least 1.")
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
