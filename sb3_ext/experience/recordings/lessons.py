"""Tracks as shuffled minibatches, through a pool of bounded size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch as th

from sb3_ext.core.layout import as_labels
from sb3_ext.core.packing import STARTS, TARGET, Packed
from sb3_ext.core.preprocessing import Observation, Preprocessing
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.experience.recordings.tracks import Chunk, Track, Valuation
from sb3_ext.experience.rollout_buffer import Samples
from sb3_ext.experience.turning import keeps_shape
from sb3_ext.policies.actor import Actor
from sb3_ext.util.errors import InputError

POOL_BYTES = 2**28  # of the decisions that are shuffled together
#: In `per_cell`: False where the mask forbids what the teacher did. The network still sees that cell.
IS_LABEL = "is_label"


def _one_by_one(chunk: Chunk, entries: Observation) -> list[Observation]:
    """Batches of one row, each with a mask that tells only whether it has a decision."""
    decides = np.isin(np.arange(chunk.n_decisions), chunk.rows)[:, None]
    columns = {**entries, "mask": decides}
    return [{name: values[row : row + 1] for name, values in columns.items()} for row in range(chunk.n_decisions)]


@dataclass
class Packer:
    """From a chunk to what this actor's network keeps of it, with "action", IS_LABEL and the returns as TARGET.

    :param has_returns: or else they are left at zero
    :param sequence_length: for a recurrent actor, which starts each run of so many decisions from zeros
    """

    actor: Actor
    preprocessing: Preprocessing
    has_returns: bool
    valuation: Valuation | None
    sequence_length: int | None

    def _seen(self, track: Track, index: int, chunk: Chunk, symmetry: Symmetry | None) -> Observation:
        """As the env's wrappers would show it."""
        entries = chunk.observe(symmetry)
        n_earlier = self.preprocessing.n_frames - 1
        if not n_earlier:
            return self.preprocessing(entries, ())[0]
        frames = _one_by_one(chunk, entries)
        if index:
            before = track.chunk(index - 1)
            frames = _one_by_one(before, before.observe(symmetry))[-n_earlier:] + frames
        histories: list[Any] = [None]
        for place, frame in enumerate(frames):
            frames[place], histories = self.preprocessing(frame, histories)
        return {name: np.concatenate([frame[name] for frame in frames[-chunk.n_decisions :]]) for name in entries}

    def __call__(self, track: Track, index: int, chunk: Chunk, symmetry: Symmetry | None = None) -> Packed:
        layout = self.actor.layout
        cells = chunk.cells
        masks = chunk.masks
        actions = chunk.actions
        if symmetry is not None:
            cells = symmetry.cells(track.grid)[cells] if layout.is_grid else cells
            masks = symmetry.per_option(masks)
            actions = symmetry.choices(layout, actions)
        actions, is_legal = as_labels(layout, masks, actions)
        returns = np.zeros(chunk.n_decisions, np.float32)
        if self.has_returns:
            returns = track.returns(index, self.valuation)

        seen = self._seen(track, index, chunk, symmetry)
        per_row = {name: th.from_numpy(np.ascontiguousarray(values)) for name, values in seen.items()}
        per_cell = {"mask": th.from_numpy(masks), "cell": th.from_numpy(cells)}
        batch = self.actor.network.pack(Packed(chunk.n_decisions, per_row, per_cell, th.from_numpy(chunk.rows)))
        batch = batch.with_cells(action=th.from_numpy(actions), **{IS_LABEL: th.from_numpy(is_legal)})
        batch = batch.with_rows({TARGET: th.from_numpy(returns)})
        if len(deciding := batch.deciding_rows()) < batch.n_rows:
            batch = batch.select(deciding)
        if self.sequence_length is not None:
            batch = batch.with_rows({STARTS: th.arange(batch.n_rows) % self.sequence_length == 0})
        return batch


class Lesson:
    """The minibatches of one update."""

    def __init__(self, batches: list[Packed], device: th.device) -> None:
        self._batches = batches
        self._device = device
        self.n_decisions = sum(batch.n_rows for batch in batches)

    def minibatches(self) -> Iterator[Samples]:
        for batch in (each.to(self._device) for each in self._batches):
            unused = th.zeros_like(batch.per_row[TARGET])
            yield Samples(batch, batch.per_cell["action"], unused, unused, unused, batch.per_row[TARGET])


def _form_of(batch: Packed) -> Any:
    """Batches of one form can be joined. Windows from boards of any size have one, and whole boards one a size."""
    return tuple((name, values.shape[1:]) for name, values in (*batch.per_row.items(), *batch.per_cell.items()))


def _shuffled_rows(pool: Packed, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Of each minibatch. A recurrent actor's sequences stay whole."""
    n_batches = max(1, round(pool.n_rows / batch_size))
    if STARTS not in pool.per_row:
        return np.array_split(rng.permutation(pool.n_rows), n_batches)
    runs = np.split(np.arange(pool.n_rows), np.flatnonzero(pool.per_row[STARTS].numpy())[1:])
    groups = np.array_split(rng.permutation(len(runs)), min(n_batches, len(runs)))
    return [np.concatenate([runs[run] for run in group]) for group in groups]


class Shuffler:
    """Each pass takes every chunk once, in a new order and under a symmetry drawn anew."""

    def __init__(
        self,
        tracks: Sequence[Track],
        packer: Packer,
        symmetries: Sequence[Symmetry],
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._tracks = tracks
        self._packer = packer
        self._symmetries = symmetries
        self._batch_size = batch_size
        self._rng = rng

    def _draw_symmetry(self, track: Track) -> Symmetry | None:
        network = self._packer.actor.network
        choices = [None, *(each for each in self._symmetries if keeps_shape(each, network, track.grid))]
        return choices[self._rng.integers(len(choices))]

    def _chunks(self) -> Iterator[Packed]:
        firsts = np.cumsum([0, *(track.n_chunks for track in self._tracks)])
        for number in self._rng.permutation(firsts[-1]):
            owner = int(np.searchsorted(firsts, number, side="right")) - 1
            track = self._tracks[owner]
            index = int(number - firsts[owner])
            if len((chunk := track.chunk(index)).rows):
                yield self._packer(track, index, chunk, self._draw_symmetry(track))

    @staticmethod
    def _fill(chunks: Iterator[Packed]) -> list[Packed]:
        """One pool for each form, or none once the chunks have run out."""
        parts = defaultdict(list)
        n_bytes = 0
        while n_bytes < POOL_BYTES and (chunk := next(chunks, None)) is not None:
            parts[_form_of(chunk)].append(chunk)
            n_bytes += chunk.nbytes
        return [Packed.drain(same) for same in parts.values()]

    def _deal(self, pools: list[Packed]) -> Iterator[Packed]:
        hands = [(pool, rows) for pool in pools for rows in _shuffled_rows(pool, self._batch_size, self._rng)]
        for place in self._rng.permutation(len(hands)):
            pool, rows = hands[place]
            yield pool.select(rows)

    def minibatches(self) -> Iterator[Packed]:
        """Without end."""
        while True:
            chunks = self._chunks()
            if not (pools := self._fill(chunks)):
                raise InputError("There is nothing to clone: no step has a legal action. True must mean legal.")
            is_all = sum(pool.nbytes for pool in pools) < POOL_BYTES
            while is_all and not self._symmetries:  # every pass would read the same
                yield from self._deal(pools)
            while pools:
                yield from self._deal(pools)
                pools.clear()  # before the next are filled
                pools = self._fill(chunks)
