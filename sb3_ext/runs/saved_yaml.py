"""The YAML that a run or an experiment saves of its settings. The zoo reads a run's with PyYAML's unsafe loader."""

import sys
import types
from collections import OrderedDict
from pathlib import Path
from typing import Any

import cloudpickle
import yaml

from sb3_ext.storage.trust import is_trusted, require_trust
from sb3_ext.util.errors import InputError, blaming
from sb3_ext.util.yaml_text import MOST_LEVELS, MOST_VALUES, BoundedComposer

_PYTHON = "tag:yaml.org,2002:python/"


class _Dumper(yaml.Dumper):
    """PyYAML writes every function and class as its name, which a lambda or a recipe's own cannot be found by."""

    def represent_pickled(self, value: Any) -> yaml.Node:
        return self.represent_sequence(f"{_PYTHON}object/apply:pickle.loads", [cloudpickle.dumps(value)])

    def represent_named(self, value: Any) -> yaml.Node:
        is_importable = getattr(sys.modules.get(value.__module__), value.__name__, None) is value
        if is_importable and value.__module__ != "__main__":
            return self.represent_name(value)
        return self.represent_pickled(value)


_Dumper.add_representer(types.FunctionType, _Dumper.represent_named)
_Dumper.add_multi_representer(type, _Dumper.represent_named)
_Dumper.add_multi_representer(object, _Dumper.represent_pickled)


class _Roomier(BoundedComposer):
    """A saved file holds several values that were each within the limits."""

    most_values = 4 * MOST_VALUES
    most_levels = 2 * MOST_LEVELS


class _TrustingLoader(_Roomier, yaml.UnsafeLoader):
    pass


class _DataLoader(_Roomier, yaml.SafeLoader):
    def construct_tuple(self, node: Any) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node, deep=True))

    def construct_ordered(self, node: Any) -> dict[Any, Any]:
        return OrderedDict(*self.construct_sequence(node, deep=True))

    def refuse(self, suffix: str, node: yaml.Node) -> None:
        mark = node.start_mark
        require_trust(mark.name, f"line {mark.line + 1} holds {suffix}", trusted=False)


_DataLoader.add_constructor(f"{_PYTHON}tuple", _DataLoader.construct_tuple)
_DataLoader.add_constructor(f"{_PYTHON}object/apply:collections.OrderedDict", _DataLoader.construct_ordered)
_DataLoader.add_multi_constructor(_PYTHON, _DataLoader.refuse)


def as_saved(settings: dict[str, Any]) -> bytes:
    for name, value in settings.items():
        with blaming(f"{name} cannot be saved, so the run could not be resumed or played"):
            yaml.dump(value, Dumper=_Dumper)
    return yaml.dump(settings, Dumper=_Dumper, encoding="utf-8", sort_keys=False)


def read_saved(path: Path) -> dict[str, Any]:
    """The file holds code if the recipe held classes or functions, and `--untrusted` then refuses it."""
    with blaming(f"Cannot read {path}"), path.open("rb") as file:
        settings = yaml.load(file, _TrustingLoader if is_trusted() else _DataLoader)
    if not isinstance(settings, dict):
        raise InputError(f"{path} holds no settings. It is cut short or damaged.")
    return dict(settings)
