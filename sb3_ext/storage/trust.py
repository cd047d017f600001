"""Whether files may hold code. Importing this loads nothing heavy."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sb3_ext.util.errors import InputError, check_flag

# In the environment, so that it reaches threads and child processes too.
_SWITCH = "SB3_EXT_UNTRUSTED"


class UntrustedError(InputError):
    """A file holds code, and the user has asked that none be run."""


def is_trusted(trusted: bool | None = None) -> bool:
    """The caller's own word if it has one, else the process's."""
    if trusted is not None:
        return check_flag("trusted", trusted)
    return os.environ.get(_SWITCH, "0") in ("", "0")


@contextmanager
def distrusting(untrusted: bool = True) -> Iterator[None]:
    """For `--untrusted`: every load inside refuses a file that holds code."""
    if not untrusted or not is_trusted():
        yield
        return
    os.environ[_SWITCH] = "1"
    try:
        yield
    finally:
        del os.environ[_SWITCH]


def require_trust(what: object, why: str, trusted: bool | None = None) -> None:
    """Call it before running or importing anything that a file names. `why` says what that is."""
    if not is_trusted(trusted):
        raise UntrustedError(f"{what} is not trusted, and loading it could run code: {why}.")
