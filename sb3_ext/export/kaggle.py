"""A Lux AI Season 2 agent as `submission.tar.gz`."""

import ast
import io
import tarfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import torch as th

import sb3_ext
from sb3_ext.core.sight import warn_left_out
from sb3_ext.games.lux import LuxGame
from sb3_ext.registry import load_agent
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.util.errors import InputError, warn
from sb3_ext.util.files import atomic_write

_PLAYER = "sb3_ext.games.lux.player"  # what kaggle_main.py imports
_ROOT = Path(sb3_ext.__file__).parent.parent


def _imported_by(source: Path) -> Iterator[str]:
    """Modules and names in them, alike. Those imported in a function, or only for types, are not needed to act."""
    for statement in ast.parse(source.read_bytes()).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield str(statement.module)
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)


def _sources(modules: Iterable[str]) -> dict[str, bytes]:
    """Ours among these modules, and all of ours that they import, by their paths in the submission."""
    sources: dict[str, bytes] = {}
    waiting = list(modules)
    while waiting:
        path = PurePosixPath(waiting.pop().replace(".", "/") + ".py")
        if path.parts[0] != "sb3_ext" or str(path) in sources or not (_ROOT / path).is_file():
            continue
        sources[str(path)] = (_ROOT / path).read_bytes()
        for folder in path.parents[:-1]:
            sources[f"{folder}/__init__.py"] = b""  # the real ones would import gymnasium
        waiting += _imported_by(_ROOT / path)
    return dict(sorted(sources.items()))


def _contents(model: str, deterministic: bool) -> dict[str, bytes]:
    saved = read_settings(model, "policy_class", "env_wrappers")
    policy_class = saved["policy_class"]
    network_class = policy_class.network_class
    if not network_class.__module__.startswith("sb3_ext.") or not network_class.any_board_size:
        raise InputError(f"A submission needs one of sb3_ext's board policies; {model} has {policy_class.__name__}.")
    agent = load_agent(model, LuxGame(1), deterministic).snapshot()
    warn_left_out(saved["env_wrappers"], "The submission")
    agent = replace(agent, actor=agent.actor.cpu(), lens=None)  # wrappers need gymnasium
    weights = io.BytesIO()
    th.save(agent, weights)

    classes = {type(part) for part in (agent, *agent.actor.modules())}
    for cls in classes:
        if cls.__module__.partition(".")[0] not in ("sb3_ext", "torch"):
            warn(f"The submission lacks {cls.__module__}, which its {cls.__name__} needs.")
    return {
        "main.py": Path(__file__).with_name("kaggle_main.py").read_bytes(),
        "agent.pt": weights.getvalue(),
        **_sources([_PLAYER, *(cls.__module__ for cls in classes)]),
    }


def export_kaggle(model: str, output: Path, deterministic: bool = False) -> None:
    contents = _contents(model, deterministic)
    with atomic_write(output) as file, tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, data in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            entry.mtime = int(time.time())  # numba's cache tells sources apart by this
            archive.addfile(entry, io.BytesIO(data))
