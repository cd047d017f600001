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

from sb3_ext.algorithms.checkpoints import RESUME_FILE
from sb3_ext.evaluation.tracking import Tracker, Tracking
from sb3_ext.tuning.population import Population, Record
from sb3_ext.zoo.experiment import AtSteps


def train_generation(
    population: Population,
    generation: int,
    member: int,
    parent: int,
    positions: dict[str, float],
    tracking: Tracking | None = None,
) -> Record:
    """Go on from `parent`'s run of the generation before, under the values at these positions."""
    settings, experiment = population.settings, population.experiment
    values = {name: dimension.at(positions[name]) for name, dimension in population.space.items()}
    shutil.rmtree(run_dir := population.run_dir(generation, member), ignore_errors=True)
    run_dir.mkdir(parents=True)
    if generation > 1:
        shutil.copy(population.run_dir(generation - 1, parent) / RESUME_FILE, run_dir)
    manager = experiment.manager(run_dir, values, (settings.seed * settings.population + member) % 2**32)
    model = manager.build()
    model.ep_info_buffer = None  # to see whether this generation finishes any
    model.set_logger(configure(str(population.folder / "tensorboard" / f"member_{member}"), ["tensorboard"]))
    if generation < population.n_generations:
        manager.callbacks.append(AtSteps([generation * settings.interval], lambda: False))
    tracker = Tracker(tracking, "member", f"member_{member}", vars(settings), f"{population.run_id}-{member}")
    with contextlib.closing(tracker), contextlib.closing(model.logger):
        manager.track(tracker)
        try:
            manager.learn(model)
            # All members of a generation meet the same games, and each generation new ones.
            scores = experiment.score(manager, model, settings.seed * population.n_generations + generation)
        except FloatingPointError:  # its resume.zip is from before, and a fitter member will replace it
            scores = {}
        for group, figures in (("validation", scores), ("mutations", values)):
            for name, figure in figures.items():
                model.logger.record(f"{group}/{name}", figure)
        model.logger.dump(model.num_timesteps)
        if tracker.is_on and scores:
            model.save(checkpoint := run_dir / "model.zip")
            tracker.log_checkpoint(checkpoint)
    lineage = {"generation": generation, "member": member, "parent": parent, "step": model.num_timesteps}
    record = lineage | {"fitness": scores.get("objective"), "values": values, "positions": positions, "scores": scores}
    record["finished_games"] = bool(model.ep_info_buffer)
    population.write_record(record)
    return record


class Member(tune.Trainable):
    def setup(  # type: ignore[override]
        self, config: dict[str, Any], population: Population, start: int, tracking: Tracking | None, home: Path
    ) -> None:
        """:param start: the first generation to report. If it is already done, the scheduler merely sees it again."""
        self.population, self.start, self.tracking, self.home = population, start, tracking, home
        sys.path.append(str(home))
        for name in ("ray.tune", "ray.train"):  # they announce each checkpoint
            logging.getLogger(name).setLevel(logging.WARNING)
        th.set_num_threads(max(int(population.settings.resources["cpu"]), 1))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.config, self.latest = new_config, {"generation": self.start - 1, "member": int(self.trial_name)}
        return True

    def step(self) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError):  # Tune keeps leaving it, and a recipe's paths start there
            os.chdir(self.home)
        population, member, generation = self.population, int(self.trial_name), self.latest["generation"] + 1
        positions = {name: float(self.config[name]) for name in population.space}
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
