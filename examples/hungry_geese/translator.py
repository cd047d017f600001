"""Between Kaggle's Hungry Geese and the agent. It goes into the submission."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from examples.hungry_geese.view import DIRECTIONS, N_CELLS, direction_of, view


def ages_of(bodies: Sequence[Sequence[int]]) -> np.ndarray:
    """[G, N_CELLS] from Kaggle's lists of cells, which begin with the head."""
    geese = np.zeros((len(bodies), N_CELLS), np.uint8)
    for goose, body in zip(geese, bodies, strict=True):
        goose[list(body)] = range(len(body), 0, -1)
    return geese


class Translator:
    """Kaggle's observation does not say where a goose of one cell is heading, so this remembers it."""

    def __init__(self) -> None:
        self.heading = np.zeros(1, int)

    def from_kaggle(self, observation: Mapping[str, Any], configuration: Mapping[str, Any]) -> dict[str, np.ndarray]:
        geese = np.roll(ages_of(observation["geese"]), -observation["index"], axis=0)
        food = np.isin(np.arange(N_CELLS), observation["food"])
        batch = view(geese[None], food[None], self.heading, np.array([observation["step"]]))
        return {name: values[0] for name, values in batch.items()}

    def to_kaggle(self, action: int) -> str:
        self.heading = direction_of(np.array([action]), self.heading)
        return DIRECTIONS[self.heading[0]]
