"""What `--untrusted` refuses in the settings that a folder has saved."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sb3_ext.envs.opponents import SELF, parse_opponents
from sb3_ext.experience.warm_start import WarmStart
from sb3_ext.runs.resolved import MAY_BE_PYTHON
from sb3_ext.storage.trust import is_trusted, require_trust
from sb3_ext.util.errors import as_mapping


def check_modules(source: Path, gym_packages: Iterable[str]) -> None:
    """Those that the user has named on the command line have been imported by now."""
    for package in gym_packages:
        if str(package).removesuffix(".py") not in sys.modules:
            require_trust(source, f"it imports {package}. If you trust that module, name it with --gym-packages")


def _is_program(opponent: str) -> bool:
    """A checkpoint is judged when it is loaded."""
    return ":" in opponent or (Path(opponent).exists() and Path(opponent).suffix != ".zip")


def check_recipe(source: Path, recipe: Mapping[str, Any]) -> None:
    if is_trusted():
        return
    for key in (*MAY_BE_PYTHON, "normalize"):
        if isinstance(recipe.get(key), str):
            require_trust(source, f"its {key} is Python text")
    for key in ("callback", "env_wrapper", "vec_env_wrapper"):
        if recipe.get(key):
            require_trust(source, f"its {key} names a class")
    if "." in str(recipe.get("policy")):
        require_trust(source, "its policy names a class")
    if (warm_start := WarmStart.parse(recipe.get("warm_start"))) is not None:
        for name in warm_start.function_names:
            require_trust(source, f"its warm start would import {name}")
    for settings in (recipe, as_mapping("evaluation", recipe.get("evaluation"))):
        opponents = as_mapping("env_kwargs", settings.get("env_kwargs")).get("opponents", SELF)
        for opponent in filter(_is_program, parse_opponents(opponents)):
            require_trust(source, f"its opponent {opponent} may be a program")
