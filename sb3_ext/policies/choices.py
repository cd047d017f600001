"""A cell's mask as lists of whole actions, with their probabilities."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import itemgetter

import numpy as np

from sb3_ext.core.layout import ActionLayout, parts_of
from sb3_ext.core.naming import Action

#: Of one choice. Several wide components that count together have more, and then the likeliest are kept.
MOST_ACTIONS = 10_000


def _softmax(logits: Sequence[float]) -> list[float]:
    highest = max(logits)
    weights = [math.exp(logit - highest) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def _chances_by_part(nvec: Sequence[int], mask: np.ndarray, logits: np.ndarray) -> list[dict[int, float]]:
    """The probability of each legal option."""
    is_legal = mask.tolist()
    scores = logits.tolist()
    chances = []
    for first, size in zip(accumulate(nvec, initial=0), nvec, strict=False):
        options = [option for option in range(size) if is_legal[first + option]]
        shares = _softmax([scores[first + option] for option in options]) if options else []
        chances.append(dict(zip(options, shares, strict=True)))
    return chances


def _with_option(action: Action, component: int, option: int) -> Action:
    return (*action[:component], option, *action[component + 1 :])


def _branched(actions: dict[Action, float], component: int, chances: dict[int, float]) -> dict[Action, float]:
    longer = (
        (_with_option(action, component, option), probability * chance)
        for action, probability in actions.items()
        for option, chance in chances.items()
    )
    if len(actions) * len(chances) > MOST_ACTIONS:
        return dict(heapq.nlargest(MOST_ACTIONS, longer, key=itemgetter(1)))
    return dict(longer)


def choices_in(layout: ActionLayout, mask: np.ndarray, logits: np.ndarray) -> Iterator[tuple[int, dict[Action, float]]]:
    """Each component that depends on no other, with the legal actions that it and its dependants make up.

    :param mask: [M] True where legal
    :param logits: [M]
    """
    parts = parts_of(layout)
    components = parts.components.tolist()
    links = parts.layout.depends_on
    chances = _chances_by_part(parts.layout.nvec, mask, logits)
    blank: Action = (None,) * len(layout.nvec)
    dependants = {part for part, _, _ in links}
    for root, component in enumerate(components):
        if root in dependants or not chances[root]:
            continue
        actions: dict[Action, float] = {}
        for option, chance in chances[root].items():
            branch = {_with_option(blank, component, option): chance}
            for part, parent, enabling in links:
                if parent == root and option in enabling and chances[part]:
                    branch = _branched(branch, components[part], chances[part])
            actions |= branch
        yield component, actions
