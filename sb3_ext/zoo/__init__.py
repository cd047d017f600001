"""The only code that touches RL Zoo's internals. The zoo's own algorithms run on its unchanged code."""

import sys

from sb3_ext.errors import InputError, without_traceback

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
    program = getattr(sys.modules["__main__"], "__spec__", None)
    if program is not None and program.name == "rl_zoo3.train":
        from sb3_ext.zoo.command_line import check_training_flags

        with without_traceback():
            check_training_flags()
