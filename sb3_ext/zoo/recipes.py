"""Finding, reading and checking a recipe, and how tuning changes one."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import sb3_ext
from sb3_ext.errors import InputError, as_count, as_mapping, check_choice, check_keys
from sb3_ext.registry import default_settings, game_ids, make_game
from sb3_ext.search_space import with_values
from sb3_ext.yaml_text import read_yaml

_ZOO_KEYS = {"n_envs", "n_timesteps", "normalize", "frame_stack", "callback"}
_ZOO_KEYS |= {"env_kwargs", "env_wrapper", "vec_env_wrapper", "monitor_kwargs"}
_OUR_KEYS = {"evaluation", "num_threads", "save_gifs", "search_space"}
_SET_BY_FLAGS = {"env", "seed", "verbose", "device", "tensorboard_log", "_init_setup_model"}
_COUNTS = {"n_timesteps", "n_envs", "frame_stack", "num_threads", "stats_window_size"}


def default_recipes(algo: str) -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(sb3_ext.__file__).parent
    return (package if (package / "hyperparams").is_dir() else package.parent) / "hyperparams" / f"{algo}.yml"


def is_yaml(config: str) -> bool:
    return Path(config).suffix.lower() in (".yml", ".yaml")


def read_recipe(path: Path, env_id: str, fallback: str) -> dict[str, Any]:
    """The env's own, or else the one named `fallback`."""
    recipes = read_yaml(path)
    if not isinstance(recipes, dict) or "policy" in recipes:
        raise InputError(f"{path} holds no recipes. Each goes under its env's id, such as `{env_id}:`, or `default:`.")
    name = fallback if env_id not in recipes and fallback in recipes else env_id
    check_choice(f"recipe in {path} for", name, map(str, recipes))
    return as_mapping(f"{name} in {path}", recipes[name])


def checked(recipe: dict[str, Any], setting_names: set[str], title: str) -> dict[str, Any]:
    """With its counts as integers. The algorithm checks the values of its own `setting_names`."""
    check_keys("recipe key", recipe, setting_names - _SET_BY_FLAGS | _ZOO_KEYS | _OUR_KEYS)
    if missing := [key for key in ("n_timesteps", "policy") if recipe.get(key) is None]:
        raise InputError(f"{title} has no {' and no '.join(missing)}.")
    return recipe | {key: as_count(key, recipe[key]) for key in _COUNTS & recipe.keys()}


def tuned(recipe: Mapping[str, Any], env_id: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The recipe with these values. Changing one reward's weight leaves the game's defaults for the others."""
    for kind in ("reward_weights", "unit_reward_weights"):
        is_tuned = any(name.startswith(f"env_kwargs.{kind}.") for name in values)
        if is_tuned and env_id in game_ids() and (recipe.get("env_kwargs") or {}).get(kind) is None:
            with closing(make_game(env_id)) as game:
                defaults = default_settings(env_id).get(kind) or getattr(game, f"default_{kind}")
            recipe = with_values(recipe, {f"env_kwargs.{kind}": dict(defaults)})
    return with_values(recipe, values)
