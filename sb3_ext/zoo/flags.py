"""From the zoo's flags to a `Plan`."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from pprint import pprint
from typing import Any

import rl_zoo3
from rl_zoo3.exp_manager import ExperimentManager

from sb3_ext.runs.plan import Plan
from sb3_ext.runs.recipes import EVALUATION_FLAGS, default_recipes, overridden, read_recipe, tuned
from sb3_ext.runs.resolved import Evaluation
from sb3_ext.runs.transfer import fitted_to_agent
from sb3_ext.util.errors import InputError, as_count, as_mapping, blaming, warn
from sb3_ext.zoo.command_line import CommandLine

_OF_A_STUDY = ["n_trials", "max_total_trials", "n_jobs", "sampler", "pruner", "n_startup_trials", "n_evaluations"]
_OF_A_STUDY += ["optimization_log_path"]
_OF_ONE_RUN = ("eval_freq", "save_freq", "progress", "uuid")
_OF_TRACKING = ("wandb_project_name", "wandb_entity", "wandb_group", "wandb_tags")
# A script may build the manager from its arguments alone, with no flags.
_SAME_NAMES = ["algo", "seed", "verbose", "n_timesteps", "trained_agent", "log_interval", "save_replay_buffer"]
_SAME_NAMES += ["save_freq", "eval_freq", "n_eval_envs"]


def _flags_of(manager: ExperimentManager, line: CommandLine) -> dict[str, Any]:
    flags = dict(vars(manager.args))
    flags |= {name: getattr(manager, name) for name in _SAME_NAMES}
    flags["env"] = manager.env_name.gym_id
    flags["device"] = str(manager.device)
    flags["progress"] = manager.show_progress
    flags["eval_episodes"] = manager.n_eval_episodes
    flags["eval_env_kwargs"] = manager._eval_env_kwargs_args
    flags["vec_env"] = "subproc" if manager.vec_env_class.__name__ == "SubprocVecEnv" else "dummy"
    flags.setdefault("tensorboard_log", str(Path(manager.tensorboard_log).parent) if manager.tensorboard_log else "")
    for name in ("gym_packages", "wandb_tags"):  # argparse keeps only the last use of each
        flags[name] = list(dict.fromkeys([*line.values(name), *flags.get(name, ())]))
    flags["wandb_id"] = uuid.uuid4().hex[:12] if line.is_tracked else None
    return flags


def _trial_values(manager: ExperimentManager) -> dict[str, Any]:
    storage, study = manager.storage, manager.study_name
    if not (storage and study):
        raise InputError("--trial-id needs --storage and --study-name.")
    trial_id = as_count("--trial-id", manager.trial_id, 0)
    with blaming(f"Cannot read the storage {storage}"):
        try:
            # Unconverted, since the zoo would put plain numbers in the place of schedules.
            values = manager.load_trial(storage, study, trial_id, convert=False)
        except (KeyError, IndexError):
            raise InputError(f"{storage} has no trial {trial_id} in a study named {study}.") from None
    print(f"From trial {trial_id}: {values}")
    return values


def _recipe_of(manager: ExperimentManager) -> dict[str, Any]:
    env_id = manager.env_name.gym_id
    source = str(manager.config)
    if Path(source).parent.parent == Path(rl_zoo3.__path__[0]):  # the zoo's default, where it has none of ours
        source = str(default_recipes(manager.algo))
    print(f"Loading hyperparameters from: {source}")
    params = manager.custom_hyperparams or {}
    recipe = read_recipe(source, env_id) | params
    if manager.trial_id is not None:
        recipe = tuned(recipe, env_id, _trial_values(manager)) | params
    env_kwargs = as_mapping("env_kwargs", recipe.get("env_kwargs"))
    if manager.trained_agent:
        env_kwargs = fitted_to_agent(env_id, env_kwargs, manager.trained_agent)
    # The zoo lets --env-kwargs replace the recipe's whole; we lay them over it.
    return recipe | {"env_kwargs": env_kwargs | manager.env_kwargs}


def _warn_of_idle_flags(manager: ExperimentManager, plan: Plan, line: CommandLine) -> None:
    idle: list[tuple[Any, str]] = [(["truncate_last_trajectory"], "without HER, which none of our algorithms uses")]
    if manager.optimize_hyperparameters:
        idle.append((_OF_ONE_RUN, "with -optimize"))
        if not manager.optimization_log_path:
            idle.append((["save_replay_buffer"], "with -optimize, unless --optimization-log-path keeps the trials"))
    else:
        idle.append((_OF_A_STUDY, "without -optimize"))
        if manager.trial_id is None:
            idle.append((["storage", "study_name"], "without -optimize or --trial-id"))
        if Evaluation.of(plan.recipe, plan.env).freq <= 0:
            idle.append((["eval_episodes", "n_eval_envs", "eval_env_kwargs"], "while evaluation is off"))
    if plan.tracking is None:
        idle.append((_OF_TRACKING, "without --track"))
    if manager.n_timesteps <= 0 and manager.n_timesteps != -1:
        idle.append((["n_timesteps"], "unless it is above 0"))
    for names, reason in idle:
        for name in sorted(line.typed(names)):
            warn(f"--{name.replace('_', '-')} has no effect {reason}.")
    if plan.recipe.get("save_gifs") and (plan.save_freq <= 0 or manager.optimize_hyperparameters):
        warn("save_gifs has no effect without the checkpoints of --save-freq.")


def _show(recipe: Mapping[str, Any], env_id: str) -> None:
    pprint(recipe)
    if recipe["env_kwargs"]:
        print(f"env_kwargs={recipe['env_kwargs']}")
    if evaluation_kwargs := Evaluation.of(recipe, env_id).env_kwargs:
        print(f"eval_env_kwargs={evaluation_kwargs}")


def plan_of(manager: ExperimentManager) -> Plan:
    line = CommandLine.current()
    flags = _flags_of(manager, line)
    plan = Plan.from_flags(flags, overridden(_recipe_of(manager), flags, line.typed(EVALUATION_FLAGS)))
    _warn_of_idle_flags(manager, plan, line)
    _show(plan.recipe, plan.env)
    return plan
