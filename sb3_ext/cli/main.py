"""The commands. Each imports its work only when run, so that `--help` answers at once."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from sb3_ext.cli import cloning, evaluation, maps, tuning
from sb3_ext.cli.comparison import compare
from sb3_ext.cli.enjoy import enjoy
from sb3_ext.cli.options import EnvKwargs, GymPackages, ListsLikeTheZoo, Model, Untrusted, settings_from
from sb3_ext.storage.trust import distrusting
from sb3_ext.util.errors import InputError, check_choice

app = typer.Typer(
    help="Masked algorithms, grid policies and self-play for Stable-Baselines3.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def train(context: typer.Context, untrusted: Untrusted = False) -> None:
    """Train with RL Zoo's flags, with no need of the start-up hook.

    Example: sb3-ext train --algo mppo --env LuxS2-v0 -P
    """
    from sb3_ext.zoo.commands import run_training

    if {"-h", "--help"} & set(context.args):
        print("Example: sb3-ext train --algo mppo --env LuxS2-v0 -P")
        print("Besides the zoo's flags, --untrusted refuses any checkpoint that holds code.\n")
    with distrusting(untrusted):
        run_training(context.args)


@app.command(cls=ListsLikeTheZoo)
def resume(
    run_dir: Annotated[Path, typer.Argument(help="The run's folder, which holds resume.zip.")],
    learners: Annotated[
        int | None, typer.Option(min=1, help="How many processes train.", show_default="the recipe's")
    ] = None,
    untrusted: Untrusted = False,
    gym_packages: GymPackages = None,
) -> None:
    """Continue a stopped or killed run, with its step count, optimiser, schedules, normalisation and pool.

    Example: sb3-ext resume logs/mppo/LuxS2-v0_1
    """
    from sb3_ext.zoo.commands import resume_training

    with distrusting(untrusted):
        resume_training(run_dir, learners)


for command in (
    evaluation.evaluate,
    evaluation.watch,
    evaluation.rate,
    compare,
    enjoy,
    cloning.record,
    cloning.clone,
    tuning.pbt,
):
    app.command(cls=ListsLikeTheZoo)(command)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(tuning.sweep)
app.add_typer(maps.app, name="maps")


@app.command()
def export(
    model: Model,
    file_format: Annotated[str, typer.Option("--format", help="torchscript, onnx, or kaggle for a submission.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write, or its folder.")] = Path(),
    translator: Annotated[
        str | None,
        typer.Option(help="For kaggle, in any game but Lux: module or module:Class, with from_kaggle and to_kaggle."),
    ] = None,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="For Lux on kaggle: take the likeliest actions, as all others do.")
    ] = False,
    untrusted: Untrusted = False,
) -> None:
    """Write an agent in a form that runs without sb3_ext.

    Example: sb3-ext export logs/mppo/HexBattle-v0_1 --format onnx -o agent.onnx
    """
    file_names = {"torchscript": "agent.pt", "onnx": "agent.onnx", "kaggle": "submission.tar.gz"}
    check_choice("format", file_format, file_names)
    if translator is not None and file_format != "kaggle":
        raise InputError(f"--translator is for --format kaggle, not {file_format}.")
    from sb3_ext.storage.checkpoints import model_in

    if output.is_dir():
        output /= file_names[file_format]
    if output.suffix == ".zip":
        raise InputError(f"{output} would pass for a checkpoint, or replace one. Try {file_names[file_format]}.")
    with distrusting(untrusted):
        path = str(model_in(model))
        if translator is not None:
            from sb3_ext.export.translated import export_translated

            export_translated(path, translator, output)
        elif file_format == "kaggle":
            from sb3_ext.export.kaggle import export_kaggle

            export_kaggle(path, output, deterministic)
        else:
            from sb3_ext.export.graphs import export_onnx, export_torchscript

            write = export_onnx if file_format == "onnx" else export_torchscript
            write(path, output)
    print(f"Wrote {output}")


@app.command(cls=ListsLikeTheZoo)
def check(
    env: Annotated[
        str, typer.Argument(help="A game's, gymnasium's or PettingZoo's id, openspiel/NAME, or module:function.")
    ],
    steps: Annotated[int, typer.Option(min=1, help="How many observations to look at.")] = 2000,
    env_kwargs: EnvKwargs = None,
    gym_packages: GymPackages = None,
) -> None:
    """Play legal random moves, and report what is wrong with an env: its masks, bounds, rewards or seeds.

    Example: sb3-ext check classic/connect_four-v3
    """
    from sb3_ext.envs.checker import check_env
    from sb3_ext.libraries import make_any

    report = check_env(make_any(env, **settings_from(env_kwargs)), steps)
    for kind, problem in report.problems.items():
        print(f"Problem ({kind}). {problem}")
    for note in report.notes:
        print(f"Note. {note}")
    print(f"{env}: {len(report.problems) or 'no'} problems in {report.steps:,} steps and {report.episodes} episodes.")
    raise typer.Exit(bool(report.problems))


@app.command("import-gridnet")
def import_gridnet(
    weights: Annotated[Path, typer.Argument(help="A .pt state dict, or an .npz with the same keys.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The checkpoint to write.")] = Path("model.zip"),
) -> None:
    """Convert Gym-µRTS encoder-decoder weights to an MPPO model, to evaluate, watch or fine-tune.

    Example: sb3-ext import-gridnet agent_sota.pt -o model.zip
    """
    from sb3_ext.export import gridnet

    check_choice("file type for the model", output.suffix, (".zip",))
    gridnet.import_gridnet(weights).save(output)
    print(f"Wrote {output}")


def main(args: Sequence[str] | None = None) -> None:
    sys.path.append(str(Path.cwd()))  # users' own modules, as under `python -m`
    try:
        app(args, prog_name="sb3-ext")
    except (InputError, OSError, FloatingPointError) as error:
        sys.exit(f"Error: {error}")
