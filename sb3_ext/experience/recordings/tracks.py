"""What cloning reads, whether it comes from a file or from arrays. A track is one seat's decisions in one game."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from sb3_ext.core.symmetry import Symmetry

CHUNK_DECISIONS = 128


class Chunk(NamedTuple):
    """D decisions in a row, with N acting cells in all."""

    n_decisions: int
    rows: np.ndarray  # [N] the decision that each cell belongs to
    cells: np.ndarray  # [N] flat index on the board; 0 for flat actions
    masks: np.ndarray  # [N, M] True where legal
    actions: np.ndarray  # [N, K], which the mask may forbid
    units: np.ndarray  # [N, 1 or K] the id of each component's unit; its cell, where the game does not tell
    #: The observation's entries [D, ...] without the mask, under a symmetry or as they are.
    observe: Callable[[Symmetry | None], dict[str, np.ndarray]]


class Valuation(NamedTuple):
    """How the run that clones turns a game's rewards into returns."""

    weights: np.ndarray  # [R]
    zero_sum: float
    gamma: float
    discount_ticks: bool


class Track(ABC):
    #: The same for all tracks of one game, and for exact copies of that game.
    game: Hashable
    map_name: str
    n_decisions: int
    grid: tuple[int, ...]  # (H, W) of a grid of actions, or ()

    @property
    def n_chunks(self) -> int:
        return -(-self.n_decisions // CHUNK_DECISIONS)

    def span(self, index: int) -> slice:
        """The decisions of a chunk."""
        return slice(index * CHUNK_DECISIONS, min((index + 1) * CHUNK_DECISIONS, self.n_decisions))

    @abstractmethod
    def chunk(self, index: int) -> Chunk: ...

    @abstractmethod
    def has_returns(self, valuation: Valuation | None) -> bool: ...

    @abstractmethod
    def returns(self, index: int, valuation: Valuation | None) -> np.ndarray:
        """[D] of a chunk's decisions."""
