"""Masked PPO with a Dual Network Architecture (arXiv:2206.10027)."""

from functools import partial
from typing import Any, ClassVar

import torch as th
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from sb3_ext.algorithms.settings import MOST_EPOCHS, count, number, schedule
from sb3_ext.algorithms.two_networks import TwoNetworkPPO
from sb3_ext.experience.minibatches import in_order
from sb3_ext.packing import TARGET
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.schedules import value_at


class MPPODNA(TwoNetworkPPO):
    """After each rollout: train the policy, train the values, then distil the values into the policy's network.

    It takes `MPPO`'s arguments; `batch_size`, `n_epochs` and `gae_lambda` are the policy's.

    :param value_gae_lambda: for the returns that the value network fits; it may be a schedule
    :param distill_coef: the weight of the KL term that holds the policy still during distillation
    """

    algo_name = "mppo_dna"
    checks: ClassVar = {
        **TwoNetworkPPO.checks,
        "value_gae_lambda": schedule(1),
        "n_distill_epochs": count(0, MOST_EPOCHS),
        "distill_batch_size": count(),
        "distill_coef": number(),
    }
    schedules: ClassVar = (*TwoNetworkPPO.schedules, "value_gae_lambda")

    def __init__(
        self,
        policy: str | type[MaskedPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 3e-4,
        n_steps: int = 2048,
        batch_size: int | None = 256,
        n_epochs: int = 2,
        gamma: float = 0.99,
        gae_lambda: float = 0.8,
        *args: Any,
        value_gae_lambda: float | Schedule = 0.95,
        n_value_epochs: int = 1,
        value_batch_size: int | None = 64,
        n_distill_epochs: int = 2,
        distill_batch_size: int = 64,
        distill_coef: float = 1.0,
        **kwargs: Any,
    ) -> None:
        self.value_gae_lambda, self.n_value_epochs = value_gae_lambda, n_value_epochs
        self.value_batch_size, self.distill_batch_size = value_batch_size, distill_batch_size
        self.n_distill_epochs, self.distill_coef = n_distill_epochs, distill_coef
        super().__init__(policy, env, learning_rate, n_steps, batch_size, n_epochs, gamma, gae_lambda, *args, **kwargs)

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        self.rollout_buffer.value_gae_lambda = value_at(self.value_gae_lambda, self._current_progress_remaining)
        return super().collect_rollouts(*args, **kwargs)

    def _train_phases(self) -> None:
        super()._train_phases()
        if not self.n_distill_epochs or not len(self.rollout_buffer.returns):
            return
        # Both the targets and the reference come from the networks as the two phases have left them.
        batch = self._with_reference(self.rollout_buffer.observations_only())
        with th.no_grad():
            batch = batch.with_rows({TARGET: th.cat([self.critic(chunk).seats.cpu() for chunk in in_order(batch)])})
        losses = partial(self.auxiliary_losses, value_coef=1.0, kl_coef=self.distill_coef)
        minibatches = partial(self._shuffled, batch, self.distill_batch_size)
        self._optimize(self.auxiliary_optimizer, losses, minibatches, self.n_distill_epochs)
