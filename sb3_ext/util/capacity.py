"""Refusing what cannot fit in memory. The system would grant it, and kill the run once it had filled."""

import psutil

from sb3_ext.util.errors import InputError

_TOTAL = psutil.virtual_memory().total


def n_cores() -> int:
    """Those that this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def check_memory(what: str, n_bytes: float, settings: str) -> None:
    if n_bytes > _TOTAL:
        sizes = f"{n_bytes / 2**30:,.1f} GB, and this machine has {_TOTAL / 2**30:,.1f}"
        raise InputError(f"{what} would take {sizes}. Lower {settings}.")
