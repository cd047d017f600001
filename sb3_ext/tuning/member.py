"""One member of a population, for Ray Tune. Its checkpoint only points to a run in the experiment's folder."""

import contextlib
import logging
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import torch as th
from ray import tune
from stable_baselines3.common.logger import configure

from sb3_ext.evaluation.tracking import Tracker, Tracking
from sb3_ext.runs.callbacks import AtSteps
from sb3_ext.runs.run import Run
from sb3_ext.storage.checkpoints import RESUME_FILE
from sb3_ext.storage.trust import distrusting
from sb3_ext.tuning.population import Population, Record
from sb3_ext.util.errors import import_users_module
from sb3_ext.util.signals import TERMINATED


def _train_and_score(population: Population, generation: int, run: Run) -> dict[str, float]:
    """No scores if it diverges. Its resume.zip is then from before, and a fitter member will replace it."""
    settings = population.settings
    if generation < population.n_generations:
        run.callbacks.append(AtSteps([generation * settings.interval], lambda: False))
    try:
        run.train()
        if run.stop.is_made:  # half a generation must not be recorded as a whole one
            raise SystemExit(TERMINATED)
        # All members of a generation meet the same games, and each generation new ones.
        return population.experiment.score(run, settings.seed * population.n_generations + generation)
    except FloatingPointError:
        return {}


def train_generation(
    population: Population,
    generation: int,
    member: int,
    parent: int,
    positions: dict[str, float],
    tracking: Tracking | None = None,
) -> Record:
    """Go on from `parent`'s run of the generation before, under the values at these positions."""
    settings = population.settings
    values = {name: dimension.at(positions[name]) for name, dimension in population.space.items()}
    run_dir = population.run_dir(generation, member)
    shutil.rmtree(run_dir, ignore_errors=True)
    run_dir.mkdir(parents=True)
    if generation > 1:
        shutil.copy(population.run_dir(generation - 1, parent) / RESUME_FILE, run_dir)
    plan = population.plan(values, settings.seed * settings.population + member)
    tracker = Tracker(tracking, "member", f"member_{member}", vars(settings), f"{population.run_id}-{member}")
    logger = configure(str(population.folder / "tensorboard" / f"member_{member}"), ["tensorboard"])
    with contextlib.closing(tracker), contextlib.closing(logger), Run.at(plan, run_dir) as run:
        model = run.model
        model.ep_info_buffer = None  # to see whether this generation finishes any
        model.set_logger(logger)
        run.track(tracker)
        scores = _train_and_score(population, generation, run)
        for group, figures in (("validation", scores), ("mutations", values)):
            for name, figure in figures.items():
                logger.record(f"{group}/{name}", figure)
        logger.dump(model.num_timesteps)
        if tracker.is_on and scores:
            model.save(run_dir / "model.zip")
            tracker.log_checkpoint(run_dir / "model.zip")
    record = {
        "generation": generation,
        "member": member,
        "parent": parent,
        "step": model.num_timesteps,
        "fitness": scores.get("objective"),
        "values": values,
        "positions": positions,
        "scores": scores,
        "finished_games": bool(model.ep_info_buffer),
    }
    population.write_record(record)
    return record


class Member(tune.Trainable):
    def setup(  # type: ignore[override]
        self,
        config: dict[str, Any],
        population: Population,
        start: int,
        tracking: Tracking | None,
        home: Path,
        trusted: bool,
    ) -> None:
        """:param start: the first generation to report. If it is already done, the scheduler merely sees it again."""
        self.population = population
        self.start = start
        self.tracking = tracking
        self.home = home
        self.trusted = trusted  # a cluster's other nodes do not inherit the command's environment
        sys.path.append(str(home))
        for package in population.settings.gym_packages:  # the command has checked them
            import_users_module(package)
        for name in ("ray.tune", "ray.train"):  # they announce each checkpoint
            logging.getLogger(name).setLevel(logging.WARNING)
        th.set_num_threads(max(int(population.settings.resources["cpu"]), 1))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.config = new_config
        self.latest = {"generation": self.start - 1, "member": int(self.trial_name)}
        return True

    def step(self) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError):  # Tune keeps leaving it, and a recipe's paths start there
            os.chdir(self.home)
        population = self.population
        member = int(self.trial_name)
        generation = self.latest["generation"] + 1
        positions = {name: float(self.config[name]) for name in population.space}
        with distrusting(not self.trusted):
            record = population.record(generation, member) or train_generation(
                population, generation, member, self.latest["member"], positions, self.tracking
            )
        self.latest = {"generation": generation, "member": member}
        if (fitness := record["fitness"]) is None:  # PB2 needs a finite number
            seen = [each["fitness"] for records in population.history() for each in records]
            lowest = min((each for each in seen if each is not None), default=-1e9)
            fitness = lowest - 10 * abs(lowest) - 1
        is_last = generation == population.n_generations
        return {**self.latest, "fitness": fitness, "round": generation - self.start + 1, "done": is_last}

    def save_checkpoint(self, checkpoint_dir: str) -> dict[str, int]:
        return self.latest

    def load_checkpoint(self, checkpoint: Any) -> None:
        self.latest = checkpoint
