"""What PPG and DNA share: a policy network and a value network, and a phase that teaches the first about values."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import torch as th
from torch.nn.functional import mse_loss

from sb3_ext.algorithms.base import Losses
from sb3_ext.algorithms.mppo import MPPO
from sb3_ext.algorithms.settings import MOST_EPOCHS, count, optional
from sb3_ext.distributions import MaskedDistribution
from sb3_ext.experience.minibatches import in_order, shuffled_batches
from sb3_ext.experience.rollout_buffer import Samples
from sb3_ext.packing import TARGET, Packed
from sb3_ext.policies.actor_critic import Critic


class TwoNetworkPPO(MPPO):
    """Each of the three phases has its own optimiser."""

    policy_parts: ClassVar[Mapping[str, Any]] = {"separate_critic": True}
    checks: ClassVar = {**MPPO.checks, "n_value_epochs": count(1, MOST_EPOCHS), "value_batch_size": optional(count())}
    n_value_epochs: int
    value_batch_size: int | None

    def _build(self) -> None:
        super()._build()
        self.value_optimizer = self.policy.new_optimizer(self.critic, self.lr_schedule(1))
        self.auxiliary_optimizer = self.policy.new_optimizer(self.policy.actor_critic, self.lr_schedule(1))

    @property
    def critic(self) -> Critic:
        assert self.policy.critic is not None
        return self.policy.critic

    def _normalized(self, advantages: th.Tensor) -> th.Tensor:
        return advantages  # `_train_phases` has done it, over the whole rollout

    def actor_losses(self, samples: Samples) -> Losses:
        return self.policy_losses(self.policy.actor_critic(samples.observations).distribution, samples)

    def critic_losses(self, samples: Samples) -> Losses:
        return self.value_losses(self.critic(samples.observations), samples)

    def _train_phases(self) -> None:
        buffer = self.rollout_buffer
        if self.normalize_advantage:
            buffer.standardize_advantages()
        self._optimize(self.policy.optimizer, self.actor_losses, self._policy_minibatches, self.n_epochs)
        size = self.value_batch_size or self.batch_size
        self._optimize(self.value_optimizer, self.critic_losses, lambda: buffer.get(size), self.n_value_epochs)

    def _shuffled(self, batch: Packed, batch_size: int | None) -> Iterator[Packed]:
        size = batch_size or self.batch_size or self.n_steps * self.n_envs
        return (batch.select(rows).to(self.device) for rows in shuffled_batches(batch.n_rows, size))

    @th.no_grad()
    def _with_reference(self, batch: Packed) -> Packed:
        """With the policy's logits as they are now, for `auxiliary_losses` to hold it to."""
        logits = [self.policy.actor_critic(chunk).distribution.logits.cpu() for chunk in in_order(batch)]
        return batch.with_cells(reference=th.cat(logits))

    def auxiliary_losses(self, batch: Packed, value_coef: float, kl_coef: float) -> Losses:
        """Fit the policy network's own value head to the TARGET, while its actions stay as they were."""
        distribution, values, _ = self.policy.actor_critic(batch)
        cells = batch.per_cell
        reference = MaskedDistribution(distribution.layout, cells["reference"], cells["mask"], batch.rows, batch.n_rows)
        error, kl = mse_loss(values.seats, batch.per_row[TARGET]), reference.kl(distribution).mean()
        return {"loss": value_coef * error + kl_coef * kl, "auxiliary_value_loss": error, "auxiliary_kl": kl}

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", "value_optimizer", "auxiliary_optimizer"], []
