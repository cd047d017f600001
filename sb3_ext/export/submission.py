"""What all Kaggle submissions share: finding the source files to ship, and writing the archive."""

import ast
import io
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sb3_ext.util.files import atomic_write


@dataclass(frozen=True)
class Sources:
    """The modules under one folder of Python's path. Files are named by their paths from there.

    :param package: the only one that counts, where the folder holds other people's too
    :param follows_every_import: also those in a function or under a condition, which may never run
    """

    root: Path
    package: str | None = None
    follows_every_import: bool = False

    def file_of(self, module: str) -> str | None:
        if self.package not in (None, module.partition(".")[0]):
            return None
        stem = module.replace(".", "/")
        return next((name for name in (f"{stem}/__init__.py", f"{stem}.py") if (self.root / name).is_file()), None)

    def imported_by(self, name: str, source: bytes) -> Iterator[str]:
        tree = ast.parse(source)
        for statement in ast.walk(tree) if self.follows_every_import else tree.body:
            if isinstance(statement, ast.Import):
                yield from (alias.name for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom):
                anchor = PurePosixPath(name).parts[: -statement.level] if statement.level else ()
                module = ".".join(filter(None, (*anchor, statement.module)))
                for alias in statement.names:
                    submodule = f"{module}.{alias.name}"
                    yield submodule if self.file_of(submodule) else module

    def needed_by(self, modules: Iterable[str]) -> dict[str, bytes]:
        """Those of these modules that are here, and all that they import from here.

        An `__init__.py` is left empty unless a name is taken from it: it tends to import what only training needs.
        """
        sources: dict[str, bytes] = {}
        waiting = list(modules)
        while waiting:
            name = self.file_of(waiting.pop())
            if name is not None and name not in sources:
                sources[name] = (self.root / name).read_bytes()
                waiting += self.imported_by(name, sources[name])
        folders = {folder for name in sources for folder in PurePosixPath(name).parents[:-1]}
        empty = {f"{folder}/__init__.py": b"" for folder in folders}
        return dict(sorted((empty | sources).items()))


def write_archive(output: Path, files: Mapping[str, bytes], mtime: int) -> None:
    with atomic_write(output) as file, tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            entry.mtime = mtime
            archive.addfile(entry, io.BytesIO(data))
