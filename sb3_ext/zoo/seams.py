"""Every change that we make to the zoo's modules."""

import pkgutil
from typing import Any

from rl_zoo3 import exp_manager, utils

from sb3_ext.registry import ALGORITHMS
from sb3_ext.zoo.command_line import claim_track_flag, spell_out_shipped_agent, storing_settings
from sb3_ext.zoo.envs import env_maker
from sb3_ext.zoo.playback import Playback


def _new_manager(cls: type, args: Any = None, algo: str | None = None, *_: Any, **__: Any) -> Any:
    if cls is exp_manager.ExperimentManager and algo in ALGORITHMS:
        # Not at the top: importing either may be what has set off the hook.
        from sb3_ext.zoo.manager import TrainingManager
        from sb3_ext.zoo.optimizing import OptimizingManager

        cls = OptimizingManager if getattr(args, "optimize_hyperparameters", False) else TrainingManager
    return object.__new__(cls)


def install() -> None:
    claim_track_flag()
    spell_out_shipped_agent()
    utils.ALGOS.update({name: pkgutil.resolve_name(path) for name, path in ALGORITHMS.items()})
    exp_manager.ExperimentManager.__new__ = staticmethod(_new_manager)  # type: ignore[method-assign]
    utils.StoreDict.__call__ = storing_settings(utils.StoreDict.__call__)  # type: ignore[method-assign]
    exp_manager.make_vec_env = env_maker(exp_manager.make_vec_env)
    playback = Playback(utils.get_model_path, env_maker(utils.make_vec_env), utils.VecFrameStack)
    for name in ("get_model_path", "make_vec_env", "VecFrameStack", "VecNormalize"):
        setattr(utils, name, getattr(playback, name))
