"""Old import paths that stored files still name, made to resolve for any unpickler.

SB3, the zoo and torch unpickle our classes by module path. `import sb3_ext` installs the finder below, which
imports nothing until an old path is asked for.
"""

import importlib
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

#: "old.module": "new.module" for all that a module held, or "old.module:Name": "new.module:Name" for one name,
#: which goes first. The old module may be gone or still there. Rows are never removed.
MOVED: dict[str, str] = {
    "sb3_ext.distributions": "sb3_ext.core.distributions",
    "sb3_ext.hexes": "sb3_ext.core.hexes",
    "sb3_ext.layout": "sb3_ext.core.layout",
    "sb3_ext.packing": "sb3_ext.core.packing",
    "sb3_ext.preprocessing": "sb3_ext.core.preprocessing",
    "sb3_ext.schedules": "sb3_ext.core.schedules",
    "sb3_ext.search_space": "sb3_ext.core.search_space",
    "sb3_ext.spaces": "sb3_ext.core.spaces",
    "sb3_ext.wrappers": "sb3_ext.core.wrappers",
    "sb3_ext.capacity": "sb3_ext.util.capacity",
    "sb3_ext.database": "sb3_ext.util.database",
    "sb3_ext.errors": "sb3_ext.util.errors",
    "sb3_ext.files": "sb3_ext.util.files",
    "sb3_ext.processes": "sb3_ext.util.processes",
    "sb3_ext.signals": "sb3_ext.util.signals",
    "sb3_ext.yaml_text": "sb3_ext.util.yaml_text",
    "sb3_ext.networks.attention": "sb3_ext.networks.hexbattle.attention",
    "sb3_ext.networks.battle_features": "sb3_ext.networks.hexbattle.battle_features",
    "sb3_ext.networks.flat_cnn": "sb3_ext.networks.hexbattle.flat_cnn",
    "sb3_ext.networks.influence": "sb3_ext.networks.hexbattle.influence",
    "sb3_ext.zoo.normalization": "sb3_ext.runs.normalization",
    "sb3_ext.algorithms.buffers": "sb3_ext.experience.rollout_buffer",
    "sb3_ext.algorithms.warm_start": "sb3_ext.experience.warm_start",
    "sb3_ext.algorithms.replay": "sb3_ext.experience.replay_buffer",
    "sb3_ext.algorithms.muzero.histories": "sb3_ext.experience.histories",
}


class OldPaths:
    """A finder for `sys.meta_path`, and the loader of the empty modules that stand in for those that are gone."""

    def __init__(self, moved: Mapping[str, str]) -> None:
        self._moved = moved
        self._modules = {old.partition(":")[0] for old in moved}

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self._modules & sys.modules.keys():
            self._forward(sys.modules[name])

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_package = any(old.startswith(f"{name}.") for old in self._modules)
        if path is None or not (is_package or name in self._modules):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:  # the second is a folder that only __pycache__ is left in
            return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]
        run = spec.loader.exec_module

        def run_and_forward(module: ModuleType) -> None:
            run(module)
            self._forward(module)

        spec.loader.exec_module = run_and_forward  # type: ignore[method-assign]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own empty module will do."""

    def exec_module(self, module: ModuleType) -> None:
        self._forward(module)

    def _forward(self, module: ModuleType) -> None:
        """Send the names that the module lacks on to their present places."""
        old = module.__name__
        own_fallback = vars(module).get("__getattr__")

        def find(name: str) -> Any:
            if f"{old}:{name}" in self._moved:
                return pkgutil.resolve_name(self._moved[f"{old}:{name}"])
            if old in self._moved and not name.startswith("__"):
                return getattr(importlib.import_module(self._moved[old]), name)
            if own_fallback is not None:
                return own_fallback(name)
            raise AttributeError(f"module {old!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


def keep_old_paths() -> None:
    OldPaths(MOVED).install()
