"""Population-based training (arXiv:1711.09846) and PB2 (arXiv:2002.02518), on Ray Tune."""

import logging
import os
import random
import shutil
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining, TrialScheduler
from ray.tune.schedulers.pb2 import PB2
from ray.tune.search import BasicVariantGenerator
from scipy.stats import qmc

from sb3_ext.evaluation.tracking import Tracker, Tracking, is_forbidden
from sb3_ext.storage.checkpoints import model_in
from sb3_ext.storage.trust import is_trusted
from sb3_ext.tuning.member import Member
from sb3_ext.tuning.outcome import write_outcome
from sb3_ext.tuning.population import Population
from sb3_ext.util.errors import InputError
from sb3_ext.util.signals import TERMINATED, handling

_RETRIES = 3  # of a member whose process or node has died


def _scheduler(population: Population, rng: np.random.Generator) -> TrialScheduler:
    """It works on positions from 0 to 1. Ray's own perturbation would leave a range, and turn integers to floats."""
    settings = population.settings
    space = population.space
    common: Any = {"time_attr": "round", "perturbation_interval": 1, "synch": True, "log_config": False}
    common |= {"metric": "fitness", "mode": "max", "quantile_fraction": settings.quantile}
    if settings.scheduler == "none":  # nobody copies, but all still keep in step, which resuming needs
        common["quantile_fraction"] = 0
    if settings.scheduler == "pb2":
        return PB2(hyperparam_bounds={name: [0.0, 1.0] for name in space}, **common)

    def explore(config: dict[str, Any]) -> dict[str, Any]:
        return config | {name: dimension.perturb(config[name], rng) for name, dimension in space.items()}

    return PopulationBasedTraining(custom_explore_fn=explore, **common)


class _Founders(BasicVariantGenerator):
    """Once its search is over, Tune ends each member's process when it pauses, and a new one takes seconds."""

    def __init__(self, members: list[dict[str, Any]]) -> None:
        super().__init__(members)
        self._unfinished = len(members)

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        super().on_trial_complete(*args, **kwargs)
        self._unfinished -= 1

    def is_finished(self) -> bool:
        return self._unfinished <= 0


class _Progress(tune.Callback):
    def __init__(self, population: Population) -> None:
        self.population = population
        self.shown = len(population.history())

    def on_trial_result(self, *_: Any, **__: Any) -> None:
        for records in self.population.history()[self.shown :]:
            self.shown += 1
            self.population.drop_runs(self.shown - 1)
            print(f"Generation {self.shown} of {self.population.n_generations}")
            for each in records:
                origin = "" if each["parent"] == each["member"] else f", from {each['parent']}"
                fitness = "diverged" if each["fitness"] is None else f"fitness {each['fitness']:.4g}"
                print(f"  member {each['member']}{origin}: {fitness} with {each['values']}", flush=True)
            if not all(each["finished_games"] for each in records):
                print("Warning: some members finished no game, and each generation starts new ones. Raise interval.")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        cause = str(trial.get_error()).strip().rpartition("\n")[2]
        raise InputError(f"Member {trial} has failed {_RETRIES + 1} times. The last time: {cause}")


def _evolve(population: Population, tracking: Tracking | None) -> None:
    settings = population.settings
    history = population.history()
    # Tune's own restoring is unreliable under PBT. We report the last whole generation again, and go on from there.
    for unfinished in range(len(history) + 1, population.n_generations + 1):
        shutil.rmtree(population.run_dir(unfinished, 0).parent, ignore_errors=True)
    rng = np.random.default_rng([settings.seed, len(history)])
    random.seed(settings.seed)  # Tune's choice of whom to copy
    drawn = qmc.LatinHypercube(len(population.space), rng=rng).random(settings.population).tolist()
    starts = (
        [each["positions"] for each in history[-1]]
        if history
        else [dict(zip(population.space, row, strict=True)) for row in drawn]
    )
    member = tune.with_parameters(
        Member,
        population=population,
        start=max(len(history), 1),
        tracking=tracking,
        home=Path.cwd(),
        trusted=is_trusted(),
    )
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # it would miss those loggers' files
    shutil.rmtree(population.folder / "tune", ignore_errors=True)
    tune.Tuner(
        tune.with_resources(member, settings.resources),
        param_space={"@member": tune.randint(0, settings.population)}
        | dict.fromkeys(population.space, tune.uniform(0, 1)),
        tune_config=tune.TuneConfig(
            scheduler=_scheduler(population, rng),
            search_alg=_Founders([{"@member": index, **start} for index, start in enumerate(starts)]),
            num_samples=settings.population,
            reuse_actors=True,  # a member keeps nothing in its process
            trial_name_creator=lambda trial: str(trial.config["@member"]),
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(population.folder),
            verbose=0,
            callbacks=[_Progress(population)],
            failure_config=tune.FailureConfig(max_failures=_RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1),
        ),
    ).fit()


@contextmanager
def _stopping_on_sigterm(folder: Path) -> Iterator[None]:
    """By way of Ctrl-C, on which Tune winds down. Ray would turn an exit from inside the handler into status 1."""
    is_terminated = False

    def interrupt(*_: Any) -> None:
        nonlocal is_terminated
        if not is_terminated:
            is_terminated = True
            signal.raise_signal(signal.SIGINT)

    try:
        with handling(interrupt, (signal.SIGTERM,)):
            yield
    finally:
        if is_terminated:  # each whole generation is saved already
            print(f"Stopped by SIGTERM. To go on, run: sb3-ext pbt {folder}", flush=True)
            raise SystemExit(TERMINATED)


def run_pbt(population: Population, ray: Any, tracking: Tracking | None) -> Path:
    """Start or resume it. Returns the folder of the best agent."""
    settings = population.settings
    for name, amount in settings.resources.items():
        if amount > max((node["Resources"].get(name.upper(), 0) for node in ray.nodes() if node["Alive"]), default=0):
            raise InputError(f"Each member asks for {name}: {amount:g}, and no node of the cluster has that.")
    tracking = None if tracking is None or is_forbidden() else replace(tracking, group=settings.name)
    print(f"To resume this experiment, run: sb3-ext pbt {population.folder}", flush=True)
    if len(population.history()) < population.n_generations:
        with _stopping_on_sigterm(population.folder):
            _evolve(population, tracking)
    if (done := len(population.history())) < population.n_generations:
        raise InputError(f"Stopped after generation {done}. To go on, run: sb3-ext pbt {population.folder}")
    run_dir = write_outcome(population)
    with closing(Tracker(tracking, "best", "best", vars(settings), f"{population.run_id}-best")) as tracker:
        tracker.log_checkpoint(model_in(run_dir))
    return run_dir
