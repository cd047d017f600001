"""How instances of named classes, ours or a user's, are taken apart and built again."""

import copyreg
import dataclasses
from enum import Enum
from typing import Any

import torch as th

from sb3_ext.storage.forms import Fields, NotData

# Their weights go in a state_dict. Their attributes are torch's inner workings.
_NEVER_DATA = (th.nn.Module, th.optim.Optimizer)


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _state(value: Any) -> Any:
    """What pickle would keep of an ordinary object. Any other, such as a subclass of dict, needs pickle itself."""
    if isinstance(value, _NEVER_DATA) or type(value) in copyreg.dispatch_table:
        raise NotData
    try:
        build, arguments, state, *contents = value.__reduce_ex__(4)
    except (TypeError, ValueError):
        raise NotData from None
    if build is not copyreg.__newobj__ or arguments != (type(value),) or any(contents):  # type: ignore[attr-defined]
        raise NotData
    return state


def _from_state(cls: type, state: Any) -> Any:
    if issubclass(cls, _NEVER_DATA):
        raise TypeError(f"{cls.__name__} is never stored whole")
    value = cls.__new__(cls)
    if state is None:
        return value
    if hasattr(value, "__setstate__"):
        value.__setstate__(state)
        return value
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(value).update(attributes)
    for name, slot in slots.items():
        setattr(value, name, slot)
    return value


def take_apart(value: Any, is_registered: bool) -> Fields:
    """A registered dataclass goes by its constructor's arguments, so that a later version can add a field."""
    if isinstance(value, Enum):
        return {"value": value.value}
    if _is_named_tuple(type(value)):
        return value._asdict()
    if is_registered and dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    return {"state": _state(value)}


def build(cls: type, fields: Fields, is_registered: bool) -> Any:
    if issubclass(cls, Enum):
        return cls(fields["value"])
    if _is_named_tuple(cls) or (is_registered and dataclasses.is_dataclass(cls)):
        return cls(**fields)
    return _from_state(cls, fields["state"])
