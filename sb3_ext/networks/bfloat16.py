"""Products in bfloat16, which a processor that has instructions for them makes faster. Weights stay float32."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np
import torch as th
from llvmlite.binding import get_host_cpu_features
from numba import njit

from sb3_ext.networks.training_pass import is_training_pass

_Result = TypeVar("_Result")
_FEWEST_ROWS = 128  # with fewer, converting costs more than it saves


@cache
def _has_amx() -> bool:
    return bool(get_host_cpu_features().get("amx-bf16"))


@cache
def _has_avx512_bfloat16() -> bool:
    return bool(get_host_cpu_features().get("avx512bf16"))


def bfloat16_convolutions_pay(boards: th.Tensor) -> bool:
    """Over these boards [B, ...]. Unlike a small MLP's products, they gain without AMX too."""
    return is_training_pass() and boards.is_cpu and len(boards) >= _FEWEST_ROWS and _has_avx512_bfloat16()


def bfloat16_pays(inputs: th.Tensor) -> bool:
    """For layers over these rows [N, ...]."""
    return is_training_pass() and inputs.is_cpu and len(inputs) >= _FEWEST_ROWS and _has_amx()


def _padded_count(n_rows: int) -> int:
    """Torch generates code for each new shape of a product, which takes milliseconds. So few shapes are used."""
    unit = max(32, 2 ** (n_rows.bit_length() - 4))
    return -(-n_rows // unit) * unit


def with_padding_rows(values: th.Tensor) -> th.Tensor:
    """Zero rows follow."""
    n_more = _padded_count(len(values)) - len(values)
    return th.cat([values, values.new_zeros((n_more, *values.shape[1:]))]) if n_more else values


@njit(cache=True, inline="always")
def _rounded(value: float) -> np.uint16:
    """The bits of the nearest bfloat16, which is the upper half of a float32."""
    return np.uint16((np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16))


@njit(cache=True)
def _join(own: np.ndarray, scale: np.ndarray, shared: np.ndarray, rows: np.ndarray, n_padded: int) -> np.ndarray:
    width = own.shape[1]
    bits = np.empty((n_padded, width + shared.shape[1]), np.uint16)
    for cell in range(len(own)):
        for i in range(width):
            bits[cell, i] = _rounded(np.float32(own[cell, i]) * scale[i])
        for i in range(shared.shape[1]):
            bits[cell, width + i] = _rounded(shared[rows[cell], i])
    bits[len(own) :] = 0
    return bits


def joined_inputs(own: th.Tensor, scale: th.Tensor, shared: th.Tensor, rows: th.Tensor) -> th.Tensor:
    """In bfloat16, each cell's bytes [N, I] times `scale` [I], beside its row of `shared` [B, G]. Zero rows follow."""
    if own.shape[1:] != scale.shape or len(own) != len(rows):
        raise ValueError(f"Expected inputs of shape {(len(rows), len(scale))}, got {tuple(own.shape)}.")
    bits = _join(own.numpy(), scale.numpy(), shared.numpy(), rows.numpy(), _padded_count(len(own)))
    return th.from_numpy(bits.view(np.int16)).view(th.bfloat16)


def in_bfloat16(layers: Callable[..., _Result], *inputs: th.Tensor) -> _Result:
    # The cache of converted weights would outlive an optimiser's step if a caller had an autocast of its own.
    with th.autocast(inputs[0].device.type, th.bfloat16, cache_enabled=False):
        return layers(*inputs)
