"""`-i`: a new run that starts from a trained agent."""

import pickle
from pathlib import Path
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.policies.policies import MlpPolicy, MultiInputPolicy
from sb3_ext.registry import algorithm_class, observation_settings
from sb3_ext.runs.folder import NORMALIZER_FILE, REPLAY_BUFFER_FILE
from sb3_ext.runs.normalization import carry_on
from sb3_ext.runs.plan import Plan
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.storage.trust import is_trusted
from sb3_ext.util.errors import blaming, warn

#: The arguments that a saved model has put to use for good.
BUILT_IN = ("policy", "policy_kwargs", "warm_start")


def fitted_to_agent(env_id: str, env_kwargs: dict[str, Any], agent: str) -> dict[str, Any]:
    """The game shows what that agent reads, whatever the recipe was written for."""
    agents = observation_settings(env_id, read_settings(agent, "env_kwargs")["env_kwargs"])
    recipes = observation_settings(env_id, env_kwargs)
    if differing := sorted(name for name, value in recipes.items() if name not in agents or agents[name] != value):
        warn(f"With -i, the agent's own observation settings replace the recipe's {', '.join(differing)}.")
    return {name: value for name, value in env_kwargs.items() if name not in recipes} | agents


def _comparable(value: Any) -> Any:
    """One form for what a recipe may spell in several: a list or a tuple, a class or its name."""
    if isinstance(value, list | tuple):
        return [_comparable(each) for each in value]
    if isinstance(value, dict):
        return {name: _comparable(each) for name, each in value.items()}
    return getattr(value, "__name__", value)


def _warn_of_dropped(model: MaskedAlgorithm, arguments: dict[str, Any]) -> None:
    policy_kwargs = arguments.get("policy_kwargs")
    # A constructor turns these two into what a model keeps, which for some algorithms is another class.
    algorithm: Any = type(model)
    asked = algorithm(arguments["policy"], None, policy_kwargs=policy_kwargs, _init_setup_model=False)
    wanted = _comparable(asked.policy_kwargs)
    kept = _comparable(model.policy_kwargs)
    dropped = []
    classes = {asked.policy_class, model.policy_class}
    is_same_class = len(classes) == 1 or classes == {MlpPolicy, MultiInputPolicy}  # release 0.1.0 had one for both
    if not is_same_class or wanted.get("network_class") != kept.get("network_class"):
        dropped.append("policy")
    dropped += [f"policy_kwargs.{name}" for name in policy_kwargs or () if wanted.get(name) != kept.get(name)]
    if dropped:
        warn(f"With -i, the agent keeps its own network, so the recipe's {', '.join(dropped)} has no effect.")
    if arguments.get("warm_start"):
        warn("With -i, the recipe's warm_start has no effect: cloning would undo what the agent has learned.")


def _may_unpickle(path: Path) -> bool:
    if path.is_file() and not is_trusted():
        warn(f"{path} is a pickle and is not trusted, so the run starts without it.")
    return path.is_file() and is_trusted()


def load_trained_agent(plan: Plan, arguments: dict[str, Any], env: VecEnv) -> MaskedAlgorithm:
    """With the normalisation and the replay buffer that the zoo keeps beside it, where they are."""
    beside = Path(plan.trained_agent).parent
    normalizer = unwrap_vec_normalize(env)
    carry_on(normalizer, plan.trained_agent)
    if normalizer is not None and _may_unpickle(path := beside / plan.env_name / NORMALIZER_FILE):
        with blaming(f"Cannot read {path}"):
            normalizer.ret_rms = pickle.loads(path.read_bytes()).ret_rms

    algorithm = algorithm_class(plan.algo)
    settings = {name: value for name, value in arguments.items() if name not in BUILT_IN}
    if "warm_start" in algorithm.setting_names():
        settings["warm_start"] = None
    if "critic_warmup" in algorithm.setting_names():
        settings["warmed_steps"] = 0
    if "rollout_workers" in algorithm.setting_names():  # Ray is not started unasked
        settings.setdefault("rollout_workers", 0)
    model = algorithm.load(plan.trained_agent, env, **settings)
    _warn_of_dropped(model, arguments)

    if hasattr(model, "load_replay_buffer") and _may_unpickle(path := beside / REPLAY_BUFFER_FILE):
        print("Loading replay buffer")
        with blaming(f"Cannot read {path}"):
            model.load_replay_buffer(path)
    return model
