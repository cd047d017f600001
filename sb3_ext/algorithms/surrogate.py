"""PPO's clipped objective (arXiv:1707.06347) with its statistics: in torch, and compiled for the CPU."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch as th
from numba import njit

from sb3_ext.algorithms.maths import approximate_kl, clipped_surrogate
from sb3_ext.policies.distribution_kernels import as_array


class Surrogate(NamedTuple):
    loss: th.Tensor
    approx_kl: th.Tensor
    clip_fraction: th.Tensor


def surrogate(log_ratios: th.Tensor, advantages: th.Tensor, clip_range: float, n_rows: int) -> Surrogate:
    """Of R ratios and their advantages, in `n_rows` decisions. The loss is a mean over those."""
    if log_ratios.is_cpu and len(log_ratios) and log_ratios.shape == advantages.shape and not advantages.requires_grad:
        return Surrogate(*_CompiledSurrogate.apply(log_ratios.float(), advantages.float(), clip_range, n_rows))
    return plain_surrogate(log_ratios, advantages, clip_range, n_rows)


def plain_surrogate(log_ratios: th.Tensor, advantages: th.Tensor, clip_range: float, n_rows: int) -> Surrogate:
    loss = clipped_surrogate(log_ratios, advantages, clip_range).sum() / n_rows
    is_clipped = log_ratios.detach().expm1().abs() > clip_range
    return Surrogate(loss, approximate_kl(log_ratios.detach()), is_clipped.float().mean())


@njit(cache=True)
def surrogate_and_slopes(
    log_ratios: np.ndarray, advantages: np.ndarray, clip_range: float, n_rows: int
) -> tuple[float, float, float, np.ndarray]:
    """The three figures, and the loss's slopes [R]."""
    loss = 0.0
    kl = 0.0
    n_clipped = 0
    slopes = np.zeros(len(log_ratios), np.float32)
    for i, log_ratio in enumerate(log_ratios):
        ratio = math.exp(np.float64(log_ratio))
        gain = advantages[i] * ratio
        clipped_gain = advantages[i] * min(max(ratio, 1 - clip_range), 1 + clip_range)
        if clipped_gain < gain:
            loss -= clipped_gain
        else:  # also for a NaN, which must reach the gradient to be noticed
            loss -= gain
            slopes[i] = -gain / n_rows
        kl += ratio - 1 - log_ratio
        n_clipped += abs(ratio - 1) > clip_range
    return loss / n_rows, kl / len(slopes), n_clipped / len(slopes), slopes


class _CompiledSurrogate(th.autograd.Function):
    @staticmethod
    def forward(ctx: Any, log_ratios: th.Tensor, advantages: th.Tensor, clip_range: float, n_rows: int) -> Any:
        *figures, ctx.slopes = surrogate_and_slopes(
            as_array(log_ratios), as_array(advantages), float(clip_range), n_rows
        )
        loss, kl, clip_fraction = map(th.scalar_tensor, figures)
        ctx.mark_non_differentiable(kl, clip_fraction)
        ctx.set_materialize_grads(False)
        return loss, kl, clip_fraction

    @staticmethod
    def backward(ctx: Any, by_loss: th.Tensor, *_: Any) -> Any:
        return th.from_numpy(ctx.slopes * by_loss.item()), None, None, None
