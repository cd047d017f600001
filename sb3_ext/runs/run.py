"""One resolved recipe and one locked folder."""

import atexit
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch as th
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, ProgressBarCallback
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_ext.core.randomness import random_streams_kept
from sb3_ext.distributed.team import LostLearnerError
from sb3_ext.distributed.torchrun import n_processes, take_place
from sb3_ext.envs.opponents import POOL, SELF, parse_opponents
from sb3_ext.evaluation.tracking import Tracker
from sb3_ext.registry import VALIDATION_SEEDS, algorithm_class
from sb3_ext.runs.callbacks import CallFunction, EvaluationCallback, GifCallback, TrackingCallback
from sb3_ext.runs.champion import ChampionCallback
from sb3_ext.runs.envs import close_envs, make_envs
from sb3_ext.runs.folder import NORMALIZER_FILE, REPLAY_BUFFER_FILE, RunFolder, read_plan
from sb3_ext.runs.history import HistoryCallback
from sb3_ext.runs.normalization import carry_on
from sb3_ext.runs.plan import Plan, check_device
from sb3_ext.runs.resolved import Recipe
from sb3_ext.runs.resuming import ResumeCallback, read_state, restore, write_resume_file
from sb3_ext.runs.transfer import BUILT_IN, load_trained_agent
from sb3_ext.storage.checkpoints import RESUME_FILE, read_settings
from sb3_ext.util.errors import InputError, as_count, blaming, warn
from sb3_ext.util.files import atomic_write, copy_file
from sb3_ext.util.signals import StopRequest


@contextmanager
def _naming_missing_info(recipe: Recipe) -> Iterator[None]:
    """Only the end of an episode shows what its info holds."""
    try:
        yield
    except KeyError as error:
        if not set(error.args) & set(recipe.monitor_kwargs.get("info_keywords", ())):
            raise
        raise InputError(f"monitor_kwargs names {error}, which the env's info lacks when an episode ends.") from None


def _take_place(plan: Plan) -> None:
    """Under `torchrun`, only rank 0 goes on to have a folder, logs and evaluation."""
    learners = as_count("learners", plan.recipe.get("learners", 1))
    if learners == 1 and n_processes() > 1:
        warn(f"Each of torchrun's processes trains a run of its own. For one run, set learners to {n_processes()}.")
    take_place(learners)


class Run:
    """A model with its envs and callbacks, ready to `train` and `save`. It holds its folder until it is closed.

    If the folder has a `resume.zip`, the run goes on from there, under the plan's recipe.

    :param stop: for a command that listens for signals between its runs too
    """

    def __init__(self, plan: Plan, folder: RunFolder, stop: StopRequest | None = None) -> None:
        self.plan = plan
        self.folder = folder
        self.stop = stop or StopRequest()
        self._is_resumed = folder.resume_file.is_file()
        self._evaluation: EvaluationCallback | None = None
        self._champion: ChampionCallback | None = None
        self._tracker: Tracker | None = None
        self._resources = ExitStack()
        atexit.register(self.close)  # Python would wait for ever for the processes of envs that are left open
        try:
            self._set_up()
        except BaseException:
            self.close(discard_if_new=True)
            raise

    @classmethod
    def start(cls, plan: Plan, log_folder: Path, suffix: str = "") -> Self:
        """In the next numbered folder of the zoo's layout."""
        _take_place(plan)
        return cls(plan, RunFolder.next_in(log_folder, plan, suffix))

    @classmethod
    def at(cls, plan: Plan, run_dir: Path, stop: StopRequest | None = None) -> Self:
        _take_place(plan)
        return cls(plan, RunFolder(run_dir, plan.env_name), stop)

    @classmethod
    def resume(cls, run_dir: Path, learners: int | None = None) -> Self:
        """Under the plan that the folder has saved.

        :param learners: in place of the recipe's. Under `torchrun`, the default is the number of its processes.
        """
        if learners is None and n_processes() > 1:
            learners = n_processes()
        take_place(learners or 1)  # before the folder is read, since only rank 0's machine need have it
        if not (run_dir / RESUME_FILE).is_file():
            raise InputError(f"{run_dir} has no {RESUME_FILE}. Give the folder of a run, such as logs/mppo/LuxS2-v0_1.")
        plan = read_plan(run_dir)
        if learners is not None:
            plan = replace(plan, recipe=plan.recipe | {"learners": learners})
        return cls.at(plan, run_dir)

    # Setting up

    def _set_up(self) -> None:
        plan = self.plan
        check_device(plan.device)
        self.folder.write_plan(plan)
        self._seed = plan.seed
        if self._is_resumed:  # or it would meet the run's first games again
            self._seed += read_settings(self.folder.resume_file, "num_timesteps")["num_timesteps"]
            self._seed %= 2**32
        set_random_seed(self._seed)

        self.recipe = Recipe.resolve(plan.recipe, plan.env)
        if self.recipe.num_threads is not None:
            th.set_num_threads(self.recipe.num_threads)
        self.callbacks = self._make_callbacks()
        env = self._make_training_env()
        with blaming(f"Cannot build {plan.algo} from this recipe"):
            self.model: Any = self._resumed_model(env) if self._is_resumed else self._new_model(env)
        if plan.save_replay_buffer and not hasattr(self.model, "save_replay_buffer"):
            warn(f"--save-replay-buffer has no effect: {plan.algo} has no replay buffer.")

        if plan.tracking is not None:
            name = f"{plan.algo}/{self.folder.path.name}"
            config = plan.flags() | {"recipe": plan.recipe}
            self._tracker = Tracker(plan.tracking, "train", name, config, plan.wandb_id)
            self._resources.callback(self._tracker.close)
            self.track(self._tracker)

    def _in_ticks(self, n_steps: int) -> int:
        """Callbacks count their calls, and each is a step of every env. Zero stands for never."""
        return max(n_steps // self.recipe.n_envs, 1) if n_steps > 0 else 0

    def _make_callbacks(self) -> list[BaseCallback]:
        save_freq = self._in_ticks(self.plan.save_freq)
        callbacks = self.recipe.make_callbacks()
        if self.plan.progress:
            callbacks.append(ProgressBarCallback())
        if save_freq:
            callbacks.append(CheckpointCallback(save_freq, str(self.folder.path)))
        if self.recipe.evaluation.freq > 0:
            self._evaluation = self._make_evaluation()
            callbacks.append(self._evaluation)
        if self.recipe.champion is not None:
            if not self.recipe.is_game:
                raise InputError(f"champion needs a Game, in which checkpoints can meet; {self.plan.env} is not one.")
            self._champion = ChampionCallback(self.recipe.champion, self.folder.path, self.plan.seed, self.stop)
            callbacks.append(self._champion)
        callbacks.append(HistoryCallback(self.folder.path, self.recipe.n_timesteps))
        callbacks.append(ResumeCallback(self._save_for_resuming, save_freq, self.stop))
        if self.recipe.save_gifs:
            opponents = parse_opponents(self.recipe.evaluation.env_kwargs.get("opponents", SELF))
            opponent = next((name for name, share in opponents.items() if share and name != POOL), SELF)
            callbacks.append(GifCallback(self.folder.path, save_freq, opponent))
        return callbacks

    def _make_evaluation(self) -> EvaluationCallback:
        evaluation = self.recipe.evaluation
        with random_streams_kept():
            envs = self.validation_envs(evaluation.n_envs, evaluation.env_kwargs, self._seed)
            env = self._resources.enter_context(envs)
        return EvaluationCallback(
            env,
            callback_on_new_best=CallFunction(self._save_normalizer),
            n_eval_episodes=evaluation.episodes,
            eval_freq=self._in_ticks(evaluation.freq),
            log_path=str(self.folder.path),
            best_model_save_path=str(self.folder.path),
            deterministic=evaluation.deterministic,
        )

    def _make_training_env(self) -> VecEnv:
        self.folder.set_monitor_files_aside()
        env = make_envs(
            self.recipe,
            self.recipe.n_envs,
            self._seed,
            self.recipe.env_kwargs,
            in_processes=self.plan.vec_env == "subproc",
            for_training=True,
            monitor_dir=self.folder.path,
        )
        self._resources.callback(close_envs, env)
        return env

    def _new_model(self, env: VecEnv) -> Any:
        plan = self.plan
        arguments = dict(self.recipe.arguments)
        arguments.update(seed=self._seed, device=plan.device, verbose=plan.verbose)
        arguments["tensorboard_log"] = str(Path(plan.tensorboard_log, plan.env_name)) if plan.tensorboard_log else None
        if plan.trained_agent:
            return load_trained_agent(plan, arguments, env)
        return algorithm_class(plan.algo)(env=env, **arguments)

    def _resumed_model(self, env: VecEnv) -> Any:
        path = self.folder.resume_file
        carry_on(unwrap_vec_normalize(env), str(path))
        # The recipe's values, which PBT may have changed, go over the saved ones before the model sets itself up.
        settings = {name: value for name, value in self.recipe.arguments.items() if name not in BUILT_IN}
        model = algorithm_class(self.plan.algo).load(path, env, self.plan.device, seed=self._seed, **settings)
        restore(read_state(self.folder.path, model.device), model, self._evaluation)
        return model

    # Using it

    @contextmanager
    def validation_envs(self, n_envs: int, env_kwargs: dict[str, Any], seed: int) -> Iterator[VecEnv]:
        """Wrapped as the run's own are. Our games deal them matches that no training run has."""
        if self.recipe.is_game:
            seed += VALIDATION_SEEDS
        in_processes = self.plan.vec_env == "subproc"
        env = make_envs(self.recipe, n_envs, seed, env_kwargs, in_processes=in_processes, for_training=False)
        try:
            yield env
        finally:
            close_envs(env)

    def track(self, tracker: Tracker) -> None:
        """Send it the logs and the periodic checkpoints."""
        self.callbacks.append(TrackingCallback(self.folder.path, self._in_ticks(self.plan.save_freq), tracker))

    def train(self) -> None:
        """To the recipe's `n_timesteps`, or until a callback or a signal stops it. `resume.zip` is then up to date."""
        steps_done = self.model.num_timesteps if self._is_resumed else 0
        options: dict[str, Any] = {"reset_num_timesteps": not self._is_resumed}
        if self.plan.log_interval != -1:
            options["log_interval"] = self.plan.log_interval if self.plan.log_interval > 0 else None
        updates_before = self.model._n_updates
        try:
            with self.stop.listening(), _naming_missing_info(self.recipe):
                self.model.learn(max(self.recipe.n_timesteps - steps_done, 0), self.callbacks, **options)
        except InputError:
            if self.model._n_updates == updates_before:  # such as a buffer whose first entry shows it too large
                self.close(discard_if_new=True)
            raise
        except LostLearnerError as error:
            raise LostLearnerError(f"{error} To go on, run: sb3-ext resume {self.folder.path}") from None
        finally:
            for callback in self.callbacks:
                if isinstance(callback, ProgressBarCallback) and hasattr(callback, "pbar"):
                    callback.pbar.close()  # or after a failure the terminal would keep its cursor hidden

    def save(self) -> None:
        """The final model, or the champion in its place, and what the zoo's playback and `-i` look for beside it."""
        with self.stop.listening():
            if self._champion is not None and self._champion.file.is_file():
                copy_file(self._champion.file, self.folder.model_file)
            else:
                self.model.save(self.folder.model_file)
            if self.plan.save_replay_buffer and hasattr(self.model, "save_replay_buffer"):
                print("Saving replay buffer")
                self.model.save_replay_buffer(self.folder.path / REPLAY_BUFFER_FILE)
            self._save_normalizer()
        if self._tracker is not None:
            self._tracker.log_checkpoint(self.folder.model_file)

    def _save_for_resuming(self) -> None:
        write_resume_file(self.folder.resume_file, self.model, self._evaluation)
        self._save_normalizer()  # so that the zoo can play the checkpoints of a run that was killed

    def _save_normalizer(self) -> None:
        if (normalizer := self.model.get_vec_normalize_env()) is not None:
            with atomic_write(self.folder.settings_dir / NORMALIZER_FILE) as file:
                pickle.dump(normalizer, file)

    def close(self, discard_if_new: bool = False) -> None:
        atexit.unregister(self.close)
        try:
            self._resources.close()
        finally:
            self.folder.release(discard_if_new)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
