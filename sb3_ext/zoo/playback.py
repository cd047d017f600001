"""What `rl_zoo3.enjoy` and `rl_zoo3.record_video` need for our agents.

Both look up a model's path and then build its env, with no word between the two. Remembering the
path lets the env get its saved settings, and the agent as its "self".
"""

import atexit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecNormalize

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.spaces import has_mask
from sb3_ext.core.wrappers import with_stacked_frames, wrapped_with_mask
from sb3_ext.evaluation.runs import DEFAULT_FOLDERS, run_numbers
from sb3_ext.registry import ALGORITHMS, load_agent, playback_settings
from sb3_ext.runs.envs import close_envs, subprocess_envs
from sb3_ext.runs.folder import FLAGS_FILE, NORMALIZER_FILE, RECIPE_FILE
from sb3_ext.runs.normalization import carry_on
from sb3_ext.runs.resolved import check_wrappers
from sb3_ext.runs.saved_yaml import read_saved
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.util.errors import InputError, as_mapping, blaming, without_traceback
from sb3_ext.zoo.envs import game_id_of

_ZOO_DEFAULT_FOLDER = "rl-trained-agents"


def _read_recipe(settings_dir: Path) -> dict[str, Any]:
    """Before the zoo reads the same files, with no limits, and with a traceback for whatever is amiss."""
    if (settings_dir / FLAGS_FILE).is_file() and "env_kwargs" not in read_saved(settings_dir / FLAGS_FILE):
        raise InputError(f"{settings_dir / FLAGS_FILE} has no env_kwargs. It is cut short or damaged.")
    if not (settings_dir / RECIPE_FILE).is_file():
        return {}
    recipe = read_saved(settings_dir / RECIPE_FILE)
    check_wrappers(recipe)
    if recipe.get("normalize") and not (settings_dir / NORMALIZER_FILE).is_file():
        raise InputError(f"{settings_dir} has lost its {NORMALIZER_FILE}, without which the zoo cannot play the agent.")
    return recipe


class Playback:
    """Wraps four names of `rl_zoo3.utils`."""

    def __init__(
        self, get_model_path: Callable[..., Any], make_vec_env: Callable[..., VecEnv], frame_stack: type
    ) -> None:
        self._get_model_path = get_model_path
        self._make_vec_env = make_vec_env
        self._frame_stack = frame_stack
        self._model_path: str | None = None
        self._recipe: dict[str, Any] = {}

    def _find(self, exp_id: int, folder: str, algo: str, env_name: Any, *args: Any, **kwargs: Any) -> Any:
        folders = [Path(folder), *(DEFAULT_FOLDERS if folder == _ZOO_DEFAULT_FOLDER else ())]
        for root in folders:
            for number in [exp_id] if exp_id else run_numbers(root / algo, env_name):
                with suppress(AssertionError, ValueError):
                    return self._get_model_path(number, str(root), algo, env_name, *args, **kwargs)
        raise SystemExit(
            f"No such {algo} model for {env_name} in {', '.join(map(str, folders))}. Train one, or pass -f."
        )

    def get_model_path(self, exp_id: int, folder: str, algo: str, env_name: Any, *args: Any, **kwargs: Any) -> Any:
        """Takes the newest run that holds a model, looks where training writes, and never goes to the model hub."""
        self._model_path = None
        if algo not in ALGORITHMS:
            return self._get_model_path(exp_id, folder, algo, env_name, *args, **kwargs)
        name_prefix, model_path, run_dir = self._find(exp_id, folder, algo, env_name, *args, **kwargs)
        with without_traceback():  # the zoo would answer a ValueError by going to the hub
            self._recipe = _read_recipe(Path(run_dir, env_name))
        self._model_path = model_path
        return name_prefix, model_path, run_dir

    def make_vec_env(self, make_env: Any, *args: Any, **kwargs: Any) -> VecEnv:
        if self._model_path is None:
            return self._make_vec_env(make_env, *args, **kwargs)
        saved = read_settings(self._model_path, "observation_space", "env_kwargs")
        is_game = game_id_of(make_env) is not None
        if is_game:
            kwargs["env_kwargs"] = playback_settings({**(saved["env_kwargs"] or {}), **kwargs["env_kwargs"]})
        else:
            # The zoo drops the recipe's if training had --env-kwargs, and `record_video` always does.
            kwargs["env_kwargs"] = as_mapping("env_kwargs", self._recipe.get("env_kwargs")) | kwargs["env_kwargs"]
        is_batch = is_game and kwargs["wrapper_class"] is None
        if has_mask(saved["observation_space"]) and not is_batch:
            kwargs["wrapper_class"] = partial(wrapped_with_mask, wrap=kwargs["wrapper_class"])
        in_processes = not is_game and kwargs.get("vec_env_cls") is SubprocVecEnv
        if in_processes:
            kwargs["vec_env_cls"] = partial(subprocess_envs, "the env")
        with blaming("Cannot build the env"):
            env = self._make_vec_env(make_env, *args, **kwargs)
        if in_processes:
            atexit.register(close_envs, env)  # the zoo closes it only if all goes well
        if (arena := arena_of(env)) is not None:
            arena.bind_learner(load_agent(self._model_path, arena.game), 0.0)
        return env

    def VecFrameStack(self, env: VecEnv, n_stack: int) -> VecEnv:
        if self._model_path is None:
            return self._frame_stack(env, n_stack)
        return with_stacked_frames(MaskedAlgorithm._wrap_env(env), n_stack)  # training transposes images first too

    @property
    def VecNormalize(self) -> type[VecNormalize]:
        playback = self

        class UnderTheModelsStatistics(VecNormalize):
            @staticmethod
            def load(load_path: str, venv: VecEnv) -> VecNormalize:
                """The zoo's file has the run's latest statistics, whichever of its checkpoints is played."""
                normalizer = VecNormalize.load(load_path, venv)
                if playback._model_path is not None:
                    with without_traceback():
                        carry_on(normalizer, playback._model_path)
                return normalizer

        return UnderTheModelsStatistics
