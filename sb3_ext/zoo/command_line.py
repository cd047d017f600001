"""What we do to a command line of the zoo's that names one of our algorithms, before the zoo reads it."""

import argparse
import ast
import builtins
import os
import sys
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import gymnasium as gym

from sb3_ext.errors import InputError, check_choice, import_users_module
from sb3_ext.evaluation.tracking import is_forbidden
from sb3_ext.registry import ALGORITHMS
from sb3_ext.yaml_text import parse_setting

_TRACK_FLAGS = ("--track", "--trac")  # argparse takes the abbreviation too
_claimed: list[str] | None = None  # the command line that had one


def is_ours() -> bool:
    words = [part for word in sys.argv for part in word.split("=")]
    return any(flag.startswith("--a") and name in ALGORITHMS for flag, name in pairwise(words))


def claim_track_flag() -> None:
    """Take `--track` off it. The zoo would start W&B before any code of ours runs, and end the run if that failed."""
    global _claimed
    if is_forbidden():
        os.environ["WANDB_MODE"] = "disabled"
    if is_ours() and set(_TRACK_FLAGS) & set(sys.argv):
        sys.argv = _claimed = [word for word in sys.argv if word not in _TRACK_FLAGS]


def had_track_flag() -> bool:
    return sys.argv is _claimed


def check_training_flags() -> None:
    """Name the mistakes that the zoo's `train` answers with a traceback."""
    if not is_ours():
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--env")
    parser.add_argument("-i", "--trained-agent")
    parser.add_argument("--gym-packages", nargs="+", default=[])
    flags, others = parser.parse_known_args()
    for package in flags.gym_packages:
        import_users_module(package)
    if flags.env and not any(word.startswith("--g") for word in others):  # an abbreviated --gym-packages
        check_env_id(flags.env)
    if (agent := flags.trained_agent) and not (agent.endswith(".zip") and Path(agent).is_file()):
        raise InputError(f"-i takes the path of a checkpoint's .zip file, and there is none at {agent}.")


def check_env_id(env_id: str) -> None:
    check_choice("env", env_id, gym.registry, ", or your own, whose module --gym-packages names")


def _is_python(text: str, scope: Mapping[str, Any]) -> bool:
    """A bare word is not, though `map` and `max` are names in Python."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except SyntaxError:
        return "(" in text
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return "(" in text or (not isinstance(tree, ast.Name) and names <= {*scope, *vars(builtins)})


def also_taking_yaml(store: Callable[..., None]) -> Callable[..., None]:
    """The zoo's `StoreDict.__call__`, which evaluates each value, made to take `opponents:random` too."""

    def store_either(action: Any, parser: Any, flags: Any, words: list[str], flag: str | None = None) -> None:
        if not is_ours():
            return store(action, parser, flags, words, flag)
        settings: dict[str, Any] = {}
        for word in words:
            try:
                if _is_python(word.partition(":")[2], store.__globals__):
                    store(action, parser, flags, [word], flag)
                    settings |= getattr(flags, action.dest)
                else:
                    settings.update([parse_setting(word, ":")])
            except Exception as error:
                raise SystemExit(f"Error: Cannot read {flag} {word}: {error}") from None
        setattr(flags, action.dest, settings)

    return store_either
