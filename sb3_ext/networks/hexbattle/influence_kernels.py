"""`InfluencePolicyHead`'s work on the hexes, compiled for the CPU: one battle at a time, so that it stays in cache.

Axes: B battles, W hidden values a hex, and I inputs a hex: a constant, its features, and four maps a living stack.
"""

from typing import Any

import numpy as np
import torch as th
from numba import njit
from torch.autograd.function import once_differentiable

from sb3_ext.core import hexes
from sb3_ext.core.hexes import FIRST_ON_HEX, MOVE, N_ACTIONS, N_HEXES, N_KINDS, SHOOT
from sb3_ext.networks.hexbattle.battle_features import HEX_FEATURES, N_STACKS

N_MAPS = 4
FADES_OVER = 16  # hexes
BEARINGS_SIZE = 5 * N_STACKS
_FRONTS, _REARS, _ALIVE, _ACTIVE, _SPEEDS = range(5)
# A battle's fixed features are the last of its row: the hexes', each hex's stack, and the bearings.
_OCCUPANTS_AT = N_HEXES * HEX_FEATURES
_BEARINGS_AT = _OCCUPANTS_AT + N_HEXES
_FIXED_SIZE = _BEARINGS_AT + BEARINGS_SIZE
_FIRST_MAP = 1 + HEX_FEATURES
_MOST_INPUTS = _FIRST_MAP + N_MAPS * N_STACKS
_SHOT, _STAND, _GO = range(FIRST_ON_HEX, FIRST_ON_HEX + 3)  # among the offsets, after those of retreat and wait
_DISTANCES = hexes.DISTANCES.astype(np.float32)
_STRUCK = hexes.STRUCK.astype(np.uint8)
_ZERO = np.float32(0)
_ONE = np.float32(1)


@njit(cache=True)
def _index(value: float, highest: int) -> int:
    return min(max(int(value), 0), highest)


@njit(cache=True)
def _write_inputs(fixed: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Fill the first I rows of inputs [..., 165]. Returns the living stacks."""
    for place in range(N_HEXES):
        inputs[0, place] = 1
        for feature in range(HEX_FEATURES):
            inputs[1 + feature, place] = fixed[place * HEX_FEATURES + feature]
    bearings = fixed[_BEARINGS_AT:].reshape(5, N_STACKS)
    living = np.flatnonzero(bearings[_ALIVE])
    active_reach = np.float32(np.rint(10 * bearings[_SPEEDS, bearings[_ACTIVE].argmax()]) + 2)
    for number, stack in enumerate(living):
        from_front = _DISTANCES[_index(bearings[_FRONTS, stack], N_HEXES - 1)]
        from_rear = _DISTANCES[_index(bearings[_REARS, stack], N_HEXES - 1)]
        reach = np.float32(np.rint(10 * bearings[_SPEEDS, stack]) + 2)
        maps = inputs[_FIRST_MAP + N_MAPS * number :]
        for which, peak in enumerate((reach, active_reach, np.float32(2), _ONE)):
            slope = np.float32(1 / FADES_OVER) if which == N_MAPS - 1 else _ONE
            plane = maps[which]
            for place in range(N_HEXES):
                plane[place] = min(max(peak - slope * min(from_front[place], from_rear[place]), _ZERO), _ONE)
    return living


@njit(cache=True)
def _weights_of(base: np.ndarray, hex_weights: np.ndarray, messages: np.ndarray, living: np.ndarray) -> np.ndarray:
    """[I, W]"""
    width = len(base)
    weights = np.empty((_FIRST_MAP + N_MAPS * len(living), width), np.float32)
    for unit in range(width):
        weights[0, unit] = base[unit]
        for feature in range(HEX_FEATURES):
            weights[1 + feature, unit] = hex_weights[unit, feature]
    for number, stack in enumerate(living):
        for which in range(N_MAPS):
            for unit in range(width):
                weights[_FIRST_MAP + N_MAPS * number + which, unit] = messages[stack, which * width + unit]
    return weights


@njit(cache=True)
def _occupants_of(fixed: np.ndarray) -> np.ndarray:
    """[166] 14 stands for nobody, and the last hex for off the field."""
    occupants = np.full(N_HEXES + 1, N_STACKS, np.uint8)
    for place in range(N_HEXES):
        occupants[place] = _index(fixed[_OCCUPANTS_AT + place], N_STACKS)
    return occupants


@njit(cache=True)
def _forward(
    features: np.ndarray,
    handicaps: np.ndarray,
    base: np.ndarray,
    hex_weights: np.ndarray,
    messages: np.ndarray,
    score_weights: np.ndarray,
    by_stack: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    logits = np.empty((len(features), N_ACTIONS), np.float32)
    inputs = np.empty((_MOST_INPUTS, N_HEXES), np.float32)
    in_melee = np.zeros(N_HEXES + 1, np.float32)
    for row in range(len(features)):
        fixed = features[row, features.shape[1] - _FIXED_SIZE :]
        weights = _weights_of(base[row], hex_weights, messages[row], _write_inputs(fixed, inputs))
        hidden = weights.T @ inputs[: len(weights)]  # [W, 165]
        by_hex = score_weights @ np.maximum(hidden, _ZERO)  # [2, 165]
        occupants = _occupants_of(fixed)
        for place in range(N_HEXES):
            in_melee[place] = by_stack[row, occupants[place], 0] if occupants[place] < N_STACKS else _ZERO
        out = logits[row]
        for action in range(FIRST_ON_HEX):
            out[action] = offsets[row, action]
        for place in range(N_HEXES):
            first = FIRST_ON_HEX + N_KINDS * place
            stand = by_hex[0, place] + offsets[row, _STAND]
            for kind in range(MOVE):
                out[first + kind] = stand + in_melee[_STRUCK[place, kind]]
            out[first + MOVE] = by_hex[1, place] + offsets[row, _GO]
            as_shot = by_stack[row, occupants[place], 1] if occupants[place] < N_STACKS else _ZERO
            out[first + SHOOT] = as_shot + offsets[row, _SHOT]
        for action in range(N_ACTIONS):
            out[action] += handicaps[action]
    return logits


@njit(cache=True)
def _gather_gradient(
    d_logits: np.ndarray, occupants: np.ndarray, d_by_stack: np.ndarray, d_offsets: np.ndarray
) -> np.ndarray:
    """Add one battle's to those of its stacks [15, 2] and offsets. Returns that of its hexes' scores [2, 165]."""
    d_by_hex = np.zeros((2, N_HEXES), np.float32)
    for action in range(FIRST_ON_HEX):
        d_offsets[action] = d_logits[action]
    for place in range(N_HEXES):
        first = FIRST_ON_HEX + N_KINDS * place
        for kind in range(MOVE):
            if d_logits[first + kind]:  # few strikes are legal
                d_by_hex[0, place] += d_logits[first + kind]
                d_by_stack[occupants[_STRUCK[place, kind]], 0] += d_logits[first + kind]
        d_by_hex[1, place] = d_logits[first + MOVE]
        if d_logits[first + SHOOT]:
            d_by_stack[occupants[place], 1] += d_logits[first + SHOOT]
    d_offsets[_SHOT] = d_by_stack[:, 1].sum()
    d_offsets[_STAND] = d_by_hex[0].sum()
    d_offsets[_GO] = d_by_hex[1].sum()
    return d_by_hex


@njit(cache=True)
def _backward(
    d_logits: np.ndarray,
    features: np.ndarray,
    base: np.ndarray,
    hex_weights: np.ndarray,
    messages: np.ndarray,
    score_weights: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The hidden values are made again, which costs less than keeping them."""
    n_rows, width = base.shape
    d_base = np.empty_like(base)
    d_hex_weights = np.zeros_like(hex_weights)
    d_messages = np.zeros_like(messages)
    d_score_weights = np.zeros_like(score_weights)
    d_by_stack = np.zeros((n_rows, N_STACKS + 1, 2), np.float32)
    d_offsets = np.empty((n_rows, _GO + 1), np.float32)
    inputs = np.empty((_MOST_INPUTS, N_HEXES), np.float32)
    for row in range(n_rows):
        fixed = features[row, features.shape[1] - _FIXED_SIZE :]
        living = _write_inputs(fixed, inputs)
        weights = _weights_of(base[row], hex_weights, messages[row], living)
        hidden = np.maximum(weights.T @ inputs[: len(weights)], _ZERO)
        d_by_hex = _gather_gradient(d_logits[row], _occupants_of(fixed), d_by_stack[row], d_offsets[row])
        d_score_weights += d_by_hex @ hidden.T
        d_hidden = score_weights.T @ d_by_hex
        for unit in range(width):
            for place in range(N_HEXES):
                d_hidden[unit, place] = d_hidden[unit, place] if hidden[unit, place] > 0 else _ZERO
        d_weights = inputs[: len(weights)] @ d_hidden.T  # [I, W]
        for unit in range(width):
            d_base[row, unit] = d_weights[0, unit]
            for feature in range(HEX_FEATURES):
                d_hex_weights[unit, feature] += d_weights[1 + feature, unit]
        for number, stack in enumerate(living):
            for which in range(N_MAPS):
                for unit in range(width):
                    d_messages[row, stack, which * width + unit] = d_weights[_FIRST_MAP + N_MAPS * number + which, unit]
    return d_base, d_hex_weights, d_messages, d_score_weights, d_by_stack[:, :N_STACKS], d_offsets


def _arrays(tensors: tuple[th.Tensor, ...]) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class HexLogits(th.autograd.Function):
    """Logits [B, 2312]. The first two arguments get no gradient.

    The arguments: the head's features [B, F], handicaps [2312], each hex's hidden values before it is read [B, W],
    the weights that read it [W, 18], messages [B, 14, 4 * W], the weights that score it [2, W], each stack's scores
    in melee and as shot [B, 14, 2], and the offsets [B, 5] of retreat, wait, a shot, a strike and a move.
    """

    @staticmethod
    def forward(ctx: Any, *tensors: th.Tensor) -> th.Tensor:
        features, _, *layers, _, _ = tensors
        ctx.save_for_backward(features, *layers)
        return th.from_numpy(_forward(*_arrays(tensors)))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_logits: th.Tensor) -> tuple[th.Tensor | None, ...]:
        gradients = _backward(*_arrays((d_logits, *ctx.saved_tensors)))
        return None, None, *map(th.from_numpy, gradients)
