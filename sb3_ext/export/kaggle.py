"""A Lux AI Season 2 agent as `submission.tar.gz`."""

import io
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch as th

import sb3_ext
from sb3_ext.core.sight import warn_left_out
from sb3_ext.core.spaces import entries_of
from sb3_ext.export import kaggle_clock, kaggle_main
from sb3_ext.export.submission import Sources, write_archive
from sb3_ext.games.lux import LuxGame
from sb3_ext.games.lux.grid_player import GridPlayer
from sb3_ext.games.lux.jobs.game import LuxJobsGame
from sb3_ext.games.lux.jobs.player import JobsPlayer
from sb3_ext.games.lux.player import Player
from sb3_ext.registry import load_agent
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.util.errors import InputError, warn

_ROOT = Path(sb3_ext.__file__).parent.parent
_OTHER_GAMES = "For any other game, pass --translator."


def submission_files(model: str, deterministic: bool) -> tuple[type[Player], dict[str, bytes]]:
    """The agent's kind of player, and the files by their paths in the submission."""
    saved = read_settings(model, "policy_class", "env_wrappers", "observation_space", "env_id")
    policy_class = saved["policy_class"]
    network_class = policy_class.network_class
    if not network_class.__module__.startswith("sb3_ext.") or not network_class.any_board_size:
        raise InputError(
            f"A Lux submission needs UnitPolicy or one of sb3_ext's board policies; {model} has "
            f"{policy_class.__name__}. {_OTHER_GAMES}"
        )
    chooses_jobs = "targets" in entries_of(saved["observation_space"])
    player_class = JobsPlayer if chooses_jobs else GridPlayer
    game = LuxJobsGame(1) if chooses_jobs else LuxGame(1)
    try:
        agent = load_agent(model, game, deterministic).snapshot()
    except InputError as error:
        if str(saved["env_id"]).startswith("LuxS2"):
            raise
        raise InputError(f"As a Lux submission: {error} {_OTHER_GAMES}") from None
    warn_left_out(saved["env_wrappers"], "The submission")
    agent = replace(agent, actor=agent.actor.cpu(), lens=None)  # wrappers need gymnasium
    weights = io.BytesIO()
    th.save((player_class, agent), weights)

    classes = {type(part) for part in (agent, *agent.actor.modules())}
    for cls in classes:
        if cls.__module__.partition(".")[0] not in ("sb3_ext", "torch"):
            warn(f"The submission lacks {cls.__module__}, which its {cls.__name__} needs.")
    modules = [kaggle_clock.__name__, *(cls.__module__ for cls in (player_class, *classes))]
    return player_class, {
        "main.py": Path(kaggle_main.__file__).read_bytes(),
        "agent.pt": weights.getvalue(),
        **Sources(_ROOT, "sb3_ext").needed_by(modules),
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
    write_archive(output, contents | _compiled(player_class, contents, mtime), mtime)
