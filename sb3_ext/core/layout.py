"""The shape of an action and of its mask, free of gymnasium so that exported agents can use it."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class ActionLayout:
    """An action is one option for each of K components, in each cell. Flat spaces have one cell."""

    nvec: tuple[int, ...]  # [K] options of each component
    depends_on: tuple[tuple[int, int, tuple[int, ...]], ...] = ()  # (component, parent, options that enable it)
    is_grid: bool = False
    masked_by: tuple[tuple[int, int], ...] = ()  # (component, parent whose choice picks a row of its mask)

    @property
    def mask_shapes(self) -> list[tuple[int, ...]]:
        """Of each component's stretch of the mask, before it is flattened."""
        shapes: list[tuple[int, ...]] = [(size,) for size in self.nvec]
        for component, parent in self.masked_by:
            shapes[component] = (self.nvec[parent], self.nvec[component])
        return shapes

    @property
    def n_options(self) -> int:
        """The length M of one cell's mask."""
        return sum(map(math.prod, self.mask_shapes) if self.masked_by else self.nvec)


class Parts(NamedTuple):
    """A layout's K components as P parts, each with one row of the mask.

    A component that is `masked_by` a parent has a part for each of the parent's options, which `depends_on` that
    option. Any other is one part. So what is exact for dependent components is exact for these too.
    """

    layout: ActionLayout  # whose components are the parts
    components: np.ndarray  # [P] the one that each part belongs to
    firsts: np.ndarray  # [K] each component's first part
    pickers: np.ndarray  # [K] the component whose choice is added to that
    is_picked: np.ndarray  # [K] 0 where nothing is added

    def picked(self, choices: np.ndarray) -> np.ndarray:
        """The parts [..., K] in which choices [..., K] were made."""
        return self.firsts + choices[..., self.pickers] * self.is_picked


@cache
def parts_of(layout: ActionLayout) -> Parts:
    n_parts = [math.prod(shape[:-1]) for shape in layout.mask_shapes]
    components = np.repeat(np.arange(len(n_parts)), n_parts)
    firsts = np.cumsum([0, *n_parts[:-1]]).tolist()
    links = [(firsts[component], firsts[parent], enabling) for component, parent, enabling in layout.depends_on]
    pickers = np.zeros(len(n_parts), np.int64)
    is_picked = np.zeros(len(n_parts), np.int64)
    for component, parent in layout.masked_by:
        links += [(firsts[component] + option, firsts[parent], (option,)) for option in range(layout.nvec[parent])]
        pickers[component] = parent
        is_picked[component] = 1
    sizes = tuple(layout.nvec[component] for component in components)
    return Parts(ActionLayout(sizes, tuple(links), layout.is_grid), components, np.array(firsts), pickers, is_picked)


def by_part(layout: ActionLayout, choices: np.ndarray) -> np.ndarray:
    """[N, P] from choices [N, K]. All parts of a component get its choice, and at most one of them counts."""
    return choices.take(parts_of(layout).components, axis=1) if layout.masked_by else choices


def by_component(layout: ActionLayout, choices: np.ndarray) -> np.ndarray:
    """[N, K] from a choice in each part [N, P]."""
    if not layout.masked_by:
        return choices
    parts = parts_of(layout)
    return np.take_along_axis(choices, parts.picked(choices[:, parts.firsts]), axis=1)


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
    scores = np.split(legal * (1 + rng.random(legal.shape)), np.cumsum(parts_of(layout).layout.nvec)[:-1], axis=1)
    choices = np.stack([score.argmax(axis=1) for score in scores], axis=1)
    actions = np.zeros((*mask.shape[:-1], len(layout.nvec)), np.min_scalar_type(max(layout.nvec)))
    actions.reshape(-1, len(layout.nvec))[cells] = by_component(layout, choices)
    return actions


def as_labels(layout: ActionLayout, masks: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actions [N, K] as a policy gives them, with 0 in each component that does not count; and which are legal [N].

    :param masks: [N, M]
    """
    parts = parts_of(layout).layout
    choices = by_part(layout, actions)
    firsts = np.cumsum((0, *parts.nvec[:-1]))
    counts = np.logical_or.reduceat(masks, firsts, axis=1)
    for part, parent, enabling in parts.depends_on:
        counts[:, part] &= counts[:, parent] & np.isin(choices[:, parent], enabling)
    labels = np.where(counts, choices, 0).astype(np.int64)
    is_allowed = np.take_along_axis(masks, labels + firsts, axis=1)
    return by_component(layout, labels), np.asarray((is_allowed | ~counts).all(axis=1))
