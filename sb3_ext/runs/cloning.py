"""A run that is all warm start."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sb3_ext.core.search_space import with_values
from sb3_ext.envs.opponents import POOL, SELF, parse_opponents
from sb3_ext.experience.recordings.library import Library
from sb3_ext.experience.warm_start import WarmStart
from sb3_ext.registry import default_settings, game_settings, observation_settings
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.recording import Pairing, record
from sb3_ext.runs.run import Run
from sb3_ext.runs.transfer import fitted_to_agent
from sb3_ext.util.errors import InputError, as_mapping, warn

_STEPS = 100_000
_LEARNING_RATE = {"linear": [2e-3, 1e-4]}
_GAMES_TO_SCORE = 8
_NOISE = 0.02  # bots that draw no random numbers would otherwise play their training games again


def warm_start_for(recipe: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The recipe's own under these settings. If they name a source, the recipe's sources are not used."""
    own = as_mapping("warm_start", recipe.get("warm_start"))
    if given.keys() & {"bot", "recordings"}:
        kept = {"learning_rate", "batch_size", "symmetries"}
        if "bot" in given and "bot" in own:
            kept.add("steps")
        own = {name: value for name, value in own.items() if name in kept}
    settings = {"learning_rate": _LEARNING_RATE, "symmetries": True, **own, **given}
    if not settings.keys() & {"bot", "recordings"}:
        raise InputError("Name recordings or a --teacher: the recipe has no warm_start to take them from.")
    if "bot" in settings:
        settings.setdefault("steps", _STEPS)
    return settings


def _as_recorded(env_id: str, env_kwargs: dict[str, Any], library: Library, typed: Mapping[str, Any]) -> dict[str, Any]:
    """The game shows what the recordings hold, unless the user has said otherwise."""
    if not library.recordings:
        return env_kwargs
    recorded = observation_settings(env_id, library.recordings[0].settings)
    recorded = {name: value for name, value in recorded.items() if name not in typed}
    if differing := sorted(name for name, value in recorded.items() if env_kwargs.get(name, value) != value):
        warn(f"The recordings' observation settings replace the recipe's {', '.join(differing)}.")
    return env_kwargs | recorded


def cloning_run(plan: Plan, settings: Mapping[str, Any], env_kwargs: Mapping[str, Any], log_folder: Path) -> Run:
    """With the plan's network and env, and exactly the steps that cloning takes.

    :param settings: of the warm start
    :param env_kwargs: go over the recipe's
    """
    warm_start = WarmStart.parse(settings)
    assert warm_start is not None
    library = Library(warm_start.recordings, warm_start.held_out)
    n_steps = warm_start.recorded_steps(library.n_decisions) + warm_start.live_steps
    if not n_steps:
        raise InputError("There is nothing to clone in 0 epochs or steps.")
    recipe = with_values(plan.recipe, {"evaluation.freq": -1})
    recipe |= {"n_timesteps": n_steps, "champion": None, "warm_start": None if plan.trained_agent else dict(settings)}
    recipe["env_kwargs"] = _as_recorded(plan.env, recipe["env_kwargs"] | dict(env_kwargs), library, env_kwargs)
    if plan.trained_agent:
        recipe["env_kwargs"] = fitted_to_agent(plan.env, recipe["env_kwargs"], plan.trained_agent)
    run = Run.start(replace(plan, recipe=recipe), log_folder)
    if plan.trained_agent:  # `-i` leaves a recipe's warm start out
        run.model.warm_start = warm_start
        run.model.cloned_steps = 0
        run.model.studied_steps = 0
        run.model.has_studied = False
    return run


def _teachers_games(run: Run) -> list[Pairing]:
    """Against the run's own opponents, on its own maps."""
    env_id = run.plan.env
    settings = default_settings(env_id) | run.recipe.env_kwargs
    shares = parse_opponents(settings.get("opponents", SELF))
    rng = np.random.default_rng(run.plan.seed)
    names = rng.choice(list(shares), _GAMES_TO_SCORE, p=list(shares.values())).tolist()
    own = {name: value for name, value in settings.items() if name in game_settings(env_id)}
    teacher = run.model.warm_start.bot
    return [
        Pairing(
            env_id, own, teacher, SELF if name == POOL else name, range(game, game + 1), run.plan.seed, noise=_NOISE
        )
        for game, name in enumerate(names)
    ]


def held_out_scores(run: Run) -> dict[str, Any] | None:
    """Of the model as it is now: on the recordings that were held out, or else on new games of its live teacher."""
    model = run.model
    warm_start = model.warm_start
    if model.has_studied and not warm_start.live_steps:
        return model.cloning_scores
    if warm_start.recordings:
        library = Library(warm_start.recordings, warm_start.held_out)
        if (scores := model.course_for(library).scores()) is not None:
            return scores
    if not warm_start.live_steps or model.env_wrappers:
        return None
    pairings = _teachers_games(run)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "held_out.rec")
        record(path, run.plan.env, pairings[0].settings, pairings)
        return model.score_cloning(path)
