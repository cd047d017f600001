"""Runs of equal CPU time, for comparing methods that step at different speeds."""

import contextlib
import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.zoo.commands import run_training


def train_for(minutes: float, algo: str, env_id: str, seed: int, folder: Path, params: Sequence[str] = ()) -> Path:
    """The default recipe, with its schedules stretched over so much CPU time. Returns the run's folder.

    The folder also gets "untrained.zip".
    """
    run = folder / algo / f"{env_id}_1"
    on_played = MaskedAlgorithm._on_played
    started: list[float] = []

    def remaining() -> float:
        return max(1 - (time.process_time() - started[0]) / (60 * minutes), 0) if started else 1

    def follow_the_clock(model: MaskedAlgorithm, *_: int) -> None:
        model._current_progress_remaining = remaining()

    def play_while_there_is_time(model: MaskedAlgorithm, callback: BaseCallback, played: Any) -> bool:
        if not started:
            model.save(run / "untrained.zip")
            started.append(time.process_time())
        return on_played(model, callback, played) and remaining() > 0

    flags = ["--algo", algo, "--env", env_id, "--seed", str(seed), "-f", str(folder), "--eval-freq", "-1"]
    with (
        patch.object(MaskedAlgorithm, "_update_current_progress_remaining", follow_the_clock),
        patch.object(MaskedAlgorithm, "_on_played", play_while_there_is_time),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        run_training([*flags, "-n", str(10**9), *(["-params", *params] if params else [])])
    return run
