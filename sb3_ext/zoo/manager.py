"""The zoo's `ExperimentManager` as our algorithms get it."""

import copy
import shutil
import signal
import sys
import uuid
from collections import OrderedDict
from pathlib import Path
from pprint import pprint
from typing import Any

import torch as th
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import ALGOS
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from sb3_ext.algorithms.checkpoints import read_settings
from sb3_ext.envs.opponents import POOL, SELF, parse_opponents
from sb3_ext.errors import InputError, as_count, as_mapping, check_flag, check_keys, keywords_of, without_traceback
from sb3_ext.evaluation.tracking import Tracker
from sb3_ext.registry import VALIDATION_SEEDS, game_ids, observation_settings, playback_settings
from sb3_ext.schedules import parse_schedule, value_at
from sb3_ext.signals import handling
from sb3_ext.spaces import action_layout, has_mask
from sb3_ext.wrappers import untransposed
from sb3_ext.zoo.envs import stack_frames, with_mask_lifted
from sb3_ext.zoo.normalization import carry_on, normalize_by_plane
from sb3_ext.zoo.periodic import GifCallback
from sb3_ext.zoo.recipes import checked, default_recipes, is_yaml, read_recipe, tuned
from sb3_ext.zoo.resuming import ResumeCallback
from sb3_ext.zoo.tracking import TrackingCallback, tracking_of

# A recipe's `evaluation` keys that a flag overrides: (the manager's attribute, the flag, its default).
_EVALUATION_FLAGS = {
    "freq": ("eval_freq", "--eval-freq", 25_000),
    "episodes": ("n_eval_episodes", "--eval-episodes", 5),
    "n_envs": ("n_eval_envs", "--n-eval-envs", 1),
}


def _check_device(name: th.device | str) -> None:
    try:
        th.empty(0, device=get_device(name))
    except (RuntimeError, AssertionError, ImportError):  # which, depends on the backend
        raise InputError(f"Cannot use the device {name!r} here. Try auto, cpu or cuda.") from None


class _BindingEvalCallback(EvalCallback):
    """Seats the live policy as "self", under the run's final reward weights, so that scores compare."""

    model: Any

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq == 0 and self.eval_env.has_attr("bind_learner"):
            self.model.bind(self.eval_env)
        return super()._on_step()


class MaskedExperimentManager(ExperimentManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if Path(self.config).parent.parent == Path(sys.modules["rl_zoo3"].__path__[0]):
            self.config = str(default_recipes(self.algo))
        self._setting_names = ALGOS[self.algo].setting_names()  # type: ignore[attr-defined]
        self._is_game = self.env_name.gym_id in game_ids()
        self.tracker: Tracker | None = None

    def _discard_if_new(self) -> None:
        """Playback would take the folder of a refused run for the newest."""
        if self._is_new:
            shutil.rmtree(self.save_path, ignore_errors=True)

    def setup_experiment(self) -> Any:
        self._is_new = not Path(self.save_path).exists()
        if (tracking := tracking_of(self.args)) is not None:  # saved with the flags, for a resumed run
            self.args.wandb_id = getattr(self.args, "wandb_id", None) or uuid.uuid4().hex[:12]
        with without_traceback():
            try:
                _check_device(self.device)
                model, recipe = super().setup_experiment()  # type: ignore[misc]
            except InputError:
                self._discard_if_new()
                raise
        if tracking is not None:
            name, config = f"{self.algo}/{Path(self.save_path).name}", {**vars(self.args), "recipe": dict(recipe)}
            self.track(Tracker(tracking, "train", name, config, self.args.wandb_id))
        return model, recipe

    def track(self, tracker: Tracker) -> None:
        """After the callbacks have been made."""
        self.tracker = tracker
        self.callbacks.append(TrackingCallback(tracker, Path(self.save_path), self.save_freq))

    def _read_untuned_recipe(self) -> dict[str, Any]:
        if is_yaml(self.config):
            print(f"Loading hyperparameters from: {self.config}")
            recipe = read_recipe(Path(self.config), self.env_name.gym_id, "atari" if self._is_atari else "default")
            pprint(recipe := recipe | (self.custom_hyperparams or {}))
            return recipe
        # The zoo would skip trial 0, and put a trial's plain numbers in the place of schedules.
        without_trial = copy.copy(self)
        without_trial.trial_id = None
        try:
            return ExperimentManager.read_hyperparameters(without_trial)[0]
        except (OSError, ValueError, ImportError, AttributeError, KeyError) as error:
            raise InputError(f"{self.config} is neither a .yml file nor Python with `hyperparams`: {error}") from None

    def _read_recipe(self) -> dict[str, Any]:
        recipe, trial_id = self._read_untuned_recipe(), self.trial_id
        if trial_id is None:
            return recipe
        if not (self.storage and self.study_name):
            raise InputError("--trial-id needs --storage and --study-name.")
        try:
            values = self.load_trial(self.storage, self.study_name, as_count("--trial-id", trial_id, 0), convert=False)
        except (KeyError, IndexError):
            raise InputError(f"{self.storage} has no trial {trial_id} in a study named {self.study_name}.") from None
        print(f"From trial {trial_id}: {values}")
        return tuned(recipe, self.env_name.gym_id, values) | (self.custom_hyperparams or {})

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        # The zoo lets --env-kwargs replace the recipe's whole; we lay them over it.
        from_flags, self.env_kwargs = self.env_kwargs, {}
        recipe = checked(self._read_recipe(), self._setting_names, f"The recipe for {self.env_name} in {self.config}")
        recipe["env_kwargs"] = self._fit_to_agent(as_mapping("env_kwargs", recipe.get("env_kwargs"))) | from_flags
        saved = OrderedDict(sorted(recipe.items()))

        recipe.pop("search_space", None)
        self._saves_gifs = check_flag("save_gifs", recipe.pop("save_gifs", False))
        self._plan_evaluation(recipe.pop("evaluation", None) or {}, recipe["env_kwargs"])
        if (n_threads := recipe.pop("num_threads", None)) and getattr(self.args, "num_threads", -1) <= 0:
            th.set_num_threads(n_threads)
        return recipe, saved

    def _fit_to_agent(self, env_kwargs: dict[str, Any]) -> dict[str, Any]:
        """With `-i`, the game shows what that agent reads, whatever the recipe was written for."""
        if not self.continue_training:
            return env_kwargs
        env_id, saved = self.env_name.gym_id, read_settings(self.trained_agent, "env_kwargs")["env_kwargs"]
        replaced = observation_settings(env_id, env_kwargs)
        others = {name: value for name, value in env_kwargs.items() if name not in replaced}
        return others | observation_settings(env_id, saved)

    def _plan_evaluation(self, plan: dict[str, Any], env_kwargs: dict[str, Any]) -> None:
        check_keys("evaluation setting", plan, (*_EVALUATION_FLAGS, "deterministic", "env_kwargs", "objective"))
        self.objective_name = plan.get("objective", "reward")
        for key, (attribute, flag, default) in _EVALUATION_FLAGS.items():
            is_given = getattr(self, attribute) != default or any(word.startswith(flag) for word in sys.argv)
            if key in plan and not is_given:
                setattr(self, attribute, as_count(f"evaluation's {key}", plan[key], -1 if key == "freq" else 1))
        self.deterministic_eval = check_flag("deterministic", plan.get("deterministic", self.deterministic_eval))
        base = playback_settings(env_kwargs) if self._is_game else env_kwargs
        own = as_mapping("evaluation's env_kwargs", plan.get("env_kwargs"))
        self.eval_env_kwargs = base | own | (self._eval_env_kwargs_args or {})

    def _preprocess_hyperparams(self, hyperparams: dict[str, Any]) -> Any:
        """The zoo imports the classes that a recipe names, and evaluates what it writes as Python."""
        try:
            return super()._preprocess_hyperparams(hyperparams)
        except (ImportError, AttributeError, NameError, SyntaxError, TypeError, ValueError) as error:
            raise InputError(f"A class or Python text in the recipe failed: {type(error).__name__}: {error}") from None

    @staticmethod
    def _preprocess_schedules(hyperparams: dict[str, Any]) -> dict[str, Any]:
        """The algorithm reads schedules itself. The zoo would take every name for a linear one."""
        if isinstance(hyperparams.get("clip_range_vf"), int | float) and hyperparams["clip_range_vf"] < 0:
            hyperparams["clip_range_vf"] = None
        return hyperparams

    def _maybe_normalize(self, env: VecEnv, eval_env: bool) -> VecEnv:
        check_keys("normalize setting", self.normalize_kwargs, keywords_of(VecNormalize) - {"venv"})
        if has_mask(env.observation_space):
            entries = sorted(env.observation_space.keys() - {"mask", "globals"})  # type: ignore[attr-defined]
            self.normalize_kwargs = {"norm_obs_keys": entries, **self.normalize_kwargs}
        if "gamma" in self.normalize_kwargs:
            self.normalize_kwargs["gamma"] = value_at(parse_schedule("gamma", self.normalize_kwargs["gamma"]), 1.0)
        # Not the zoo's way, which finds a loaded agent's statistics only beside it, for the same env.
        if self.normalize:
            for_evaluation = {"norm_reward": False, "training": False} if eval_env else {}
            env = VecNormalize(env, **{**self.normalize_kwargs, **for_evaluation})
            if action_layout(env.action_space).is_grid:
                normalize_by_plane(env)
        if self.continue_training:
            zoos_file = Path(self.trained_agent).parent / self.env_name / "vecnormalize.pkl"
            carry_on(unwrap_vec_normalize(env), self.trained_agent, zoos_file)
        return env

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        settings = self.frame_stack, self.env_wrapper, self.seed
        self.frame_stack = None  # the zoo would stack the mask too
        if not self._is_game:
            self.env_wrapper = with_mask_lifted(self.env_wrapper)
        elif eval_env:
            self.seed += VALIDATION_SEEDS
        try:
            # Ctrl-C goes to the whole process group. Workers inherit this, and live until the run has been saved.
            with handling(signal.SIG_IGN, () if self._is_game else (signal.SIGINT,)):
                env = untransposed(super().create_envs(n_envs, eval_env, no_log))
        finally:
            self.frame_stack, self.env_wrapper, self.seed = settings
        return env if self.frame_stack is None else stack_frames(env, self.frame_stack)

    def create_callbacks(self) -> None:
        super().create_callbacks()
        for callback in self.callbacks:
            if type(callback) is EvalCallback:
                callback.__class__ = _BindingEvalCallback
        self.resume_callback = ResumeCallback(Path(self.params_path), self.save_freq)
        self.callbacks.append(self.resume_callback)
        if self._saves_gifs:
            opponents = parse_opponents(self.eval_env_kwargs.get("opponents", SELF))
            opponent = next((name for name, share in opponents.items() if share and name != POOL), SELF)
            self.callbacks.append(GifCallback(Path(self.save_path), self.save_freq, opponent))

    def _load_pretrained_agent(self, hyperparams: dict[str, Any], env: VecEnv) -> BaseAlgorithm:
        if "warm_start" in self._setting_names:  # cloning a bot would undo what the agent has learned
            hyperparams = {**hyperparams, "warm_start": None}
        if "rollout_workers" in self._setting_names:  # Ray is not started unasked
            hyperparams = {"rollout_workers": 0, **hyperparams}
        return super()._load_pretrained_agent(hyperparams, env)

    def learn(self, model: BaseAlgorithm) -> None:
        updates = model._n_updates
        with without_traceback(), self.resume_callback.stopping_on_signals():
            try:
                super().learn(model)
            except InputError:
                if model._n_updates == updates:  # such as a buffer whose first entry shows it too large
                    self._discard_if_new()
                raise

    def save_trained_model(self, model: BaseAlgorithm) -> None:
        with without_traceback():
            super().save_trained_model(model)
        if self.tracker is not None:
            self.tracker.log_checkpoint(Path(self.save_path, f"{self.env_name}.zip"))
            self.tracker.close()
