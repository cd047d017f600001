"""Attention among the living stacks alone, compiled for the CPU. About half of a battle's 14 slots are empty.

Axes: L living stacks in all of B battles, and W values a token, in heads of HEAD_WIDTH.
"""

import math
from typing import Any

import numpy as np
import torch as th
from numba import njit
from torch.autograd.function import once_differentiable

from sb3_ext.networks.hexbattle.battle_features import N_STACKS

HEAD_WIDTH = 16
SCALE = HEAD_WIDTH**-0.5
HIGHEST_SCORE = 30

_compiled = njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@_compiled
def _attend(asked: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From queries, keys and values [L, 3, heads, 16]: what is heard [L, heads, 16], and weights [L, heads, 14].

    A weight is negated where its score was clamped, and so has no gradient.
    """
    n_heads = asked.shape[2]
    heard = np.zeros((len(asked), n_heads, HEAD_WIDTH), np.float32)
    weights = np.empty((len(asked), n_heads, N_STACKS), np.float32)
    for battle in range(len(bounds) - 1):
        own = asked[bounds[battle] : bounds[battle + 1]]
        own_heard = heard[bounds[battle] :]
        own_weights = weights[bounds[battle] :]
        for i in range(len(own)):
            for head in range(n_heads):
                total = np.float32(1e-20)
                for j in range(len(own)):
                    score = np.float32(0)
                    for k in range(HEAD_WIDTH):
                        score += own[i, 0, head, k] * own[j, 1, head, k]
                    score *= np.float32(SCALE)
                    is_clamped = abs(score) > HIGHEST_SCORE
                    weight = np.exp(np.float32(math.copysign(HIGHEST_SCORE, score)) if is_clamped else score)
                    own_weights[i, head, j] = -weight if is_clamped else weight
                    total += weight
                for j in range(len(own)):
                    own_weights[i, head, j] /= total
                    weight = abs(own_weights[i, head, j])
                    for k in range(HEAD_WIDTH):
                        own_heard[i, head, k] += weight * own[j, 2, head, k]
    return heard, weights


@_compiled
def _attend_backward(
    d_heard: np.ndarray, asked: np.ndarray, bounds: np.ndarray, heard: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    d_asked = np.zeros(asked.shape, np.float32)
    for battle in range(len(bounds) - 1):
        own = asked[bounds[battle] : bounds[battle + 1]]
        d_own = d_asked[bounds[battle] :]
        for i in range(len(own)):
            token = np.uint64(bounds[battle] + i)
            for head in range(asked.shape[2]):
                for j in range(len(own)):
                    weight = weights[token, head, j]
                    d_score = np.float32(0)
                    for k in range(HEAD_WIDTH):
                        d_score += d_heard[token, head, k] * (own[j, 2, head, k] - heard[token, head, k])
                    d_score *= max(weight, np.float32(0)) * np.float32(SCALE)
                    for k in range(HEAD_WIDTH):
                        d_own[j, 2, head, k] += abs(weight) * d_heard[token, head, k]
                    for k in range(HEAD_WIDTH):
                        d_own[i, 0, head, k] += d_score * own[j, 1, head, k]
                    for k in range(HEAD_WIDTH):
                        d_own[j, 1, head, k] += d_score * own[i, 0, head, k]
    return d_asked


class Attend(th.autograd.Function):
    """What is heard [L, W], from queries, keys and values [L, 3 * W], and the bounds [B + 1] of each battle's."""

    @staticmethod
    def forward(ctx: Any, asked: th.Tensor, bounds: np.ndarray) -> th.Tensor:
        by_head = asked.detach().contiguous().unflatten(1, (3, -1, HEAD_WIDTH)).numpy()
        heard, weights = _attend(by_head, bounds)
        ctx.arrays = (by_head, bounds, heard, weights)
        return th.from_numpy(heard).flatten(1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_heard: th.Tensor) -> tuple[th.Tensor, None]:
        by_head = d_heard.contiguous().unflatten(1, (-1, HEAD_WIDTH)).numpy()
        return th.from_numpy(_attend_backward(by_head, *ctx.arrays)).flatten(1), None
