"""Values that are only made if somebody looks at them."""

import copy
from collections.abc import Callable, ItemsView, Iterator, ValuesView
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """Calling it gives `make(*arguments)`, which is worked out once."""

    __slots__ = ("_arguments", "_make", "_value", "is_made")

    def __init__(self, make: Callable[..., T], *arguments: Any) -> None:
        self._make = make
        self._arguments = arguments
        self.is_made = False

    def __call__(self) -> T:
        if not self.is_made:
            self._value = self._make(*self._arguments)
            self.is_made = True
            self._arguments = ()
        return self._value


class DeferredDict(dict[str, Any]):
    """A dictionary that gives out the value of a `Deferred` in its place. It is pickled as a plain one."""

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return value() if isinstance(value, Deferred) else value

    def __iter__(self) -> Iterator[str]:
        # Without this, `dict(self)` and `**self` would bypass `__getitem__`.
        return super().__iter__()

    @property
    def is_untouched(self) -> bool:
        """Whether no value has been read or replaced."""
        return all(isinstance(value, Deferred) and not value.is_made for value in super().values())

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def pop(self, name: str, *default: Any) -> Any:
        value = super().pop(name, *default)
        return value() if isinstance(value, Deferred) else value

    def popitem(self) -> tuple[str, Any]:
        name, value = super().popitem()
        return name, value() if isinstance(value, Deferred) else value

    def setdefault(self, name: str, default: Any = None) -> Any:
        super().setdefault(name, default)
        return self[name]

    def values(self) -> ValuesView[Any]:  # type: ignore[override]
        return ValuesView(self)

    def items(self) -> ItemsView[str, Any]:  # type: ignore[override]
        return ItemsView(self)

    def update(self, other: Any = (), /, **more: Any) -> None:
        """What is deferred in `other` stays so."""
        super().update(dict.items(other) if isinstance(other, DeferredDict) else other, **more)

    def __eq__(self, other: object) -> bool:
        return dict(self) == other

    def __ne__(self, other: object) -> bool:
        return dict(self) != other

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        """`VecNormalize` copies every observation, also when it only normalises rewards."""
        if not self.is_untouched:
            return copy.deepcopy(dict(self), memo)
        return DeferredDict({name: Deferred(_copy_of, self, name) for name in self})


def _copy_of(source: DeferredDict, name: str) -> Any:
    return copy.deepcopy(source[name])
