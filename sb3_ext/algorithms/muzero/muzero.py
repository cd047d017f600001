"""MuZero as an SB3 algorithm."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.muzero.learner import MuZeroLearner
from sb3_ext.algorithms.remote_buffer import RemoteBuffer, reanalysed
from sb3_ext.algorithms.searching import SearchAlgorithm
from sb3_ext.algorithms.settings import MOST_STEPS_AHEAD, count, schedule
from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.spaces import entries_of
from sb3_ext.experience.search_collector import PlannerCollector
from sb3_ext.networks.latent import ResidualTower
from sb3_ext.networks.resnet import ResNet
from sb3_ext.policies.planning import PlanningPolicy
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.search.search import Search
from sb3_ext.util.errors import as_mapping

_MOST_REANALYSING = 1000


def _is_channels_first(board: spaces.Box, env: VecEnv) -> bool:
    """SB3 hands over any image that way. A `Game`'s boards stay as they are."""
    return is_image_space(board) and arena_of(env) is None


class MuZero(SearchAlgorithm):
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
    collector_class = PlannerCollector
    checks: ClassVar = {
        **SearchAlgorithm.checks,
        "unroll_steps": count(1, MOST_STEPS_AHEAD),
        "reanalyse_ratio": schedule(_MOST_REANALYSING),
    }
    schedules: ClassVar = (*SearchAlgorithm.schedules, "reanalyse_ratio")
    search_space: ClassVar = {
        **SearchAlgorithm.search_space,
        "unroll_steps": {"int": [1, 5]},
        "reanalyse_ratio": [0, 0.5, 1, 2],
    }
    policy: PlanningPolicy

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
            network = self._policy_class(policy).network_for(policy_kwargs)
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

    def _build(self) -> None:
        super()._build()
        self._inform_planner()

    def _adopt(self, env: VecEnv) -> None:
        super()._adopt(env)
        self._inform_planner()

    def _inform_planner(self) -> None:
        self.policy.planner.follow(Search.parse(self.search), self.gamma_now(), bool(self.alternating))

    def _reanalyse(self) -> None:
        if not (n_positions := round(self._scheduled(self.reanalyse_ratio) * self.train_freq.frequency * self.n_envs)):
            return
        if isinstance(self.replay_buffer, RemoteBuffer):
            self.replay_buffer.reanalyse_meanwhile(self.policy.planner, n_positions)
        elif (chosen := self.replay_buffer.to_reanalyse(n_positions)) is not None:
            self.replay_buffer.refresh(chosen[0], reanalysed(self.policy.planner, chosen[1]))

    def train(self, gradient_steps: int, batch_size: int) -> None:
        self._reanalyse()
        super().train(gradient_steps, batch_size)
