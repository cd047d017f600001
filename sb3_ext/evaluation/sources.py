"""Where the watcher finds checkpoints: a folder, or a W&B project."""

import hashlib
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from sb3_ext.evaluation.tracking import MODEL_FILE, MODEL_TYPE, is_forbidden
from sb3_ext.storage.checkpoints import RESUME_FILE
from sb3_ext.util.errors import InputError

WANDB = "wandb://"


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Source(Protocol):
    def listing(self, is_mine: Callable[[str], bool]) -> Iterable[tuple[str, str]] | None:
        """Each checkpoint's name, and a digest of its contents; or None if that cannot be had now."""

    def fetch(self, name: str, digest: str, folder: Path) -> Path | None:
        """A copy in the folder, or None if it cannot be had now."""

    def write_back(self, name: str, results: list[dict[str, Any]]) -> bool:
        """Returns whether that is done with."""


class FolderSource:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"There is no folder at {folder}. A W&B project is written {WANDB}ENTITY/PROJECT.")
        self.folder = folder
        self._digests: dict[str, tuple[Any, str]] = {}

    def listing(self, is_mine: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
        for path in sorted(self.folder.rglob("*.zip"), key=lambda path: (path.parent, len(path.name), path.name)):
            name = path.relative_to(self.folder).as_posix()
            if path.name != RESUME_FILE and is_mine(name) and (digest := self._digest(name)) is not None:
                yield name, digest

    def _digest(self, name: str) -> str | None:
        with suppress(OSError):  # it has just been removed, or is a folder
            status = (self.folder / name).stat()
            if self._digests.get(name, (None,))[0] != (mark := (status.st_size, status.st_mtime_ns)):
                self._digests[name] = mark, digest_of(self.folder / name)
            return self._digests[name][1]
        return None

    def fetch(self, name: str, digest: str, folder: Path) -> Path | None:
        with suppress(FileNotFoundError):
            copy = Path(shutil.copyfile(self.folder / name, folder / MODEL_FILE))
            return copy if digest_of(copy) == digest else None  # or it has changed since the listing
        return None

    def write_back(self, name: str, results: list[dict[str, Any]]) -> bool:
        return True


class WandbSource:
    """The project's artifacts of type "model". Whatever fails is tried again in the next pass."""

    def __init__(self, project: str) -> None:
        if is_forbidden():
            raise InputError(f"NO_WANDB is set, so {WANDB}{project} cannot be watched.")
        self.project = project
        self._artifacts: dict[str, Any] = {}

    def _attempt(self, action: str, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except Exception as error:
            print(f"W&B failed to {action}: {error}", file=sys.stderr)
            return None

    def listing(self, is_mine: Callable[[str], bool]) -> list[tuple[str, str]] | None:
        import wandb

        def list_mine() -> list[tuple[str, str]]:
            api = wandb.Api()
            # Asked for a type that nothing has been logged as yet, W&B raises as it does for a missing project.
            if MODEL_TYPE not in [each.name for each in api.artifact_types(self.project)]:
                return []
            collections = api.artifact_collections(self.project, MODEL_TYPE)
            self._artifacts = {each.name: each for collection in collections for each in collection.artifacts()}
            return [(name, artifact.digest) for name, artifact in self._artifacts.items() if is_mine(name)]

        return self._attempt(f"list {self.project}", list_mine)

    def fetch(self, name: str, digest: str, folder: Path) -> Path | None:
        if self._attempt(f"send {name}", lambda: self._artifacts[name].download(root=str(folder))) is None:
            return None
        return next(folder.glob("*.zip"), folder / MODEL_FILE)

    def write_back(self, name: str, results: list[dict[str, Any]]) -> bool:
        def save() -> bool:
            artifact = self._artifacts[name]
            artifact.metadata = {**artifact.metadata, "evaluation": results}
            artifact.save()
            return True

        return bool(self._attempt(f"take the results of {name}", save))


def source_at(address: str) -> Source:
    return WandbSource(address.removeprefix(WANDB)) if address.startswith(WANDB) else FolderSource(Path(address))
