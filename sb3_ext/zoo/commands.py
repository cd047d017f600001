"""Starting and resuming the zoo's training from our own command."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from sb3_ext.errors import InputError, import_users_module, without_traceback
from sb3_ext.files import remove_drafts
from sb3_ext.zoo import register


def run_training(args: Sequence[str]) -> None:
    register()
    from sb3_ext.zoo.command_line import check_training_flags, claim_track_flag

    sys.argv = ["sb3-ext train", *args]
    claim_track_flag()
    with without_traceback():
        check_training_flags()
    importlib.import_module("rl_zoo3.train").train()


def resume_training(run_dir: Path) -> None:
    register()
    from sb3_ext.algorithms.checkpoints import RESUME_FILE
    from sb3_ext.zoo.folder_manager import FolderManager, read_run

    if not (run_dir / RESUME_FILE).is_file():
        raise InputError(f"{run_dir} has no {RESUME_FILE}. Give the folder of a run, such as logs/mppo/LuxS2-v0_1.")
    remove_drafts(run_dir)
    flags, recipe = read_run(run_dir)
    for package in flags["gym_packages"]:
        import_users_module(package)
    manager = FolderManager(run_dir, argparse.Namespace(**flags), recipe)
    model, _ = manager.setup_experiment()
    print(f"Resuming at step {model.num_timesteps:,} of {manager.n_timesteps:,}")
    manager.learn(model)
    manager.save_trained_model(model)
