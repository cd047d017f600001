"""Games that other installed packages declare under the entry-point group `sb3_ext.games`."""

import inspect
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from itertools import accumulate

from sb3_ext.util.errors import warn

GROUP = "sb3_ext.games"


@cache
def _waiting() -> list[EntryPoint]:
    return list(entry_points(group=GROUP))


def _is_being_imported(entry: EntryPoint) -> bool:
    """Whether the plug-in is itself what imports this package, and so has not yet defined anything."""
    modules = accumulate(entry.value.partition(":")[0].strip().split("."), "{}.{}".format)
    specs = (getattr(sys.modules.get(name), "__spec__", None) for name in modules)
    return any(getattr(spec, "_initializing", False) for spec in specs)


def load_plugins() -> None:
    """Import each one's module, and call its function if it names one. Each is tried once."""
    while entry := next((each for each in _waiting() if not _is_being_imported(each)), None):
        _waiting().remove(entry)
        try:
            target = entry.load()
            if not inspect.ismodule(target):
                target()
        except (Exception, SystemExit) as error:
            warn(f"The plug-in {entry.name} ({entry.value}) failed to load: {type(error).__name__}: {error}")
