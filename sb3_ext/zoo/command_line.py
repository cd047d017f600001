"""The zoo's command line, where it names one of our algorithms: our one look at it, before the zoo's own."""

import os
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from sb3_ext.evaluation.tracking import is_forbidden
from sb3_ext.registry import ALGORITHMS
from sb3_ext.runs.folder import flags_among
from sb3_ext.runs.plan import check_device, find_env
from sb3_ext.runs.python_text import parse_flag_setting
from sb3_ext.runs.recipes import MOST_ENVS, MOST_THREADS
from sb3_ext.util.errors import InputError, as_count, import_users_module, without_traceback
from sb3_ext.util.shipped import SHIPPED_AGENTS_HINT, shipped_model

_TRACK_FLAGS = ("--track", "--trac")  # argparse takes the abbreviation too
_SHORT_FLAGS = {"-i": "--trained-agent", "-tags": "--wandb-tags", "-tb": "--tensorboard-log", "-P": "--progress"}
_SHORT_FLAGS |= {"-n": "--n-timesteps", "-uuid": "--uuid"}
_PROGRAMS = ("train", "enjoy", "record_video")
_claimed: list[str] | None = None  # the command line from which we have taken --track


@dataclass(frozen=True)
class CommandLine:
    """What argparse does not tell: which flags were typed, and all the values of one that was typed twice."""

    words: tuple[str, ...]
    is_tracked: bool

    @classmethod
    def current(cls) -> "CommandLine":
        words: list[str] = []
        for word in sys.argv:
            parts = word.split("=", 1) if word.startswith("-") else [word]
            words += [_SHORT_FLAGS.get(parts[0], parts[0]), *parts[1:]]
        return cls(tuple(words), sys.argv is _claimed)

    @property
    def is_ours(self) -> bool:
        return any(flag.startswith("--a") and name in ALGORITHMS for flag, name in pairwise(self.words))

    def typed(self, names: Collection[str]) -> set[str]:
        return flags_among(self.words, names)

    def values(self, name: str) -> list[str]:
        found = []
        is_after_it = False
        for word in self.words:
            if word.startswith("-") and not word[1:2].isdigit():
                is_after_it = bool(flags_among([word], [name]))
            elif is_after_it:
                found.append(word)
        return found

    def check(self, program: str) -> None:
        """Name the mistakes that the zoo answers with a traceback before any code of ours runs."""
        for package in self.values("gym_packages"):
            import_users_module(package)
        for env_id in self.values("env")[-1:]:
            find_env(env_id, ())
        lowest_seed = -(2**63) if program == "train" else 0  # training draws one for any negative seed
        bounds = {"seed": (lowest_seed, 2**32 - 1), "num_threads": (-1, MOST_THREADS), "n_envs": (1, MOST_ENVS)}
        for name, (low, high) in bounds.items():
            for value in self.values(name)[-1:]:
                as_count(f"--{name.replace('_', '-')}", value, low, high)
        for device in self.values("device")[-1:]:
            check_device(device)
        for agent in self.values("trained_agent")[-1:]:
            if agent and not (agent.endswith(".zip") and Path(agent).is_file()):
                raise InputError(
                    f"-i takes the path of a checkpoint's .zip file, and there is none at {agent}. "
                    f"It also takes {SHIPPED_AGENTS_HINT}."
                )


def claim_track_flag() -> None:
    """Take `--track` off it. The zoo would start W&B before any code of ours runs, and end the run if that failed."""
    global _claimed
    if is_forbidden():
        os.environ["WANDB_MODE"] = "disabled"
    if CommandLine.current().is_ours and set(_TRACK_FLAGS) & set(sys.argv):
        sys.argv = _claimed = [word for word in sys.argv if word not in _TRACK_FLAGS]


def spell_out_shipped_agent() -> None:
    """Put its path in the place of its name after `-i`, where the zoo insists on a file."""
    line = CommandLine.current()
    if not line.is_ours:
        return
    for name in line.values("trained_agent")[-1:]:
        if model := shipped_model(name):
            sys.argv += ["--trained-agent", str(model)]  # of two uses, argparse takes the last


def watch_over_program() -> None:
    """If this process is one of the zoo's commands, with one of our algorithms, have its mistakes named."""
    line = CommandLine.current()
    module = getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "")
    program = module.removeprefix("rl_zoo3.") if module.startswith("rl_zoo3.") else None
    if len(line.words) > 1 and Path(line.words[0]).stem == "rl_zoo3":  # its console script
        program = line.words[1]
    if program not in _PROGRAMS or not line.is_ours:
        return
    show_traceback = sys.excepthook

    def report(kind: Any, error: BaseException, traceback: Any) -> None:
        if isinstance(error, InputError | OSError):
            print(f"Error: {error}", file=sys.stderr)
        elif not isinstance(error, KeyboardInterrupt):
            show_traceback(kind, error, traceback)

    sys.excepthook = report
    with without_traceback():
        line.check(program)


def storing_settings(store: Callable[..., None]) -> Callable[..., None]:
    """The zoo's `StoreDict.__call__`, made to take YAML as well as Python, and to add to an earlier use of its flag."""

    def store_ours(action: Any, parser: Any, flags: Any, words: list[str], flag: str | None = None) -> None:
        if not CommandLine.current().is_ours:
            return store(action, parser, flags, words, flag)
        try:
            settings = dict(parse_flag_setting(word, store.__globals__) for word in words)
        except InputError as error:
            raise SystemExit(f"Error in {flag}: {error}") from None
        setattr(flags, action.dest, (getattr(flags, action.dest, None) or {}) | settings)

    return store_ours
