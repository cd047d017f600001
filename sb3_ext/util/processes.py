"""Ending the processes that we start when we end, even by SIGKILL. Run as a script, this file is the guard."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

import psutil

_SECONDS_BETWEEN_LOOKS = 5


def guard(pids: Iterable[int], folder: str = "") -> subprocess.Popen:
    """A process that kills these and all their descendants, on `set_off` or at our end.

    :param folder: a temporary one of theirs, which it then removes
    """
    command = [sys.executable, "-P", __file__, folder, *map(str, pids)]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)  # out of Ctrl-C's reach
    assert process.stdout is not None
    process.stdout.readline()  # it has had its first look
    return process


def set_off(its_guard: subprocess.Popen) -> None:
    """Returns once it has done its work."""
    its_guard.communicate(b"\n")  # closing its input would not do, since a fork of this process holds that open


def _family(known: Iterable[psutil.Process], roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Those known before stay in it, since an orphan no longer shows whose it was."""
    family = set(known)
    for root in roots:
        with suppress(psutil.Error):
            family.update(root.children(recursive=True))
    return set(filter(psutil.Process.is_running, family))


def _keep_watch(folder: str, pids: set[int]) -> None:
    roots = [process for process in psutil.process_iter() if process.pid in pids]
    family = _family(roots, roots)
    reader = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    reader.start()
    with suppress(OSError):
        print(flush=True)
    while (family or folder) and reader.is_alive():
        reader.join(_SECONDS_BETWEEN_LOOKS)
        family = _family(family, roots)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _keep_watch(sys.argv[1], {int(word) for word in sys.argv[2:]})
