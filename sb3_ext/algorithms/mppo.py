"""Masked PPO."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import explained_variance

from sb3_ext.algorithms.base import Losses
from sb3_ext.algorithms.maths import approximate_kl, clipped_surrogate, value_loss
from sb3_ext.algorithms.on_policy import MaskedOnPolicyAlgorithm
from sb3_ext.algorithms.unit_credit import UnitCredit
from sb3_ext.algorithms.warm_start import WarmStart
from sb3_ext.distributions import MaskedDistribution
from sb3_ext.errors import check_flag
from sb3_ext.experience.advantages import standardized
from sb3_ext.experience.rollout_buffer import Samples
from sb3_ext.policies.actor_critic import Values
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.schedules import value_at

_MOST_WEIGHT = 2.0  # of a decision that an older policy made


class MPPO(MaskedOnPolicyAlgorithm):
    """PPO that pays only for the cells and seats that act.

    It takes `MaskablePPO`'s arguments; `gamma`, `gae_lambda` and `ent_coef` may be schedules too.
    The mask comes from the observation's "mask", else from `action_masks()`, else all is legal.

    :param per_cell_ratio: clip each acting cell's ratio by itself. With many cells their product
        would clip almost always.
    :param discount_per: whether a seat that waits is discounted for each "tick", or once a "decision"
    :param warm_start: `dict(bot=..., steps=...)`: clone one of the game's bots first
    :param unit_credit: `dict(share=..., gamma=..., gae_lambda=...)`: mix each unit's own advantage
        into its cell's. It implies `per_cell_ratio`.
    :param rollout_workers: share the seats among so many Ray workers, which play on during updates
    :param max_staleness: drop a worker's rollout if its weights are more than so many updates old
    """

    algo_name = "mppo"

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
        **kwargs: Any,
    ) -> None:
        self.rollout_workers, self.max_staleness = rollout_workers, max_staleness
        self.per_cell_ratio, self.discount_per = check_flag("per_cell_ratio", per_cell_ratio), discount_per
        self.warm_start, self.unit_credit = WarmStart.parse(warm_start), UnitCredit.parse(unit_credit)
        # SB3 would refuse the name "MlpPolicy" for a dictionary, so it is given the class.
        super().__init__(self._policy_class(policy), env, *args, **kwargs)

    def _normalized(self, advantages: th.Tensor) -> th.Tensor:
        return standardized(advantages) if self.normalize_advantage else advantages

    def policy_losses(self, distribution: MaskedDistribution, samples: Samples) -> Losses:
        """Terms of cells are summed within a decision, so both kinds of ratio start with the same gradient."""
        if self._rollout_is_cloned:
            return dict.fromkeys(("loss", "cloning_loss"), -distribution.log_prob(samples.actions).mean())
        cells, advantages = samples.observations.per_cell, self._normalized(samples.advantages)
        log_ratios = distribution.log_prob(samples.actions, per_cell=True) - cells["log_prob"]
        lags = cells.get("lag")
        if self.unit_credit is not None:
            own = self._normalized(cells["unit_advantage"])
            advantages = advantages[distribution.rows].lerp(own, self._scheduled(self.unit_credit.share))
        elif self.per_cell_ratio:
            advantages = advantages[distribution.rows]
        else:
            log_ratios = distribution.sum_by_row(log_ratios)
            lags = None if lags is None else distribution.sum_by_row(lags)
        if lags is not None:
            # Clip around the learner's policy, and weigh for the older one that played (arXiv:2110.00641).
            log_ratios, advantages = log_ratios - lags, advantages * lags.exp().clamp(max=_MOST_WEIGHT)

        clip_range, ent_coef = self._scheduled(self.clip_range), self._scheduled(self.ent_coef)
        policy_loss = clipped_surrogate(log_ratios, advantages, clip_range).sum() / distribution.n_rows
        with th.set_grad_enabled(th.is_grad_enabled() and ent_coef > 0):
            entropy_loss = -distribution.entropy().mean()
        return {
            "loss": policy_loss + ent_coef * entropy_loss,
            "policy_gradient_loss": policy_loss,
            "entropy_loss": entropy_loss,
            "approx_kl": approximate_kl(log_ratios.detach()),
            "clip_fraction": (log_ratios.detach().expm1().abs() > clip_range).float().mean(),
        }

    def value_losses(self, values: Values, samples: Samples) -> Losses:
        clips = self.clip_range_vf is not None and not self._rollout_is_cloned
        clip_range = self._scheduled(self.clip_range_vf) if clips else None
        losses = {"value_loss": value_loss(values.seats, samples.old_values, samples.returns, clip_range)}
        if self.unit_credit is not None and values.units is not None:
            cells = samples.observations.per_cell
            mean = value_loss(values.units, cells["unit_value"], cells["unit_return"], clip_range)
            losses["unit_value_loss"] = mean * len(values.units) / len(values.seats)
        return {"loss": self.vf_coef * sum(losses.values()), **losses}  # type: ignore[dict-item]

    def ppo_losses(self, samples: Samples) -> Losses:
        distribution, values, _ = self.policy.actor_critic(samples.observations)
        actor, critic = self.policy_losses(distribution, samples), self.value_losses(values, samples)
        return actor | critic | {"loss": actor["loss"] + critic["loss"]}

    def _optimize(
        self,
        optimizer: th.optim.Optimizer,
        compute_losses: Callable[[Any], Losses],
        minibatches: Callable[[], Iterable[Any]],
        n_epochs: int,
    ) -> None:
        """One phase of training. It ends early if its losses have an "approx_kl" too far past `target_kl`."""
        self._update_learning_rate(optimizer)
        history: dict[str, list[float]] = defaultdict(list)
        for batch in (batch for _ in range(n_epochs) for batch in minibatches()):
            losses = compute_losses(batch)
            for name, loss in losses.items():
                history[name].append(loss.item())
            if self.target_kl is not None and losses.get("approx_kl", 0) > 1.5 * self.target_kl:
                break
            self._step_optimizer(optimizer, losses)
        for name, values in history.items():
            if name != "loss" or optimizer is self.policy.optimizer:
                self.logger.record(f"train/{name}", np.mean(values))

    def _learning_rate_now(self) -> float:
        if self._rollout_is_cloned and self.warm_start is not None:
            return value_at(self.warm_start.learning_rate, 1 - self._cloned_before_rollout / self.warm_start.steps)
        return super()._learning_rate_now()

    def _policy_minibatches(self) -> Iterable[Samples]:
        cloning_size = self.warm_start.batch_size if self._rollout_is_cloned and self.warm_start else None
        return self.rollout_buffer.get(cloning_size or self.batch_size)

    def _train_phases(self) -> None:
        self._optimize(self.policy.optimizer, self.ppo_losses, self._policy_minibatches, self.n_epochs)

    def train(self) -> None:
        self.policy.set_training_mode(True)
        self._train_phases()
        self._n_updates += self.n_epochs
        buffer = self.rollout_buffer
        for name in self.schedules:
            self.logger.record(f"train/{name}", self._scheduled(getattr(self, name)))
        self.logger.record("train/learning_rate", self._learning_rate_now())
        if self.clip_range_vf is not None:
            self.logger.record("train/clip_range_vf", self._scheduled(self.clip_range_vf))
        self.logger.record("train/explained_variance", explained_variance(buffer.values, buffer.returns))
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
            self._dismiss_workers()
