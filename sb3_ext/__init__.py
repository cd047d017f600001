"""Masked algorithms, grid policies and self-play for Stable-Baselines3.

Importing the package registers its environments. Torch and numba load only when first needed.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sb3_ext.core.spaces import MultiDiscreteArray, mask_space
from sb3_ext.games.game import Game, Tick
from sb3_ext.libraries import register_library_games, register_openspiel, register_pettingzoo
from sb3_ext.registry import ALGORITHMS, make_pettingzoo_env, make_vec_env, register_built_in_games, register_game
from sb3_ext.storage.moved import keep_old_paths
from sb3_ext.util.errors import InputError
from sb3_ext.util.files import provide_numba_cache
from sb3_ext.util.plugins import load_plugins

if TYPE_CHECKING:
    from sb3_ext.algorithms.alphazero import AlphaZero
    from sb3_ext.algorithms.mars import MARS
    from sb3_ext.algorithms.mppg import MPPG
    from sb3_ext.algorithms.mppo import MPPO
    from sb3_ext.algorithms.mppo_dna import MPPODNA
    from sb3_ext.algorithms.mppo_lstm import MPPOLSTM
    from sb3_ext.algorithms.mqrdqn import MQRDQN
    from sb3_ext.algorithms.muzero import MuZero
    from sb3_ext.core.distributions import MaskedDistribution
    from sb3_ext.core.wrappers import MaskInObservation
    from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer
    from sb3_ext.networks.network import Network
    from sb3_ext.policies.policies import (
        AttentionPolicy,
        CnnPolicy,
        FlatCnnPolicy,
        GridNetPolicy,
        InfluencePolicy,
        LinearActorPolicy,
        LinearCriticPolicy,
        MaskedPolicy,
        MlpPolicy,
        ResNetPolicy,
        UNetPolicy,
        UnitPolicy,
        WindowPolicy,
    )

__version__ = "0.2.0"
__all__ = [
    "MARS",
    "MPPG",
    "MPPO",
    "MPPODNA",
    "MPPOLSTM",
    "MQRDQN",
    "AlphaZero",
    "AttentionPolicy",
    "CnnPolicy",
    "CompactRolloutBuffer",
    "FlatCnnPolicy",
    "Game",
    "GridNetPolicy",
    "InfluencePolicy",
    "InputError",
    "LinearActorPolicy",
    "LinearCriticPolicy",
    "MaskInObservation",
    "MaskedDistribution",
    "MaskedPolicy",
    "MlpPolicy",
    "MuZero",
    "MultiDiscreteArray",
    "Network",
    "ResNetPolicy",
    "Tick",
    "UNetPolicy",
    "UnitPolicy",
    "WindowPolicy",
    "make_pettingzoo_env",
    "make_vec_env",
    "mask_space",
    "register_game",
    "register_openspiel",
    "register_pettingzoo",
]

_LAZY = {
    **{path.partition(":")[2]: path.partition(":")[0].removeprefix("sb3_ext.") for path in ALGORITHMS.values()},
    "MaskInObservation": "core.wrappers",
    "CompactRolloutBuffer": "experience.rollout_buffer",
    "MaskedDistribution": "core.distributions",
    "Network": "networks.network",
    **{name: "policies.policies" for name in __all__ if name.endswith("Policy")},
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


keep_old_paths()
provide_numba_cache()
register_built_in_games()
register_library_games()
load_plugins()
