"""Training the critic while the policy stays exactly as it is."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch as th

from sb3_ext.core.packing import Packed
from sb3_ext.policies.actor_critic import ActorCritic


def _weights_behind_actions(actor: ActorCritic, batch: Packed) -> list[th.Tensor]:
    """Autograd knows them for any network: a trunk or an LSTM that the critic shares is among them."""
    trained = [weight for weight in actor.parameters() if weight.requires_grad]
    logits = actor(batch).distribution.logits
    if not logits.requires_grad:
        return []
    gradients = th.autograd.grad(logits.sum(), trained, allow_unused=True)
    return [weight for weight, gradient in zip(trained, gradients, strict=True) if gradient is not None]


@contextmanager
def actions_held(actor: ActorCritic, batch: Packed) -> Iterator[None]:
    """Within it, no optimiser moves a weight that the logits depend on.

    :param batch: any decision
    """
    held = _weights_behind_actions(actor.eval(), batch)
    for weight in held:
        weight.requires_grad_(False)
        weight.grad = None  # or the last update's would be applied again
    try:
        yield
    finally:
        for weight in held:
            weight.requires_grad_(True)
