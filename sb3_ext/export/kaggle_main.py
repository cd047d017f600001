"""The `main.py` of a Lux AI Season 2 submission. It needs numpy, numba, torch and the files beside it."""

import atexit
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

#: Numba then finds the shipped code, which lies beside the sources and is for any processor of its architecture.
NUMBA_SETTINGS = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": ""}
_FULL_RESERVE_SECONDS = 60.0

_players: dict[str, Any] = {}


def _writable_folder() -> Path:
    """The submission's, or a copy: numba reads no cache in a folder that it cannot write to."""
    # Kaggle runs this file with exec(), so there is no __file__; the code object still knows its source.
    candidates = (
        Path(_writable_folder.__code__.co_filename).parent,
        Path("/kaggle_simulations/agent"),
        *map(Path, sys.path),
    )
    folder = next(folder.resolve() for folder in candidates if (folder / "agent.pt").is_file())
    if os.access(folder, os.W_OK):
        return folder
    copy = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    shutil.copytree(folder, copy, dirs_exist_ok=True)
    for path in (copy, *copy.rglob("*")):
        path.chmod(0o700)
    return copy


def _new_player(name: str, env_cfg: dict[str, Any]) -> Any:
    folder = _writable_folder()
    sys.path.insert(0, str(folder))
    os.environ.update(NUMBA_SETTINGS)

    import torch

    from sb3_ext.export.kaggle_clock import PunctualPlayer

    torch.set_num_threads(1)
    player_class, agent = torch.load(folder / "agent.pt", weights_only=False)
    return PunctualPlayer(player_class(agent, name, env_cfg))


# Kaggle calls the last function that the file defines.
def agent_fn(observation: Any, configurations: Any) -> dict[str, Any]:
    """One turn. `observation` has the attributes `step`, `player` and `obs`, a dictionary or its JSON."""
    began = time.monotonic()
    if observation.step == 0:
        _players[observation.player] = _new_player(observation.player, configurations["env_cfg"])
    obs = json.loads(observation.obs) if isinstance(observation.obs, str) else observation.obs
    reserve = getattr(observation, "remainingOverageTime", _FULL_RESERVE_SECONDS)
    return _players[observation.player].act(obs, reserve, began)


if __name__ == "__main__":
    import types

    for line in sys.stdin:
        message = json.loads(line)
        print(json.dumps(agent_fn(types.SimpleNamespace(**message), message.get("info"))), flush=True)
