"""Losses, as pure functions."""

import torch as th


def clipped_surrogate(log_ratios: th.Tensor, advantages: th.Tensor, clip_range: float) -> th.Tensor:
    """PPO's policy loss (arXiv:1707.06347), one term for each ratio."""
    ratios = log_ratios.exp()
    return -th.min(advantages * ratios, advantages * ratios.clamp(1 - clip_range, 1 + clip_range))


def value_loss(values: th.Tensor, old_values: th.Tensor, returns: th.Tensor, clip_range: float | None) -> th.Tensor:
    """Mean squared error, with values clipped around the old ones as SB3 does."""
    if clip_range is not None:
        values = old_values + (values - old_values).clamp(-clip_range, clip_range)
    return th.nn.functional.mse_loss(values, returns)


def quantile_loss(quantiles: th.Tensor, targets: th.Tensor) -> th.Tensor:
    """QR-DQN's Huber loss (arXiv:1710.10044) of [B, Q] against [B, T]: summed over Q, averaged over B and T.

    The gradient is known in closed form, which spares autograd a dozen passes over [B, Q, T].
    """
    with th.no_grad():
        levels = (th.arange(quantiles.shape[1], device=quantiles.device) + 0.5) / quantiles.shape[1]
        errors = targets[:, None, :] - quantiles[:, :, None]
        slopes = errors.clamp(-1, 1)
        # An error above zero weighs `level`, and one below 1 - `level`.
        weighted = slopes.abs().mul_(levels[:, None] - 0.5).add_(slopes, alpha=0.5)
        loss = th.dot(weighted.flatten(), errors.sub_(slopes, alpha=0.5).flatten())
        gradient = -weighted.sum(dim=2)
    return (loss + (gradient * (quantiles - quantiles.detach())).sum()) / targets.numel()


def approximate_kl(log_ratios: th.Tensor) -> th.Tensor:
    return (log_ratios.expm1() - log_ratios).mean()
