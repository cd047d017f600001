"""MuZero's loss over a model that is unrolled along the moves that were played."""

import numpy as np
import torch as th

from sb3_ext.algorithms.learner import Losses
from sb3_ext.algorithms.search_learner import SearchLearner
from sb3_ext.core.packing import Packed
from sb3_ext.experience.histories import Unrolled
from sb3_ext.policies.planning import Planner, PlanningPolicy, Support


def _scalar_loss(support: Support, logits: th.Tensor, targets: th.Tensor) -> th.Tensor:
    """Cross-entropies [...], zero where the target is NaN."""
    return -(support.encode(targets).nan_to_num_() * logits.log_softmax(dim=-1)).sum(dim=-1)


def unrolled_losses(
    planner: Planner,
    observations: Packed,
    weights: th.Tensor,
    actions: th.Tensor,
    rewards: th.Tensor,
    values: th.Tensor,
    policies: th.Tensor,
) -> tuple[dict[str, th.Tensor], th.Tensor]:
    """The policy, value and reward losses for the fields of an `Unrolled`, and each root's error in value [B].

    The K imagined steps together weigh as much as the root.
    """
    states = [planner.represent(observations)]
    reward_logits = []
    n_moves = actions.shape[1]
    for step_actions in actions.unbind(dim=1):
        following, logits = planner.model.advance(states[-1], step_actions)
        if following.requires_grad:  # so that the gradient does not grow with the number of steps
            following.register_hook(lambda gradient: gradient / 2)
        states.append(following)
        reward_logits.append(logits)
    logits, value_logits = (
        x.unflatten(0, values.shape) for x in planner.model.predict(th.stack(states, dim=1).flatten(0, 1))
    )
    # Only the root is searched with a mask. Deeper down, the policy must learn for itself what is illegal.
    allowed = th.ones_like(logits, dtype=th.bool)
    allowed[:, 0] = observations.per_cell["mask"]
    log_policies = logits.where(allowed, -1e9).log_softmax(dim=-1)
    shares = weights[:, None] * weights.new_tensor([1, *[1 / n_moves] * n_moves]) / len(weights)
    losses = {
        "policy_loss": -((policies * log_policies).sum(dim=-1) * shares).sum(),
        "value_loss": (_scalar_loss(planner.support, value_logits, values) * shares).sum(),
        "reward_loss": (_scalar_loss(planner.support, th.stack(reward_logits, dim=1), rewards) * shares[:, 1:]).sum(),
    }
    return losses, (planner.support.decode(value_logits[:, 0].detach()) - values[:, 0]).abs()


class MuZeroLearner(SearchLearner):
    policy: PlanningPolicy

    def _losses_and_errors(self, drawn: Unrolled, rows: np.ndarray) -> tuple[Losses, np.ndarray]:
        device = self.policy.device
        columns = (drawn.weights, drawn.actions, drawn.rewards, drawn.values, drawn.policies)
        targets = (th.from_numpy(column[rows]).to(device) for column in columns)
        losses, errors = unrolled_losses(self.policy.planner, drawn.observations.select(rows).to(device), *targets)
        losses["loss"] = losses["policy_loss"] + self.settings.vf_coef * losses["value_loss"] + losses["reward_loss"]
        return losses, errors.cpu().numpy()
