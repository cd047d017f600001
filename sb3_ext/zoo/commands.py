"""Training with the zoo's flags, and resuming, from our own command."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from sb3_ext.util.errors import without_traceback
from sb3_ext.zoo import register, register_zoo_envs


def run_training(args: Sequence[str]) -> None:
    register()
    from sb3_ext.zoo.command_line import CommandLine, claim_track_flag, spell_out_shipped_agent

    sys.argv = ["sb3-ext train", *args]  # the zoo's `train` takes no arguments
    claim_track_flag()
    spell_out_shipped_agent()
    if (line := CommandLine.current()).is_ours:
        with without_traceback():
            line.check("train")
    importlib.import_module("rl_zoo3.train").train()


def resume_training(run_dir: Path, learners: int | None = None) -> None:
    register_zoo_envs()
    from sb3_ext.runs.run import Run

    with Run.resume(run_dir, learners) as run:
        print(f"Resuming at step {run.model.num_timesteps:,} of {run.recipe.n_timesteps:,}")
        run.train()
        print(f"Saving to {run_dir}")
        run.save()
    run.stop.exit_if_terminated()
