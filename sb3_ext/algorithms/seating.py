"""A loaded model as a player of a game, seeing what it was trained on."""

from dataclasses import replace
from pathlib import Path

from gymnasium import spaces

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.core.sight import Lens
from sb3_ext.core.spaces import has_mask
from sb3_ext.core.wrappers import masked_space, stacked_space
from sb3_ext.policies.agent import Agent
from sb3_ext.storage.checkpoints import check_fits
from sb3_ext.util.errors import InputError, warn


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
    if model.env_id is None and not has_mask(model.observation_space):
        raise InputError(f"{checkpoint} was not trained on one of our games.")
    if model.env_wrappers is None:
        _warn_of_recipes_wrappers(checkpoint)
    lens = Lens.from_records(model.env_wrappers or (), seen, acted)
    unstacked = masked_space(lens.observation_space, lens.action_space)
    stacked = stacked_space(unstacked, model.preprocessing.n_frames)
    try:
        check_fits(vars(model), stacked, lens.action_space, str(checkpoint))
    except InputError as error:
        if not model.env_wrappers:
            raise
        names = ", ".join(record.name for record in model.env_wrappers)
        raise InputError(
            f"{error} It was trained under the wrapper {names}. Only an ObservationWrapper or an ActionWrapper that "
            "keeps no state can be applied here; rl_zoo3.enjoy applies any."
        ) from None
    for name, (mean, _) in model.preprocessing.mean_and_std.items():
        if (unstacked[name].shape or ())[-mean.ndim :] != mean.shape:
            raise InputError(
                f"{checkpoint} normalises each tile of a {mean.shape} board by itself, so it fits no other size."
            )
    return replace(model.as_agent(), lens=lens if model.env_wrappers else None)
