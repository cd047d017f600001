"""What a run does between steps, besides keeping `resume.zip`: evaluation, GIFs, W&B and pauses."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.logger import KVWriter

from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.randomness import random_streams_kept
from sb3_ext.evaluation.contest import Contest
from sb3_ext.evaluation.playback import film
from sb3_ext.evaluation.tracking import Tracker
from sb3_ext.util.errors import InputError


class CallFunction(BaseCallback):
    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__()
        self.function = function

    def _on_step(self) -> bool:
        self.function()
        return True


class EvaluationCallback(EvalCallback):
    """Seats the live policy as "self", under the run's final reward weights, so that scores compare."""

    model: Any

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq:
            return True
        with random_streams_kept():
            if arena_of(self.eval_env) is not None:
                self.model.bind(self.eval_env)
            return super()._on_step()


class _AfterCheckpoint(BaseCallback):
    """Comes after SB3's `CheckpointCallback`, which saves every `save_freq` calls."""

    def __init__(self, run_dir: Path, save_freq: int) -> None:
        super().__init__()
        self.run_dir = run_dir
        self.save_freq = save_freq

    def _on_checkpoint(self, path: Path) -> None:
        raise NotImplementedError

    def _on_step(self) -> bool:
        if self.save_freq > 0 and self.n_calls % self.save_freq == 0:
            with random_streams_kept():
                self._on_checkpoint(self.run_dir / f"rl_model_{self.num_timesteps}_steps.zip")
        return True


class GifCallback(_AfterCheckpoint):
    def __init__(self, run_dir: Path, save_freq: int, opponent: str) -> None:
        super().__init__(run_dir, save_freq)
        self.opponent = opponent

    def _on_training_start(self) -> None:
        if (arena := arena_of(self.training_env)) is not None:
            with suppress(NotImplementedError):
                arena.game.render(0)
                return
        raise InputError("save_gifs needs a Game that has a picture.")

    def _on_checkpoint(self, path: Path) -> None:
        film(Contest(str(path), self.opponent), path.with_suffix(".gif"))


class FigureWriter(KVWriter):
    """Hands a function the numbers among what is logged, and their step."""

    def __init__(self, take: Callable[[dict[str, Any], int], None]) -> None:
        self.take = take

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
        self.take({key: x for key, x in key_values.items() if isinstance(x, int | float | np.number)}, step)

    def close(self) -> None:
        """Whatever takes the figures outlives the logger."""


class TrackingCallback(_AfterCheckpoint):
    """Sends all that is logged, and the checkpoints."""

    def __init__(self, run_dir: Path, save_freq: int, tracker: Tracker) -> None:
        super().__init__(run_dir, save_freq)
        self.tracker = tracker

    def _on_training_start(self) -> None:
        self.logger.output_formats.append(FigureWriter(self.tracker.log))

    def _on_checkpoint(self, path: Path) -> None:
        self.tracker.log_checkpoint(path)


class AtSteps(BaseCallback):
    """Calls a function once each of these steps is passed, between an update and the next rollout.

    Training ends when it returns False.
    """

    def __init__(self, steps: Iterable[int], function: Callable[[], bool]) -> None:
        super().__init__()
        self.steps = list(steps)
        self.function = function
        self.goes_on = True

    def _on_rollout_start(self) -> None:
        if self.steps and self.model.num_timesteps >= self.steps[0]:
            self.steps = [step for step in self.steps if step > self.model.num_timesteps]
            self.goes_on = self.function()

    def _on_step(self) -> bool:
        return self.goes_on
