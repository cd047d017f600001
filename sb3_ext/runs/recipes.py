"""A recipe as it is written: finding, reading and checking one, and how flags and tuning change it."""

import importlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ext.core.search_space import with_values
from sb3_ext.evaluation.matches import MAX_EPISODES
from sb3_ext.registry import algorithm_class, default_settings, game_ids, make_game
from sb3_ext.runs import python_text
from sb3_ext.runs.champion import ChampionSettings
from sb3_ext.util.errors import (
    InputError,
    as_count,
    as_mapping,
    as_number,
    blaming,
    check_choice,
    check_flag,
    check_keys,
    keywords_of,
    warn,
)
from sb3_ext.util.shipped import shipped_folder
from sb3_ext.util.yaml_text import read_yaml

MOST_ENVS = 65_536
MOST_THREADS = 1024

#: The keys that are not the algorithm's arguments: the zoo's, and then ours.
RUN_KEYS = {"n_envs", "n_timesteps", "normalize", "frame_stack", "callback"}
RUN_KEYS |= {"env_kwargs", "env_wrapper", "vec_env_wrapper", "monitor_kwargs"}
RUN_KEYS |= {"champion", "evaluation", "num_threads", "save_gifs", "search_space"}
#: The flags that override a key of `evaluation`, with the zoo's defaults for them.
EVALUATION_FLAGS = {"eval_freq": ("freq", 25_000), "eval_episodes": ("episodes", 5), "n_eval_envs": ("n_envs", 1)}

_SET_BY_FLAGS = {"env", "seed", "verbose", "device", "tensorboard_log", "_init_setup_model"}
_HIGHEST_COUNTS = {
    "n_timesteps": 10**15,
    "n_envs": MOST_ENVS,
    "num_threads": MOST_THREADS,
    "stats_window_size": 10**9,
    "frame_stack": float("inf"),  # its limit depends on the observation
}
_NORMALIZE_FLAGS = ("training", "norm_obs", "norm_reward")
_QUOTED_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def default_recipes(algo: str) -> Path:
    """The algorithm's own file, or else that of the nearest algorithm that it extends."""
    folder = shipped_folder("hyperparams")
    names = [vars(parent)["algo_name"] for parent in algorithm_class(algo).__mro__ if "algo_name" in vars(parent)]
    files = [folder / f"{name}.yml" for name in names]
    return next((file for file in files if file.is_file()), files[0])


def comes_from(env_id: str, package: str) -> bool:
    """How the zoo tells Atari and MiniGrid envs."""
    return package in str(gym.spec(env_id).entry_point)


def _read_recipes(source: str) -> Any:
    if Path(source).suffix.lower() in (".yml", ".yaml"):
        return read_yaml(Path(source))
    with blaming(f"{source} is neither a .yml file nor Python with `hyperparams`"):
        if source.endswith(".py"):
            scope: dict[str, Any] = {"__file__": source}
            exec(compile(Path(source).read_bytes(), source, "exec"), scope)
        else:
            scope = vars(importlib.import_module(source))
        python_text.check_extent(scope["hyperparams"])
        return scope["hyperparams"]


def read_recipe(source: str, env_id: str) -> dict[str, Any]:
    """The env's own, or else the default, from a YAML file, a Python file or a module."""
    recipes = _read_recipes(source)
    if not isinstance(recipes, dict) or "policy" in recipes:
        raise InputError(
            f"{source} holds no recipes. Each goes under its env's id, such as `{env_id}:`, or `default:`."
        )
    names = [env_id, "atari" if comes_from(env_id, "AtariEnv") else "default"]
    name = next((name for name in names if name in recipes), env_id)
    check_choice(f"recipe in {source} for", name, map(str, recipes))
    return as_mapping(f"{name} in {source}", recipes[name])


def _checked_normalize(normalize: Any) -> bool | dict[str, Any]:
    if isinstance(normalize, str) and normalize.lower() in _QUOTED_FLAGS:
        return _QUOTED_FLAGS[normalize.lower()]
    if isinstance(normalize, str):
        normalize = python_text.evaluate("normalize", normalize)
    if not isinstance(normalize, Mapping):
        return check_flag("normalize", normalize)
    check_keys("normalize setting", normalize, keywords_of(VecNormalize) - {"venv"})
    settings = dict(normalize)
    for name, value in normalize.items():
        if name in _NORMALIZE_FLAGS:
            settings[name] = check_flag(f"normalize's {name}", _QUOTED_FLAGS.get(str(value).lower(), value))
        elif name in ("clip_obs", "clip_reward", "epsilon") and value != float("inf"):
            settings[name] = as_number(f"normalize's {name}", value, 0)
    return settings or True  # the zoo's playback would take an empty mapping for false


def _checked_evaluation(evaluation: Any) -> dict[str, Any]:
    check_keys(
        "evaluation setting", evaluation, ("freq", "episodes", "n_envs", "deterministic", "env_kwargs", "objective")
    )
    settings = dict(evaluation)
    for name, what, low, high in (
        ("freq", "--eval-freq", -float("inf"), float("inf")),
        ("episodes", "--eval-episodes", 1, MAX_EPISODES),
        ("n_envs", "--n-eval-envs", 1, MOST_ENVS),
    ):
        if name in settings:
            settings[name] = as_count(f"evaluation's {name} ({what})", settings[name], low, high)  # type: ignore[arg-type]
    if "deterministic" in settings:
        settings["deterministic"] = check_flag("deterministic", settings["deterministic"])
    as_mapping("evaluation's env_kwargs", settings.get("env_kwargs"))
    return settings


def checked(recipe: Mapping[str, Any], setting_names: set[str], title: str) -> dict[str, Any]:
    """With its counts as integers and its flags as flags. The algorithm checks its own `setting_names`."""
    check_keys("recipe key", recipe, setting_names - _SET_BY_FLAGS | RUN_KEYS)
    if missing := [key for key in ("n_timesteps", "policy") if recipe.get(key) is None]:
        raise InputError(f"{title} has no {' and no '.join(missing)}.")
    recipe = {key: value for key, value in recipe.items() if value is not None or key not in RUN_KEYS}
    for key in _HIGHEST_COUNTS.keys() & recipe.keys():
        recipe[key] = as_count(key, recipe[key], 1, _HIGHEST_COUNTS[key])
    recipe["env_kwargs"] = as_mapping("env_kwargs", recipe.get("env_kwargs"))
    if "normalize" in recipe:
        recipe["normalize"] = _checked_normalize(recipe["normalize"])
    if "evaluation" in recipe:
        recipe["evaluation"] = _checked_evaluation(recipe["evaluation"] or {})
    ChampionSettings.parse(recipe.get("champion"))
    check_flag("save_gifs", recipe.get("save_gifs", False))
    return recipe


def _texts(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _texts(inner, f"{name}.{key}")
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts(inner, name)


def warn_of_quoted_flags(key: str, value: Any) -> None:
    """For settings that go to others' code, which would take any text for true."""
    for name, text in _texts(value, key):
        if text.lower() == "false":
            warn(f"{name} is the text {text!r}, which Python counts as true. For false, write it without quotes.")


def overridden(recipe: Mapping[str, Any], flags: Mapping[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """The recipe under those of the zoo's flags that stand for one of its keys.

    :param typed: the flags that stood on the command line, which count even at their default values
    """
    recipe = dict(recipe)
    for name in ("n_timesteps", "num_threads"):
        if flags.get(name, -1) > 0:
            recipe[name] = flags[name]
    evaluation = as_mapping("evaluation", recipe.get("evaluation"))
    for name, (key, default) in EVALUATION_FLAGS.items():
        if name in typed or flags.get(name, default) != default:
            evaluation[key] = flags[name]
    if flags.get("eval_env_kwargs"):
        own = as_mapping("evaluation's env_kwargs", evaluation.get("env_kwargs"))
        evaluation["env_kwargs"] = own | flags["eval_env_kwargs"]
    if evaluation:
        recipe["evaluation"] = evaluation
    return recipe


def tuned(recipe: Mapping[str, Any], env_id: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The recipe with these values. Changing one reward's weight leaves the game's defaults for the others."""
    for kind in ("reward_weights", "unit_reward_weights"):
        is_tuned = any(name.startswith(f"env_kwargs.{kind}.") for name in values)
        if is_tuned and env_id in game_ids() and as_mapping("env_kwargs", recipe.get("env_kwargs")).get(kind) is None:
            with closing(make_game(env_id)) as game:
                defaults = default_settings(env_id).get(kind) or getattr(game, f"default_{kind}")
            recipe = with_values(recipe, {f"env_kwargs.{kind}": dict(defaults)})
    return with_values(recipe, values)
