"""A way to turn or mirror a game under which its rules stay the same."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sb3_ext.core.layout import ActionLayout, parts_of


@dataclass(frozen=True, kw_only=True)
class Symmetry:
    """It moves values about, so it serves observations, masks and actions alike.

    :param flips: the board's axes, 0 or 1, that are reversed
    :param transposes: whether the two axes then change places
    :param boards: the observation's entries whose first two axes are the board. A grid of actions turns with them.
    :param channels: for any entry, the place that each value on its last axis goes to
    :param negated: for any entry, the places on its last axis whose values then change their sign
    :param options: [M] the place that each option of a cell's mask goes to, within its own component
    """

    flips: tuple[int, ...] = ()
    transposes: bool = False
    boards: tuple[str, ...] = ("obs",)
    channels: Mapping[str, Sequence[int]] = field(default_factory=dict)
    negated: Mapping[str, Sequence[int]] = field(default_factory=dict)
    options: Sequence[int] | None = None

    def directions(self, steps: Sequence[tuple[int, int]]) -> list[int]:
        """For each of these steps along the board's two axes, the index of the one that it becomes."""
        signs = [-1 if axis in self.flips else 1 for axis in range(2)]
        turned = [(first * signs[0], second * signs[1]) for first, second in steps]
        return [list(steps).index(step[::-1] if self.transposes else step) for step in turned]

    def _turned(self, boards: np.ndarray) -> np.ndarray:
        flipped = np.flip(boards, tuple(axis + 1 for axis in self.flips))
        return flipped.swapaxes(1, 2) if self.transposes else flipped

    def _moved(self, name: str, values: np.ndarray) -> np.ndarray:
        if name in self.boards:
            values = self._turned(values)
        if name in self.channels:
            values = values.take(np.argsort(self.channels[name]), axis=-1)
        return np.ascontiguousarray(values)

    def signed(self, name: str, values: np.ndarray) -> np.ndarray:
        """An entry [B, ...] whose values have been moved, with their new signs."""
        if name in self.negated:
            values = values.copy()
            values[..., list(self.negated[name])] *= -1
        return values

    def entry(self, name: str, values: np.ndarray) -> np.ndarray:
        """One entry [B, ...] of an observation, other than its mask."""
        return self.signed(name, self._moved(name, values))

    def per_option(self, values: np.ndarray) -> np.ndarray:
        """Masks or logits: [B, M], or [B, H, W, M] on a grid."""
        if values.ndim == 4:
            values = self._turned(values)
        return values if self.options is None else values.take(np.argsort(self.options), axis=-1)

    def observation(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: self.per_option(x) if name == "mask" else self.entry(name, x) for name, x in batch.items()}

    def choices(self, layout: ActionLayout, choices: np.ndarray) -> np.ndarray:
        """The options [..., K] that these become, in whichever cells they are chosen."""
        if self.options is None:
            return choices
        parts = parts_of(layout)
        starts = np.cumsum((0, *parts.layout.nvec[:-1]))
        places = np.asarray(self.options)[starts[parts.picked(choices)] + choices]
        return (places - starts[parts.firsts]) % layout.nvec  # the row of a `masked_by` component may change too

    def cells(self, grid: Sequence[int]) -> np.ndarray:
        """[H * W] the flat index that each cell of a grid of actions goes to."""
        return _inverse(self._turned(np.arange(math.prod(grid)).reshape(1, *grid)))

    def places(self, name: str, shape: Sequence[int]) -> tuple[np.ndarray, tuple[int, ...]]:
        """The flat index that each value of one seat's entry goes to, and the entry's new shape."""
        sources = self._moved(name, np.arange(math.prod(shape), dtype=np.int32).reshape(1, *shape))
        return _inverse(sources), sources.shape[1:]


def _inverse(sources: np.ndarray) -> np.ndarray:
    places = np.empty(sources.size, np.int64)
    places[sources.ravel()] = np.arange(sources.size)
    return places


def turns_of_a_square() -> list[Symmetry]:
    """The seven that change something, for a game to fill in with `dataclasses.replace`."""
    flips = ((), (0,), (1,), (0, 1))
    return [Symmetry(flips=axes, transposes=transposes) for transposes in (False, True) for axes in flips][1:]
