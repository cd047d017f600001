"""AlphaZero (arXiv:1712.01815): MuZero's search, buffer and updates, with the game itself as the model."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import GymEnv

from sb3_ext.algorithms.learner import Losses
from sb3_ext.algorithms.search_learner import SearchLearner
from sb3_ext.algorithms.searching import SearchAlgorithm, check_search
from sb3_ext.core.packing import Packed
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.experience.histories import Unrolled
from sb3_ext.experience.search_collector import LookaheadCollector
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.util.errors import InputError, check_flag

_FLOOR = -1e9


def _turned(symmetry: Symmetry, batch: Packed, policies: np.ndarray) -> tuple[Packed, np.ndarray]:
    entries = {name: values.numpy() for name, values in {**batch.per_row, "mask": batch.per_cell["mask"]}.items()}
    return Packed.from_observation(symmetry.observation(entries)), symmetry.per_option(policies)


class AlphaZeroLearner(SearchLearner):
    policy: MaskedPolicy
    #: Each minibatch is learned under one of these, or as it is.
    symmetries: Sequence[Symmetry] = ()

    def _losses_and_errors(self, drawn: Unrolled, rows: np.ndarray) -> tuple[Losses, np.ndarray]:
        batch = drawn.observations.select(rows)
        targets = drawn.policies[rows, 0]
        if (turn := np.random.randint(len(self.symmetries) + 1)) < len(self.symmetries):
            batch, targets = _turned(self.symmetries[turn], batch, targets)
        columns = (targets, drawn.values[rows, 0], drawn.weights[rows])
        policies, returns, weights = (th.from_numpy(column).to(self.policy.device) for column in columns)
        distribution, values, _ = self.policy.heads(batch)
        log_policies = distribution.logits.float().where(distribution.mask, _FLOOR).log_softmax(dim=1)  # [B, A]
        errors = values.seats - returns
        losses = {
            "policy_loss": -((policies * log_policies).sum(dim=1) * weights).mean(),
            "value_loss": (errors.square() * weights).mean(),
        }
        losses["loss"] = losses["policy_loss"] + self.settings.vf_coef * losses["value_loss"]
        return losses, errors.detach().abs().cpu().numpy()


class AlphaZero(SearchAlgorithm):
    """Searches in the game's forward model for each move, and teaches an actor-critic what the search found.

    Its arguments are `MuZero`'s, less those of the learned model.

    :param play_search: the settings of `search` that are different whenever it plays without learning
    :param symmetries: whether it also learns each position's mirror images, where the game declares them
    """

    algo_name = "alphazero"
    learner_class = AlphaZeroLearner
    collector_class = LookaheadCollector
    checks: ClassVar = {**SearchAlgorithm.checks, "play_search": check_search, "symmetries": check_flag}
    policy: MaskedPolicy

    def __init__(
        self,
        policy: str | type[MaskedPolicy],
        env: GymEnv | str,
        learning_rate: Any = 1e-3,
        buffer_size: int = 100_000,
        learning_starts: int = 1000,
        batch_size: int = 256,
        gamma: Any = 1.0,
        train_freq: int = 4,
        gradient_steps: int = 4,
        n_steps: int = 5,
        search: Mapping[str, Any] | None = None,
        play_search: Mapping[str, Any] | None = None,
        symmetries: bool = True,
        priority_alpha: float = 0.0,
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
        super().__init__(
            self._policy_class(policy),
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
        self.search = search
        self.play_search = play_search
        self.symmetries = symmetries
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
        if self.policy.critic is not None:
            raise InputError("AlphaZero trains one network for both policy and value, so it takes no separate_critic.")

    def train(self, gradient_steps: int, batch_size: int) -> None:
        # The buffer must hold observations as the game gave them, or their values could not be moved about.
        keeps_whole = self.policy.actor.network.keeps_whole_observations and self.preprocessing.changes_nothing
        self._learner.symmetries = self._collector.arena.game.symmetries if self.symmetries and keeps_whole else ()
        super().train(gradient_steps, batch_size)
