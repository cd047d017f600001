"""A run's folder, in the zoo's layout, which one process at a time may write."""

import itertools
import shutil
import sys
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

from sb3_ext.evaluation.runs import run_numbers
from sb3_ext.runs import untrusted
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.recipes import EVALUATION_FLAGS, overridden
from sb3_ext.runs.saved_yaml import as_saved, read_saved
from sb3_ext.storage.checkpoints import RESUME_FILE
from sb3_ext.storage.trust import is_trusted
from sb3_ext.util.errors import InputError, blaming, warn
from sb3_ext.util.files import atomic_write, remove_drafts

FLAGS_FILE = "args.yml"
RECIPE_FILE = "config.yml"
NORMALIZER_FILE = "vecnormalize.pkl"
REPLAY_BUFFER_FILE = "replay_buffer.pkl"
_COMMAND_FILE = "command.txt"
_LOCK_FILE = ".lock"


def make_first_free(candidates: Iterator[Path]) -> Path:
    """Making a folder is what claims its name, so processes that start together get one each."""
    while True:
        path = next(candidates)
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.mkdir()
            return path


def lock(folder: Path) -> filelock.BaseFileLock:
    """Held until it is released, or until this process ends in any way."""
    held = filelock.FileLock(folder / _LOCK_FILE, thread_local=False)
    try:
        held.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another process. Stop that one first.") from None
    return held


def flags_among(words: Iterable[str], names: Collection[str]) -> set[str]:
    """Those of the long flags, named as argparse names them, that stand among the words, in full or cut short."""
    starts = [word.partition("=")[0][2:].replace("-", "_") for word in words if word.startswith("--")]
    return {name for name in names for start in starts if start and name.startswith(start)}


def read_flags_and_recipe(settings_dir: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The recipe as the run followed it, under its flags. A shipped agent keeps no flags."""
    flags_file = settings_dir / FLAGS_FILE
    flags = read_saved(flags_file) if flags_file.exists() else {}
    recipe = read_saved(flags_file.with_name(RECIPE_FILE))
    # Version 0.1.0 left the flags out of the saved recipe, so only its command shows those typed at their defaults.
    words = []
    with suppress(FileNotFoundError):
        words = flags_file.with_name(_COMMAND_FILE).read_text(errors="replace").split()
    # It also took any text for true here, and the run must go on as it began.
    if isinstance(normalize := recipe.get("normalize"), dict):
        for name in normalize.keys() & {"training", "norm_obs", "norm_reward"}:
            normalize[name] = bool(normalize[name])
    with blaming(f"Cannot read {flags_file}"):
        return flags, overridden(recipe, flags, flags_among(words, EVALUATION_FLAGS))


def read_plan(run_dir: Path) -> Plan:
    flags_file = next(run_dir.glob(f"*/{FLAGS_FILE}"), None)
    if flags_file is None:
        raise InputError(f"{run_dir} has lost the {FLAGS_FILE} that was saved in it.")
    flags, recipe = read_flags_and_recipe(flags_file.parent)
    with blaming(f"Cannot read {flags_file}"):
        untrusted.check_modules(run_dir, flags.get("gym_packages", ()))
        untrusted.check_recipe(run_dir, recipe)
        if not is_trusted() and flags.pop("wandb_id", None):
            warn(f"{run_dir} is not trusted, so nothing is sent to the W&B project that it names.")
        return Plan.from_flags(flags, recipe)


class RunFolder:
    """Locked from its construction until `release`."""

    def __init__(self, path: Path, env_name: str, is_new: bool = False) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self._lock = lock(path)
        self._is_new = is_new
        self.path = path
        self.model_file = path / f"{env_name}.zip"
        self.resume_file = path / RESUME_FILE
        self.settings_dir = path / env_name
        remove_drafts(path)
        remove_drafts(self.settings_dir)

    @classmethod
    def next_in(cls, log_folder: Path, plan: Plan, suffix: str = "") -> "RunFolder":
        """`<log_folder>/<algo>/<env>_<number><suffix>`, after the highest number there."""
        parent = log_folder / plan.algo
        numbers = itertools.count(max(run_numbers(parent, plan.env_name), default=0) + 1)
        path = make_first_free(parent / f"{plan.env_name}_{number}{suffix}" for number in numbers)
        return cls(path, plan.env_name, is_new=True)

    def write_plan(self, plan: Plan) -> None:
        """A resumed run's own files stand."""
        if (self.settings_dir / FLAGS_FILE).exists():
            return
        contents = {
            RECIPE_FILE: as_saved(OrderedDict(sorted(plan.recipe.items()))),
            _COMMAND_FILE: " ".join(sys.orig_argv).encode(errors="replace"),
            FLAGS_FILE: as_saved(OrderedDict(sorted(plan.flags().items()))),
        }
        for name, content in contents.items():
            with atomic_write(self.settings_dir / name) as file:
                file.write(content)

    def set_monitor_files_aside(self) -> None:
        """New ones would replace them. The zoo's plots read all that end in monitor.csv."""
        for old in list(self.path.glob("*.monitor.csv")):
            if old.name.count(".") == 2:
                old.replace(old.with_name(f"{old.stat().st_mtime_ns}.{old.name}"))

    def release(self, discard_if_new: bool = False) -> None:
        """:param discard_if_new: for a refused run, whose folder playback would take for the newest"""
        self._lock.release()
        if discard_if_new and self._is_new:
            self._is_new = False  # from now on the name may be another run's
            shutil.rmtree(self.path, ignore_errors=True)
