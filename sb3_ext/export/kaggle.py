"""A Lux AI Season 2 agent as `submission.tar.gz`."""

import ast
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import torch as th

import sb3_ext
from sb3_ext.core.sight import warn_left_out
from sb3_ext.core.spaces import entries_of
from sb3_ext.export import kaggle_clock, kaggle_main
from sb3_ext.games.lux import LuxGame
from sb3_ext.games.lux.grid_player import GridPlayer
from sb3_ext.games.lux.jobs.game import LuxJobsGame
from sb3_ext.games.lux.jobs.player import JobsPlayer
from sb3_ext.games.lux.player import Player
from sb3_ext.registry import load_agent
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.util.errors import InputError, warn
from sb3_ext.util.files import atomic_write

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


def submission_files(model: str, deterministic: bool) -> tuple[type[Player], dict[str, bytes]]:
    """The agent's kind of player, and the files by their paths in the submission."""
    saved = read_settings(model, "policy_class", "env_wrappers", "observation_space")
    policy_class = saved["policy_class"]
    network_class = policy_class.network_class
    if not network_class.__module__.startswith("sb3_ext.") or not network_class.any_board_size:
        raise InputError(
            f"A submission needs UnitPolicy or one of sb3_ext's board policies; {model} has {policy_class.__name__}."
        )
    chooses_jobs = "targets" in entries_of(saved["observation_space"])
    player_class = JobsPlayer if chooses_jobs else GridPlayer
    game = LuxJobsGame(1) if chooses_jobs else LuxGame(1)
    agent = load_agent(model, game, deterministic).snapshot()
    warn_left_out(saved["env_wrappers"], "The submission")
    agent = replace(agent, actor=agent.actor.cpu(), lens=None)  # wrappers need gymnasium
    weights = io.BytesIO()
    th.save((player_class, agent), weights)

    classes = {type(part) for part in (agent, *agent.actor.modules())}
    for cls in classes:
        if cls.__module__.partition(".")[0] not in ("sb3_ext", "torch"):
            warn(f"The submission lacks {cls.__module__}, which its {cls.__name__} needs.")
    return player_class, {
        "main.py": Path(kaggle_main.__file__).read_bytes(),
        "agent.pt": weights.getvalue(),
        **_sources([kaggle_clock.__name__, *(cls.__module__ for cls in (player_class, *classes))]),
    }


def _compiled(player_class: type[Player], contents: dict[str, bytes], mtime: int) -> dict[str, bytes]:
    """Numba's cache of all that the player calls, made from these very files, by its paths in the submission."""
    program = (
        f"from {kaggle_clock.__name__} import rehearse\n"
        f"from {player_class.__module__} import {player_class.__name__}\n"
        f"rehearse({player_class.__name__})"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, data in contents.items():
            path = Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            os.utime(path, (mtime, mtime))
        environ = {**os.environ, **kaggle_main.NUMBA_SETTINGS, "PYTHONPATH": os.pathsep.join([folder, *sys.path])}
        subprocess.run([sys.executable, "-c", program], cwd=folder, env=environ, check=True)
        cache = sorted(Path(folder).rglob("*.nb[ic]"))
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in cache}


def export_kaggle(model: str, output: Path, deterministic: bool = False) -> None:
    player_class, contents = submission_files(model, deterministic)
    mtime = int(time.time())  # some versions of numba know a source by this
    with atomic_write(output) as file, tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, data in (contents | _compiled(player_class, contents, mtime)).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            entry.mtime = mtime
            archive.addfile(entry, io.BytesIO(data))
