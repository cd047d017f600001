"""A PBT experiment's settings, and its folder, which holds all of its state."""

import json
import shutil
import uuid
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from sb3_ext.errors import InputError, as_count, as_number, check_choice, check_format, check_keys, keywords_of
from sb3_ext.files import atomic_write
from sb3_ext.registry import observation_settings
from sb3_ext.search_space import Dimension, parse_space, with_values
from sb3_ext.yaml_text import read_yaml
from sb3_ext.zoo.experiment import Experiment

FORMAT_VERSION = 1
_SETTINGS_FILE, _OUTCOME_FILE = "experiment.yml", "outcome.txt"
# A member goes on from another's weights, statistics and buffers, so nothing that shapes those may change.
_FIXED = {"policy", "policy_kwargs", "n_timesteps", "n_envs", "normalize", "frame_stack", "buffer_size", "warm_start"}
_FIXED |= {"evaluation", "search_space", "env_wrapper", "vec_env_wrapper"}
_KINDS: dict[str, tuple[Any, str]] = {
    "env": (str, "an env's id"),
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
        self.interval, self.seed = as_count("interval", self.interval), as_count("seed", self.seed, 0, 2**31)
        self.population = as_count("population", self.population, 2, 1024)
        self.quantile = as_number("quantile", self.quantile, 0.001, 0.5)
        check_keys("resource", self.resources, ("cpu", "gpu"))
        self.resources = {"cpu": 1} | {name: as_number(name, amount, 0) for name, amount in self.resources.items()}
        self.gym_packages = [self.gym_packages] if isinstance(self.gym_packages, str) else self.gym_packages
        for key, (kind, meaning) in _KINDS.items():
            if not isinstance(getattr(self, key), kind):
                raise InputError(f"{key} takes {meaning}, got {getattr(self, key)!r}.")
        if str(self.name) in ("", "..") or Path(str(self.name)).name != str(self.name):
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


@dataclass(frozen=True)
class Population:
    """Generation g of member m is a run's folder, `generation_g/member_m`, done once its record is written."""

    folder: Path
    settings: Settings  # with the whole recipe spelt out
    run_id: str  # for W&B

    @classmethod
    def create(cls, settings: Settings, log_folder: Path) -> "Population":
        """Or open the one of that name."""
        recipe = Experiment.read(settings.algo, settings.env, settings.conf, gym_packages=settings.gym_packages).recipe
        for key, value in settings.recipe.items():
            is_merged = key in ("evaluation", "env_kwargs") and isinstance(value, dict)
            recipe[key] = (recipe.get(key) or {}) | value if is_merged else value
        recipe = with_values(recipe, {"evaluation.objective": settings.fitness} if settings.fitness else {})
        name = str(settings.name).replace("{datetime}", datetime.now().strftime("%Y%m%d-%H%M%S"))
        settings = replace(settings, name=name, conf=None, recipe=recipe)
        if (folder := (log_folder / "pbt" / name).resolve()).joinpath(_SETTINGS_FILE).exists():
            if (earlier := cls.open(folder)).settings != settings:
                raise InputError(f"{folder} holds an experiment with other settings. Resume it, or take another name.")
            return earlier
        mutated = {name.removeprefix("env_kwargs."): None for name in settings.mutations}
        if shown := observation_settings(settings.env, mutated):
            raise InputError(f"{min(shown)} decides what a model reads, so PBT cannot mutate it.")
        population = cls(folder, settings, uuid.uuid4().hex[:12])
        population.experiment.check(population.space)
        saved = {"format_version": FORMAT_VERSION, "run_id": population.run_id, "settings": asdict(settings)}
        with atomic_write(folder / _SETTINGS_FILE) as file:
            yaml.dump(saved, file, encoding="utf-8", sort_keys=False)
        return population

    @classmethod
    def open(cls, folder: Path) -> "Population":
        if not (folder / _SETTINGS_FILE).is_file():
            raise InputError(f"{folder} has no {_SETTINGS_FILE}. Give a PBT file, or the folder of an experiment.")
        saved = yaml.unsafe_load((folder / _SETTINGS_FILE).read_bytes())  # as with the zoo's, a recipe may hold classes
        check_format(folder, saved["format_version"], FORMAT_VERSION)
        return cls(folder.resolve(), Settings(**saved["settings"]), saved["run_id"])

    @property
    def experiment(self) -> Experiment:
        settings = self.settings
        return Experiment.of(settings.algo, settings.env, settings.recipe, gym_packages=settings.gym_packages)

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
