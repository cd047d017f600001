"""Adam's step for the CPU, compiled. Torch's own spends longer on its bookkeeping than on a small network's weights."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch as th
from numba import njit

_OTHER_ALGORITHMS = ("weight_decay", "amsgrad", "maximize")
# The moments of a weight whose input stays zero decay into subnormal numbers, which are many times slower.
_NEGLIGIBLE = np.float32(1e-30)


class _Arrays(NamedTuple):
    """Flat views of one weight and of what the optimiser holds for it."""

    weight: np.ndarray
    gradient: np.ndarray
    exp_avg: np.ndarray
    exp_avg_sq: np.ndarray
    step: np.ndarray  # [1]


@njit(cache=True, error_model="numpy")
def _adam(
    weight: np.ndarray,
    gradient: np.ndarray,
    exp_avg: np.ndarray,
    exp_avg_sq: np.ndarray,
    step: np.ndarray,
    learning_rate: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    """In place (arXiv:1412.6980)."""
    step[0] += 1
    step_size = np.float32(learning_rate / (1 - beta1 ** step[0]))
    correction = np.float32(1 / math.sqrt(1 - beta2 ** step[0]))
    rate1 = np.float32(1 - beta1)
    rate2 = np.float32(1 - beta2)
    for i in range(len(weight)):
        mean = exp_avg[i] + rate1 * (gradient[i] - exp_avg[i])
        square = np.float32(beta2) * exp_avg_sq[i] + rate2 * gradient[i] * gradient[i]
        weight[i] -= step_size * mean / (np.sqrt(square) * correction + np.float32(eps))
        exp_avg[i] = np.float32(0) if abs(mean) < _NEGLIGIBLE else mean
        exp_avg_sq[i] = np.float32(0) if square < _NEGLIGIBLE else square


def _is_plain_adam(optimizer: th.optim.Optimizer) -> bool:
    """With no hook and no scheduler that waits for its `step` to be called."""
    is_watched = (
        "step" in vars(optimizer) or optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    )
    if type(optimizer) is not th.optim.Adam or is_watched or len(optimizer.param_groups) > 1:
        return False
    (group,) = optimizer.param_groups
    return group["eps"] ** 2 > 1e6 * _NEGLIGIBLE and not any(group[name] for name in _OTHER_ALGORITHMS)


def _arrays_of(optimizer: th.optim.Optimizer, weights: list[th.Tensor]) -> list[_Arrays] | None:
    """None unless the kernel can do the optimiser's work."""
    if not _is_plain_adam(optimizer):
        return None
    arrays = []
    for weight in weights:
        state = optimizer.state[weight]
        tensors: tuple[Any, ...] = (weight.detach(), weight.grad, state["exp_avg"], state["exp_avg_sq"])
        if not weight.is_cpu or any(x.dtype != th.float32 or x.stride() != weight.stride() for x in tensors):
            return None
        arrays.append(_Arrays._make(x.numpy().ravel("K") for x in (*tensors, state["step"])))
    return arrays


class Stepper:
    """Takes an optimiser's steps for one phase, in which each weight's `grad` keeps its memory.

    The first is the optimiser's own, which makes its state. The kernel then works on that state in place.
    """

    def __init__(self, optimizer: th.optim.Optimizer) -> None:
        self._optimizer = optimizer
        self._has_gradient: list[bool] = []
        self._is_prepared = False
        self._arrays: list[_Arrays] | None = None

    def step(self) -> None:
        group = self._optimizer.param_groups[0]
        has_gradient = [weight.grad is not None for weight in group["params"]]
        if has_gradient != self._has_gradient:
            self._has_gradient = has_gradient
            self._is_prepared = False
            self._arrays = None
        elif not self._is_prepared:
            self._is_prepared = True
            self._arrays = _arrays_of(self._optimizer, [x for x in group["params"] if x.grad is not None])
        if self._arrays is None:
            self._optimizer.step()
            return
        settings = [float(x) for x in (group["lr"], *group["betas"], group["eps"])]
        for arrays in self._arrays:
            _adam(*arrays, *settings)
