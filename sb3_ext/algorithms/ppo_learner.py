"""PPO's losses (arXiv:1707.06347), and those of cloning a bot and of warming the critic up before it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import torch as th

from sb3_ext.algorithms.closed_form import ClosedFormPPO
from sb3_ext.algorithms.critic_warmup import actions_held
from sb3_ext.algorithms.learner import Learner, Losses, Phase, Settings
from sb3_ext.algorithms.maths import value_loss
from sb3_ext.algorithms.surrogate import surrogate
from sb3_ext.algorithms.teacher import kl_from
from sb3_ext.core.distributions import MaskedDistribution
from sb3_ext.core.packing import Packed
from sb3_ext.experience.advantages import standardized
from sb3_ext.experience.recordings.lessons import IS_LABEL, Lesson
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer, Samples
from sb3_ext.policies.actor_critic import ActorCritic, Values
from sb3_ext.policies.distribution_kernels import log_probs_and_entropy
from sb3_ext.policies.policies import MaskedPolicy

_MOST_WEIGHT = 2.0  # of a decision that an older policy made


@dataclass(frozen=True, kw_only=True)
class PPOSettings(Settings):
    batch_size: int | None
    n_epochs: int
    clip_range: float
    clip_range_vf: float | None
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    per_cell_ratio: bool
    #: Of a cell's advantage that is its unit's own, if units get credit.
    unit_share: float | None = None
    #: The rollout holds a bot's choices.
    clones: bool = False
    cloning_batch_size: int | None = None
    #: Shows a minibatch of the bot's choices under one of the game's symmetries.
    cloning_turner: Callable[[Samples], Samples] | None = None
    #: Only the critic learns.
    warms_critic: bool = False
    #: The weight of the KL term to the teacher.
    kl_coef: float = 0.0


PPOSettingsT = TypeVar("PPOSettingsT", bound=PPOSettings)


def _summed(actor: Losses, critic: Losses) -> Losses:
    return {**actor, **critic, "loss": actor["loss"] + critic["loss"]}


class PPOLearner(Learner[PPOSettingsT]):
    settings_class: type = PPOSettings
    policy: MaskedPolicy
    teacher: ActorCritic | None

    def __init__(self, policy: MaskedPolicy) -> None:
        super().__init__(policy)
        self.teacher = None

    def phases(self, buffer: CompactRolloutBuffer) -> Iterator[Phase]:
        settings = self.settings
        if settings.clones:
            minibatches = partial(self._advised_minibatches, buffer)
            yield Phase(self.cloning_losses, self.policy.optimizer, minibatches, settings.n_epochs)
        else:
            minibatches = partial(buffer.get, settings.batch_size)
            yield Phase(self.ppo_losses, self.policy.optimizer, minibatches, settings.n_epochs, self._closed_form())

    def _advised_minibatches(self, buffer: CompactRolloutBuffer) -> Iterator[Samples]:
        settings = self.settings
        minibatches = buffer.get(settings.cloning_batch_size or settings.batch_size)
        return minibatches if settings.cloning_turner is None else map(settings.cloning_turner, minibatches)

    def lesson_phases(self, lesson: Lesson) -> Iterator[Phase]:
        """In place of `phases`, for decisions from recordings."""
        yield Phase(self.cloning_losses, self.policy.optimizer, lesson.minibatches)

    def critic_phase(self, buffer: CompactRolloutBuffer) -> Phase:
        """One that trains for the values alone."""
        minibatches = partial(buffer.get, self.settings.batch_size)
        return Phase(self._warmup_losses, self.policy.optimizer, minibatches, self.settings.n_epochs)

    def _run_phases(self, buffer: CompactRolloutBuffer | Lesson) -> list[int]:
        """A warm-up runs none of `phases`, since any of a subclass's might move the policy."""
        if isinstance(buffer, Lesson):
            return [self._run(phase) for phase in self.lesson_phases(buffer)]
        if not self.settings.warms_critic:
            return super()._run_phases(buffer)
        if not len(buffer.returns):
            return []
        with actions_held(self.policy.actor_critic, buffer.observations_only().select(np.arange(1))):
            return [self._run(self.critic_phase(buffer))]

    def _warmup_losses(self, samples: Samples) -> Losses:
        values = self.policy.actor_critic.eval()(samples.observations).values  # or batch norm's statistics would move
        return self.value_losses(values, samples, clip_range=None)

    def _closed_form(self) -> ClosedFormPPO | None:
        """A subclass may have losses of its own."""
        is_plain = type(self) is PPOLearner and self.peers.count == 1 and self.settings.unit_share is None
        if not is_plain or not ClosedFormPPO.fits(self):
            return None
        return ClosedFormPPO(self.policy.actor_critic, self.settings, self._teacher_in_force)

    @property
    def _teacher_in_force(self) -> ActorCritic | None:
        return self.teacher if self.settings.kl_coef else None

    def cloning_losses(self, samples: Samples) -> Losses:
        distribution, values, _ = self.policy.actor_critic(samples.observations)
        actor = self.imitation_losses(distribution, samples)
        return _summed(actor, self.value_losses(values, samples, clip_range=None))

    def ppo_losses(self, samples: Samples) -> Losses:
        distribution, values, _ = self.policy.actor_critic(samples.observations)
        actor = self.policy_losses(distribution, samples)
        return _summed(actor, self.value_losses(values, samples, self.settings.clip_range_vf))

    def imitation_losses(self, distribution: MaskedDistribution, samples: Samples) -> Losses:
        log_probs, _ = log_probs_and_entropy(distribution, samples.actions)
        if (is_label := samples.observations.per_cell.get(IS_LABEL)) is not None:
            log_probs = log_probs.where(is_label, 0)
        loss = -log_probs.sum() / distribution.n_rows
        return {"loss": loss, "cloning_loss": loss}

    def policy_losses(self, distribution: MaskedDistribution, samples: Samples) -> Losses:
        """Terms of cells are summed within a decision, so both kinds of ratio start with the same gradient."""
        settings = self.settings
        log_probs, entropy = log_probs_and_entropy(distribution, samples.actions)
        log_ratios, advantages = self._ratios_and_advantages(distribution, log_probs, samples)
        clipped = surrogate(log_ratios, advantages, settings.clip_range, distribution.n_rows)
        losses = {
            "loss": clipped.loss.sub(entropy, alpha=settings.ent_coef) if settings.ent_coef else clipped.loss,
            "policy_gradient_loss": clipped.loss,
            "entropy_loss": -entropy.detach(),
            "approx_kl": clipped.approx_kl,
            "clip_fraction": clipped.clip_fraction,
        }
        if (teacher := self._teacher_in_force) is not None:
            losses["teacher_kl"] = kl_from(teacher, samples.observations, distribution)
            losses["loss"] = losses["loss"] + settings.kl_coef * losses["teacher_kl"]
        return losses

    def _ratios_and_advantages(
        self, distribution: MaskedDistribution, log_probs: th.Tensor, samples: Samples
    ) -> tuple[th.Tensor, th.Tensor]:
        """Log-ratios and advantages: both [N] where each cell has its own ratio, and else both [B]."""
        cells = samples.observations.per_cell
        advantages = self._normalized(samples.advantages)
        log_ratios = log_probs - cells["log_prob"]
        lags = cells.get("lag")
        if self.settings.unit_share is not None:
            own = self._normalized(cells["unit_advantage"])
            advantages = advantages.index_select(0, distribution.rows).lerp(own, self.settings.unit_share)
        elif self.settings.per_cell_ratio:
            advantages = advantages.index_select(0, distribution.rows)
        else:
            log_ratios = distribution.sum_by_row(log_ratios)
            lags = None if lags is None else distribution.sum_by_row(lags)
        if lags is None:
            return log_ratios, advantages
        # Clip around the learner's policy, and weigh for the older one that played (arXiv:2110.00641).
        return log_ratios - lags, advantages * lags.exp().clamp(max=_MOST_WEIGHT)

    def _normalized(self, advantages: th.Tensor) -> th.Tensor:
        if not self.settings.normalize_advantage or self.peers.count > 1:
            return advantages  # with peers, they come standardised over the minibatches of all
        return standardized(advantages)

    def value_losses(self, values: Values, samples: Samples, clip_range: float | None) -> Losses:
        total = value_loss(values.seats, samples.old_values, samples.returns, clip_range)
        losses = {"value_loss": total}
        if self.settings.unit_share is not None and values.units is not None:
            cells = samples.observations.per_cell
            mean = value_loss(values.units, cells["unit_value"], cells["unit_return"], clip_range)
            losses["unit_value_loss"] = mean * (len(values.units) / len(values.seats))
            total = total + losses["unit_value_loss"]
        return {"loss": self.settings.vf_coef * total, **losses}

    @th.no_grad()
    def log_probs_now(self, batch: Packed) -> th.Tensor:
        """[N] of the recorded actions."""
        return self.policy.actor_critic(batch).distribution.log_prob(batch.per_cell["action"], per_cell=True)
