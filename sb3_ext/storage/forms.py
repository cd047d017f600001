"""How the values of Python, numpy and gymnasium that JSON lacks are taken apart, and built again."""

import base64
import math
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_ext.core.spaces import MultiDiscreteArray
from sb3_ext.util.capacity import check_memory

Fields = dict[str, Any]


class NotData(Exception):
    """The value can only be pickled."""


class Form(NamedTuple):
    name: str  # in files
    kind: type  # exactly: a subclass may hold more
    take_apart: Callable[[Any], Fields]
    build: Callable[..., Any]  # from the fields, as keywords


def _items(values: Any) -> Fields:
    return {"items": list(values)}


def _pairs(mapping: Any) -> Fields:
    return {"items": [list(pair) for pair in mapping.items()]}


def _ordered_pairs(mapping: OrderedDict) -> Fields:
    """A state_dict keeps its modules' versions in an attribute."""
    return {**_pairs(mapping), "attributes": dict(vars(mapping))}


def _ordered_dict(items: list[Any], attributes: Fields) -> OrderedDict:
    mapping = OrderedDict(items)
    vars(mapping).update(attributes)
    return mapping


def _generator_fields(generator: np.random.Generator) -> Fields:
    if type(generator.bit_generator) is not np.random.PCG64:
        raise NotData
    return {"state": generator.bit_generator.state}


def _generator(state: Fields) -> np.random.Generator:
    generator = np.random.default_rng(0)
    generator.bit_generator.state = state
    return generator


def _without_repeats(values: np.ndarray) -> np.ndarray:
    """The smallest array that broadcasts to this one. A board's bounds are the same in every cell."""
    for axis in range(values.ndim):
        first = values[(slice(None),) * axis + (slice(1),)]
        if (values == first).all():
            values = first
    return values


def _repeated(values: np.ndarray, shape: list[int]) -> np.ndarray:
    check_memory("A space's bounds", math.prod(map(int, shape)) * values.itemsize, "its shape")
    return np.broadcast_to(values, shape).copy()


def _box_fields(box: spaces.Box) -> Fields:
    fields = {"shape": list(box.shape), "low": _without_repeats(box.low), "high": _without_repeats(box.high)}
    if box.dtype.kind != "f" and not box.is_bounded():  # integers cannot show infinity
        fields["bounded"] = [_without_repeats(box.bounded_below), _without_repeats(box.bounded_above)]
    return fields


def _box(shape: list[int], low: np.ndarray, high: np.ndarray, bounded: list[np.ndarray] | None = None) -> spaces.Box:
    box = spaces.Box(_repeated(low, shape), _repeated(high, shape), shape, low.dtype.type)
    if bounded is not None:
        box.bounded_below, box.bounded_above = (_repeated(side, shape) for side in bounded)
    return box


def _discrete(n: Any, start: Any) -> spaces.Discrete:
    if n.dtype == np.int64:  # the only type that older gymnasiums have
        return spaces.Discrete(int(n), start=int(start))
    return spaces.Discrete(int(n), start=int(start), dtype=n.dtype.type)


def _grid_fields(space: MultiDiscreteArray) -> Fields:
    links = [[component, parent, list(options)] for component, parent, options in space.layout.depends_on]
    fields: Fields = {"shape": list(space.shape[:-1]), "nvec": list(space.layout.nvec), "depends_on": links}
    if space.layout.masked_by:
        fields["masked_by"] = list(map(list, space.layout.masked_by))
    return fields


def _grid(shape: list[int], nvec: list[int], depends_on: list[Any], masked_by: Any = ()) -> MultiDiscreteArray:
    check_memory("An action space", 8 * math.prod(map(int, shape)) * len(nvec), "its shape")
    links = {component: (parent, options) for component, parent, options in depends_on}
    return MultiDiscreteArray(shape, nvec, links, masked_by=dict(masked_by))


FORMS = (
    Form("float", float, lambda number: {"text": repr(number)}, lambda text: float(text)),  # inf and nan
    Form("bytes", bytes, lambda raw: {"text": base64.b64encode(raw).decode()}, lambda text: base64.b64decode(text)),
    Form("tuple", tuple, _items, lambda items: tuple(items)),
    Form("set", set, _items, lambda items: set(items)),
    Form("frozenset", frozenset, _items, lambda items: frozenset(items)),
    Form("dict", dict, _pairs, lambda items: dict(items)),
    Form("OrderedDict", OrderedDict, _ordered_pairs, _ordered_dict),
    Form(
        "deque",
        deque,
        lambda queue: {"items": list(queue), "maxlen": queue.maxlen},
        lambda items, maxlen: deque(items, maxlen),
    ),
    Form("Path", type(Path()), lambda path: {"text": path.as_posix()}, lambda text: Path(text)),
    Form(
        "partial",
        partial,
        lambda call: {"function": call.func, "args": list(call.args), "keywords": call.keywords},
        lambda function, args, keywords: partial(function, *args, **keywords),
    ),
    Form("Generator", np.random.Generator, _generator_fields, _generator),
    Form("device", th.device, lambda device: {"text": str(device)}, lambda text: th.device(text)),
    Form("Box", spaces.Box, _box_fields, _box),
    Form("Discrete", spaces.Discrete, lambda space: {"n": space.n, "start": space.start}, _discrete),
    Form(
        "MultiDiscrete",
        spaces.MultiDiscrete,
        lambda space: {"nvec": space.nvec, "start": space.start},
        lambda nvec, start: spaces.MultiDiscrete(nvec, nvec.dtype.type, start=start),
    ),
    Form("MultiBinary", spaces.MultiBinary, lambda space: {"n": space.n}, lambda n: spaces.MultiBinary(n)),
    Form("MultiDiscreteArray", MultiDiscreteArray, _grid_fields, _grid),
    Form("Dict", spaces.Dict, _pairs, lambda items: spaces.Dict([tuple(pair) for pair in items])),
    Form("Tuple", spaces.Tuple, _items, lambda items: spaces.Tuple(items)),
)
