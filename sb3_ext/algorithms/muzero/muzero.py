"""MuZero as an SB3 algorithm."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.save_util import save_to_pkl
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, TrainFreq
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.muzero.loss import unrolled_losses
from sb3_ext.algorithms.muzero.remote import RemoteBuffer, reanalysed
from sb3_ext.algorithms.off_policy import MaskedOffPolicyAlgorithm
from sb3_ext.algorithms.rollout_workers import RolloutWorkers
from sb3_ext.algorithms.settings import MOST_STEPS_AHEAD, count, number, optional, schedule
from sb3_ext.arena_link import arena_of
from sb3_ext.capacity import check_memory
from sb3_ext.errors import InputError, as_mapping, check_flag, keywords_of
from sb3_ext.experience.histories import POLICY, VALUE, HistoryBuffer, Journal
from sb3_ext.layout import has_decision
from sb3_ext.networks.latent import ResidualTower
from sb3_ext.networks.resnet import ResNet
from sb3_ext.packing import Packed
from sb3_ext.policies.planning import PlanningPolicy
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.preprocessing import Observation
from sb3_ext.search.search import Search
from sb3_ext.spaces import entries_of

_LOWEST_ERROR = 1e-3  # so that every position keeps a priority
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
    :param priority_beta: how far the loss makes up for that
    :param alternating: whether two players move strictly in turn in a zero-sum game. By default, the game is tried out.
    :param rollout_workers: so many actors play on Ray, where the buffer and reanalysing then run too
    """

    algo_name = "muzero"
    checks: ClassVar = {
        **MaskedOffPolicyAlgorithm.checks,
        "n_steps": count(0, MOST_STEPS_AHEAD),
        "unroll_steps": count(1, MOST_STEPS_AHEAD),
        "reanalyse_ratio": schedule(_MOST_REANALYSING),
        "priority_alpha": number(1),
        "priority_beta": number(1),
        "vf_coef": number(),
        "alternating": optional(check_flag),
        "rollout_workers": count(0),
    }
    schedules: ClassVar = (*MaskedOffPolicyAlgorithm.schedules, "reanalyse_ratio")
    buffer_class = HistoryBuffer
    discount_per = "decision"  # one step of the model
    max_staleness = math.inf  # old moves are what a replay buffer is for
    policy: PlanningPolicy
    action_space: spaces.Discrete
    replay_buffer: Any  # a `HistoryBuffer`, or while workers run a `RemoteBuffer`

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
            policy, policy_kwargs["network_class"] = PlanningPolicy, ResidualTower if network is ResNet else network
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
        self.unroll_steps, self.search, self.reanalyse_ratio = unroll_steps, search, reanalyse_ratio
        self.priority_alpha, self.priority_beta, self.vf_coef = priority_alpha, priority_beta, vf_coef
        self.max_grad_norm, self.alternating, self.rollout_workers = max_grad_norm, alternating, rollout_workers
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
        self._journal: Journal = []
        self._follow_schedules()

    def _check_memory(self) -> None:
        """An update draws all its positions at once, each with a policy for every unrolled move."""
        n_positions = self.batch_size * max(self.gradient_steps, 1)
        n_bytes = 4 * n_positions * (self.unroll_steps + self.n_steps + 2) * (int(self.action_space.n) + 8)
        check_memory("One update's targets", n_bytes, "batch_size, gradient_steps or unroll_steps")

    def _adopt(self, env: VecEnv) -> None:
        super()._adopt(env)
        if self.alternating is None:
            self.alternating = self._arena is not None and self._arena.alternates()
        if self._arena is not None:
            self._arena.report_moves(self.alternating)
        elif self.alternating:
            raise InputError("alternating needs a Game, and this env is not one.")
        self._follow_schedules()

    def _follow_schedules(self) -> None:
        planner = self.policy.planner
        planner.search = Search.parse(self.search)
        planner.discount = self._scheduled(self.gamma) * (-1 if self.alternating else 1)

    # Playing. Moves go to a journal, which the buffer reads after each rollout, wherever either is.

    def _forget_episodes(self) -> None:
        self._journal.append(("abandon", np.arange(self.n_envs)))

    def _searched(self, observation: Observation, explores: bool) -> tuple[Observation, np.ndarray]:
        """A copy with each row's targets, and its action. A row with no decision has a policy of zeros and no value."""
        packed = {name: values.copy() for name, values in self._packed(observation).items()}
        n_rows, rows = len(packed["mask"]), np.flatnonzero(has_decision(packed["mask"]))
        policies, values = np.zeros(packed["mask"].shape, np.float16), np.full(n_rows, np.nan, np.float32)
        actions = np.zeros(n_rows, np.int64)
        if len(rows):
            batch = Packed.from_observation({name: entry[rows] for name, entry in packed.items()})
            actions[rows], policies[rows], values[rows] = self.policy.planner.plan(batch, explores)
        return {**packed, POLICY: policies, VALUE: values}, actions

    def _decide(self, env: VecEnv, observation: Observation) -> tuple[np.ndarray, int]:
        self._moves = entries, actions = self._searched(observation, explores=True)
        return actions, int(np.count_nonzero(~np.isnan(entries[VALUE])))

    def _record_tick(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict]) -> None:
        (entries, actions), self._histories = self._moves, np.arange(len(rewards))
        credited, rewards = self._histories, np.array(rewards, np.float32)
        rows = np.flatnonzero(has_moved := ~np.isnan(entries[VALUE]))
        if self.alternating and self._arena is not None:
            self._histories, actions = self._arena.last_moves()
            # Where the env played the move, all that is known of it is its action, and what it cost the other side.
            replies = np.flatnonzero(~np.isin(self._histories, self._histories[has_moved]))
            entries[POLICY][replies, actions[replies]], rewards[replies] = 1, -rewards[replies]
            credited = rows = np.union1d(rows, replies)
        if len(rows):
            moves = {name: values[rows] for name, values in entries.items()}
            self._journal.append(("add_decisions", self._histories[rows], moves, actions[rows]))
        self._journal.append(("credit", self._histories[credited], rewards[credited]))

    def _record_ends(self, seats: np.ndarray, cut_short: np.ndarray, last: Observation) -> None:
        if len(cut_short):
            self._journal.append(("cut_short", self._histories[cut_short], self._searched(last, explores=False)[0]))
        self._journal.append(("close_decisions", np.unique(self._histories[seats])))

    def _play_rollout(self, env: VecEnv, callback: BaseCallback, train_freq: TrainFreq, log_interval: Any) -> bool:
        if not self.rollout_workers:
            goes_on = super()._play_rollout(env, callback, train_freq, log_interval)
            self.take_shares([(0, self._journal)])
            self._journal = []
            return goes_on
        if self._workers is None:
            self._workers = RolloutWorkers(self)
            self.replay_buffer.drop_open_decisions(self.n_envs)
            empty = HistoryBuffer(self.buffer_size, self.observation_space, self.action_space, n_envs=self.n_envs)
            self.replay_buffer = RemoteBuffer(self.replay_buffer, empty)
        episodes, goes_on = self._episode_num, self._workers.collect(callback, train_freq.frequency)
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        self._log_if_due(episodes, log_interval)
        return goes_on

    def play_share(self, callback: BaseCallback, use_masking: bool) -> Journal:
        self._update_env(self.env, self.num_timesteps)  # type: ignore[arg-type]
        self._rollout_progress = self._current_progress_remaining
        self._follow_schedules()
        super()._play_rollout(self.env, callback, self.train_freq, None)  # type: ignore[arg-type]
        journal, self._journal = self._journal, []
        return journal

    def take_shares(self, shares: list[tuple[int, Journal]]) -> None:
        for first_row, journal in shares:
            self.replay_buffer.record(journal, first_row)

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
        planner, logged, errors = self.policy.planner, defaultdict(list), []
        unrolling = (self.unroll_steps, self.n_steps, planner.discount)
        if (drawn := self.replay_buffer.draw(gradient_steps * batch_size, self.priority_beta, *unrolling)) is None:
            return
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        for rows in np.arange(gradient_steps * batch_size).reshape(gradient_steps, -1):
            targets = (th.from_numpy(values[rows]).to(self.device) for values in drawn[2:])
            losses, error = unrolled_losses(planner, drawn.observations.select(rows).to(self.device), *targets)
            losses["loss"] = losses["policy_loss"] + self.vf_coef * losses["value_loss"] + losses["reward_loss"]
            self._step_optimizer(self.policy.optimizer, losses)
            errors.append(error.cpu().numpy())
            for name, loss in losses.items():
                logged[name].append(loss.item())
        self.replay_buffer.set_priorities(drawn.stamps, (np.concatenate(errors) + _LOWEST_ERROR) ** self.priority_alpha)
        self._n_updates += gradient_steps
        for name, figures in logged.items():
            self.logger.record(f"train/{name}", np.mean(figures))
        self.logger.record("train/value_error", np.mean(errors))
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
            self._dismiss_workers()

    # Checkpoints

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_journal", "_moves", "_histories"]

    def _local_buffer(self) -> HistoryBuffer:
        return self.replay_buffer.fetch() if isinstance(self.replay_buffer, RemoteBuffer) else self.replay_buffer

    def save_replay_buffer(self, path: Any) -> None:
        save_to_pkl(path, self._local_buffer(), self.verbose)

    def resume_state(self) -> dict[str, Any]:
        return {"replay_buffer": self._local_buffer()}
