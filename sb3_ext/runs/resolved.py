"""A recipe made ready for use: its names imported, its Python text evaluated, its defaults filled in."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext.core.schedules import parse_schedule, value_at
from sb3_ext.registry import game_ids, playback_settings
from sb3_ext.runs import python_text
from sb3_ext.runs.champion import ChampionSettings
from sb3_ext.runs.recipes import EVALUATION_FLAGS, RUN_KEYS, comes_from, warn_of_quoted_flags
from sb3_ext.util.errors import InputError, as_mapping, blaming, warn

Call = tuple[Any, dict[str, Any]]  # a class, and the keywords to build it with
MAY_BE_PYTHON = ("policy_kwargs", "replay_buffer_class", "replay_buffer_kwargs", "monitor_kwargs")


@dataclass(frozen=True)
class Evaluation:
    freq: int  # in steps; none during training unless above 0
    episodes: int
    n_envs: int
    deterministic: bool
    env_kwargs: dict[str, Any]
    objective: str

    @classmethod
    def of(cls, recipe: Mapping[str, Any], env_id: str) -> "Evaluation":
        given = recipe.get("evaluation", {})
        env_kwargs = recipe["env_kwargs"]
        if env_id in game_ids():
            env_kwargs = playback_settings(env_kwargs)
        settings: dict[str, Any] = dict(EVALUATION_FLAGS.values())
        settings["deterministic"] = not (comes_from(env_id, "AtariEnv") or comes_from(env_id, "minigrid"))
        settings["objective"] = "reward"
        settings |= given
        settings["env_kwargs"] = env_kwargs | (given.get("env_kwargs") or {})
        return cls(**settings)


def _imported(key: str, name: Any) -> Any:
    if not isinstance(name, str):
        return name
    with blaming(f"Cannot import {name}, which the recipe's {key} names"):
        module, _, attribute = name.rpartition(".")
        if not module:
            raise ImportError("write it with its module, as in gymnasium.wrappers.TimeLimit")
        return pkgutil.resolve_name(f"{module}:{attribute}")


def _calls(key: str, written: Any) -> list[Call]:
    """The zoo's form: a class's name, or `{name: keywords}`, or a list of either."""
    calls = []
    for entry in written if isinstance(written, list) else [written]:
        name = entry
        keywords = None
        if isinstance(entry, Mapping) and len(entry) == 1:
            ((name, keywords),) = entry.items()
        if not isinstance(name, (str, type, BaseCallback) if key == "callback" else (str, type)):
            raise InputError(f"{key} takes a class's name, or one with its settings indented below; got {entry!r}.")
        calls.append((_imported(key, name), as_mapping(f"{name} in {key}", keywords)))
    return calls


def check_wrappers(recipe: Mapping[str, Any]) -> None:
    """That they can still be imported."""
    for key in ("env_wrapper", "vec_env_wrapper"):
        _calls(key, recipe.get(key) or [])


def _normalizer_settings(recipe: Mapping[str, Any]) -> dict[str, Any] | None:
    if not recipe.get("normalize"):
        return None
    settings = {} if recipe["normalize"] is True else dict(recipe["normalize"])
    if "gamma" in recipe:
        if settings.get("gamma", recipe["gamma"]) != recipe["gamma"]:
            warn("normalize's gamma has no effect: as in the zoo, the recipe's own gamma replaces it.")
        settings["gamma"] = recipe["gamma"]
    if "gamma" in settings:
        settings["gamma"] = value_at(parse_schedule("gamma", settings["gamma"]), 1.0)
    return settings


def _monitor_settings(recipe: Mapping[str, Any]) -> dict[str, Any]:
    settings = as_mapping("monitor_kwargs", recipe.get("monitor_kwargs"))
    for name in settings.keys() & {"info_keywords", "reset_keywords"}:
        if not isinstance(settings[name], list | tuple):
            raise InputError(f"monitor_kwargs' {name} takes a list of names, got {settings[name]!r}.")
        settings[name] = tuple(settings[name])  # SB3 takes no list, and YAML has nothing else
    return settings


def _algorithm_arguments(recipe: Mapping[str, Any]) -> dict[str, Any]:
    arguments = {key: value for key, value in recipe.items() if key not in RUN_KEYS}
    if "." in str(arguments["policy"]):
        arguments["policy"] = _imported("policy", arguments["policy"])
    if isinstance(arguments.get("train_freq"), list):
        arguments["train_freq"] = tuple(arguments["train_freq"])
    if isinstance(arguments.get("clip_range_vf"), int | float) and arguments["clip_range_vf"] < 0:
        arguments["clip_range_vf"] = None  # the zoo's way of saying so
    return arguments


@dataclass(frozen=True)
class Recipe:
    env_id: str
    n_timesteps: int
    n_envs: int
    num_threads: int | None
    arguments: dict[str, Any]  # the algorithm's, `policy` among them
    env_kwargs: dict[str, Any]
    monitor_kwargs: dict[str, Any]
    env_wrappers: list[Call]
    vec_env_wrappers: list[Call]
    normalize: dict[str, Any] | None  # the keywords of `VecNormalize`
    frame_stack: int | None
    callbacks: list[Call]
    evaluation: Evaluation
    save_gifs: bool
    champion: ChampionSettings | None

    @classmethod
    def resolve(cls, written: Mapping[str, Any], env_id: str) -> "Recipe":
        """:param written: has been through `checked`"""
        recipe = dict(written)
        for key in MAY_BE_PYTHON:
            if isinstance(recipe.get(key), str):
                recipe[key] = python_text.evaluate(key, recipe[key])
        for key, value in recipe.items():
            if key != "search_space" and not isinstance(value, str):
                warn_of_quoted_flags(key, value)
        return cls(
            env_id=env_id,
            n_timesteps=recipe["n_timesteps"],
            n_envs=recipe.get("n_envs", 1),
            num_threads=recipe.get("num_threads"),
            arguments=_algorithm_arguments(recipe),
            env_kwargs=recipe["env_kwargs"],
            monitor_kwargs=_monitor_settings(recipe),
            env_wrappers=_calls("env_wrapper", recipe.get("env_wrapper", [])),
            vec_env_wrappers=_calls("vec_env_wrapper", recipe.get("vec_env_wrapper", [])),
            normalize=_normalizer_settings(recipe),
            frame_stack=recipe.get("frame_stack"),
            callbacks=_calls("callback", recipe.get("callback", [])),
            evaluation=Evaluation.of(recipe, env_id),
            save_gifs=recipe.get("save_gifs", False),
            champion=ChampionSettings.parse(recipe.get("champion")),
        )

    @property
    def is_game(self) -> bool:
        return self.env_id in game_ids()

    def make_callbacks(self) -> list[BaseCallback]:
        callbacks = []
        for source, keywords in self.callbacks:
            with blaming(f"Cannot build the callback {source}"):
                callback = source if isinstance(source, BaseCallback) else source(**keywords)
            if not isinstance(callback, BaseCallback):
                raise InputError(f"callback takes subclasses of SB3's BaseCallback, unlike {source}.")
            callbacks.append(callback)
        return callbacks
