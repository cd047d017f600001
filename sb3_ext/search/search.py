"""PUCT (arXiv:1911.08265) and Gumbel search (Danihelka et al., ICLR 2022), over all roots at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch as th

from sb3_ext.search import tree
from sb3_ext.util.capacity import check_memory
from sb3_ext.util.errors import as_count, as_number, check_choice, check_keys, keywords_of

MAX_SIMULATIONS = 10_000


class Estimate(NamedTuple):
    """What a model says of B states, for whoever moves in them."""

    states: th.Tensor  # [B, ...]
    logits: th.Tensor  # [B, A]
    values: th.Tensor  # [B]
    # A true model knows these two as well.
    legal: np.ndarray | None = None  # [B, A]
    signs: np.ndarray | None = None  # [B] 1 if the side that led here moves again, -1 for its rival, 0 at the end


#: From states [B, ...] and actions [B] to the mover's rewards [B] and what follows.
RecurrentFn = Callable[[th.Tensor, th.Tensor], tuple[th.Tensor, Estimate]]


class _Model(NamedTuple):
    recurrent_fn: RecurrentFn
    discount: float
    has_chance: bool


class Found(NamedTuple):
    actions: np.ndarray  # [B]
    policies: np.ndarray  # [B, A] the improved policy; zero where illegal
    values: np.ndarray  # [B] of that policy


@cache
def _halving_schedules(most_considered: int, n_simulations: int) -> np.ndarray:
    """[most_considered + 1, n_simulations] the round that each simulation is part of, by how many are considered."""
    schedules = np.zeros((most_considered + 1, n_simulations), np.int32)
    for considered in range(1, most_considered + 1):
        phases = max(math.ceil(math.log2(considered)), 1)
        held = considered
        sizes: list[int] = []
        while sum(sizes) < n_simulations:
            sizes += [held] * max(n_simulations // (phases * held), 1)
            held = min(max(held // 2, 2), held)
        schedules[considered] = np.repeat(np.arange(len(sizes)), sizes)[:n_simulations]
    return schedules


def _softmax(logits: np.ndarray) -> np.ndarray:
    return th.from_numpy(logits).softmax(dim=1).numpy()


def _gumbel_noise(shape: tuple[int, ...]) -> np.ndarray:
    return th.empty(shape).exponential_().clamp_(min=1e-20).log_().neg_().numpy()


@dataclass(frozen=True)
class Search:
    """:param n_simulations: for each move. With none, it plays the bare policy.
    :param min_spread: values closer than this are not stretched apart by the min-max normalisation
    :param considered: how many actions Gumbel search tries at the root
    :param value_scale: how far it trusts values over the prior
    :param c_puct: how far PUCT trusts the prior over values
    :param noise_share: of the root's prior that PUCT gives to Dirichlet noise, when it explores
    :param temperature: of the improved policy that either draws its action from, when it explores
    :param prior_temperature: divides the policy's logits, so that above 1 the search also tries moves that it doubts
    """

    method: str = "gumbel"
    n_simulations: int = 16
    min_spread: float = 0.01
    considered: int = 16
    value_scale: float = 0.1
    c_puct: float = 1.25
    dirichlet_alpha: float = 0.25
    noise_share: float = 0.25
    temperature: float = 1.0
    prior_temperature: float = 1.0

    def __post_init__(self) -> None:
        check_choice("search method", self.method, ("gumbel", "puct"))
        own = vars(self)
        own["n_simulations"] = as_count("n_simulations", self.n_simulations, 0, MAX_SIMULATIONS)
        own["considered"] = as_count("considered", self.considered, 1, 1000)
        own["noise_share"] = as_number("noise_share", self.noise_share, 0, 1)
        for name in ("value_scale", "c_puct", "temperature"):
            own[name] = as_number(name, own[name], 0)
        for name in ("min_spread", "dirichlet_alpha", "prior_temperature"):
            own[name] = as_number(name, own[name], 1e-8)

    @classmethod
    def parse(cls, settings: Any) -> "Search":
        return cls().changed_by(settings)

    def changed_by(self, settings: Any) -> "Search":
        """A mapping changes the settings that it names, and a `Search` all of them."""
        if isinstance(settings, Search):
            return settings
        check_keys("search setting", settings or {}, keywords_of(type(self)))
        return replace(self, **(settings or {}))

    def new_trees(self, n_rows: int) -> np.ndarray:
        """Room [B, N] for the nodes of that many searches."""
        return np.empty((n_rows, self.n_simulations + 1), tree.NODE)

    def _prior_logits(self, estimate: Estimate) -> th.Tensor:
        logits = estimate.logits.cpu()
        is_softened = self.n_simulations and self.prior_temperature != 1
        return logits / self.prior_temperature if is_softened else logits

    def __call__(
        self,
        root: Estimate,
        legal: np.ndarray,
        recurrent_fn: RecurrentFn,
        discount: float,
        explores: bool,
        has_chance: bool = False,
        trees: np.ndarray | None = None,
    ) -> Found:
        """Each row of `legal` [B, A] must allow an action.

        :param discount: negative for two players who alternate, unless the model gives `signs`
        :param has_chance: whether `recurrent_fn` samples, so that it may answer otherwise when asked again
        :param trees: from `new_trees`, for a caller that will read what has grown there
        """
        model = _Model(recurrent_fn, discount, has_chance)
        logits = np.where(legal, self._prior_logits(root).numpy(), -np.inf)
        values = root.values.cpu().numpy()
        if not (np.isfinite(values).all() and np.isfinite(logits[legal]).all()):
            raise FloatingPointError("The model's values or logits are not finite, so it cannot search.")
        if self.method == "puct" and self.n_simulations:
            return self._puct(root, _softmax(logits), legal, model, explores, trees)
        noisy = logits + self.temperature * _gumbel_noise(logits.shape) if explores else logits
        if not self.n_simulations:
            return Found(noisy.argmax(axis=1), _softmax(logits), values)

        schedules = _halving_schedules(self.considered, self.n_simulations)
        due = schedules[np.minimum(legal.sum(axis=1), self.considered)]
        settings = (_softmax(logits), noisy, due, self.value_scale, self.min_spread)
        ranks = np.where(legal, _softmax(noisy), -1)
        visits, q, spreads = self._grow(root, ranks, model, trees, tree.descend_gumbel, settings)
        most = visits.max(axis=1, keepdims=True)
        gains = (q - q.max(axis=1, keepdims=True)) / np.maximum(spreads, self.min_spread)[:, None]
        gains *= (tree.VISIT_OFFSET + most) * self.value_scale
        policies = _softmax(logits + gains)
        return Found(np.where(visits == most, noisy + gains, -np.inf).argmax(axis=1), policies, (policies * q).sum(1))

    def _puct(
        self,
        root: Estimate,
        priors: np.ndarray,
        legal: np.ndarray,
        model: _Model,
        explores: bool,
        trees: np.ndarray | None,
    ) -> Found:
        if explores and self.noise_share:
            gamma = th.distributions.Gamma(self.dirichlet_alpha, 1.0, validate_args=False)
            noise = gamma.sample(priors.shape).numpy() * legal
            priors += self.noise_share * (noise / noise.sum(axis=1, keepdims=True) - priors)
        bounds = np.tile([np.inf, -np.inf], (len(legal), 1))
        settings = (bounds, self.c_puct, self.min_spread)
        ranks = np.where(legal, priors, -1)
        visits, q, _ = self._grow(root, ranks, model, trees, tree.descend_puct, settings, bounds)
        if explores and self.temperature:
            with np.errstate(divide="ignore"):
                scores = np.log(visits) + self.temperature * _gumbel_noise(visits.shape)
        else:
            scores = np.where(visits == visits.max(axis=1, keepdims=True), q, -np.inf)
        policies = visits / self.n_simulations
        return Found(scores.argmax(axis=1), policies, (policies * q).sum(axis=1))

    def _grow(
        self,
        root: Estimate,
        root_ranks: np.ndarray,
        model: _Model,
        trees: np.ndarray | None,
        descend: Callable[..., None],
        settings: tuple[Any, ...],
        bounds: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        n_rows, n_actions = root_ranks.shape
        n_nodes = self.n_simulations + 1
        device = root.states.device
        check_memory("The search", n_nodes * (root.states.nbytes + 4 * root_ranks.size), "n_simulations or n_envs")
        bounds = np.zeros((n_rows, 2)) if bounds is None else bounds
        nodes = self.new_trees(n_rows) if trees is None else trees
        leaves = np.empty((2, n_rows), np.int64)
        parents, actions = th.from_numpy(leaves)
        ranks = th.empty((n_nodes, n_rows, n_actions))
        shared_ranks = ranks.numpy()
        shared_ranks[0] = root_ranks
        states = root.states.new_empty((n_nodes, *root.states.shape))
        states[0] = root.states
        all_states = states.flatten(0, 1)
        tree.plant(nodes, shared_ranks, root.values.cpu().numpy())
        discounts = np.full(n_rows, float(model.discount))
        for new, own_ranks, own_states in zip(range(1, n_nodes), ranks[1:], states[1:], strict=True):
            descend(nodes, shared_ranks, new, leaves, model.has_chance, *settings)
            rewards, leaf = model.recurrent_fn(all_states.index_select(0, parents.to(device)), actions.to(device))
            own_states.copy_(leaf.states)
            if leaf.legal is None:
                th.softmax(self._prior_logits(leaf), 1, out=own_ranks)
            else:
                priors = _softmax(np.where(leaf.legal, self._prior_logits(leaf).numpy(), -np.inf))
                shared_ranks[new] = np.where(leaf.legal, priors, -1)
            signed = discounts if leaf.signs is None else discounts * leaf.signs
            tree.back_up(nodes, shared_ranks, new, rewards.cpu().numpy(), leaf.values.cpu().numpy(), signed, bounds)
        return tree.root_statistics(nodes, n_actions)
