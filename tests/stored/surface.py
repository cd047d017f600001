"""What users' programs can rely on. Settings are read from the message that an unknown one gets."""

import inspect
import re
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import typer

import sb3_ext
import sb3_ext.games.lux
from sb3_ext.cli.main import app, main
from tests.stored import users_code

ALGORITHMS = ("mppo", "mppg", "mppo_dna", "mppo_lstm", "mqrdqn", "muzero")
GAMES = ("LuxS2-v0", "LuxS2Small-v0", "LuxS2Large-v0", "MicroRTS-v0", "MicroRTS8x8-v0", "HexBattle-v0", "Battle-v0")
UNKNOWN = {"qqqq": 1}


def arguments(definitions):
    """Of a function, or of a method and those that it overrides, to which `*args` and `**kwargs` lead."""
    parameters = inspect.signature(definitions[0]).parameters.values()
    kinds = {each.kind for each in parameters}
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    named = [each for each in named if each.name not in ("self", "cls")]
    positional = [each.name for each in named if each.kind != each.KEYWORD_ONLY]
    keywords = {each.name for each in named if each.kind != each.POSITIONAL_ONLY}
    if definitions[1:]:
        inherited = arguments(definitions[1:])
        if inspect.Parameter.VAR_POSITIONAL in kinds:
            positional += inherited["positional"][len(positional) :]
        if inspect.Parameter.VAR_KEYWORD in kinds:
            keywords |= set(inherited["keywords"])
    required = [each.name for each in named if each.default is each.empty]
    return {"positional": positional, "keywords": sorted(keywords), "required": required}


def method_arguments(cls, name):
    definitions = [getattr(parent, name) for parent in cls.__mro__[:-1] if name in vars(parent)]
    return arguments(definitions) if definitions and all(map(inspect.isfunction, map(_unbound, definitions))) else None


def _unbound(method):
    return getattr(method, "__func__", method)


def own_members(cls):
    """Not those that only SB3 or torch defines, which are theirs to keep."""
    ours = [parent for parent in cls.__mro__ if parent.__module__.startswith("sb3_ext")]
    names = {name for parent in ours for name in vars(parent) if not name.startswith("_")}
    return sorted(names | {"__new__" if issubclass(cls, tuple) else "__init__"})


def public_objects():
    modules = (sb3_ext, sb3_ext.games.lux)
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def commands(command=None, name="sb3-ext"):
    """Each command's positional arguments, by their number, and its flags."""
    command = command or typer.main.get_command(app)
    options = [each for each in command.params if each.param_type_name == "option"]
    flags = [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
    places = [f"argument {number + 1}" for number in range(len(command.params) - len(options))]
    found = {name: sorted(flags + places)}
    for word, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{name} {word}")
    return found


def _choices(attempt):
    try:
        attempt()
    except (sb3_ext.InputError, SystemExit) as error:
        return re.search(r"'qqqq'.*Valid choices: ([\w, ]+)", str(error))[1].strip(", ").split(", ")
    raise AssertionError("An unknown setting was accepted.")


def _command(text, *words):
    """Run it in an empty folder, with this text in given.yml."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder), patch.object(sys, "argv", []):
        Path("given.yml").write_text(text)
        main(words)


def _train(algo, keys):
    recipe = f"Race-v0: {{policy: MlpPolicy, n_timesteps: 1, {keys}}}"
    _command(recipe, "train", "--algo", algo, "--env", "Race-v0", "-conf", "given.yml")


def settings():
    race = partial(sb3_ext.make_vec_env, "Race-v0")
    attempts = {f"{env_id} settings": partial(gym.spec(env_id).entry_point, **UNKNOWN) for env_id in GAMES}
    attempts |= {f"{algo} recipe": partial(_train, algo, "qqqq: 1") for algo in ALGORITHMS}
    attempts["evaluation"] = partial(_train, "mppo", "evaluation: {qqqq: 1}")
    attempts["pbt"] = partial(_command, "qqqq: 1", "pbt", "given.yml")
    attempts["pool"] = partial(race, pool=UNKNOWN)
    attempts["policy"] = partial(sb3_ext.MPPO, "qqqq", race())
    attempts["warm_start"] = partial(sb3_ext.MPPO, "MlpPolicy", race(), warm_start=UNKNOWN)
    attempts["unit_credit"] = partial(sb3_ext.MPPO, "MlpPolicy", race(), unit_credit=UNKNOWN)
    attempts["search"] = partial(sb3_ext.MuZero, "MlpPolicy", race(), search=UNKNOWN)
    for algorithm in (sb3_ext.MQRDQN, sb3_ext.MuZero):
        attempts[f"{algorithm.__name__} policy_kwargs"] = partial(algorithm, "MlpPolicy", race(), policy_kwargs=UNKNOWN)
    spaces = (users_code.Race.observation_space, users_code.Race.action_space)
    for name in sb3_ext.__all__:
        if name.endswith("Policy") and name != "MaskedPolicy":
            attempts[f"{name} policy_kwargs"] = partial(getattr(sb3_ext, name), *spaces, lambda _: 0.0, **UNKNOWN)
    return {name: _choices(attempt) for name, attempt in attempts.items()}
