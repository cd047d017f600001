"""The arguments that several commands share."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from sb3_ext.util.errors import import_users_module
from sb3_ext.util.shipped import SHIPPED_AGENTS_HINT
from sb3_ext.util.yaml_text import parse_setting


def _import_all(modules: list[str] | None) -> list[str]:
    for name in modules or ():
        import_users_module(name)
    return modules or []


Model = Annotated[Path, typer.Argument(help=f"A checkpoint, the folder of a run, or {SHIPPED_AGENTS_HINT}.")]
Env = Annotated[str | None, typer.Option(help="The game's id. By default, the one that the model was trained on.")]
Seed = Annotated[int, typer.Option(help="Chooses the games. None of them can have come up in training.")]
Simulations = Annotated[
    int | None,
    typer.Option(help="Search so many for each move; 0 plays the bare policy.", show_default="as it trained"),
]
Deterministic = Annotated[bool, typer.Option("--deterministic", help="Take the likeliest actions instead of sampling.")]
EnvKwargs = Annotated[list[str] | None, typer.Option(help="Env settings, such as map_size:32 max_factories:3.")]
GymPackages = Annotated[
    list[str] | None, typer.Option(help="Modules to import first, which register your own games.", callback=_import_all)
]
JobCount = Annotated[int, typer.Option("--jobs", help="Processes that play at once. The results are the same.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and send any progress to standard error.")]
Track = Annotated[bool, typer.Option("--track", help="Send the results to Weights & Biases, unless NO_WANDB is set.")]
Untrusted = Annotated[
    bool, typer.Option("--untrusted", help="Refuse any checkpoint that holds code, instead of running that code.")
]
WandbProject = Annotated[str, typer.Option(help="With --track.")]
WandbEntity = Annotated[str | None, typer.Option(help="With --track.")]
_LIST_FLAGS = (
    *("--opponents", "--maps", "--env-kwargs", "--bot-envs", "--gym-packages"),
    *("--team", "--teacher", "--held-out", "--hyperparams", "-params", "--metrics"),
)
OPPONENT_HELP = (
    "A bot's or a shipped agent's name, self, a checkpoint, an export, module:function, "
    "or a competition bot's main.py or executable."
)


class ListsLikeTheZoo(TyperCommand):
    """Lets a list option take several values after one flag: `--opponents idle scripted`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        flag = None
        for word in args:
            if word.startswith("-"):
                flag = word if word in _LIST_FLAGS else None
            elif flag and spread[-1] != flag:
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)


def settings_from(pairs: Sequence[str] | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs or ():
        name, value = parse_setting(pair, ":")
        if settings.get(name, value) != value:
            warn_of_no_effect(f"The earlier {name} in --env-kwargs", "it is given again")
        settings[name] = value
    return settings


def warn_of_no_effect(what: str, why: str) -> None:
    print(f"Warning: {what} has no effect, since {why}.", file=sys.stderr, flush=True)


def warn_of_unused(flags: Mapping[str, Any], why: str) -> None:
    """:param flags: each with a value that is true if it was given"""
    for flag, is_given in flags.items():
        if is_given:
            warn_of_no_effect(flag, why)
