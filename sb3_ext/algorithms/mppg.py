"""Masked Phasic Policy Gradient (arXiv:2009.04416)."""

from functools import partial
from typing import Any, ClassVar

import torch as th
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from torch.nn.functional import mse_loss

from sb3_ext.algorithms.base import Losses
from sb3_ext.algorithms.settings import MOST_EPOCHS, count, number, optional
from sb3_ext.algorithms.two_networks import TwoNetworkPPO
from sb3_ext.capacity import check_memory
from sb3_ext.packing import TARGET, Packed
from sb3_ext.policies.policies import MaskedPolicy


class MPPG(TwoNetworkPPO):
    """After every `n_policy_iterations` rollouts, both networks go over all of them again and fit their returns.

    It takes `MPPO`'s arguments; `n_epochs` is the policy's.

    :param clone_coef: the weight of the KL term that holds the policy still meanwhile
    :param value_batch_size: by default `batch_size`, as is `aux_batch_size`
    """

    algo_name = "mppg"
    checks: ClassVar = {
        **TwoNetworkPPO.checks,
        "n_policy_iterations": count(),
        "n_aux_epochs": count(1, MOST_EPOCHS),
        "aux_batch_size": optional(count()),
        "clone_coef": number(),
    }

    def __init__(
        self,
        policy: str | type[MaskedPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 5e-4,
        n_steps: int = 256,
        batch_size: int | None = 64,
        n_epochs: int = 1,
        *args: Any,
        n_value_epochs: int = 1,
        value_batch_size: int | None = None,
        n_policy_iterations: int = 32,
        n_aux_epochs: int = 6,
        aux_batch_size: int | None = None,
        clone_coef: float = 1.0,
        **kwargs: Any,
    ) -> None:
        self.n_value_epochs, self.value_batch_size = n_value_epochs, value_batch_size
        self.n_policy_iterations, self.n_aux_epochs = n_policy_iterations, n_aux_epochs
        self.aux_batch_size, self.clone_coef = aux_batch_size, clone_coef
        super().__init__(policy, env, learning_rate, n_steps, batch_size, n_epochs, *args, **kwargs)

    def _build(self) -> None:
        self.aux_buffer: list[Packed] = []
        self._is_checked = False
        super()._build()

    def _critic_aux_losses(self, batch: Packed) -> Losses:
        error = mse_loss(self.critic(batch).seats, batch.per_row[TARGET])
        return {"loss": self.vf_coef * error, "auxiliary_critic_loss": error}

    def _train_phases(self) -> None:
        super()._train_phases()
        if not len(returns := self.rollout_buffer.returns) or self._rollout_is_cloned:
            return
        self.aux_buffer.append(self.rollout_buffer.observations_only().with_rows({TARGET: th.tensor(returns)}))
        if not self._is_checked:
            n_bytes, self._is_checked = self.n_policy_iterations * self.aux_buffer[-1].nbytes, True
            check_memory("The auxiliary buffer", n_bytes, "n_policy_iterations")
        self.logger.record("train/aux_buffer_mb", sum(part.nbytes for part in self.aux_buffer) / 2**20)
        if len(self.aux_buffer) >= self.n_policy_iterations:
            # The reference is the policy as it is now, not the older ones that made these rollouts.
            minibatches = partial(
                self._shuffled, self._with_reference(Packed.drain(self.aux_buffer)), self.aux_batch_size
            )
            joint_losses = partial(self.auxiliary_losses, value_coef=self.vf_coef, kl_coef=self.clone_coef)
            self._optimize(self.auxiliary_optimizer, joint_losses, minibatches, self.n_aux_epochs)
            self._optimize(self.value_optimizer, self._critic_aux_losses, minibatches, self.n_aux_epochs)

    def resume_state(self) -> dict[str, Any]:
        return {"aux_buffer": self.aux_buffer}

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "aux_buffer"]
