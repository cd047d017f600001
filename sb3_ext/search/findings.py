"""Reading a grown tree: what the search tried, and how it expects play to go on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sb3_ext.search.search import Found
from sb3_ext.search.tree import NONE

_LONGEST_LINE = 12


class Ply(NamedTuple):
    node: int  # at which it is chosen
    action: int


class Finding(NamedTuple):
    """Of one search. Values are for whoever moves at its root."""

    value: float
    visits: dict[int, int]  # of each action that was tried
    action_values: dict[int, float]  # of the same
    line: list[Ply]  # the search's choice, and then the most visited move of each position

    def scaled(self, factor: float) -> "Finding":
        action_values = {action: factor * value for action, value in self.action_values.items()}
        return self._replace(value=factor * self.value, action_values=action_values)


def _linked(tree: np.ndarray, first: int, link: str) -> Iterator[int]:
    while first != NONE:
        yield first
        first = int(tree[link][first])


def _children(tree: np.ndarray, node: int) -> dict[int, int]:
    """By their actions."""
    return {int(tree["action"][child]): child for child in _linked(tree, int(tree["child"][node]), "sibling")}


def _line(tree: np.ndarray, action: int) -> list[Ply]:
    line = [Ply(0, action)]
    child = _children(tree, 0)[action]
    while len(line) < _LONGEST_LINE:
        node = max(_linked(tree, child, "twin"), key=lambda outcome: tree["visits"][outcome])
        children = _children(tree, node)
        if not children or not tree["discount"][node]:  # nothing counts after the end of the game
            break
        action, child = max(children.items(), key=lambda pair: (tree["tries"][pair[1]], tree["q"][pair[1]]))
        line.append(Ply(node, action))
    return line


def findings_in(trees: np.ndarray, found: Found) -> list[Finding]:
    """For each of the trees [B, N] of a search with at least one simulation."""
    findings = []
    for tree, action, value in zip(trees, found.actions.tolist(), found.values.tolist(), strict=True):
        children = _children(tree, 0)
        visits = {each: int(tree["tries"][child]) for each, child in children.items()}
        action_values = {each: float(tree["q"][child]) for each, child in children.items()}
        findings.append(Finding(value, visits, action_values, _line(tree, action)))
    return findings
