"""A loaded model as a player of a game, seeing what it was trained on."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.core.lens import Lens
from sb3_ext.core.sight import WrapperRecord
from sb3_ext.core.spaces import entries_of
from sb3_ext.core.wrappers import masked_space, stacked_space
from sb3_ext.policies.agent import Agent
from sb3_ext.storage.checkpoints import check_fits
from sb3_ext.storage.stock import ADD_STATISTICS
from sb3_ext.util.errors import InputError, warn

_OUR_KEYS = {"observation": "obs", "action_mask": "mask"}  # by PettingZoo's


class _WithPettingZoosKeys(gym.ObservationWrapper):
    """Shows "obs" and "mask" a second time, for a model that learned in its user's own wrapper of a PettingZoo env."""

    def observation(self, observation: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {theirs: observation[ours] for theirs, ours in _OUR_KEYS.items() if ours in observation} | observation


def _reads_pettingzoos_keys(read: spaces.Space, seen: spaces.Space) -> bool:
    return bool(_OUR_KEYS.keys() & (entries_of(read).keys() - entries_of(seen).keys()))


def _warn_of_recipes_wrappers(checkpoint: Path) -> None:
    """For a checkpoint that does not record its wrappers, the recipe in its run's folder is all that tells."""
    for recipe in checkpoint.parent.glob("*/config.yml"):
        if b"env_wrapper" in recipe.read_bytes():
            warn(
                f"{checkpoint} plays without the env_wrapper in {recipe}, which it does not record. "
                f"To save it with that, run: sb3-ext resume {checkpoint.parent}"
            )


def agent_for(model: MaskedAlgorithm, checkpoint: Path, seen: spaces.Space, acted: spaces.Space) -> Agent:
    """For a game with these spaces of observations and actions."""
    if model.preprocessing.lacks_statistics:
        warn(f"{checkpoint} plays on raw observations. {ADD_STATISTICS}")
    if model.env_wrappers is None:
        _warn_of_recipes_wrappers(checkpoint)
    saved = dict(vars(model))
    records = model.env_wrappers or ()
    if not records and _reads_pettingzoos_keys(model.observation_space, seen):
        saved["observation_space"] = masked_space(model.observation_space, model.action_space)
        records = (WrapperRecord(_WithPettingZoosKeys.__name__, f"{__name__}:{_WithPettingZoosKeys.__name__}"),)
    lens = Lens.from_records(records, seen, acted)
    unstacked = masked_space(lens.observation_space, lens.action_space)
    stacked = stacked_space(unstacked, model.preprocessing.n_frames)
    try:
        check_fits(saved, stacked, lens.action_space, str(checkpoint))
    except InputError as error:
        if not model.env_wrappers:
            raise
        names = ", ".join(record.name for record in model.env_wrappers)
        raise InputError(
            f"{error} It was trained under the wrapper {names}. Only an ObservationWrapper or an ActionWrapper that "
            "keeps no state can be applied here; rl_zoo3.enjoy applies any."
        ) from None
    for name, (mean, _) in model.preprocessing.mean_and_std.items():
        if name in unstacked.spaces and (unstacked[name].shape or ())[-mean.ndim :] != mean.shape:
            raise InputError(
                f"{checkpoint} normalises each tile of a {mean.shape} board by itself, so it fits no other size."
            )
    return replace(model.as_agent(), lens=lens if records else None)
