"""YAML as people write it, within limits on its size.

`3e-4` is a number and `032` is thirty-two. `1:30` and `2027-01-01` are text. A key that stands twice is a mistake.
"""

import io
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from sb3_ext.util.errors import InputError, warn

MOST_VALUES = 100_000
MOST_LEVELS = 32
_MOST_BYTES = 2**20
_TAG = "tag:yaml.org,2002:"
_NUMBER_STARTS = "-+.0123456789"
_LONGEST_QUOTE = 80


class BoundedComposer(yaml.composer.Composer):
    """Counts an alias as all that it stands for: ten lines of them can stand for billions of values."""

    most_values: ClassVar[int] = MOST_VALUES
    most_levels: ClassVar[int] = MOST_LEVELS

    def compose_document(self) -> Any:
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # the values and levels of each finished node
        self._level = 0
        self._n_values = 0
        return super().compose_document()

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()  # type: ignore[attr-defined]
        mark = event.start_mark
        self._level += 1
        self._check_limits(self._level, mark)
        before = self._n_values
        node: Any = super().compose_node(parent, index)
        self._level -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._n_values += 1
            self._extents[node] = (self._n_values - before, 1 + self._levels_inside(node))
        elif node in self._extents:
            self._n_values += self._extents[node][0]
        else:
            raise yaml.MarkedYAMLError(problem=f"*{event.anchor} stands inside itself", problem_mark=mark)
        self._check_limits(self._level + self._extents[node][1], mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if (key.tag, key.value) in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add((key.tag, key.value))
        return node

    def _levels_inside(self, node: yaml.Node) -> int:
        if isinstance(node, yaml.ScalarNode):
            return 0
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
        return max((self._extents[child][1] for child in children), default=0)

    def _check_limits(self, levels: int, mark: Any) -> None:
        if levels > self.most_levels:
            raise yaml.MarkedYAMLError(problem=f"it nests more than {self.most_levels} levels deep", problem_mark=mark)
        if self._n_values > self.most_values:
            problem = f"it holds more than {self.most_values:,} values, counting what each alias stands for"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(BoundedComposer, yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        start: [(tag, form) for tag, form in resolvers if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        node = super().compose_node(parent, index)
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        if node.tag == f"{_TAG}bool" and node.value.lower() in ("yes", "no", "on", "off"):
            if is_key:
                node.tag = f"{_TAG}str"
            else:
                meaning = str(self.bool_values[node.value.lower()]).lower()
                warn(f"YAML reads {node.value} as {meaning}. Write {meaning}, or '{node.value}' in quotes for a name.")
        return node

    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        return int(node.value.replace("_", ""))

    def construct_exponent(self, node: yaml.ScalarNode) -> float:
        number = float(node.value.replace("_", ""))
        return int(number) if number.is_integer() and abs(number) < 2**53 else number


for _tag, _form in (
    ("!decimal", r"[-+]?\d[\d_]*"),
    (f"{_TAG}int", r"[-+]?0(x[\da-fA-F][\da-fA-F_]*|b[01][01_]*)"),
    ("!exponent", r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+"),
    (f"{_TAG}float", r"[-+]?(\d[\d_]*\.[\d_]*|\.\d[\d_]*|\.(inf|Inf|INF))|\.(nan|NaN|NAN)"),
):
    _Loader.add_implicit_resolver(_tag, re.compile(f"({_form})$"), _NUMBER_STARTS)
_Loader.add_constructor("!decimal", _Loader.construct_decimal)
_Loader.add_constructor("!exponent", _Loader.construct_exponent)


def shortened(text: str) -> str:
    """For quoting in a message."""
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            contents = io.BytesIO(file.read(_MOST_BYTES + 1))
        if len(contents.getbuffer()) > _MOST_BYTES:
            raise ValueError(f"it is longer than {_MOST_BYTES // 2**20} MB.")
        contents.name = str(path)  # for the place of a mistake
        return yaml.load(contents, _Loader)
    except (OSError, ValueError, LookupError, AttributeError, yaml.YAMLError) as error:  # a wrong !!tag raises any
        raise InputError(f"Cannot read {path}: {error}") from None


def parse_setting(word: str, separator: str) -> tuple[str, Any]:
    """A name and its value, from a command line. Python's `None` is null too."""
    name, found, value = word.partition(separator)
    mistake = f"A setting is written name{separator}value, with a YAML value; got {shortened(word)!r}"
    if not found:
        raise InputError(f"{mistake}.")
    try:
        return name, None if value == "None" else yaml.load(value, _Loader)
    except (ValueError, LookupError, AttributeError, yaml.YAMLError) as error:
        raise InputError(f"{mistake}: {getattr(error, 'problem', error)}.") from None
