"""What a name on the command line stands for."""

import pkgutil
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sb3_ext.evaluation.sources import digest_of
from sb3_ext.games.lux import LuxGame
from sb3_ext.games.lux.base import BaseLuxGame
from sb3_ext.games.program import is_program
from sb3_ext.registry import game_ids, game_of, game_settings
from sb3_ext.storage.checkpoints import model_in, read_settings
from sb3_ext.util.errors import InputError, check_choice
from sb3_ext.util.shipped import shipped_model


class Contestant(NamedTuple):
    kind: Literal["bot", "checkpoint", "program"]
    name: str
    label: str  # in results; a checkpoint's has a digest, since training writes new weights to the same path
    game_class: type[BaseLuxGame]  # the game that it needs; every Lux game can also seat those of `LuxGame`
    settings: dict[str, Any]  # of that game


def _lux_games() -> dict[str, type[BaseLuxGame]]:
    """By env id, with `LuxS2-v0` first."""
    return {env_id: pkgutil.resolve_name(game_of(env_id)) for env_id in game_ids() if env_id.startswith("LuxS2")}


def _checkpoint(name: str) -> Contestant:
    path = model_in(Path(name))
    saved = read_settings(path, "env_id", "env_kwargs")
    env_id = saved["env_id"]
    if env_id not in _lux_games():
        raise InputError(f"{name} was not trained on Lux, but on {env_id or 'an env that is not one of ours'}.")
    settings = {key: value for key, value in saved["env_kwargs"].items() if key in game_settings(env_id)}
    return Contestant("checkpoint", name, f"{name}@{digest_of(path)[:8]}", _lux_games()[env_id], settings)


def identify(name: str) -> Contestant:
    bots: dict[str, type[BaseLuxGame]] = {}
    for game_class in _lux_games().values():
        bots = dict.fromkeys(game_class.bot_names, game_class) | bots
    if name in bots:
        return Contestant("bot", name, name, bots[name], {})
    if is_program(name):
        return Contestant("program", name, name, LuxGame, {})
    if not name or not (Path(name).exists() or shipped_model(name)):
        check_choice("player", name, bots, ", or the path of a checkpoint or a competition bot")
    return _checkpoint(name)
