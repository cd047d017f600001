"""A plan to be tuned: runs of it with some values changed, and one measure for them all."""

import copy
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import sync_envs_normalization

from sb3_ext.core.randomness import random_streams_kept
from sb3_ext.core.search_space import Dimension, with_values
from sb3_ext.envs.opponents import POOL, SELF, Lineup, parse_opponents
from sb3_ext.registry import default_settings, observation_settings
from sb3_ext.runs.callbacks import AtSteps
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.recipes import tuned
from sb3_ext.runs.resolved import Evaluation
from sb3_ext.runs.run import Run
from sb3_ext.util.errors import check_choice, warn

MOST_SCORES = 10_000  # of one run
_EPISODES = 32  # the zoo's default is too few to tell models apart
_NOT_TUNABLE = ("evaluation", "search_space")
Scores = dict[str, float]


def fixed_opponents(env_id: str, env_kwargs: Mapping[str, Any]) -> dict[str, float]:
    """Those that do not change as the learner does: of these settings, else of the game's defaults, else `random`."""
    for settings in (env_kwargs, default_settings(env_id)):
        shares = parse_opponents(settings.get("opponents", SELF))
        if fixed := {name: share for name, share in shares.items() if share and name not in (SELF, POOL)}:
            return Lineup(fixed, shares.objects)
    return {"random": 1}


@dataclass(frozen=True)
class Experiment:
    base: Plan

    def plan(self, values: Mapping[str, Any], seed: int) -> Plan:
        """Of a run with these values. It is scored by `score`, so it has no evaluation of its own."""
        for name in values:
            if name.partition(".")[0] in _NOT_TUNABLE:
                warn(f"Tuning {name} has no effect, since all runs are measured alike. Set it in the recipe.")
        recipe = copy.deepcopy(self.base.recipe)  # a Python recipe may hold objects with state, such as callbacks
        recipe = tuned(recipe, self.base.env, values)
        if recipe.pop("champion", False) is not False:
            warn("champion has no effect in tuning, which scores and keeps each run's latest weights.")
        return replace(self.base, recipe=with_values(recipe, {"evaluation.freq": -1}), seed=seed % 2**32)

    def check(self, space: Mapping[str, Dimension]) -> None:
        """Try both ends of every range, and every choice."""
        count = max(2, *(len(dimension.values) for dimension in space.values()))
        for position in np.linspace(0, 1, count):
            values = {name: dimension.at(position) for name, dimension in space.items()}
            self.check_values(values, with_scoring=position == 0)

    def check_values(self, values: Mapping[str, Any], with_scoring: bool = True) -> None:
        """Build a model, so that a mistake shows before any work is done."""
        with tempfile.TemporaryDirectory() as folder, Run.at(self.plan(values, 0), Path(folder)) as run:
            run.model.check_workers()
            if with_scoring:  # only a finished game shows the names of its statistics
                self._score(run, replace(self._evaluation(run), episodes=1, n_envs=1), 0)

    def _evaluation(self, run: Run) -> Evaluation:
        """Under the unchanged recipe's settings, so that no tuned reward weight can flatter a model."""
        env_id = self.base.env
        evaluation = Evaluation.of(self.base.recipe, env_id)
        if "episodes" not in self.base.recipe.get("evaluation", {}):
            evaluation = replace(evaluation, episodes=_EPISODES, n_envs=max(evaluation.n_envs, _EPISODES // 2))
        if not run.recipe.is_game:
            return evaluation
        settings = evaluation.env_kwargs | observation_settings(env_id, run.recipe.env_kwargs)
        settings |= {"opponents": fixed_opponents(env_id, settings), "mirror": False}
        return replace(evaluation, env_kwargs=settings)

    def score(self, run: Run, seed: int) -> Scores:
        """The model's "objective", "reward" and "win_rate", and the game's statistics, in validation games."""
        return self._score(run, self._evaluation(run), seed)

    @staticmethod
    def _score(run: Run, evaluation: Evaluation, seed: int) -> Scores:
        model = run.model
        figures: dict[str, list[float]] = defaultdict(list)

        def note_match(found: dict[str, Any], _: Any) -> None:
            if found["done"] and "is_success" in (info := found["info"]):
                for name, value in {"win_rate": info["is_success"], **info.get("match", {}).get("stats", {})}.items():
                    figures[name].append(value)

        with random_streams_kept(), run.validation_envs(evaluation.n_envs, evaluation.env_kwargs, seed) as env:
            if model.get_vec_normalize_env() is not None:
                sync_envs_normalization(model.env, env)
            model.bind(env)
            th.manual_seed(seed)
            reward, _ = evaluate_policy(model, env, evaluation.episodes, evaluation.deterministic, callback=note_match)
        scores = {name: float(np.mean(values)) for name, values in {**figures, "reward": reward}.items()}
        check_choice("objective", evaluation.objective, scores)
        return {"objective": scores[evaluation.objective], **scores}

    def train_and_score(self, run: Run, n_scores: int, report: Callable[[int, Scores], bool]) -> None:
        """Call `report(step, scores)` so many times on the way, until it returns False or a signal stops the run."""

        def score_now() -> bool:
            return report(run.model.num_timesteps, self.score(run, self.base.seed))

        pauses = AtSteps([run.recipe.n_timesteps * part // n_scores for part in range(1, n_scores)], score_now)
        run.callbacks.append(pauses)
        run.train()
        if pauses.goes_on and not run.stop.is_made:
            score_now()
