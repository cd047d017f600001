"""A run in a given folder, from given flags and a given recipe. If the folder has a `resume.zip`, it goes on."""

import argparse
import contextlib
import copy
import io
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch as th
import yaml
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import ALGOS
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_ext.algorithms.checkpoints import RESUME_FILE, read_settings
from sb3_ext.errors import InputError, check_choice, import_users_module
from sb3_ext.registry import ALGORITHMS
from sb3_ext.zoo.command_line import check_env_id
from sb3_ext.zoo.manager import MaskedExperimentManager
from sb3_ext.zoo.resuming import find_evaluation, pools_of, read_state

_REDIRECTING = threading.RLock()
_BUILT_IN = ("policy", "policy_kwargs", "warm_start")  # `-i` has dropped the last, and the checkpoint knows that


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The zoo prints whatever its verbosity. One thread at a time, or the wrong stream could be restored."""
    with _REDIRECTING, contextlib.redirect_stdout(io.StringIO()):
        yield


def read_run(run_dir: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The flags and the recipe that the zoo saved."""
    flags_file = next(run_dir.glob("*/args.yml"), None)
    if flags_file is None:
        raise InputError(f"{run_dir} has lost the args.yml that the zoo saved in it.")
    flags, recipe = (yaml.unsafe_load(path.read_bytes()) for path in (flags_file, flags_file.with_name("config.yml")))
    return flags, recipe


def plain_flags(algo: str, env_id: str, **given: Any) -> argparse.Namespace:
    """Those of the zoo's flags that a run needs, for one that is not started from its command line."""
    check_choice("algorithm", algo, ALGORITHMS)
    for package in given.get("gym_packages", ()):
        import_users_module(package)
    check_env_id(env_id)
    flags = {"algo": algo, "env": env_id, "log_folder": "logs", "tensorboard_log": "", "gym_packages": [], "seed": 0}
    flags |= {"eval_freq": -1, "eval_episodes": 5, "n_eval_envs": 1, "save_freq": -1, "log_interval": -1, "verbose": 0}
    flags |= {"env_kwargs": None, "eval_env_kwargs": None, "trained_agent": "", "vec_env": "dummy", "device": "auto"}
    return argparse.Namespace(**flags | {"progress": False, "num_threads": -1} | given)


class FolderManager(MaskedExperimentManager):
    def __init__(self, run_dir: Path, flags: argparse.Namespace, recipe: dict[str, Any]) -> None:
        self._is_resumed, self._steps_done, n_timesteps = (run_dir / RESUME_FILE).is_file(), 0, 0
        if self._is_resumed:
            saved = read_settings(run_dir / RESUME_FILE, "num_timesteps", "_total_timesteps")
            self._steps_done, n_timesteps = saved["num_timesteps"], saved["_total_timesteps"]
        super().__init__(
            flags,
            flags.algo,
            flags.env,
            flags.log_folder,
            tensorboard_log=flags.tensorboard_log,
            n_timesteps=n_timesteps,
            eval_freq=flags.eval_freq,
            n_eval_episodes=flags.eval_episodes,
            n_eval_envs=flags.n_eval_envs,
            save_freq=flags.save_freq,
            eval_env_kwargs=flags.eval_env_kwargs,
            trained_agent=str(run_dir / RESUME_FILE) if self._is_resumed else flags.trained_agent,
            seed=(flags.seed + self._steps_done) % 2**32,  # or it would meet the run's first games again
            log_interval=flags.log_interval,
            verbose=flags.verbose,
            vec_env_type=flags.vec_env,
            device=flags.device,
            show_progress=flags.progress,
        )
        self.save_path, self.params_path = str(run_dir), str(run_dir / self.env_name)
        self._recipe = recipe
        if flags.num_threads > 0:
            th.set_num_threads(flags.num_threads)

    def build(self) -> Any:
        """The model, with nothing printed and nothing tracked."""
        with quietly():
            return ExperimentManager.setup_experiment(self)[0]  # type: ignore[index]

    def _read_recipe(self) -> dict[str, Any]:
        return copy.deepcopy(self._recipe)

    def _save_config(self, saved_hyperparams: dict[str, Any]) -> None:
        if not Path(self.params_path, "args.yml").exists():  # a resumed run's own files stand
            with quietly():
                super()._save_config(saved_hyperparams)

    def create_judging_env(self, n_envs: int, env_kwargs: dict[str, Any], seed: int) -> VecEnv:
        """Wrapped as this run's own is."""
        judge = copy.copy(self)
        judge.eval_env_kwargs, judge.seed, judge.continue_training = env_kwargs, seed, False
        return judge.create_envs(n_envs, eval_env=True, no_log=True)

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        if not eval_env:  # new monitor files would replace the old ones
            for old in list(Path(self.save_path).glob("*.monitor.csv")):
                if old.name.count(".") == 2:
                    old.replace(old.with_name(f"{old.stat().st_mtime_ns}.{old.name}"))
        return super().create_envs(n_envs, eval_env, no_log)

    def _load_pretrained_agent(self, hyperparams: dict[str, Any], env: VecEnv) -> Any:
        if not self._is_resumed:
            return super()._load_pretrained_agent(hyperparams, env)
        # The recipe's values, which PBT may have changed, go over the saved ones before the model sets itself up.
        settings = {name: value for name, value in hyperparams.items() if name not in _BUILT_IN}
        model = ALGOS[self.algo].load(self.trained_agent, env, self.device, seed=self.seed, **settings)
        state = read_state(Path(self.save_path), model.device)
        vars(model).update(state["model"])
        if (buffer := state["model"].get("replay_buffer")) is not None:  # it may have been saved on another device
            buffer.device = model.device
        for pool, saved in zip(pools_of(env), state["pools"], strict=False):
            pool.restore(saved)
        for name, owner in (("normalizer", unwrap_vec_normalize(env)), ("evaluation", find_evaluation(self.callbacks))):
            if owner is not None:
                vars(owner).update(state[name])
        if state["log_folder"] is not None:  # SB3 would write into the newest run's
            model.set_logger(
                configure(state["log_folder"], ["stdout", "tensorboard"] if self.verbose else ["tensorboard"])
            )
        return model

    def learn(self, model: Any) -> None:
        logging = (
            {} if self.log_interval == -1 else {"log_interval": self.log_interval if self.log_interval > 0 else None}
        )
        steps_left = max(self.n_timesteps - self._steps_done, 0)
        try:
            with self.resume_callback.stopping_on_signals():
                model.learn(steps_left, self.callbacks, reset_num_timesteps=not self._is_resumed, **logging)
        finally:
            model.env.close()
