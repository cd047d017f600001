"""Named arrays as one block of bytes. An `.npz` is slow to open, which tells where games are short."""

import json
import math
import zlib
from collections.abc import Mapping

import numpy as np

_LEVEL = 2  # higher ones take several times as long, and save little


def to_block(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Under zlib: one line of JSON with each array's type and shape, and then their bytes in that order."""
    header = {name: (values.dtype.str, values.shape) for name, values in arrays.items()}
    parts = [json.dumps(header).encode(), b"\n", *(values.tobytes() for values in arrays.values())]
    return zlib.compress(b"".join(parts), _LEVEL)


def from_block(block: bytes) -> dict[str, np.ndarray]:
    """The arrays are read-only. Numpy makes no Python objects from a buffer, so nothing in it can run."""
    header, _, contents = zlib.decompress(block).partition(b"\n")
    arrays = {}
    offset = 0
    for name, (dtype, shape) in json.loads(header).items():
        arrays[name] = np.frombuffer(contents, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    return arrays
