"""`sb3-ext pbt` and `sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sb3_ext.cli.options import GymPackages, Track, Untrusted, WandbEntity, WandbProject
from sb3_ext.storage.trust import distrusting
from sb3_ext.util.errors import InputError, as_count, warn
from sb3_ext.util.yaml_text import parse_setting

LogFolder = Annotated[Path, typer.Option("--log-folder", "-f")]
Device = Annotated[str, typer.Option(help="Of torch: auto, cpu, cuda, cuda:1 and so on.")]


def pbt(
    context: typer.Context,
    config: Annotated[Path, typer.Argument(help="A PBT file, or the folder of an experiment to resume.")],
    address: Annotated[str | None, typer.Option(help="A Ray cluster to join.", show_default="a local one")] = None,
    seed: Annotated[int | None, typer.Option(help="In place of the file's.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="pbt, pb2 or none, in place of the file's.")] = None,
    log_folder: LogFolder = Path("logs"),
    device: Device = "auto",
    track: Track = False,
    wandb_project_name: WandbProject = "sb3",
    wandb_entity: WandbEntity = None,
    untrusted: Untrusted = False,
    gym_packages: GymPackages = None,
) -> None:
    """Train a population, in which the worst members copy the best and vary their settings.

    Example: sb3-ext pbt zoo_configs/pbt_hexbattle.yml
    """
    from sb3_ext.cli.contests import tracking_from
    from sb3_ext.distributed.cluster import connect
    from sb3_ext.tuning.population import Population, Settings

    context.with_resource(distrusting(untrusted))
    tracking = tracking_from(track, wandb_project_name, wandb_entity)
    overrides: dict[str, Any] = {
        name: value for name, value in (("seed", seed), ("scheduler", scheduler)) if value is not None
    }
    if config.is_dir() and overrides:
        raise InputError("A resumed experiment keeps its seed and its scheduler.")
    if config.is_dir():
        population = Population.open(config, device)
        if log_folder != Path("logs") and log_folder.resolve() != population.log_folder:
            warn(f"--log-folder has no effect on a resumed experiment, which stays in {population.log_folder}.")
    else:
        settings = Settings.read(config, overrides)
        settings.gym_packages += gym_packages or []
        population = Population.create(settings, log_folder, device)
    with population.locked():
        if (run_dir := population.outcome()) is None:
            ray = connect(address)
            from sb3_ext.tuning.pbt import run_pbt  # it imports Ray, which `connect` must be the first to do

            run_dir = run_pbt(population, ray, tracking)
    print(f"The best agent, its history and a plot are in {run_dir}")


def sweep(
    context: typer.Context,
    algo: Annotated[str, typer.Option()],
    env: Annotated[str, typer.Option()],
    conf: Annotated[str | None, typer.Option(help="The recipes' file.", show_default="the algorithm's own")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    n_evaluations: Annotated[int, typer.Option(min=1, help="How often validation/objective is logged.")] = 5,
    log_folder: LogFolder = Path("logs"),
    device: Device = "auto",
    gym_packages: GymPackages = None,
    untrusted: Untrusted = False,
) -> None:
    """One run of a W&B sweep, whose agent adds the recipe's changes as --name=value.

    Example: sb3-ext sweep --algo mppo --env HexBattle-v0 --learning_rate=0.001 --env_kwargs.reward_weights.win=0.5
    """
    from sb3_ext.runs.experiment import MOST_SCORES
    from sb3_ext.runs.plan import Plan
    from sb3_ext.tuning.sweep import run_sweep_trial
    from sb3_ext.zoo import register_zoo_envs

    context.with_resource(distrusting(untrusted))
    as_count("--n-evaluations", n_evaluations, 1, MOST_SCORES)
    values = dict(parse_setting(word.removeprefix("--"), "=") for word in context.args)
    register_zoo_envs()
    base = Plan.read(algo, env, conf, seed=seed, device=device, gym_packages=gym_packages or [])
    run_sweep_trial(base, values, log_folder, n_evaluations)
