"""Runs as their folders describe them, grouped by recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

from sb3_ext.comparison.curves import (
    TRAINING_REWARD,
    Curve,
    clock_of,
    evaluation_curves,
    logged_curves,
    monitored_reward,
)
from sb3_ext.comparison.settings import Settings, flattened
from sb3_ext.runs.folder import RECIPE_FILE, read_flags_and_recipe
from sb3_ext.runs.history import read_history
from sb3_ext.storage.checkpoints import RESUME_FILE, model_in, read_manifest, read_settings
from sb3_ext.util.errors import InputError
from sb3_ext.util.shipped import SHIPPED_AGENTS_HINT, shipped_model

MOST_RECIPES = 10  # that the plot's colours tell apart


@dataclass(frozen=True)
class StoredRun:
    name: str  # as the user gave it
    model: Path
    settings: Settings
    seed: int | None
    steps: int
    curves: dict[str, Curve]  # by steps, under the log's names
    clock: Curve | None  # CPU seconds by steps

    @classmethod
    def read(cls, name: str) -> "StoredRun":
        """:param name: a run's folder, or a shipped agent's name"""
        shipped = shipped_model(name)
        run_dir = shipped.parent if shipped else Path(name)
        recipe_file = next(run_dir.glob(f"*/{RECIPE_FILE}"), None)
        if recipe_file is None:
            raise InputError(
                f"{name} is neither the folder of a run, such as logs/mppo/LuxS2-v0_1, nor {SHIPPED_AGENTS_HINT}. "
                "For checkpoints alone, use sb3-ext rate."
            )
        flags, recipe = read_flags_and_recipe(recipe_file.parent)
        model = model_in(run_dir)
        latest = run_dir / RESUME_FILE if (run_dir / RESUME_FILE).is_file() else model  # a champion may be early
        saved = read_settings(latest, "num_timesteps", "seed")
        given = {"algo": flags.get("algo") or read_manifest(model)["algo"], "env": recipe_file.parent.name}
        if flags.get("trained_agent"):
            given["trained_agent"] = flags["trained_agent"]

        history = read_history(run_dir)
        clock = clock_of(history)
        curves = logged_curves(history) | evaluation_curves(run_dir)
        is_logged_throughout = clock is not None and TRAINING_REWARD in curves
        if not is_logged_throughout and (reward := monitored_reward(run_dir, saved["num_timesteps"])):
            curves[TRAINING_REWARD] = reward
        return cls(
            name=name,
            model=model,
            settings=flattened(recipe | given),
            seed=flags.get("seed", saved["seed"]),
            steps=saved["num_timesteps"],
            curves=curves,
            clock=clock,
        )

    @property
    def cpu_seconds(self) -> float | None:
        return None if self.clock is None else float(self.clock.y[-1])


@dataclass(frozen=True)
class Group:
    """The runs of one recipe."""

    label: str
    runs: list[StoredRun]

    @property
    def settings(self) -> Settings:
        return self.runs[0].settings

    def by_steps(self, metric: str) -> list[Curve]:
        """Of the runs that have it."""
        return [run.curves[metric] for run in self.runs if metric in run.curves]

    def by_cpu_time(self, metric: str) -> list[Curve]:
        """Of the runs that have both."""
        return [
            Curve(run.clock.at(run.curves[metric].x), run.curves[metric].y)
            for run in self.runs
            if metric in run.curves and run.clock is not None
        ]


def read_groups(names: Sequence[str]) -> list[Group]:
    """Lettered in the order in which their first runs are named. A run that is named twice counts once."""
    runs: dict[Path, StoredRun] = {}
    for run in map(StoredRun.read, names):
        runs.setdefault(run.model.resolve(), run)
    by_recipe: dict[frozenset[tuple[str, str]], list[StoredRun]] = {}
    for run in runs.values():
        by_recipe.setdefault(frozenset(run.settings.items()), []).append(run)
    if len(by_recipe) > MOST_RECIPES:
        raise InputError(f"These runs have {len(by_recipe)} recipes, and at most {MOST_RECIPES} can be compared.")
    return [Group(label, each) for label, each in zip(ascii_uppercase, by_recipe.values(), strict=False)]
