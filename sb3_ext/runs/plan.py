"""All that decides a run, as plain values that can be saved, changed and sent to another process."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import gymnasium as gym
import torch as th
from stable_baselines3.common.utils import get_device

from sb3_ext.evaluation.tracking import Tracking
from sb3_ext.registry import ALGORITHMS, algorithm_class
from sb3_ext.runs.recipes import EVALUATION_FLAGS, checked, default_recipes, read_recipe
from sb3_ext.util.errors import InputError, as_count, check_choice, import_users_module, warn


def find_env(env_id: str, gym_packages: Iterable[str]) -> None:
    """Import the user's modules, and refuse an id that nobody has registered by then."""
    for package in gym_packages:
        import_users_module(str(package))
    check_choice("env", env_id, gym.registry, ", or your own, whose module --gym-packages names")


def check_device(name: str) -> None:
    try:
        device = get_device(name)
        th.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):  # which, depends on the backend
        raise InputError(f"Cannot use the device {name!r} here. Try auto, cpu or cuda.") from None
    if name.startswith("cuda") and device.type != "cuda":
        warn(f"--device {name} has no effect: torch finds no GPU here, and uses the CPU.")


@dataclass(frozen=True)
class Plan:
    """The fields after `recipe` have the names and meanings of the zoo's flags, since args.yml keeps them."""

    algo: str
    env: str
    recipe: dict[str, Any]  # as it is written, with every override in it
    seed: int = 0
    device: str = "auto"
    verbose: int = 0
    gym_packages: Sequence[str] = ()
    trained_agent: str = ""
    tensorboard_log: str = ""
    log_interval: int = -1
    progress: bool = False
    save_freq: int = -1
    save_replay_buffer: bool = False
    vec_env: str = "dummy"
    wandb_id: str | None = None  # set if the run is tracked
    wandb_project_name: str | None = None
    wandb_entity: str | None = None
    wandb_group: str | None = None
    wandb_tags: Sequence[str] = ()
    #: The other flags of the command that started the run, for the record.
    other_flags: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        setting_names = algorithm_class(self.algo).setting_names()
        find_env(self.env, self.gym_packages)
        as_count("--seed", self.seed, 0, 2**32 - 1)
        for name in ("verbose", "log_interval", "save_freq"):  # args.yml may have been edited
            if not isinstance(getattr(self, name), int | float):
                raise InputError(f"{name} must be a number, got {getattr(self, name)!r}.")
        check_choice("--vec-env", self.vec_env, ("dummy", "subproc"))
        object.__setattr__(self, "recipe", checked(self.recipe, setting_names, f"The recipe for {self.env}"))

    @classmethod
    def read(cls, algo: str, env: str, conf: str | None = None, **options: Any) -> "Plan":
        """With the recipe in `conf`, or the algorithm's default one."""
        check_choice("algorithm", algo, ALGORITHMS)
        find_env(env, options.get("gym_packages", ()))
        return cls(algo, env, read_recipe(conf or str(default_recipes(algo)), env), **options)

    @classmethod
    def from_flags(cls, flags: Mapping[str, Any], recipe: dict[str, Any]) -> "Plan":
        names = cls._flag_names()
        own = {name: value for name, value in flags.items() if name in names}
        others = {name: value for name, value in flags.items() if name not in names}
        return cls(recipe=recipe, other_flags=others, **own)

    @classmethod
    def _flag_names(cls) -> list[str]:
        return [each.name for each in fields(cls) if each.name not in ("recipe", "other_flags")]

    def flags(self) -> dict[str, Any]:
        """For args.yml. The zoo's playback and its other tools read `env_kwargs`, `n_timesteps` and `eval_freq`."""
        unset = {"env_kwargs": None, "n_timesteps": -1}
        unset |= {name: default for name, (_, default) in EVALUATION_FLAGS.items()}
        own = {name: getattr(self, name) for name in self._flag_names()}
        lists = {"gym_packages": list(self.gym_packages), "wandb_tags": list(self.wandb_tags)}
        return {**unset, **self.other_flags, **own, **lists}

    @property
    def env_name(self) -> str:
        """As the zoo puts the id in the names of files."""
        return self.env.replace("/", "-")

    @property
    def tracking(self) -> Tracking | None:
        if self.wandb_id is None:
            return None
        return Tracking(self.wandb_project_name, self.wandb_entity, self.wandb_group, list(self.wandb_tags))
