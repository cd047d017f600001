"""Writing files where a kill, a full disk or a read-only folder may get in the way."""

import atexit
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedRandom
from pathlib import Path

_SECONDS_FOR_READERS = 20.0


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses to replace a file that another process has open, so its readers get time to finish."""
    deadline = time.monotonic() + _SECONDS_FOR_READERS
    while True:
        try:
            draft.replace(target)
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BufferedRandom]:
    """The old file stays whole until the new one is."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with draft.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as contents, atomic_write(target) as file:
        shutil.copyfileobj(contents, file)


def remove_drafts(folder: Path) -> None:
    """Clear away what a killed process was writing."""
    for draft in folder.glob(".*.partial"):
        draft.unlink()


def provide_numba_cache() -> None:
    """Numba caches beside the package or else at home, and fails where both are read-only, as in many containers."""
    home = os.path.expanduser("~")  # noqa: PTH111  (`Path.home` raises for a user who has none)
    places = (Path(__file__).parents[1], os.environ.get("XDG_CACHE_HOME") or home)
    if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(place, os.W_OK) for place in places):
        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
