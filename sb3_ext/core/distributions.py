"""The masked action distribution (arXiv:2006.14171): the one place that knows what a mask means.

Axes: B decisions, N acting cells in all of them, K components and M options a cell. Inside,
neighbouring components of like size form a block [A, k, N], padded to the A options of its largest,
so that sums over options run along N. Inside, too, each row of a `masked_by` component's mask is a component of its
own: see `Parts`.
"""

import math
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import torch as th
from torch.distributions import Categorical

from sb3_ext.core.layout import ActionLayout, acting_cells, parts_of
from sb3_ext.util.errors import InputError, warn

# Finite, so that a component with no legal option gives no NaN; exp() of it is exactly zero.
FLOOR = -1e30
_SB3_FLOOR = -1e8
_MOST_PADDING = 3  # how many times its smallest a block's largest component may be


class _Block(NamedTuple):
    components: slice
    option: th.Tensor  # [A * k] each padded slot's index among the M options
    is_real: th.Tensor  # [A, k, 1] False for padding
    enables: th.Tensor | None  # [K, A * k] 1 where a slot makes a dependent component count


class _Tables(NamedTuple):
    layout: ActionLayout  # of the parts
    blocks: list[_Block]
    parent: th.Tensor  # [K] an independent component is its own parent
    enables: th.Tensor  # [K, most options] the parent's options under which the component counts
    is_independent: th.Tensor  # [K, 1]


def _runs_of_like_size(nvec: tuple[int, ...]) -> list[slice]:
    starts = [0]
    for stop in range(2, len(nvec) + 1):
        if max(nvec[starts[-1] : stop]) > _MOST_PADDING * min(nvec[starts[-1] : stop]):
            starts.append(stop - 1)
    return [slice(*ends) for ends in pairwise([*starts, len(nvec)])]


@cache
def _tables(whole: ActionLayout, device: th.device) -> _Tables:
    layout = parts_of(whole).layout
    sizes = th.tensor(layout.nvec, device=device)
    own = th.arange(len(layout.nvec), device=device)
    options = th.arange(max(layout.nvec), device=device)
    parent = own.clone()
    enables = th.ones((len(own), len(options)), dtype=th.bool, device=device)
    for component, its_parent, enabling in layout.depends_on:
        parent[component] = its_parent
        enables[component] = th.isin(options, th.tensor(enabling, device=device))
    blocks = []
    for run in _runs_of_like_size(layout.nvec):
        slots = options[: max(layout.nvec[run]), None]
        is_real = slots < sizes[run]
        option = (((sizes.cumsum(0) - sizes)[run] + slots) * is_real).flatten()
        is_parent = (parent[:, None] == own[run]) & (parent != own)[:, None]
        by_slot = (enables[:, : len(slots), None] & is_parent[:, None]).flatten(1).float()
        blocks.append(_Block(run, option, is_real[..., None], by_slot if is_parent.any() else None))
    return _Tables(layout, blocks, parent, enables, (parent == own)[:, None].float())


class _Folding(NamedTuple):
    """The arrays of `Parts`, as tensors."""

    components: th.Tensor
    firsts: th.Tensor
    pickers: th.Tensor
    is_picked: th.Tensor


@cache
def _folding(layout: ActionLayout, device: th.device) -> _Folding:
    parts = parts_of(layout)
    return _Folding(*(th.tensor(getattr(parts, name), device=device) for name in _Folding._fields))


def _joined(parts: list[th.Tensor]) -> th.Tensor:
    """[K, N] from each block's [k, N]."""
    return parts[0] if len(parts) == 1 else th.cat(parts)


def without_nans(scores: th.Tensor) -> th.Tensor:
    """With zeros for NaN and +inf, and a warning. An exported graph always holds this step."""
    if not th.jit.is_tracing():
        if not scores.numel() or scores.max().item() < math.inf:
            return scores
        warn(
            "The policy's outputs are not finite, so it plays arbitrary legal actions. "
            "Most likely the observation holds a NaN or an infinity."
        )
    return scores.where(scores < math.inf, 0)


class MaskedDistribution:
    """Independent choices in each acting cell, among its legal options.

    A component with no legal option, or whose parent chose otherwise, yields 0 and adds nothing to
    log-probability, entropy or KL. One that is `masked_by` a parent has logits and a mask for each of the
    parent's options, and is chosen from those that the parent picks.

    :param logits: [N, M]
    :param mask: [N, M], True where legal
    :param rows: [N] the decision that each cell belongs to
    """

    def __init__(self, layout: ActionLayout, logits: th.Tensor, mask: th.Tensor, rows: th.Tensor, n_rows: int) -> None:
        self.layout = layout
        self.logits = logits
        self.rows = rows
        self.n_rows = n_rows
        self.mask = mask
        self._tables = _tables(layout, logits.device)

    # These two wait until they are read, which the compiled kernels never do.

    @cached_property
    def _legal(self) -> list[th.Tensor]:
        if len(self.layout.nvec) == 1:
            return self._padded(self.mask)
        return [x & block.is_real for x, block in zip(self._padded(self.mask), self._tables.blocks, strict=True)]

    @cached_property
    def _log_probs(self) -> list[th.Tensor]:
        with th.enable_grad():  # `sample` may be the first to ask, and `log_prob` the next
            logits = self.logits.float()
            if len(self.layout.nvec) == 1:  # left in the order it came in, since its one component may be very wide
                return self._padded(logits.where(self.mask, FLOOR).log_softmax(1))
            pairs = zip(self._padded(logits), self._legal, strict=True)
            return [scores.where(legal, FLOOR).log_softmax(dim=0) for scores, legal in pairs]

    @staticmethod
    def from_dense(space: Any, logits: th.Tensor, mask: th.Tensor) -> "DenseDistribution":
        """From a network that scores every cell: logits and mask are [B, M] or [B, H, W, M]."""
        return DenseDistribution(space, logits, mask)

    def _padded(self, options: th.Tensor) -> list[th.Tensor]:
        """[N, M] to blocks."""
        if len(self.layout.nvec) == 1:
            return [options.T[:, None]]
        rows = options.T.contiguous()
        return [
            rows.index_select(0, block.option).unflatten(0, block.is_real.shape[:2]) for block in self._tables.blocks
        ]

    def _probs(self) -> list[th.Tensor]:
        # Illegal slots are zeroed before exp(), which is slow on values that underflow.
        return [(x * legal).exp() * legal for x, legal in zip(self._log_probs, self._legal, strict=True)]

    def _counts(self, choices: th.Tensor) -> th.Tensor:
        """Which components of choices [K, N] count."""
        # `amax` is the quicker, but ONNX has none for booleans.
        counts = _joined([legal.any(dim=0) if th.jit.is_tracing() else legal.amax(dim=0) for legal in self._legal])
        if self._tables.layout.depends_on:
            parent = self._tables.parent
            counts = counts & counts[parent] & self._tables.enables.gather(1, choices[parent])
        return counts

    def _as_actions(self, choices: th.Tensor) -> th.Tensor:
        """[N, K] from a choice in each part [P, N]."""
        choices = choices * self._counts(choices)
        if self.layout.masked_by:
            _, firsts, pickers, is_picked = _folding(self.layout, choices.device)
            choices = choices.gather(0, firsts[:, None] + choices[firsts[pickers]] * is_picked[:, None])
        return choices.T

    def _expected(self, per_option: list[th.Tensor]) -> th.Tensor:
        """The mean [N] of a sum over the components that count, from its terms in blocks."""
        probs = self._probs()
        per_component = _joined([(p * terms).sum(dim=0) for p, terms in zip(probs, per_option, strict=True)])
        if self._tables.layout.depends_on:
            chance_to_count = self._tables.is_independent
            for block, p in zip(self._tables.blocks, probs, strict=True):
                if block.enables is not None:
                    chance_to_count = chance_to_count + block.enables @ p.flatten(0, 1)
            per_component = per_component * chance_to_count
        return per_component.sum(dim=0)

    def sum_by_row(self, per_cell: th.Tensor) -> th.Tensor:
        """[N] to [B]."""
        if not self.layout.is_grid and not th.jit.is_tracing() and per_cell.shape[0] == self.n_rows:
            return per_cell  # each decision has its one cell
        return per_cell.new_zeros(self.n_rows).index_add(0, self.rows, per_cell)

    def log_prob(self, actions: th.Tensor, per_cell: bool = False) -> th.Tensor:
        """[B], or [N] per cell, of actions [N, K]."""
        choices = (actions[:, None] if actions.ndim == 1 else actions).T.long()
        if self.layout.masked_by:
            choices = choices[_folding(self.layout, choices.device).components]
        pairs = zip(self._log_probs, self._tables.blocks, strict=True)
        chosen = _joined([x.gather(0, choices[None, block.components])[0] for x, block in pairs])
        log_probs = (chosen * self._counts(choices)).sum(dim=0)
        return log_probs if per_cell else self.sum_by_row(log_probs)

    def entropy(self) -> th.Tensor:
        """[B]"""
        return self.sum_by_row(-self._expected(self._log_probs))

    def kl(self, other: "MaskedDistribution") -> th.Tensor:
        """KL(self || other) [B], for a distribution under the same mask."""
        return self.sum_by_row(self._expected(list(map(th.sub, self._log_probs, other._log_probs))))

    @th.no_grad()
    def sample(self) -> th.Tensor:
        """[N, K]"""
        cumulatives = [probs.cumsum(dim=0) for probs in self._playable()._probs()]
        # The threshold is above zero and at most the total, so it is first reached at a legal option.
        choices = _joined([(sums < (1 - th.rand_like(sums[-1])) * sums[-1]).sum(dim=0) for sums in cumulatives])
        return self._as_actions(choices)

    @th.no_grad()
    def mode(self) -> th.Tensor:
        """[N, K]: the likeliest option of each component, given those of the earlier ones."""
        return self._as_actions(_joined([x.max(dim=0).indices for x in self._playable()._log_probs]))

    def _playable(self) -> "MaskedDistribution":
        """A NaN among a component's logits would spread to its illegal options too."""
        if (logits := without_nans(self.logits)) is self.logits:
            return self
        return MaskedDistribution(self.layout, logits, self.mask, self.rows, self.n_rows)

    # What sb3-contrib's distributions offer.

    @property
    def distributions(self) -> list[Categorical]:
        """One for each part, with the masked `probs` and `logits` of each decision, or on a grid of each cell."""
        logits = self.logits.float().where(self.mask, _SB3_FLOOR)
        if not self.layout.is_grid:  # a row with no legal action is uniform, as it is there
            logits = logits.new_zeros((self.n_rows, self.layout.n_options)).index_copy(0, self.rows, logits)
        return [Categorical(logits=part) for part in logits.split(list(self._tables.layout.nvec), dim=1)]

    @property
    def distribution(self) -> Categorical:
        if len(self.layout.nvec) > 1:
            raise AttributeError("These actions have several components: read `distributions`.")
        return self.distributions[0]

    def get_actions(self, deterministic: bool = False) -> th.Tensor:
        """As `sample` or `mode`, but [N] for `Discrete` actions."""
        choices = self.mode() if deterministic else self.sample()
        return choices.flatten() if len(self.layout.nvec) == 1 and not self.layout.is_grid else choices

    def apply_masking(self, masks: Any) -> None:
        """Replace the mask of flat actions by `masks` [B, M]. None makes everything legal."""
        if self.layout.is_grid:
            raise InputError("On a grid the mask decides which cells are computed: pass it to get_distribution.")
        if masks is None:
            mask = th.ones_like(self.mask)
        else:
            mask = th.as_tensor(masks, dtype=th.bool, device=self.logits.device).reshape(self.n_rows, -1)[self.rows]
        self.mask = mask
        for stale in ("_legal", "_log_probs"):
            vars(self).pop(stale, None)


class DenseDistribution(MaskedDistribution):
    """The same, with logits for every cell and with actions [B, *space.shape]. Only acting cells are computed."""

    def __init__(self, space: Any, logits: th.Tensor, mask: th.Tensor) -> None:
        from sb3_ext.core.spaces import action_layout, as_mask  # exported agents run without gymnasium

        layout = action_layout(space)
        legal = as_mask(mask.cpu(), space)
        self._shape = (len(legal), *space.shape)
        self._cells_per_row = legal[0].size // layout.n_options
        self._cells = th.as_tensor(acting_cells(legal), device=logits.device)
        logits, mask = (dense.reshape(-1, layout.n_options).index_select(0, self._cells) for dense in (logits, mask))
        super().__init__(layout, logits, mask.bool(), self._cells // self._cells_per_row, len(legal))

    def _spread(self, choices: th.Tensor) -> th.Tensor:
        actions = choices.new_zeros((self.n_rows * self._cells_per_row, choices.shape[1]))
        return actions.index_copy_(0, self._cells, choices).view(self._shape)

    def log_prob(self, actions: th.Tensor, per_cell: bool = False) -> th.Tensor:
        return super().log_prob(actions.reshape(-1, len(self.layout.nvec))[self._cells], per_cell)

    def sample(self) -> th.Tensor:
        return self._spread(super().sample())

    def mode(self) -> th.Tensor:
        return self._spread(super().mode())
