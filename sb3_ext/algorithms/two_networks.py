"""What PPG and DNA share: a policy network and a value network, and a phase that teaches the first about values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeVar

import torch as th
from torch.nn.functional import mse_loss

from sb3_ext.algorithms.learner import Losses, Phase
from sb3_ext.algorithms.mppo import MPPO, POLICY_SEARCH_SPACE
from sb3_ext.algorithms.ppo_learner import PPOLearner, PPOSettings
from sb3_ext.algorithms.settings import MOST_EPOCHS, count, optional
from sb3_ext.core.distributions import MaskedDistribution
from sb3_ext.core.packing import TARGET, Packed
from sb3_ext.experience.minibatches import in_order, shuffled_batches
from sb3_ext.experience.recordings.lessons import Lesson
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer, Samples
from sb3_ext.policies.actor_critic import Critic
from sb3_ext.policies.policies import MaskedPolicy


@dataclass(frozen=True, kw_only=True)
class TwoNetworkSettings(PPOSettings):
    n_steps: int
    n_envs: int
    n_value_epochs: int
    value_batch_size: int | None


TwoNetworkSettingsT = TypeVar("TwoNetworkSettingsT", bound=TwoNetworkSettings)


class TwoNetworkLearner(PPOLearner[TwoNetworkSettingsT]):
    """The policy, the critic and the auxiliary phase each have their own optimiser."""

    def __init__(
        self, policy: MaskedPolicy, value_optimizer: th.optim.Optimizer, auxiliary_optimizer: th.optim.Optimizer
    ) -> None:
        super().__init__(policy)
        assert policy.critic is not None
        self.critic: Critic = policy.critic
        self.value_optimizer = value_optimizer
        self.auxiliary_optimizer = auxiliary_optimizer

    def optimizers(self) -> list[th.optim.Optimizer]:
        return [self.policy.optimizer, self.value_optimizer, self.auxiliary_optimizer]

    def phases(self, buffer: CompactRolloutBuffer) -> Iterator[Phase]:
        settings = self.settings
        if settings.normalize_advantage:
            buffer.standardize_advantages()
        yield from super().phases(buffer)
        yield self.critic_phase(buffer)

    def lesson_phases(self, lesson: Lesson) -> Iterator[Phase]:
        yield from super().lesson_phases(lesson)
        if self.settings.vf_coef:
            yield Phase(self.critic_losses, self.value_optimizer, lesson.minibatches)

    def critic_phase(self, buffer: CompactRolloutBuffer) -> Phase:
        settings = self.settings
        minibatches = partial(buffer.get, settings.value_batch_size or settings.batch_size)
        return Phase(self.critic_losses, self.value_optimizer, minibatches, settings.n_value_epochs)

    def _normalized(self, advantages: th.Tensor) -> th.Tensor:
        return advantages  # `phases` has done it, over the whole rollout

    def cloning_losses(self, samples: Samples) -> Losses:
        return self.imitation_losses(self.policy.actor_critic(samples.observations).distribution, samples)

    def ppo_losses(self, samples: Samples) -> Losses:
        return self.policy_losses(self.policy.actor_critic(samples.observations).distribution, samples)

    def critic_losses(self, samples: Samples) -> Losses:
        is_before_ppo = self.settings.clones or self.settings.warms_critic
        clip_range = None if is_before_ppo else self.settings.clip_range_vf
        return self.value_losses(self.critic(samples.observations), samples, clip_range)

    def _shuffled(self, batch: Packed, batch_size: int | None) -> Iterator[Packed]:
        size = batch_size or self.settings.batch_size or self.settings.n_steps * self.settings.n_envs
        return (batch.select(rows).to(self.policy.device) for rows in shuffled_batches(batch.n_rows, size))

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
        error = mse_loss(values.seats, batch.per_row[TARGET])
        kl = reference.kl(distribution).mean()
        return {"loss": value_coef * error + kl_coef * kl, "auxiliary_value_loss": error, "auxiliary_kl": kl}


class TwoNetworkPPO(MPPO):
    policy_parts: ClassVar[Mapping[str, Any]] = {"separate_critic": True}
    checks: ClassVar = {**MPPO.checks, "n_value_epochs": count(1, MOST_EPOCHS), "value_batch_size": optional(count())}
    search_space: ClassVar = {**POLICY_SEARCH_SPACE, "n_value_epochs": {"int": [1, 3]}}
    n_value_epochs: int
    value_batch_size: int | None

    def _build(self) -> None:
        super()._build()
        self.value_optimizer = self.policy.new_optimizer(self.critic, self.lr_schedule(1))
        self.auxiliary_optimizer = self.policy.new_optimizer(self.policy.actor_critic, self.lr_schedule(1))

    def _new_learner(self) -> Any:
        return self.learner_class(self.policy, self.value_optimizer, self.auxiliary_optimizer)

    @property
    def critic(self) -> Critic:
        assert self.policy.critic is not None
        return self.policy.critic

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", "value_optimizer", "auxiliary_optimizer"], []
