"""YAML as people write it: `3e-4` and `1e6` are numbers, and a key that stands twice is a mistake."""

import re
from pathlib import Path
from typing import Any

import yaml

from sb3_ext.errors import InputError


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node

    def construct_exponent(self, node: yaml.ScalarNode) -> float:
        number = float(node.value.replace("_", ""))
        return int(number) if number.is_integer() and abs(number) < 2**53 else number


_Loader.add_implicit_resolver("!exponent", re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789")
_Loader.add_constructor("!exponent", _Loader.construct_exponent)


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def parse_setting(word: str, separator: str) -> tuple[str, Any]:
    """A name and its value, from a command line. Python's `None` is null too."""
    name, found, value = word.partition(separator)
    try:
        if found:
            return name, None if value == "None" else yaml.load(value, _Loader)
    except yaml.YAMLError:
        pass
    raise InputError(f"A setting is written name{separator}value, with a YAML value; got {word!r}.")
