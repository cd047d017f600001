"""`normalize` for masked envs: boards by plane, and a loaded agent's statistics carried on."""

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ext.core.preprocessing import Preprocessing
from sb3_ext.core.wrappers import moments_of
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.storage.stock import ADD_STATISTICS
from sb3_ext.util.errors import InputError


class PlaneMeanStd(RunningMeanStd):
    """One mean and variance for each plane, so that they serve a board of any size."""

    def update(self, arr: np.ndarray) -> None:
        super().update(arr.reshape(-1, arr.shape[-1]))


def normalize_by_plane(normalizer: VecNormalize) -> None:
    if "obs" in (moments := moments_of(normalizer)):
        moments["obs"] = PlaneMeanStd(shape=moments["obs"].mean.shape[-1:])


def carry_on(normalizer: VecNormalize | None, checkpoint: str) -> None:
    """Start from the checkpoint's statistics of observations."""
    saved = read_settings(checkpoint, "preprocessing", "num_timesteps")
    preprocessing = saved["preprocessing"] or Preprocessing()  # imported weights have never met an env
    if preprocessing.lacks_statistics:
        raise InputError(f"A run cannot start from {checkpoint}. {ADD_STATISTICS}")
    moments = moments_of(normalizer)
    if preprocessing.mean_and_std.keys() != moments.keys():
        needed = "true" if preprocessing.mean_and_std else "false"
        raise InputError(
            f"{checkpoint} was trained with normalize: {needed} for its observations; the recipe must agree."
        )
    for name, (mean, std) in preprocessing.mean_and_std.items():
        moments[name].mean = mean
        moments[name].var = std**2
        moments[name].count = max(saved["num_timesteps"], 1)
