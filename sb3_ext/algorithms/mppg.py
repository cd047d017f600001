"""Masked Phasic Policy Gradient (arXiv:2009.04416)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import torch as th
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from torch.nn.functional import mse_loss

from sb3_ext.algorithms.learner import Losses, Phase
from sb3_ext.algorithms.settings import MOST_EPOCHS, count, number, optional
from sb3_ext.algorithms.two_networks import TwoNetworkLearner, TwoNetworkPPO, TwoNetworkSettings
from sb3_ext.core.packing import TARGET, Packed
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.util.capacity import check_memory


@dataclass(frozen=True, kw_only=True)
class PPGSettings(TwoNetworkSettings):
    n_policy_iterations: int
    n_aux_epochs: int
    aux_batch_size: int | None
    clone_coef: float
    aux_buffer: list[Packed]  # the model's own list, which an update adds to and empties


class PPGLearner(TwoNetworkLearner[PPGSettings]):
    settings_class = PPGSettings

    def phases(self, buffer: CompactRolloutBuffer) -> Iterator[Phase]:
        yield from super().phases(buffer)
        settings = self.settings
        if settings.clones or not len(buffer.returns):
            return
        kept = settings.aux_buffer
        kept.append(buffer.observations_only().with_rows({TARGET: th.tensor(buffer.returns)}))
        if len(kept) == 1:
            check_memory("The auxiliary buffer", settings.n_policy_iterations * kept[0].nbytes, "n_policy_iterations")
        self.figures["aux_buffer_mb"] = self.peers.count * sum(part.nbytes for part in kept) / 2**20
        if len(kept) < settings.n_policy_iterations:
            return
        # The reference is the policy as it is now, not the older ones that made these rollouts.
        minibatches = partial(self._shuffled, self._with_reference(Packed.drain(kept)), settings.aux_batch_size)
        joint_losses = partial(self.auxiliary_losses, value_coef=settings.vf_coef, kl_coef=settings.clone_coef)
        yield Phase(joint_losses, self.auxiliary_optimizer, minibatches, settings.n_aux_epochs)
        yield Phase(self.auxiliary_critic_losses, self.value_optimizer, minibatches, settings.n_aux_epochs)

    def auxiliary_critic_losses(self, batch: Packed) -> Losses:
        error = mse_loss(self.critic(batch).seats, batch.per_row[TARGET])
        return {"loss": self.settings.vf_coef * error, "auxiliary_critic_loss": error}


class MPPG(TwoNetworkPPO):
    """After every `n_policy_iterations` rollouts, both networks go over all of them again and fit their returns.

    It takes `MPPO`'s arguments; `n_epochs` is the policy's.

    :param clone_coef: the weight of the KL term that holds the policy still meanwhile
    :param value_batch_size: by default `batch_size`, as is `aux_batch_size`
    """

    algo_name = "mppg"
    learner_class = PPGLearner
    kept_names = ("aux_buffer",)
    checks: ClassVar = {
        **TwoNetworkPPO.checks,
        "n_policy_iterations": count(),
        "n_aux_epochs": count(1, MOST_EPOCHS),
        "aux_batch_size": optional(count()),
        "clone_coef": number(),
    }
    search_space: ClassVar = {
        **TwoNetworkPPO.search_space,
        "n_policy_iterations": [4, 8, 16, 32],
        "n_aux_epochs": {"int": [1, 6]},
        "clone_coef": {"log": [0.25, 4]},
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
        self.n_value_epochs = n_value_epochs
        self.value_batch_size = value_batch_size
        self.n_policy_iterations = n_policy_iterations
        self.n_aux_epochs = n_aux_epochs
        self.aux_batch_size = aux_batch_size
        self.clone_coef = clone_coef
        super().__init__(policy, env, learning_rate, n_steps, batch_size, n_epochs, *args, **kwargs)

    def _build(self) -> None:
        self.aux_buffer: list[Packed] = []
        super()._build()
