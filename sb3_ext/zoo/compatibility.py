"""The zoo's internals that we rely on, checked before any is touched."""

import importlib
from operator import attrgetter

from sb3_ext.util.errors import InputError, keywords_of

_TESTED_VERSION = "2.9.2"
_MAKE_VEC_ENV = ("n_envs", "seed", "monitor_dir", "wrapper_class", "env_kwargs")
_EXPECTED: dict[str, dict[str, tuple[str, ...]]] = {  # module: {name: parameters}
    "rl_zoo3.exp_manager": {
        "make_vec_env": _MAKE_VEC_ENV,
        "ExperimentManager.__init__": ("args", "algo", "env_id", "config", "env_kwargs", "eval_env_kwargs"),
        "ExperimentManager.setup_experiment": (),
        "ExperimentManager.learn": ("model",),
        "ExperimentManager.save_trained_model": ("model",),
        "ExperimentManager.objective": ("trial",),
        "ExperimentManager.hyperparameters_optimization": (),
        "ExperimentManager.load_trial": ("storage", "study_name", "trial_id", "convert"),
    },
    "rl_zoo3.utils": {
        "ALGOS": (),
        "StoreDict.__call__": ("parser", "namespace", "values"),
        "VecFrameStack": (),
        "make_vec_env": _MAKE_VEC_ENV,
        "get_model_path": ("exp_id", "folder", "algo", "env_name"),
    },
}


def check_zoo() -> None:
    for module_name, names in _EXPECTED.items():
        for name, parameters in names.items():
            try:
                found = attrgetter(name)(importlib.import_module(module_name))
                if not parameters or keywords_of(found) >= set(parameters):
                    continue
            except (AttributeError, ImportError):
                pass
            raise InputError(
                f"sb3_ext does not recognise this RL Zoo ({module_name}.{name} has changed), so the zoo cannot run its "
                f"algorithms or games. Run: pip install rl-zoo3=={_TESTED_VERSION}"
            )
