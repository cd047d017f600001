"""The only code that touches RL Zoo's internals. The zoo's own algorithms run on its unchanged code."""

import importlib
import sys

from sb3_ext.util.errors import InputError

_has_begun = False


def register() -> None:
    """Add our algorithms and games to the zoo, once. The start-up hook calls this; so may any script."""
    global _has_begun
    if _has_begun:  # done, or loading the zoo below has set off the hook
        return
    _has_begun = True
    try:
        from sb3_ext.zoo.compatibility import check_zoo

        check_zoo()
    except InputError:
        _has_begun = False
        raise
    from sb3_ext.zoo.seams import install

    install()


def register_or_warn() -> None:
    """For the hook: a zoo that we cannot extend must still run its own algorithms."""
    try:
        register()
    except InputError as error:
        print(error, file=sys.stderr)
        return
    from sb3_ext.zoo.command_line import watch_over_program

    watch_over_program()


def register_zoo_envs() -> None:
    """For our own commands, which take the zoo's ids too, such as CartPoleNoVel-v1."""
    importlib.import_module("rl_zoo3.import_envs")
