"""`--track` for our algorithms."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.logger import KVWriter

from sb3_ext.evaluation.tracking import Tracker, Tracking
from sb3_ext.zoo.command_line import had_track_flag
from sb3_ext.zoo.periodic import AfterCheckpointCallback


def tracking_of(flags: argparse.Namespace) -> Tracking | None:
    """None unless this command asks for it, or the run that is being resumed did."""
    if not had_track_flag() and not getattr(flags, "wandb_id", None):
        return None
    return Tracking(flags.wandb_project_name, flags.wandb_entity, flags.wandb_group, flags.wandb_tags)


class _Writer(KVWriter):
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
        self.tracker.log({key: x for key, x in key_values.items() if isinstance(x, int | float | np.number)}, step)

    def close(self) -> None:
        """The tracker outlives the logger."""


class TrackingCallback(AfterCheckpointCallback):
    """Sends all that is logged, and the checkpoints."""

    def __init__(self, tracker: Tracker, run_dir: Path, save_freq: int) -> None:
        super().__init__(run_dir, save_freq)
        self.tracker = tracker

    def _on_training_start(self) -> None:
        self.logger.output_formats.append(_Writer(self.tracker))

    def _on_checkpoint(self, path: Path) -> None:
        self.tracker.log_checkpoint(path)
