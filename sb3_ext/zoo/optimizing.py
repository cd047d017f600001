"""`-optimize` for our algorithms: the zoo's study, with our trials."""

import argparse
import tempfile
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import optuna

from sb3_ext.errors import InputError, as_count, without_traceback
from sb3_ext.evaluation.tracking import Tracker
from sb3_ext.search_space import Dimension, parse_space
from sb3_ext.zoo.experiment import Experiment
from sb3_ext.zoo.manager import MaskedExperimentManager
from sb3_ext.zoo.search_spaces import SEARCH_SPACES
from sb3_ext.zoo.tracking import tracking_of

_STEPS_BETWEEN_EVALUATIONS = 100_000  # as in the zoo


def _suggest(trial: optuna.Trial, name: str, dimension: Dimension) -> Any:
    if dimension.kind == "choice":
        return trial.suggest_categorical(name, dimension.values)
    if dimension.kind == "int":
        return trial.suggest_int(name, *dimension.values)
    return trial.suggest_float(name, *dimension.values, log=dimension.kind == "log")


class OptimizingManager(MaskedExperimentManager):
    def setup_experiment(self) -> None:
        with without_traceback():
            _, saved = self.read_hyperparameters()
            recipe = {**saved, "n_timesteps": self.n_timesteps if self.n_timesteps > 0 else saved["n_timesteps"]}
            self.n_timesteps, self._hyperparams = recipe["n_timesteps"], recipe
            space = parse_space(recipe.get("search_space") or SEARCH_SPACES[self.algo])
            self.space = {name: space[name] for name in space if name not in (self.custom_hyperparams or {})}
            default = max(1, self.n_timesteps // _STEPS_BETWEEN_EVALUATIONS)
            self.n_evaluations = as_count("--n-evaluations", self.n_evaluations or default)
            quiet = {"eval_freq": -1, "save_freq": -1, "tensorboard_log": "", "progress": False}
            flags = argparse.Namespace(**vars(self.args) | quiet | {"verbose": int(self.verbose >= 2)})
            self.experiment = Experiment(flags, recipe)
            self.experiment.check(self.space)

    def objective(self, trial: optuna.Trial) -> float:
        values = {name: _suggest(trial, name, dimension) for name, dimension in self.space.items()}
        objectives: list[float] = []
        is_pruned = False

        def report(step: int, scores: dict[str, float]) -> bool:
            nonlocal is_pruned
            objectives.append(scores["objective"])
            tracker.log({f"validation/{name}": score for name, score in scores.items()}, step)
            trial.report(objectives[-1], max(step * self.n_evaluations // self.n_timesteps, len(objectives)))
            is_pruned = step < self.n_timesteps and trial.should_prune()
            return not is_pruned

        kept = self.optimization_log_path and Path(self.optimization_log_path, f"trial_{trial.number}")
        if kept and Path(kept).exists():
            raise InputError(f"{kept} holds a trial of another study. Name another --optimization-log-path.")
        tracker = Tracker(tracking_of(self.args), "trial", f"{trial.study.study_name}-{trial.number}", values)
        with closing(tracker), nullcontext(kept) if kept else tempfile.TemporaryDirectory() as folder:
            manager = self.experiment.manager(Path(folder), values, (self.seed + trial.number) % 2**32)
            try:
                model = self.experiment.train_and_score(manager, self.n_evaluations, report, tracker)
            except FloatingPointError as error:  # the values' fault; any other error is the recipe's, and surfaces
                raise optuna.TrialPruned(str(error)) from None
            if kept:
                manager.save_trained_model(model)
        if is_pruned:
            raise optuna.TrialPruned
        return objectives[-1]

    def hyperparameters_optimization(self) -> None:
        with without_traceback():
            try:
                super().hyperparameters_optimization()
            except ValueError as error:
                if not str(error).startswith(("No trials are completed", "Record does not exist")):
                    raise
                raise InputError("No trial ran to its end, so there is no best one.") from None
