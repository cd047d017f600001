"""What training asks of a `MaskedDistribution`, compiled for the CPU, where it visits only the legal options.

Elsewhere the distribution's own torch methods answer. Axes: N cells, K components, M options, L legal options in all.
The kernels' components are a layout's `Parts`.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch as th
from numba import njit
from torch.autograd.function import once_differentiable

from sb3_ext.core.distributions import FLOOR, MaskedDistribution
from sb3_ext.core.layout import ActionLayout, by_component, by_part, parts_of


class _Components(NamedTuple):
    starts: np.ndarray  # [K + 1] where each begins among the M options
    parents: np.ndarray  # [K] an independent component is its own parent
    enables: np.ndarray  # [K, most options] the parent's options under which the component counts


@cache
def components_of(whole: ActionLayout) -> _Components:
    layout = parts_of(whole).layout
    parents = np.arange(len(layout.nvec))
    enables = np.ones((len(layout.nvec), max(layout.nvec)), bool)
    for component, parent, enabling in layout.depends_on:
        parents[component] = parent
        enables[component] = np.isin(np.arange(enables.shape[1]), enabling)
    return _Components(np.cumsum([0, *layout.nvec]).astype(np.uint64), parents, enables)


@njit(cache=True)
def _list_legal(mask: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The legal options [L], numbered within their components, and the bounds [N, K + 1] of each component's."""
    options = np.empty(mask.size + 1, np.uint32)  # unsigned indices spare numba its test for negative ones
    bounds = np.empty((len(mask), len(starts)), np.uint32)
    n_legal = np.uint64(0)
    for cell in range(len(mask)):
        bounds[cell, 0] = n_legal
        for k in range(len(starts) - 1):
            start = starts[k]
            for column in range(start, starts[k + 1]):
                options[n_legal] = column - start  # an illegal one is overwritten, which is quicker than a branch
                n_legal += np.uint64(mask[cell, column])
            bounds[cell, k + 1] = n_legal
    return options[:n_legal], bounds


@njit(cache=True, error_model="numpy")
def _softmax(
    logits: np.ndarray, starts: np.ndarray, options: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities [L] and their logarithms [L]."""
    probs = np.empty(len(options), np.float32)
    log_probs = np.empty(len(options), np.float32)
    for cell in range(len(logits)):
        for k in range(len(starts) - 1):
            legal = range(bounds[cell, k], bounds[cell, k + 1])
            if not len(legal):
                continue
            highest = np.float32(-np.inf)
            for i in legal:
                log_probs[i] = logits[cell, starts[k] + options[i]]
                highest = max(highest, log_probs[i])
            total = np.float32(0)
            for i in legal:
                log_probs[i] -= highest
                probs[i] = math.exp(log_probs[i])
                total += probs[i]
            log_total = math.log(total)
            for i in legal:
                probs[i] /= total
                log_probs[i] -= log_total
    return probs, log_probs


@njit(cache=True)
def _counting(choices: np.ndarray, bounds: np.ndarray, parents: np.ndarray, enables: np.ndarray) -> np.ndarray:
    """[N, K]: which components have a legal option, and a parent that has one and has enabled them."""
    counts = np.empty(choices.shape, np.bool_)
    for cell in range(len(choices)):
        for k, parent in enumerate(parents):
            choice = choices[cell, parent]
            if not 0 <= choice < enables.shape[1]:
                raise IndexError("An action is outside its space.")
            has_options = bounds[cell, k] < bounds[cell, k + 1] and bounds[cell, parent] < bounds[cell, parent + 1]
            counts[cell, k] = has_options and enables[k, choice]
    return counts


@njit(cache=True)
def _sample(
    logits: np.ndarray,
    mask: np.ndarray,
    uniforms: np.ndarray,
    starts: np.ndarray,
    parents: np.ndarray,
    enables: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """From uniforms [K, N]: choices [N, K], their log-probabilities [N], and whether all probabilities are numbers."""
    options, bounds = _list_legal(mask, starts)
    probs, log_probs = _softmax(logits, starts, options, bounds)
    choices = np.zeros((len(logits), len(parents)), np.int64)
    chosen = np.zeros(choices.shape, np.float32)
    for cell in range(len(logits)):
        for k in range(len(parents)):
            remaining = 1.0 - uniforms[k, cell]
            for i in range(bounds[cell, k], bounds[cell, k + 1]):
                if probs[i] > 0:  # rounding may leave a remainder, which goes to the last possible option
                    choices[cell, k] = options[i]
                    chosen[cell, k] = log_probs[i]
                remaining -= probs[i]
                if remaining <= 0:
                    break
    counts = _counting(choices, bounds, parents, enables)
    cell_log_probs = np.zeros(len(logits), np.float32)
    for cell in range(len(logits)):
        for k in range(len(parents)):
            if counts[cell, k]:
                cell_log_probs[cell] += chosen[cell, k]
            else:
                choices[cell, k] = 0
    return choices, cell_log_probs, math.isfinite(probs.sum())


@njit(cache=True)
def _log_probs(
    choices: np.ndarray,
    counts: np.ndarray,
    options: np.ndarray,
    bounds: np.ndarray,
    probs: np.ndarray,
    log_probs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Those [N] of the choices, and their slopes [L] by the legal logits."""
    cell_log_probs = np.zeros(len(choices), np.float32)
    slopes = np.zeros(len(options), np.float32)
    for cell in range(len(choices)):
        for k in range(choices.shape[1]):
            if not counts[cell, k]:
                continue
            chosen = FLOOR
            for i in range(bounds[cell, k], bounds[cell, k + 1]):
                slopes[i] = -probs[i]
                if options[i] == choices[cell, k]:
                    slopes[i] += 1
                    chosen = log_probs[i]
            cell_log_probs[cell] += chosen
    return cell_log_probs, slopes


@njit(cache=True)
def _entropy(
    parents: np.ndarray,
    enables: np.ndarray,
    options: np.ndarray,
    bounds: np.ndarray,
    probs: np.ndarray,
    log_probs: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The sum over all cells, and its slopes [L]. A component's entropy is weighted by its chance to count."""
    total = 0.0
    slopes = np.zeros(len(options), np.float32)
    for cell in range(len(bounds)):
        for k, parent in enumerate(parents):
            legal = range(bounds[cell, k], bounds[cell, k + 1])
            if not len(legal):
                continue
            entropy = 0.0
            for i in legal:
                entropy -= probs[i] * log_probs[i]
            chance = 1.0
            if parent != k:
                of_parent = range(bounds[cell, parent], bounds[cell, parent + 1])
                chance = 0.0
                for i in of_parent:
                    if enables[k, options[i]]:
                        chance += probs[i]
                for i in of_parent:
                    slopes[i] += entropy * probs[i] * (enables[k, options[i]] - chance)
            for i in legal:
                slopes[i] -= chance * probs[i] * (log_probs[i] + entropy)
            total += chance * entropy
    return total, slopes


@njit(cache=True)
def evaluate_choices(
    logits: np.ndarray,
    mask: np.ndarray,
    choices: np.ndarray,
    starts: np.ndarray,
    parents: np.ndarray,
    enables: np.ndarray,
) -> tuple[np.ndarray, float, tuple[np.ndarray, ...]]:
    """Log-probabilities [N], the total entropy, and what `logit_gradient` needs."""
    options, bounds = _list_legal(mask, starts)
    probs, log_probs = _softmax(logits, starts, options, bounds)
    counts = _counting(choices, bounds, parents, enables)
    cell_log_probs, log_prob_slopes = _log_probs(choices, counts, options, bounds, probs, log_probs)
    entropy, entropy_slopes = _entropy(parents, enables, options, bounds, probs, log_probs)
    return cell_log_probs, entropy, (starts, options, bounds, log_prob_slopes, entropy_slopes)


@njit(cache=True)
def logit_gradient(
    by_log_prob: np.ndarray,
    by_entropy: float,
    starts: np.ndarray,
    options: np.ndarray,
    bounds: np.ndarray,
    log_prob_slopes: np.ndarray,
    entropy_slopes: np.ndarray,
) -> np.ndarray:
    """[N, M] by the logits."""
    gradient = np.zeros((len(bounds), np.int64(starts[-1])), np.float32)
    for cell in range(len(bounds)):
        for k in range(len(starts) - 1):
            for i in range(bounds[cell, k], bounds[cell, k + 1]):
                slope = by_log_prob[cell] * log_prob_slopes[i] + by_entropy * entropy_slopes[i]
                gradient[cell, starts[k] + options[i]] = slope
    return gradient


def as_array(tensor: th.Tensor) -> np.ndarray:
    """Contiguous, so that a kernel is compiled for one layout only."""
    return np.ascontiguousarray(tensor.numpy(force=True))


class _Evaluation(th.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: th.Tensor, distribution: MaskedDistribution, choices: np.ndarray) -> Any:
        arrays = (as_array(logits), as_array(distribution.mask), by_part(distribution.layout, choices))
        log_probs, entropy, ctx.slopes = evaluate_choices(*arrays, *components_of(distribution.layout))
        ctx.n_rows = distribution.n_rows
        return th.from_numpy(log_probs), th.scalar_tensor(entropy / ctx.n_rows)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_log_prob: th.Tensor, by_entropy: th.Tensor) -> Any:
        gradient = logit_gradient(as_array(by_log_prob), by_entropy.item() / ctx.n_rows, *ctx.slopes)
        return th.from_numpy(gradient), None, None


def _suits_kernels(distribution: MaskedDistribution) -> bool:
    """They check no index, so logits of the wrong shape are left for torch to refuse."""
    logits = distribution.logits
    has_its_shape = logits.shape == distribution.mask.shape == (logits.shape[0], distribution.layout.n_options)
    return type(distribution) is MaskedDistribution and logits.is_cpu and logits.dtype == th.float32 and has_its_shape


def sample_with_log_probs(distribution: MaskedDistribution) -> tuple[th.Tensor, th.Tensor]:
    """Choices [N, K] and their log-probabilities [N], from the same random numbers that `sample` would draw."""
    if _suits_kernels(distribution):
        components = components_of(distribution.layout)
        uniforms = th.rand(len(components.parents), len(distribution.logits))
        arrays = (as_array(distribution.logits), as_array(distribution.mask), uniforms.numpy())
        choices, log_probs, is_finite = _sample(*arrays, *components)
        if is_finite:
            return th.from_numpy(by_component(distribution.layout, choices)), th.from_numpy(log_probs)
    actions = distribution.sample()
    return actions, distribution.log_prob(actions, per_cell=True)


def log_probs_and_entropy(distribution: MaskedDistribution, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
    """The log-probabilities [N] of actions [N, K], and the mean entropy of a decision."""
    if not _suits_kernels(distribution):
        return distribution.log_prob(actions, per_cell=True), distribution.entropy().mean()
    choices = as_array(actions.long()).reshape(len(distribution.logits), len(distribution.layout.nvec))
    return _Evaluation.apply(distribution.logits, distribution, choices)
