"""The shape of an action and of its mask, free of gymnasium so that exported agents can use it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ActionLayout:
    """An action is one option for each of K components, in each cell. Flat spaces have one cell."""

    nvec: tuple[int, ...]  # [K] options of each component
    depends_on: tuple[tuple[int, int, tuple[int, ...]], ...] = ()  # (component, parent, options that enable it)
    is_grid: bool = False

    @property
    def n_options(self) -> int:
        """The length M of one cell's mask."""
        return sum(self.nvec)


def acting_cells(mask: np.ndarray) -> np.ndarray:
    """Flat indices [N], in order, of the cells of a boolean mask [..., M] that have a legal option."""
    if mask.ndim <= 2:
        return mask.any(axis=-1).reshape(-1).nonzero()[0]
    # On a nearly empty board this is many times faster than `any` over a short axis.
    cells = np.flatnonzero(mask) // mask.shape[-1]
    return cells[np.diff(cells, prepend=-1) > 0]


def has_decision(mask: np.ndarray) -> np.ndarray:
    """[B] from a mask [B, ...]."""
    return np.asarray(mask.reshape(len(mask), -1).any(axis=1))


def sample_legal(layout: ActionLayout, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform legal choices [..., K] for a mask [..., M]; zero where a component has none."""
    cells = acting_cells(mask)
    legal = mask.reshape(-1, layout.n_options)[cells]
    scores = np.split(legal * (1 + rng.random(legal.shape)), np.cumsum(layout.nvec)[:-1], axis=1)
    actions = np.zeros((*mask.shape[:-1], len(layout.nvec)), np.min_scalar_type(max(layout.nvec)))
    actions.reshape(-1, len(layout.nvec))[cells] = np.stack([score.argmax(axis=1) for score in scores], axis=1)
    return actions


def as_labels(layout: ActionLayout, masks: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actions [N, K] as a policy gives them, with 0 in each component that does not count; and which are legal [N].

    :param masks: [N, M]
    """
    firsts = np.cumsum((0, *layout.nvec[:-1]))
    counts = np.logical_or.reduceat(masks, firsts, axis=1)
    for component, parent, enabling in layout.depends_on:
        counts[:, component] &= counts[:, parent] & np.isin(actions[:, parent], enabling)
    labels = np.where(counts, actions, 0).astype(np.int64)
    is_allowed = np.take_along_axis(masks, labels + firsts, axis=1)
    return labels, np.asarray((is_allowed | ~counts).all(axis=1))
