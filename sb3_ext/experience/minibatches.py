"""Ways to cut a rollout's decisions into minibatches."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch as th

from sb3_ext.core.packing import STARTS, Packed

CHUNK = 256  # decisions in one pass that needs no gradient
_BYTES_TOGETHER = 2**19  # few enough to stay in the cache


def shuffled_batches(count: int, batch_size: int) -> list[np.ndarray]:
    """Indices below `count`, in minibatches of nearly equal size: the nearest to `batch_size` that covers them."""
    return np.array_split(np.random.permutation(count), max(1, round(count / batch_size))) if count else []


def selected(batch: Packed, rows_of_each: list[np.ndarray]) -> Iterator[Packed]:
    """As `batch.select` of each. Small minibatches are gathered many at a time, which costs little more than one."""
    n_together = max(1, _BYTES_TOGETHER * len(rows_of_each) // max(1, batch.nbytes))
    for start in range(0, len(rows_of_each), n_together):
        group = rows_of_each[start : start + n_together]
        gathered = batch.select(np.concatenate(group))
        yield from gathered.split([len(rows) for rows in group]) if len(group) > 1 else [gathered]


def in_order(batch: Packed) -> Iterator[Packed]:
    """In chunks, for one pass of a network over all of it."""
    return (batch.select(rows) for rows in np.array_split(np.arange(batch.n_rows), batch.n_rows // CHUNK + 1))


def find_sequences(places: np.ndarray, successors: np.ndarray, length: int) -> list[np.ndarray]:
    """Runs of up to `length` decisions that follow each other, as positions among `places` [D]."""
    sequences: list[list[int]] = []
    continues: dict[int, list[int]] = {}  # by the decision that would come next in it
    for position, (place, successor) in enumerate(zip(places, successors, strict=True)):
        sequence = continues.pop(place, None)
        if sequence is None or len(sequence) == length:
            sequence = []
            sequences.append(sequence)
        sequence.append(position)
        continues[successor] = sequence
    return [np.array(sequence) for sequence in sequences]


def grouped_sequences(
    sequences: Sequence[np.ndarray], order: np.ndarray, batch_size: int
) -> Iterator[tuple[np.ndarray, dict[str, th.Tensor]]]:
    """Whole sequences laid end to end, about `batch_size` decisions at a time: their positions, and their STARTS."""
    n_batches = max(1, round(sum(map(len, sequences)) / batch_size))
    for group in np.array_split(order, min(n_batches, len(sequences))):
        runs = [sequences[index] for index in group]
        starts = np.concatenate([run == run[0] for run in runs])
        yield np.concatenate(runs), {STARTS: th.from_numpy(starts)}
