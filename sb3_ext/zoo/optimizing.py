"""`-optimize` for our algorithms: the zoo's study, with a `Run` for each trial."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from rl_zoo3.exp_manager import ExperimentManager

from sb3_ext.core.search_space import Dimension, parse_space
from sb3_ext.evaluation.tracking import Tracker
from sb3_ext.registry import algorithm_class
from sb3_ext.runs.experiment import MOST_SCORES, Experiment, Scores
from sb3_ext.runs.recipes import MOST_THREADS
from sb3_ext.runs.run import Run
from sb3_ext.util.errors import InputError, as_count, blaming, without_traceback
from sb3_ext.util.signals import StopRequest
from sb3_ext.zoo.flags import plan_of

_STEPS_BETWEEN_EVALUATIONS = 100_000  # as in the zoo


def _suggest(trial: optuna.Trial, name: str, dimension: Dimension) -> Any:
    with blaming(f"The study has searched {name} over other values. Take another --study-name"):
        if dimension.kind == "choice":
            return trial.suggest_categorical(name, dimension.values)
        if dimension.kind == "int":
            return trial.suggest_int(name, *dimension.values)
        return trial.suggest_float(name, *dimension.values, log=dimension.kind == "log")


class OptimizingManager(ExperimentManager):
    def setup_experiment(self) -> None:
        with without_traceback():
            plan = plan_of(self)
            self._hyperparams = plan.recipe  # the zoo notes it in the study
            self.n_timesteps = plan.recipe["n_timesteps"]
            self._check_study_flags()
            space = parse_space(plan.recipe.get("search_space") or algorithm_class(self.algo).search_space)
            self.space = {name: space[name] for name in space if name not in (self.custom_hyperparams or {})}
            if not self.space:
                raise InputError(f"-params holds {', '.join(space)} fixed, which leaves nothing to search.")
            self.tracking = plan.tracking
            self.stop = StopRequest()
            verbose = int(self.verbose >= 2)
            quiet = replace(plan, save_freq=-1, tensorboard_log="", progress=False, verbose=verbose, wandb_id=None)
            self.experiment = Experiment(quiet)
            self.experiment.check(self.space)

    def _check_study_flags(self) -> None:
        if self.n_evaluations is None:
            self.n_evaluations = min(max(1, self.n_timesteps // _STEPS_BETWEEN_EVALUATIONS), MOST_SCORES)
        as_count("--n-evaluations", self.n_evaluations, 1, MOST_SCORES)
        as_count("--n-startup-trials", self.n_startup_trials, 0)
        if self.n_jobs != -1:  # Optuna's word for all cores
            as_count("--n-jobs", self.n_jobs, 1, MOST_THREADS)
        with blaming(f"Cannot use the sampler {self.sampler}"):
            self._create_sampler(self.sampler)
        with blaming(f"Cannot use the storage {self.storage}, which must be a .log file or a database's URL"):
            if self.storage is not None and not self.storage.endswith(".log"):
                optuna.storages.get_storage(self.storage)
            elif self.storage is not None and Path(self.storage).exists():
                JournalStorage(JournalFileBackend(self.storage))

    def _trial_dir(self, trial: optuna.Trial, resources: ExitStack) -> Path:
        if not self.optimization_log_path:
            return Path(resources.enter_context(tempfile.TemporaryDirectory()))
        kept = Path(self.optimization_log_path, f"trial_{trial.number}")
        kept.parent.mkdir(parents=True, exist_ok=True)
        try:
            kept.mkdir()
        except FileExistsError:
            raise InputError(f"{kept} holds a trial of another study. Name another --optimization-log-path.") from None
        return kept

    def objective(self, trial: optuna.Trial) -> float:
        values = {name: _suggest(trial, name, dimension) for name, dimension in self.space.items()}
        objectives: list[float] = []
        is_pruned = False

        def report(step: int, scores: Scores) -> bool:
            nonlocal is_pruned
            objectives.append(scores["objective"])
            tracker.log({f"validation/{name}": score for name, score in scores.items()}, step)
            trial.report(objectives[-1], max(step * self.n_evaluations // self.n_timesteps, len(objectives)))
            is_pruned = step < self.n_timesteps and trial.should_prune()
            return not is_pruned

        with ExitStack() as resources:
            plan = self.experiment.plan(values, self.seed + trial.number)
            run = resources.enter_context(Run.at(plan, self._trial_dir(trial, resources), self.stop))
            tracker = Tracker(self.tracking, "trial", f"{trial.study.study_name}-{trial.number}", values)
            run.track(resources.enter_context(closing(tracker)))
            try:
                self.experiment.train_and_score(run, self.n_evaluations, report)
            except FloatingPointError as error:  # the values' fault; any other error is the recipe's, and surfaces
                raise optuna.TrialPruned(str(error)) from None
            if self.optimization_log_path:
                run.save()
        if self.stop.is_made:
            trial.study.stop()
            return float("nan")  # Optuna's word for a failed trial, which counts for nothing
        if is_pruned:
            raise optuna.TrialPruned
        return objectives[-1]

    def hyperparameters_optimization(self) -> None:
        with without_traceback(), self.stop.listening():
            try:
                super().hyperparameters_optimization()
            except ValueError as error:
                if not str(error).startswith(("No trials are completed", "Record does not exist")):
                    raise
                self.stop.exit_if_terminated()
                raise InputError("No trial ran to its end, so there is no best one.") from None
        self.stop.exit_if_terminated()
