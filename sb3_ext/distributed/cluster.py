"""Joining a Ray cluster, or starting one on loopback."""

import logging
import os
import shlex
import signal
import sys
from typing import Any

import psutil

from sb3_ext.util.errors import InputError, import_extra
from sb3_ext.util.processes import guard
from sb3_ext.util.signals import handling

_guards: list[Any] = []  # kept, since closing their input sets them off


def _local_settings() -> dict[str, Any]:
    settings: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    # Ray starts its workers through bash without quoting this path, and then waits for them for ever.
    if os.name == "posix" and (quoted := shlex.quote(sys.executable)) != sys.executable:
        settings["runtime_env"] = {"py_executable": quoted}
    return settings


def connect(address: str | None = None) -> Any:
    """The `ray` module, connected: as it already is, or to `address`, or to RAY_ADDRESS, or to a new local cluster."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":  # Ray reads the first when it is imported, and otherwise listens on every interface
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray")
    if not ray.is_initialized():
        local = _local_settings() if address == "local" else {}
        earlier = set(psutil.Process().children())
        # Ray would leave its own handler, which exits before a run has saved itself.
        with handling(signal.getsignal(signal.SIGTERM), (signal.SIGTERM,)):
            try:
                ray.init(address, logging_level=logging.WARNING, **local)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
        if local:  # some of its processes would outlast a kill by a minute
            _guards.append(guard(child.pid for child in set(psutil.Process().children()) - earlier))
    return ray
