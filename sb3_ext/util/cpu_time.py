"""The processor time that a run has cost, which unlike the clock's hardly depends on what else the machine does."""

from contextlib import suppress

import psutil


def cpu_seconds() -> float:
    """Of this process with all its threads, and of its descendants, living or waited for."""
    own = psutil.Process()
    total = 0.0
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):  # it has ended meanwhile
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
