"""`resume.zip`: one file with all that a run needs to go on, kept fresh while it trains."""

import io
import pickle
import signal
import sys
import time
import zipfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import cloudpickle
import torch as th
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.checkpoints import RESUME_FILE, open_checkpoint
from sb3_ext.files import atomic_write
from sb3_ext.signals import handling

_STATE = "resume.pkl"
_SECONDS_BETWEEN_SAVES = 60
_MOST_TIME_SAVING = 0.05  # a large network with a full pool is saved less often
_NORMALIZER_STATE = ("obs_rms", "ret_rms")
_EVALUATION_STATE = (
    "best_mean_reward",
    *(f"evaluations_{name}" for name in ("timesteps", "results", "length", "successes")),
)


def _attributes(owner: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in getattr(owner, "__dict__", {}).items() if name in names}


def pools_of(env: VecEnv) -> list[Any]:
    """One for a batch; with `env_wrapper`, one for each env."""
    return list(dict.fromkeys(env.get_attr("pool"))) if env.has_attr("bind_learner") else []


def find_evaluation(callbacks: Sequence[BaseCallback]) -> EvalCallback | None:
    return next((callback for callback in callbacks if isinstance(callback, EvalCallback)), None)


def read_state(run_folder: Path, device: th.device | str = "cpu") -> dict[str, Any]:
    with open_checkpoint(run_folder / RESUME_FILE) as archive:
        return th.load(io.BytesIO(archive.read(_STATE)), map_location=device, weights_only=False)


class ResumeCallback(BaseCallback):
    """Saves at the start, every minute, with each `--save-freq` checkpoint, and at the end.

    The file is a checkpoint with the pool, any replay buffer, the normalisation and the evaluation record added.

    :param settings_folder: the zoo's, inside the run's
    """

    def __init__(self, settings_folder: Path, save_freq: int) -> None:
        super().__init__()
        self.settings_folder, self.save_freq = settings_folder, save_freq
        self._is_training = self.is_stopping = False
        self._due = 0.0

    def _stop(self, *_: Any) -> None:
        if self.is_stopping:
            raise KeyboardInterrupt
        self.is_stopping = True

    def stopping_on_signals(self) -> AbstractContextManager[None]:
        """Ctrl-C and SIGTERM stop the run between steps, where its state is whole. A second one stops it at once."""
        return handling(self._stop, (signal.SIGINT, signal.SIGTERM))

    def _save(self) -> None:
        started, normalizer = time.monotonic(), self.model.get_vec_normalize_env()
        state = {
            "model": self.model.resume_state(),  # type: ignore[attr-defined]
            "pools": [pool.state() for pool in pools_of(self.training_env)],
            "normalizer": _attributes(normalizer, _NORMALIZER_STATE),
            "evaluation": _attributes(find_evaluation(self.locals["callback"].callbacks), _EVALUATION_STATE),
            "log_folder": self.logger.dir if self.model.tensorboard_log else None,
        }
        with atomic_write(self.settings_folder.parent / RESUME_FILE) as file:
            self.model.save(file)
            with zipfile.ZipFile(file, "a") as archive, archive.open(_STATE, "w", force_zip64=True) as entry:
                th.save(state, entry, pickle_module=cloudpickle, pickle_protocol=5)  # older ones copy arrays often
        if normalizer is not None:  # the zoo's playback needs it, and the zoo writes it only at the end
            with atomic_write(self.settings_folder / "vecnormalize.pkl") as file:
                pickle.dump(normalizer, file)
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN_SAVES, (now - started) / _MOST_TIME_SAVING)

    def _on_training_start(self) -> None:
        self._save()
        self._is_training = True

    def _on_step(self) -> bool:
        if time.monotonic() >= self._due or (self.save_freq > 0 and self.n_calls % self.save_freq == 0):
            self._save()
        return not self.is_stopping

    def _on_training_end(self) -> None:
        # The zoo also calls this after a failure, and a second time after a success.
        if self._is_training and sys.exception() is None:
            self._save()
        self._is_training = False
