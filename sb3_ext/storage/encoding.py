"""One value as JSON and arrays, and back. What JSON lacks is an object with one of the keys below."""

import math
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
import torch as th

from sb3_ext.storage import objects
from sb3_ext.storage.forms import FORMS, Fields, NotData
from sb3_ext.storage.names import is_import_path, name_of, named

TYPE = ":type:"  # of a value, whose fields are the other keys
NAME = ":name:"  # of a class or function itself
_ID = ":id:"  # at the first mention of a value that has several
_SAME = ":same:"  # at the later ones
_MOST_INLINE = 16  # numbers of an array that stand in the JSON
_FORMS_BY_KIND = {form.kind: form for form in FORMS}
_FORMS_BY_NAME = {form.name: form for form in FORMS}


def _is_plain_key(key: Any) -> bool:
    return type(key) is str and not key.startswith(":")


def _is_plain_number(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


class Encoder:
    """For one value. Its larger arrays gather in `arrays`, under the names that the JSON gives them."""

    def __init__(self, array_prefix: str) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._array_prefix = array_prefix
        # By id. Each value is held too, or another could take its id. Its node is None until that is finished.
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._n_shared = 0
        self._has_users_object = False
        self._has_shared_container = False

    def encode(self, value: Any) -> Any:
        """Raises `NotData` where that would lose anything."""
        node = self._node(value)
        if self._has_users_object and self._has_shared_container:  # it may rely on the two being one
            raise NotData
        return node

    def _node(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, type | FunctionType | BuiltinFunctionType):
            return {NAME: self._name(value)}
        if id(value) in self._seen and not isinstance(value, float | tuple | np.generic | np.dtype):
            return self._again(value)
        self._seen[id(value)] = (value, None)
        node = self._first(value)
        self._seen[id(value)] = (value, node)
        return node

    def _again(self, value: Any) -> Any:
        _, node = self._seen[id(value)]
        if node is None:  # it holds itself
            raise NotData
        if type(value) in (list, dict):
            self._has_shared_container = True
            return self._first(value)
        if _ID not in node:
            node[_ID] = self._n_shared
            self._n_shared += 1
        return {_SAME: node[_ID]}

    def _first(self, value: Any) -> Any:
        if type(value) is list:
            return [self._node(item) for item in value]
        if type(value) is dict and all(map(_is_plain_key, value)):
            return {key: self._node(item) for key, item in value.items()}
        name, fields = self._take_apart(value)
        return {TYPE: name, **{key: self._node(field) for key, field in fields.items()}}

    def _take_apart(self, value: Any) -> tuple[str, Fields]:
        if form := _FORMS_BY_KIND.get(type(value)):
            return form.name, form.take_apart(value)
        if type(value) is np.ndarray:
            return "array", self._array_fields(value)
        if isinstance(value, np.generic) and _is_plain_number(value.dtype):
            return "scalar", {"dtype": value.dtype.name, "value": value.item()}
        if isinstance(value, np.generic):
            return "scalar", {"dtype": None, "value": np.asarray(value)}
        if isinstance(value, np.dtype) and _is_plain_number(value):
            return "dtype", {"text": value.name}
        if type(value) is th.Tensor:
            return "tensor", self._tensor_fields(value)
        name = self._name(type(value))
        self._has_users_object |= is_import_path(name)
        return name, objects.take_apart(value, is_registered=not is_import_path(name))

    def _array_fields(self, array: np.ndarray) -> Fields:
        if array.dtype.hasobject:
            raise NotData
        if array.size <= _MOST_INLINE and _is_plain_number(array.dtype):
            return {"dtype": array.dtype.name, "shape": list(array.shape), "values": array.ravel().tolist()}
        member = f"{self._array_prefix}{len(self.arrays)}.npy"
        self.arrays[member] = array
        return {"member": member}

    @staticmethod
    def _tensor_fields(tensor: th.Tensor) -> Fields:
        try:
            array = tensor.cpu().numpy()
        except (TypeError, RuntimeError):  # it is sparse, has a gradient, or is of a type that numpy lacks
            raise NotData from None
        return {"array": array, "is_on_cpu": tensor.is_cpu}

    @staticmethod
    def _name(thing: Any) -> str:
        name = name_of(thing)
        if name is None:
            raise NotData
        return name


class Decoder:
    """For one value. Tensors that were not on the CPU go to `device`."""

    def __init__(self, read_array: Callable[[str], np.ndarray], device: th.device | str) -> None:
        self._read_array = read_array
        self._device = device
        self._shared: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        if _SAME in node:
            return self._shared[node[_SAME]]
        if NAME in node:
            return named(node[NAME])
        fields = {key: self.decode(field) for key, field in node.items() if _is_plain_key(key)}
        if TYPE not in node:
            return fields
        value = self._build(node[TYPE], fields)
        if _ID in node:
            self._shared[node[_ID]] = value
        return value

    def _build(self, name: str, fields: Fields) -> Any:
        if name in _FORMS_BY_NAME:
            return _FORMS_BY_NAME[name].build(**fields)
        match name:
            case "array" if "member" in fields:
                return self._read_array(fields["member"])
            case "array":
                return np.array(fields["values"], _number_type(fields["dtype"])).reshape(fields["shape"])
            case "scalar" if fields["dtype"] is None:
                return fields["value"][()]
            case "scalar":
                return _number_type(fields["dtype"]).type(fields["value"])
            case "dtype":
                return _number_type(fields["text"])
            case "tensor":
                tensor = th.from_numpy(fields["array"])
                return tensor if fields["is_on_cpu"] else tensor.to(self._device)
        return objects.build(named(name), fields, is_registered=not is_import_path(name))


def _number_type(name: str) -> np.dtype:
    dtype = np.dtype(name)
    if not _is_plain_number(dtype):
        raise TypeError(f"{name!r} is not a type of number")
    return dtype


def import_paths_in(node: Any) -> Iterator[str]:
    """All that decoding would import from outside the registry."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += node
        elif isinstance(node, dict):
            names = (str(node[key]) for key in (TYPE, NAME) if key in node)
            yield from filter(is_import_path, names)
            waiting += node.values()
