"""An agent of any game as a Kaggle `submission.tar.gz`: its TorchScript file, and the user's own translator."""

import importlib
import inspect
import json
import tempfile
import time
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from sb3_ext.export import translated_main
from sb3_ext.export.graphs import export_torchscript
from sb3_ext.export.portable import Portable
from sb3_ext.export.submission import Sources, write_archive
from sb3_ext.registry import load_model
from sb3_ext.util.errors import InputError, blaming, warn

_FUNCTIONS = {"from_kaggle": ("observation", "configuration"), "to_kaggle": ("action",)}
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def _check_translator(module: ModuleType, class_name: str, title: str) -> None:
    translator: Any = module
    if class_name:
        with blaming(f"Cannot make an instance of {title}"):
            translator = getattr(module, class_name)()
    for name, arguments in _FUNCTIONS.items():
        try:
            inspect.signature(getattr(translator, name)).bind(*arguments)
        except (AttributeError, TypeError):
            raise InputError(
                f"The translator {title} needs {name}({', '.join(arguments)}). "
                "Give a module that has both functions, or module:Class for a class that has them as methods."
            ) from None


def _sources_around(module: ModuleType) -> Sources:
    """The user's own modules: all that lie beside this one's outermost package, unless that is installed."""
    file = Path(getattr(module, "__file__", None) or "")
    if file.suffix != ".py":
        raise InputError(f"The translator {module.__name__} has no Python file to ship.")
    depth = module.__name__.count(".") + (file.name == "__init__.py")
    root = file.resolve().parents[depth]
    return Sources(root, module.__name__.partition(".")[0] if root.name in _LIBRARY_FOLDERS else None)


def _importer_of_sb3_ext(sources: Sources, files: Mapping[str, bytes]) -> str | None:
    for name, source in files.items():
        imported = {module.partition(".")[0] for module in sources.imported_by(name, source)}
        if "sb3_ext" in imported and not name.startswith("sb3_ext/"):
            return name
    return None


def _translator_files(module: ModuleType) -> dict[str, bytes]:
    sources = _sources_around(module)
    if name := _importer_of_sb3_ext(sources, sources.needed_by([module.__name__])):
        raise InputError(
            f"The translator needs {name}, which imports sb3_ext, and a submission runs without that. "
            "Move what the translator shares with the game into a module that does not import it."
        )
    sources = replace(sources, follows_every_import=True)
    files = sources.needed_by([module.__name__])
    if name := _importer_of_sb3_ext(sources, files):
        warn(f"{name} imports sb3_ext in a function or under a condition. The submission fails if that line runs.")
    if "main.py" in files:
        raise InputError("The translator needs your main.py, but a submission has one of its own. Rename yours.")
    return {name: source for name, source in files.items() if not name.startswith("sb3_ext/")}


def _agent_file(model: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, translated_main.AGENT)
        export_torchscript(model, path)
        return path.read_bytes()


def _inputs_of(model: str) -> dict[str, dict[str, Any]]:
    """What the TorchScript file's `predict` takes of an observation, in order."""
    with warnings.catch_warnings(action="ignore"):  # writing that file has given them
        portable = Portable(load_model(model, device="cpu"))
    examples = {name: portable.examples[name] for name in portable.input_names if name != "state"}
    return {name: {"shape": example.shape, "dtype": example.dtype.name} for name, example in examples.items()}


def export_translated(model: str, translator: str, output: Path) -> None:
    """:param translator: "module" or "module:Class", with `from_kaggle` and `to_kaggle`"""
    module_name, _, class_name = translator.partition(":")
    with blaming(f"Cannot import {module_name}"):
        module = importlib.import_module(module_name.removesuffix(".py"))
    _check_translator(module, class_name, translator)
    sources = _translator_files(module)
    agent = _agent_file(model)
    settings = {
        "module": module.__name__,
        "class": class_name,
        "packages": sorted({name.partition("/")[0].removesuffix(".py") for name in sources}),
        "inputs": _inputs_of(model),
    }
    files = {
        "main.py": Path(translated_main.__file__).read_bytes(),
        translated_main.AGENT: agent,
        translated_main.SETTINGS: json.dumps(settings, indent=2).encode(),
    }
    write_archive(output, files | sources, int(time.time()))
