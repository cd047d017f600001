"""Refusing a network that could not be trained here, before its weights are made."""

import math
from collections.abc import Callable
from typing import Any

import torch as th
from torch.overrides import TorchFunctionMode

from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import InputError

_BYTES_A_WEIGHT = 16  # with its gradient and Adam's two moments
_MOST_TENSORS = 20_000


class WeightBudget(TorchFunctionMode):
    """Counts what the layers built inside it ask for. Every layer of torch's starts its weights with `empty`."""

    def __init__(self) -> None:
        super().__init__()
        self._n_weights = 0
        self._n_tensors = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is th.empty and args:
            self._n_weights += math.prod(args if isinstance(args[0], int) else args[0])
            self._n_tensors += 1
            check_memory("Training this network", _BYTES_A_WEIGHT * self._n_weights, "the sizes in policy_kwargs")
            if self._n_tensors > _MOST_TENSORS:
                raise InputError(f"A network may have {_MOST_TENSORS:,} tensors. Lower its depth in policy_kwargs.")
        return func(*args, **(kwargs or {}))
