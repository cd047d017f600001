"""Finding models in the zoo's log layout: `<folder>/<algo>/<env id>_<number>/<env id>.zip`."""

import glob
import itertools
from pathlib import Path

from sb3_ext.registry import game_ids, game_of
from sb3_ext.storage.checkpoints import model_in
from sb3_ext.util.errors import InputError
from sb3_ext.util.shipped import shipped_folder

# Where training writes, and then the agents that come with the package.
DEFAULT_FOLDERS = (Path("logs"), shipped_folder("pretrained"))


def run_numbers(algo_folder: Path, env_name: str) -> list[int]:
    """Newest first."""
    endings = (run.name.removeprefix(f"{env_name}_") for run in algo_folder.glob(f"{glob.escape(env_name)}_*"))
    return sorted((int(ending) for ending in endings if ending.isdecimal()), reverse=True)


def newest_model(algo: str, env_id: str, folders: tuple[Path, ...] = DEFAULT_FOLDERS) -> Path:
    """The newest for this env, or else for another of its game: "LuxS2Large-v0" falls back on "LuxS2-v0"."""
    relatives = [name for name in game_ids() if env_id in game_ids() and game_of(name) == game_of(env_id)]
    for name, folder in itertools.product([env_id, *relatives], folders):
        for number in run_numbers(folder / algo, name):
            if (folder / algo / f"{name}_{number}" / f"{name}.zip").is_file():
                return model_in(folder / algo / f"{name}_{number}")
    raise InputError(f"No {algo} model for {env_id} in {' or '.join(map(str, folders))}. Train one, or give its path.")
