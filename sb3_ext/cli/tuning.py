"""`sb3-ext pbt` and `sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from sb3_ext.cli.options import GymPackages, Track, WandbEntity, WandbProject
from sb3_ext.errors import InputError
from sb3_ext.yaml_text import parse_setting

LogFolder = Annotated[Path, typer.Option("--log-folder", "-f")]


def pbt(
    config: Annotated[Path, typer.Argument(help="A PBT file, or the folder of an experiment to resume.")],
    address: Annotated[str | None, typer.Option(help="A Ray cluster to join.", show_default="a local one")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the file's.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="pbt, pb2 or none, in place of the file's.")] = None,
    log_folder: LogFolder = Path("logs"),
    track: Track = False,
    wandb_project_name: WandbProject = "sb3",
    wandb_entity: WandbEntity = None,
) -> None:
    """Train a population, in which the worst members copy the best and vary their settings.

    Example: sb3-ext pbt zoo_configs/pbt_hexbattle.yml
    """
    from sb3_ext.distributed.cluster import connect
    from sb3_ext.evaluation.tracking import Tracking
    from sb3_ext.tuning.population import Population, Settings

    overrides = {name: value for name, value in (("seed", seed), ("scheduler", scheduler)) if value is not None}
    if config.is_dir() and overrides:
        raise InputError("A resumed experiment keeps its seed and its scheduler.")
    is_resumed = config.is_dir()
    population = (
        Population.open(config) if is_resumed else Population.create(Settings.read(config, overrides), log_folder)
    )
    if (run_dir := population.outcome()) is None:
        ray = connect(address)
        from sb3_ext.tuning.pbt import run_pbt  # it imports Ray, which `connect` must be the first to do

        run_dir = run_pbt(population, ray, Tracking(wandb_project_name, wandb_entity) if track else None)
    print(f"The best agent, its history and a plot are in {run_dir}")


def sweep(
    context: typer.Context,
    algo: Annotated[str, typer.Option()],
    env: Annotated[str, typer.Option()],
    conf: Annotated[str | None, typer.Option(help="The recipes' file.", show_default="the algorithm's own")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    n_evaluations: Annotated[int, typer.Option(min=1, help="How often validation/objective is logged.")] = 5,
    log_folder: LogFolder = Path("logs"),
    gym_packages: GymPackages = None,
) -> None:
    """One run of a W&B sweep, whose agent adds the recipe's changes as --name=value.

    Example: sb3-ext sweep --algo mppo --env HexBattle-v0 --learning_rate=0.001 --env_kwargs.reward_weights.win=0.5
    """
    from sb3_ext.tuning.sweep import run_sweep_trial
    from sb3_ext.zoo.experiment import Experiment

    values = dict(parse_setting(word.removeprefix("--"), "=") for word in context.args)
    flags = {"seed": seed, "log_folder": str(log_folder), "gym_packages": gym_packages or []}
    run_sweep_trial(Experiment.read(algo, env, conf, **flags), values, n_evaluations)
