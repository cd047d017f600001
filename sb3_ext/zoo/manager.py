"""The zoo's `ExperimentManager` as our algorithms get it: the three calls of the zoo's `train`, passed to a `Run`."""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_ext.runs.run import Run
from sb3_ext.util.errors import without_traceback
from sb3_ext.zoo.flags import plan_of


class TrainingManager(ExperimentManager):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        given = inspect.signature(super().__init__).bind(*args, **kwargs).arguments
        self._folder_suffix = given.get("uuid_str", "")
        self._has_trained = False

    def setup_experiment(self) -> tuple[BaseAlgorithm, dict[str, Any]]:
        with without_traceback():
            plan = plan_of(self)
            if plan.trained_agent:
                print("Loading pretrained agent")
            self.run = Run.start(plan, Path(self.log_folder), self._folder_suffix)
        self.save_path = str(self.run.folder.path)
        self.params_path = str(self.run.folder.settings_dir)
        self.callbacks = self.run.callbacks
        self.n_envs = self.run.recipe.n_envs
        if self.verbose > 0:
            print(f"Using {self.n_envs} environments")
            if self.n_timesteps > 0:
                print(f"Overwriting n_timesteps with n={self.n_timesteps}")
        self.n_timesteps = self.run.recipe.n_timesteps
        print(f"Log path: {self.save_path}")
        return self.run.model, plan.recipe

    def learn(self, model: BaseAlgorithm) -> None:
        self.run.model = model
        self._has_trained = True
        with without_traceback():
            try:
                with suppress(KeyboardInterrupt):  # as in the zoo, the model is saved even so
                    self.run.train()
            except BaseException:
                self.run.close()
                raise

    def save_trained_model(self, model: BaseAlgorithm) -> None:
        self.run.model = model
        print(f"Saving to {self.save_path}")
        with without_traceback():
            try:
                self.run.save()
            finally:
                if self._has_trained:
                    self.run.close()
        self.run.stop.exit_if_terminated()
