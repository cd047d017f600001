"""A run's settings as flat text, so that two runs' can be told apart and shown side by side."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cloudpickle

from sb3_ext.core.players import name_of

Settings = dict[str, str]
_WITHOUT_EFFECT_ON_A_RUN = ("save_gifs", "search_space")


def _as_text(value: Any) -> str:
    """Equal for values that mean the same, such as 1e6 and 1000000, or a list and a tuple."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float | None):
        return json.dumps(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_text, value))}]"
    if isinstance(value, Mapping):
        return f"{{{', '.join(sorted(f'{name}: {_as_text(inner)}' for name, inner in value.items()))}}}"
    digest = hashlib.sha256(cloudpickle.dumps(value)).hexdigest()  # all lambdas have one name
    return f"{name_of(value)}#{digest[:6]}"


def _leaves(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping) and value:  # an empty one counts, since `unit_credit: {}` turns that on
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", _as_text(value)


def flattened(recipe: Mapping[str, Any]) -> Settings:
    """Dots in a name lead into nested settings, as in a search space."""
    settings = {name: value for name, value in recipe.items() if name not in _WITHOUT_EFFECT_ON_A_RUN}
    if not settings.get("env_kwargs"):  # not every release has saved an empty one
        settings.pop("env_kwargs", None)
    return dict(_leaves(settings))


def differences(recipes: Sequence[Settings]) -> dict[str, list[str | None]]:
    """Each setting on which they disagree, with every recipe's value. None stands where a recipe leaves it out."""
    names = sorted({name for recipe in recipes for name in recipe})
    rows = {name: [recipe.get(name) for recipe in recipes] for name in names}
    return {name: values for name, values in rows.items() if len(set(values)) > 1}
