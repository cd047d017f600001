"""Gym-µRTS's encoder-decoder weights, as an `MPPO` model."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch as th

from sb3_ext.algorithms.mppo import MPPO
from sb3_ext.games.microrts.observation import N_PLANES, spaces_for
from sb3_ext.util.errors import InputError, check_choice

WEIGHT_SUFFIXES = (".pt", ".pth", ".npz")
_LAYERS = {  # theirs: ours
    **{f"encoder.{3 * n + 1}": f"network.encoder.{3 * n}" for n in range(4)},
    **{f"actor.{2 * n}": f"network.decoder.{2 * n}" for n in range(3)},
    "actor.6": "action_net",
    "critic.1": "network.critic.0",
    "critic.3": "value_net",
}
_PAPER_SETTINGS = {"learning_rate": 2.5e-4, "n_steps": 256, "batch_size": 1536, "n_epochs": 4, "ent_coef": 0.01}


def _read(path: Path) -> dict[str, th.Tensor]:
    check_choice("file type", path.suffix.lower(), WEIGHT_SUFFIXES)
    try:
        saved = dict(np.load(path)) if path.suffix.lower() == ".npz" else th.load(path, "cpu", weights_only=True)
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, ValueError, EOFError, LookupError):
        saved = None
    if not isinstance(saved, Mapping) or not all(isinstance(x, np.ndarray | th.Tensor) for x in saved.values()):
        raise InputError(f"{path} is damaged, or is not a plain state dict as th.save(agent.state_dict()) writes one.")
    # The paper's own scripts nest the same layers one level deeper.
    return {key.replace("._encoder", "").replace(".deconv", ""): th.as_tensor(x) for key, x in saved.items()}


def import_gridnet(path: Path) -> MPPO:
    """Needs no Java. Weights for 29 planes give a model for `partial_observability`."""
    theirs = _read(path)
    names = {f"{old}.{kind}": f"{new}.{kind}" for old, new in _LAYERS.items() for kind in ("weight", "bias")}
    if odd := sorted(theirs.keys() ^ names.keys()):
        raise InputError(f"{path} is not Gym-µRTS's encoder-decoder: it has, or lacks, {', '.join(odd[:4])}.")
    is_partial = theirs["encoder.1.weight"].shape[1:2] == (N_PLANES + 2,)

    model = MPPO("GridNetPolicy", None, clip_range=0.1, clip_range_vf=0.1, _init_setup_model=False, **_PAPER_SETTINGS)  # type: ignore[arg-type]
    model.observation_space, model.action_space = spaces_for((16, 16), is_partial)
    model.n_envs = 1
    model.env_id = "MicroRTS-v0"
    model.env_kwargs = {"partial_observability": is_partial}
    model._setup_model()
    ours = model.policy.actor_critic.state_dict()
    for old, new in names.items():
        weights = theirs[old]
        if new == "action_net.weight" and weights.ndim == 4:
            weights = weights.permute(1, 2, 3, 0).flatten(1)  # [in, out, 3, 3] to [out, tap and in]
        if weights.shape != ours[new].shape:
            raise InputError(f"In {path}, {old} has shape {tuple(theirs[old].shape)}, unlike the paper's network.")
        ours[new].copy_(weights)
    return model
