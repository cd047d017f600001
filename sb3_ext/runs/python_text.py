"""The Python that RL Zoo lets a recipe or a flag hold, such as `dict(activation_fn=nn.ReLU)`.

The limits here catch a slip of the hand. They are no sandbox: such text is code, and may do anything.
"""

import ast
import builtins
import importlib
import operator
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sb3_ext.util.errors import InputError, blaming
from sb3_ext.util.yaml_text import MOST_LEVELS, MOST_VALUES, parse_setting, shortened

_ZOOS_SCOPE = "rl_zoo3.exp_manager"  # the module in which the zoo itself evaluates a recipe's text
_MOST_BITS = 1024  # no float is larger
_ENDS_LIKE_A_COPY = re.compile(r" \(\d+\)\.\w+$")  # as in "map (1).txt"


def _check_bits(n_bits: float) -> None:
    if n_bits > _MOST_BITS:
        raise OverflowError(f"it makes a number above 2**{_MOST_BITS}")


def _check_length(n_values: int) -> None:
    if n_values > MOST_VALUES:
        raise OverflowError(f"it makes more than {MOST_VALUES:,} values")


def _power(base: Any, exponent: Any, modulus: Any = None) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and modulus is None:
        _check_bits((base.bit_length() - 1) * max(exponent, 0))
    return pow(base, exponent, modulus)


def _shift(number: Any, places: Any) -> Any:
    _check_bits(places)
    return number << places


def _product(left: Any, right: Any) -> Any:
    for values, times in ((left, right), (right, left)):
        if isinstance(values, Sequence) and isinstance(times, int):
            _check_length(len(values) * times)
    return operator.mul(left, right)


def _range(*arguments: int) -> range:
    _check_length(len(range(*arguments)))
    return range(*arguments)


class _Bounding(ast.NodeTransformer):
    """Puts the functions above in the place of what makes a few characters cost hours."""

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return node  # it is saved with the model, and must need nothing of ours

    def visit_Name(self, node: ast.Name) -> ast.AST:
        bounded = {"pow": _power, "range": _range}.get(node.id)
        return node if bounded is None else ast.Name(bounded.__name__, node.ctx)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        functions: dict[type, Any] = {ast.Pow: _power, ast.LShift: _shift, ast.Mult: _product}
        if type(node.op) not in functions:
            return node
        return ast.Call(ast.Name(functions[type(node.op)].__name__, ast.Load()), [node.left, node.right], [])


def check_extent(value: Any) -> None:
    """Hold a value that Python has made to the limits of YAML."""
    level = [value]
    n_values = 1
    for _ in range(MOST_LEVELS):
        below: list[Any] = []
        for each in level:
            inside = each.values() if isinstance(each, dict) else each
            if isinstance(each, dict | list | tuple | set):
                n_values += len(inside)
                _check_length(n_values)
                below += inside
        level = below
    if level:
        raise OverflowError(f"it nests more than {MOST_LEVELS} levels deep")


def evaluate(name: str, text: str, scope: Mapping[str, Any] | None = None) -> Any:
    if scope is None:
        scope = vars(importlib.import_module(_ZOOS_SCOPE))
    with blaming(f"Cannot read {name}, {shortened(text)!r}, as Python"):
        tree = ast.fix_missing_locations(_Bounding().visit(ast.parse(text.strip(), mode="eval")))
        bounded = {function.__name__: function for function in (_power, _shift, _product, _range)}
        value = eval(compile(tree, f"<{name}>", "eval"), {**scope, **bounded})
        check_extent(value)
        return value


def _is_python(text: str, scope: Mapping[str, Any]) -> bool:
    """Whether a flag's value is. Neither `map.txt` nor `{max: 3}` is, though `map` and `max` are names in Python."""
    is_path = os.path.exists(text)  # noqa: PTH110  (`Path.exists` raises for a long text)
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return not is_path and text.partition("(")[0].isidentifier() and text.endswith(")")
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    if not names:
        return True
    if is_path or _ENDS_LIKE_A_COPY.search(text):
        return False
    if any(isinstance(node, ast.Call | ast.Lambda | ast.comprehension) for node in nodes):
        return True
    # Otherwise a name must be a module's, as in `np.pi`, or a value under a quoted key, as in `{'dtype': float}`.
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)]
    known = [node.value for node in attributes if _has_attribute(scope, node)]
    for mapping in (node for node in nodes if isinstance(node, ast.Dict)):
        known += [value for value in mapping.values if getattr(value, "id", None) in {*scope, *vars(builtins)}]
    return all(name in known for name in names)


def _has_attribute(scope: Mapping[str, Any], node: Any) -> bool:
    return node.value.id in scope and hasattr(scope[node.value.id], node.attr)


def parse_flag_setting(word: str, scope: Mapping[str, Any]) -> tuple[str, Any]:
    """`name:value`, whose value is Python, as in the zoo, or else YAML."""
    name, _, text = word.partition(":")
    if not name:
        raise InputError(f"A setting is written name:value; got {shortened(word)!r}.")
    if _is_python(text, scope):
        return name, evaluate(name, text, scope)
    return parse_setting(word, ":")
