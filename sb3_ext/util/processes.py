"""Ending the processes that we start when we end, even by SIGKILL. Run as a script, this file is the guard."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

import psutil

_SECONDS_BETWEEN_LOOKS = 5


def guard(pids: Iterable[int]) -> subprocess.Popen:
    """A process that kills these and all their descendants once its input closes: by `communicate`, or at our end."""
    command = [sys.executable, "-P", __file__, *map(str, pids)]
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)  # out of Ctrl-C's reach
    assert process.stdout is not None
    process.stdout.readline()  # it has had its first look
    return process


def _family(known: Iterable[psutil.Process], roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Those known before stay in it, since an orphan no longer shows whose it was."""
    family = set(known)
    for root in roots:
        with suppress(psutil.Error):
            family.update(root.children(recursive=True))
    return set(filter(psutil.Process.is_running, family))


def _keep_watch(pids: set[int]) -> None:
    roots = [process for process in psutil.process_iter() if process.pid in pids]
    family = _family(roots, roots)
    reader = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    reader.start()
    with suppress(OSError):
        print(flush=True)
    while family and reader.is_alive():
        reader.join(_SECONDS_BETWEEN_LOOKS)
        family = _family(family, roots)
    for process in family:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    _keep_watch({int(word) for word in sys.argv[1:]})
