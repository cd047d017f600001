"""Adam along the principal axes of each layer's gradient: SOAP, rotating the inputs' side alone."""

from collections.abc import Callable, Iterable
from typing import Any

import torch as th
from torch.nn.functional import hardshrink

from sb3_ext.util.errors import as_count, as_number

_MOST_INPUTS = 1024  # the axes of a wider layer would cost more than they save
# The moments of a unit that is never active decay into subnormal numbers, which are many times slower. So whatever
# is this small, or its square, counts as zero.
_NEGLIGIBLE = 1e-14


def _principal_axes(moments: th.Tensor) -> th.Tensor:
    """[I, I], as columns in the order of their variance, so that each keeps about its place when they are renewed."""
    return hardshrink(th.linalg.eigh(moments.double()).eigenvectors, 1e-9).to(moments.dtype)


def _drop_negligible(state: dict[str, Any]) -> None:
    for name, power in (("exp_avg", 1), ("exp_avg_sq", 2), ("moments", 2)):
        if name in state:
            state[name] = hardshrink(state[name], _NEGLIGIBLE**power)


class SOAP(th.optim.Optimizer):
    """Where a layer's inputs move together, Adam is slow to learn from their small differences, and this is not.

    Biases, and layers of over 1,024 inputs, get Adam's own step.

    :param refresh_interval: steps between findings of the axes
    """

    def __init__(
        self,
        params: Iterable[th.Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.99),
        eps: float = 1e-7,
        refresh_interval: int = 40,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": tuple(as_number("betas", beta, 0, 1 - 1e-9) for beta in betas),
            "eps": as_number("eps", eps, 1e-30),
            "refresh_interval": as_count("refresh_interval", refresh_interval),
        }
        super().__init__(params, defaults)

    @th.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        with th.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._step(weight, weight.grad, group)
        return loss

    def _step(self, weight: th.Tensor, gradient: th.Tensor, group: dict[str, Any]) -> None:
        gradient = gradient.flatten(1) if gradient.ndim > 1 else gradient.reshape(-1, 1)  # [O, I]
        gradient = hardshrink(gradient, _NEGLIGIBLE)
        n_inputs = gradient.shape[1]
        state = self.state[weight]
        if not state:
            state.update(step=0, exp_avg=th.zeros_like(gradient), exp_avg_sq=th.zeros_like(gradient))
            if 1 < n_inputs <= _MOST_INPUTS:
                state["moments"] = gradient.new_zeros((n_inputs, n_inputs))
        state["step"] += 1
        step = state["step"]
        beta1, beta2 = group["betas"]
        is_early = step < group["refresh_interval"] and step.bit_count() == 1  # at first the axes move quickly
        refreshes = is_early or step % group["refresh_interval"] == 0
        if refreshes:
            _drop_negligible(state)
        mean = state["exp_avg"].lerp_(gradient, 1 - beta1)

        is_rotated = "moments" in state
        if is_rotated:
            state["moments"].addmm_(gradient.T, gradient, beta=beta2)
            if refreshes:
                state["axes"] = _principal_axes(state["moments"])
            gradient = gradient @ state["axes"]
            mean = mean @ state["axes"]
        squares = state["exp_avg_sq"].lerp_(gradient.square(), 1 - beta2)
        direction = mean / squares.div(1 - beta2**step).add_(_NEGLIGIBLE**2).sqrt_().add_(group["eps"])
        if is_rotated:
            direction = direction @ state["axes"].T
        weight.sub_(direction.reshape(weight.shape), alpha=group["lr"] / (1 - beta1**step))
