"""A PBT experiment's settings, and its folder, which holds all of its state."""

import itertools
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from sb3_ext.core.search_space import Dimension, parse_space, with_values
from sb3_ext.registry import observation_settings
from sb3_ext.runs import untrusted
from sb3_ext.runs.experiment import Experiment
from sb3_ext.runs.folder import lock, make_first_free
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.saved_yaml import as_saved, read_saved
from sb3_ext.util.errors import (
    InputError,
    as_count,
    as_number,
    blaming,
    check_choice,
    check_format,
    check_keys,
    keywords_of,
)
from sb3_ext.util.files import atomic_write
from sb3_ext.util.yaml_text import read_yaml
from sb3_ext.zoo import register_zoo_envs

FORMAT_VERSION = 1
_SETTINGS_FILE = "experiment.yml"
_OUTCOME_FILE = "outcome.txt"
_MOST_GENERATIONS = 10_000
# A member goes on from another's weights, statistics and buffers, so nothing that shapes those may change.
_FIXED = {"policy", "policy_kwargs", "n_timesteps", "n_envs", "normalize", "frame_stack", "buffer_size", "warm_start"}
_FIXED |= {"evaluation", "search_space", "env_wrapper", "vec_env_wrapper"}
_KINDS: dict[str, tuple[Any, str]] = {
    "env": (str, "an env's id"),
    "name": (str | int | float, "a folder's name; put one that begins with a brace in quotes"),
    "conf": (str | None, "the path of a file of recipes"),
    "recipe": (dict, "keys to lay over the recipe"),
    "gym_packages": (list, "a list of modules"),
}
Record = dict[str, Any]  # of one member in one generation


@dataclass
class Settings:
    """docs/tuning.md explains these."""

    algo: str
    env: str
    interval: int
    mutations: dict[str, Any]
    name: str = "{datetime}"
    scheduler: str = "pbt"
    population: int = 4
    quantile: float = 0.25
    fitness: str | None = None
    seed: int = 0
    conf: str | None = None
    recipe: dict[str, Any] = field(default_factory=dict)
    gym_packages: list[str] = field(default_factory=list)
    resources: dict[str, float] = field(default_factory=lambda: {"cpu": 1})

    def __post_init__(self) -> None:
        check_choice("scheduler", self.scheduler, ("pbt", "pb2", "none"))
        self.interval = as_count("interval", self.interval)
        self.seed = as_count("seed", self.seed, 0, 2**31)
        self.population = as_count("population", self.population, 2, 1024)
        self.quantile = as_number("quantile", self.quantile, 0.001, 0.5)
        check_keys("resource", self.resources, ("cpu", "gpu"))
        self.resources = {"cpu": 1} | {name: as_number(name, amount, 0) for name, amount in self.resources.items()}
        self.gym_packages = [self.gym_packages] if isinstance(self.gym_packages, str) else self.gym_packages
        for key, (kind, meaning) in _KINDS.items():
            if not isinstance(getattr(self, key), kind):
                raise InputError(f"{key} takes {meaning}, got {getattr(self, key)!r}.")
        self.name = str(self.name)
        if self.name in ("", "..") or "\0" in self.name or Path(self.name).name != self.name:
            raise InputError(f"name is one folder's name, unlike {self.name!r}. Choose its place with --log-folder.")
        if fixed := [name for name in parse_space(self.mutations) if name.partition(".")[0] in _FIXED]:
            raise InputError(f"{fixed[0]} cannot change during a run, so PBT cannot mutate it. -optimize can tune it.")

    @classmethod
    def read(cls, path: Path, overrides: dict[str, Any]) -> "Settings":
        check_keys("PBT setting", given := read_yaml(path), keywords_of(cls))
        given = {name: value for name, value in (given | overrides).items() if value is not None}
        if missing := {"algo", "env", "interval", "mutations"} - given.keys():
            raise InputError(f"{path} has no {' and no '.join(sorted(missing))}.")
        return cls(**given)


def _whole_recipe(settings: Settings) -> dict[str, Any]:
    register_zoo_envs()
    plan = Plan.read(settings.algo, settings.env, settings.conf, gym_packages=settings.gym_packages)
    recipe = plan.recipe | settings.recipe
    for key in ("evaluation", "env_kwargs"):
        if isinstance(settings.recipe.get(key), dict):
            recipe[key] = plan.recipe.get(key, {}) | settings.recipe[key]
    if settings.fitness:
        recipe = with_values(recipe, {"evaluation.objective": settings.fitness})
    return replace(plan, recipe=recipe).recipe


@dataclass(frozen=True)
class Population:
    """Generation g of member m is a run's folder, `generation_g/member_m`, done once its record is written."""

    folder: Path
    settings: Settings  # with the whole recipe spelt out
    run_id: str  # for W&B
    device: str = "auto"  # not saved: an experiment may go on on other machines

    def __post_init__(self) -> None:
        if not self.device.startswith("cuda"):
            return
        if not self.settings.resources.get("gpu"):
            raise InputError(
                f"--device {self.device} needs each member to claim its share of a GPU, as in resources: {{gpu: 0.25}}."
            )
        if self.device not in ("cuda", "cuda:0"):
            raise InputError(f"Ray gives each member its GPU, so --device takes cuda, and not {self.device}.")

    @property
    def _members_device(self) -> str:
        """Ray may leave every GPU visible to a member that claims none."""
        return "cpu" if self.device == "auto" and not self.settings.resources.get("gpu") else self.device

    @classmethod
    def create(cls, settings: Settings, log_folder: Path, device: str = "auto") -> "Population":
        """Or open the one of that name."""
        is_dated = "{datetime}" in settings.name
        name = settings.name.replace("{datetime}", datetime.now().strftime("%Y%m%d-%H%M%S"))
        settings = replace(settings, name=name, conf=None, recipe=_whole_recipe(settings))
        population = cls((log_folder / "pbt" / name).resolve(), settings, uuid.uuid4().hex[:12], device)
        if is_dated or not (population.folder / _SETTINGS_FILE).exists():
            population._check()
            if is_dated:  # another experiment may have started in the same second
                others = (population.folder.with_name(f"{name}-{number}") for number in itertools.count(2))
                folder = make_first_free(itertools.chain([population.folder], others))
                population = replace(population, folder=folder, settings=replace(settings, name=folder.name))
            population._save_unless_taken()
        saved = cls.open(population.folder, device)
        if saved.run_id != population.run_id and saved._comparable() != population._comparable():
            raise InputError(
                f"{saved.folder} holds an experiment with other settings. Resume it, or take another name."
            )
        return saved

    @classmethod
    def open(cls, folder: Path, device: str = "auto") -> "Population":
        path = folder / _SETTINGS_FILE
        if not path.is_file():
            raise InputError(f"{folder} has no {_SETTINGS_FILE}. Give a PBT file, or the folder of an experiment.")
        saved = read_saved(path)
        with blaming(f"Cannot read {path}"):
            check_format(folder, saved["format_version"], FORMAT_VERSION)
            return cls(folder.resolve(), Settings(**saved["settings"]), saved["run_id"], device)

    def _comparable(self) -> Settings:
        return replace(self.settings, recipe=self.experiment.base.recipe)

    def _check(self) -> None:
        mutated = {name.removeprefix("env_kwargs."): None for name in self.space}
        if shown := observation_settings(self.settings.env, mutated):
            raise InputError(f"{min(shown)} decides what a model reads, so PBT cannot mutate it.")
        if self.n_generations > _MOST_GENERATIONS:
            raise InputError(
                f"n_timesteps / interval is {self.n_generations:,} generations, above {_MOST_GENERATIONS:,}. "
                "Raise interval."
            )
        self.experiment.check(self.space)

    def _save_unless_taken(self) -> None:
        saved = {"format_version": FORMAT_VERSION, "run_id": self.run_id, "settings": vars(self.settings)}
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.locked():
            if not (self.folder / _SETTINGS_FILE).exists():
                with atomic_write(self.folder / _SETTINGS_FILE) as file:
                    file.write(as_saved(saved))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One process at a time may run an experiment."""
        held = lock(self.folder)
        try:
            yield
        finally:
            held.release()

    @property
    def experiment(self) -> Experiment:
        register_zoo_envs()  # this may be a new process
        settings = self.settings
        untrusted.check_modules(self.folder, settings.gym_packages)
        untrusted.check_recipe(self.folder, settings.recipe)
        device = self._members_device
        plan = Plan(settings.algo, settings.env, settings.recipe, device=device, gym_packages=settings.gym_packages)
        return Experiment(plan)

    def plan(self, values: dict[str, Any], seed: int) -> Plan:
        untrusted.check_recipe(self.folder, with_values(self.settings.recipe, values))
        return self.experiment.plan(values, seed)

    @property
    def log_folder(self) -> Path:
        return self.folder.parent.parent

    @property
    def space(self) -> dict[str, Dimension]:
        return parse_space(self.settings.mutations)

    @property
    def n_generations(self) -> int:
        return -(-as_count("n_timesteps", self.settings.recipe["n_timesteps"]) // self.settings.interval)

    def run_dir(self, generation: int, member: int) -> Path:
        return self.folder / f"generation_{generation}" / f"member_{member}"

    def record(self, generation: int, member: int) -> Record | None:
        path = self.run_dir(generation, member).with_suffix(".json")
        with blaming(f"Cannot read {path}"):
            return json.loads(path.read_bytes()) if path.exists() else None

    def write_record(self, record: Record) -> None:
        with atomic_write(self.run_dir(record["generation"], record["member"]).with_suffix(".json")) as file:
            file.write(json.dumps(record, indent=2).encode())

    def history(self) -> list[list[Record]]:
        """The generations that every member has finished."""
        generations: list[list[Record]] = []
        members = range(self.settings.population)
        while all(records := [self.record(len(generations) + 1, member) for member in members]):
            generations.append(records)  # type: ignore[arg-type]
        return generations

    def note_outcome(self, run_dir: Path) -> None:
        (self.folder / _OUTCOME_FILE).write_text(str(run_dir.relative_to(self.log_folder)), encoding="utf-8")

    def outcome(self) -> Path | None:
        """The best agent's folder, if the experiment has ended and that is still there."""
        note = self.folder / _OUTCOME_FILE
        run_dir = self.log_folder / note.read_text(encoding="utf-8") if note.exists() else None
        return run_dir if run_dir is not None and run_dir.exists() else None

    def drop_runs(self, generation: int) -> None:
        """Its records stay."""
        for member in range(self.settings.population):
            shutil.rmtree(self.run_dir(generation, member), ignore_errors=True)
