"""SQLite files of results, with a format version, that several processes may share."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from sb3_ext.util.errors import InputError, check_format


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


@contextmanager
def open_database(path: Path | str, schema: Sequence[str], version: int) -> Iterator[sqlite3.Connection]:
    """A new file is given the schema."""
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            with transaction(database):
                if not database.execute("SELECT * FROM sqlite_master").fetchone():
                    for statement in (*schema, f"PRAGMA user_version = {version}"):
                        database.execute(statement)
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if not found:
                raise InputError(f"{path} is another program's.")
            check_format(path, found, version)
            yield database
    except sqlite3.Error as error:
        raise InputError(f"Cannot keep results in {path}: {error}.") from None
