"""Masked PPO with a Dual Network Architecture (arXiv:2206.10027)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import torch as th
from stable_baselines3.common.type_aliases import GymEnv, Schedule, TrainFreq

from sb3_ext.algorithms.learner import Phase
from sb3_ext.algorithms.settings import MOST_EPOCHS, count, number, schedule
from sb3_ext.algorithms.two_networks import TwoNetworkLearner, TwoNetworkPPO, TwoNetworkSettings
from sb3_ext.core.packing import TARGET
from sb3_ext.experience.minibatches import in_order
from sb3_ext.experience.policy_collector import PolicyOrders
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer
from sb3_ext.policies.policies import MaskedPolicy


@dataclass(frozen=True, kw_only=True)
class DNASettings(TwoNetworkSettings):
    n_distill_epochs: int
    distill_batch_size: int
    distill_coef: float


class DNALearner(TwoNetworkLearner[DNASettings]):
    settings_class = DNASettings

    def phases(self, buffer: CompactRolloutBuffer) -> Iterator[Phase]:
        yield from super().phases(buffer)
        settings = self.settings
        if not settings.n_distill_epochs or not len(buffer.returns):
            return
        # Both the targets and the reference come from the networks as the two phases have left them.
        batch = self._with_reference(buffer.observations_only())
        with th.no_grad():
            targets = th.cat([self.critic(chunk).seats.cpu() for chunk in in_order(batch)])
        losses = partial(self.auxiliary_losses, value_coef=1.0, kl_coef=settings.distill_coef)
        minibatches = partial(self._shuffled, batch.with_rows({TARGET: targets}), settings.distill_batch_size)
        yield Phase(losses, self.auxiliary_optimizer, minibatches, settings.n_distill_epochs)


class MPPODNA(TwoNetworkPPO):
    """After each rollout: train the policy, train the values, then distil the values into the policy's network.

    It takes `MPPO`'s arguments; `batch_size`, `n_epochs` and `gae_lambda` are the policy's.

    :param value_gae_lambda: for the returns that the value network fits; it may be a schedule
    :param distill_coef: the weight of the KL term that holds the policy still during distillation
    """

    algo_name = "mppo_dna"
    learner_class = DNALearner
    checks: ClassVar = {
        **TwoNetworkPPO.checks,
        "value_gae_lambda": schedule(1),
        "n_distill_epochs": count(0, MOST_EPOCHS),
        "distill_batch_size": count(),
        "distill_coef": number(),
    }
    schedules: ClassVar = (*TwoNetworkPPO.schedules, "value_gae_lambda")
    search_space: ClassVar = {
        **TwoNetworkPPO.search_space,
        "value_gae_lambda": TwoNetworkPPO.search_space["gae_lambda"],
        "n_distill_epochs": {"int": [1, 3]},
        "distill_coef": {"log": [0.25, 4]},
    }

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
        self.value_gae_lambda = value_gae_lambda
        self.n_value_epochs = n_value_epochs
        self.value_batch_size = value_batch_size
        self.n_distill_epochs = n_distill_epochs
        self.distill_batch_size = distill_batch_size
        self.distill_coef = distill_coef
        super().__init__(policy, env, learning_rate, n_steps, batch_size, n_epochs, gamma, gae_lambda, *args, **kwargs)

    def _orders(self, length: TrainFreq, use_masking: bool) -> PolicyOrders:
        return replace(super()._orders(length, use_masking), value_gae_lambda=self._scheduled(self.value_gae_lambda))
