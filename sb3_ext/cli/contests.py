"""Making sense of the flags that `evaluate`, `watch`, `rate` and `enjoy` share. None is dropped without a word."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sb3_ext.cli.options import settings_from, warn_of_no_effect
from sb3_ext.envs.opponents import POOL, parse_opponents
from sb3_ext.evaluation.contest import MAX_SEED
from sb3_ext.evaluation.matches import MAX_EPISODES
from sb3_ext.evaluation.tracking import Tracking
from sb3_ext.registry import game_ids
from sb3_ext.util.errors import InputError, as_count, check_choice

_WITHOUT_EFFECT = {
    "mirror": "the agent always has one side here",
    "pool": "only training fills the pool",
    "stagger": "games that are cut short do not count here",
    "unit_reward_weights": "only training credits single units",
    "render_mode": "the command decides what is drawn",
}


def check_terms(env: str | None, seed: int, episodes: int = 1) -> None:
    """Before anything is loaded, started or waited for."""
    as_count("--episodes", episodes, 1, MAX_EPISODES)
    as_count("--seed", seed, 0, MAX_SEED)
    if env is not None:
        check_choice("game", env, game_ids())


def check_output(flag: str, path: Path | None) -> None:
    """Before the games are played, so that none is lost."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"{flag} takes a file, and {path} is a folder.")
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write {path}, since {nearest} is a file.")


def contest_settings(env_kwargs: Sequence[str] | None, overruled: Mapping[str, str]) -> dict[str, Any]:
    """:param overruled: the settings that this command's own flags have decided, each with that flag"""
    settings = settings_from(env_kwargs)
    reasons = _WITHOUT_EFFECT | {name: f"{flag} decides that" for name, flag in overruled.items()}
    for name in settings:
        if name in reasons:
            warn_of_no_effect(f"{name} in --env-kwargs", reasons[name])
    return settings


def opponents_from(named: Sequence[str] | None, settings: Mapping[str, Any]) -> list[str] | None:
    """Those that a flag has named, or else those under the setting `opponents`."""
    if not named and "opponents" in settings:
        shares = parse_opponents(settings["opponents"])
        named = [name for name, share in shares.items() if share]
        if len({shares[name] for name in named}) > 1:
            warn_of_no_effect("An opponent's share in --env-kwargs", "each is played equally often")
    if named and POOL in named:
        warn_of_no_effect(f"Opponent {POOL!r}", "only training fills the pool, so the agent plays itself")
    return list(named) if named else None


def tracking_from(track: bool, project: str | None, entity: str | None) -> Tracking | None:
    if track:
        return Tracking(project, entity)
    if project != "sb3":
        warn_of_no_effect("--wandb-project-name", "--track is not given")
    if entity is not None:
        warn_of_no_effect("--wandb-entity", "--track is not given")
    return None


def overruled_by(opponents: Sequence[str] | None, maps: Sequence[str] | None, env: str | None) -> dict[str, str]:
    """For `contest_settings`, from `--opponents` and `--maps`."""
    overruled = {}
    if opponents:
        overruled["opponents"] = "--opponents"
    if maps and not set(maps) & set(game_ids()):
        overruled["map"] = "--maps"
    if maps and env is not None and env not in maps and set(maps) <= set(game_ids()):
        warn_of_no_effect("--env", "--maps names env ids")
    return overruled
