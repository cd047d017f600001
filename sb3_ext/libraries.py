"""Other libraries' games, offered as ours."""

import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from sb3_ext.registry import game_ids, load_player, make_game, register_game
from sb3_ext.util.errors import InputError, as_mapping, blaming, check_choice, check_keys, import_extra, keywords_of

if TYPE_CHECKING:
    from sb3_ext.games.game import Game

_OPENSPIEL = "openspiel/"


def _from_pettingzoo(name: str, **settings: Any) -> Any:
    pettingzoo = import_extra("pettingzoo", "pettingzoo")
    check_choice("PettingZoo env", name, pettingzoo.aec_registry)
    try:
        return pettingzoo.make("aec", name, **settings)
    except (pettingzoo.env_registry.exceptions.PettingZooRegistryError, ImportError, TypeError) as error:
        raise InputError(f"Cannot build {name}: {error.__cause__ or error}") from None


def _pettingzoo_game(
    make_env: Callable[..., Any],
    bots: Mapping[str, Any] | None = None,
    /,
    *,
    n_matches: int,
    source_kwargs: Mapping[str, Any] | None = None,
    teams: Any = None,
) -> "Game":
    import_extra("pettingzoo", "pettingzoo")
    from sb3_ext.envs.pettingzoo_game import PettingZooGame

    with blaming("Cannot build the PettingZoo env"):
        game = PettingZooGame(partial(make_env, **as_mapping("source_kwargs", source_kwargs)), n_matches, teams)
    game.add_bots(bots, load_player)
    return game


def register_pettingzoo(
    env_id: str, source: str | Callable[..., Any], bots: Mapping[str, Any] | None = None, **defaults: Any
) -> None:
    """Offer a PettingZoo game, AEC or parallel, as one of ours.

    :param source: its id in PettingZoo's registry, or a function that builds one env of it
    :param bots: names, each with anything that can be an opponent
    :param defaults: env settings. `source_kwargs` goes to the source, and `teams` says who plays with whom.
    """
    make_env = partial(_from_pettingzoo, source) if isinstance(source, str) else source
    register_game(env_id, partial(_pettingzoo_game, make_env, bots), **defaults)


def _openspiel_game(
    source: str,
    bots: Mapping[str, Any] | None = None,
    /,
    *,
    n_matches: int,
    source_kwargs: Mapping[str, Any] | None = None,
    teams: Any = None,
    information_state: bool | None = None,
) -> "Game":
    import_extra("pyspiel", "openspiel")
    from sb3_ext.games.openspiel import OpenSpielGame

    game = OpenSpielGame(source, n_matches, source_kwargs, teams, information_state)
    game.add_bots(bots, load_player)
    return game


def register_openspiel(env_id: str, source: str, bots: Mapping[str, Any] | None = None, **defaults: Any) -> None:
    """Offer one of OpenSpiel's games as one of ours.

    :param source: its name there, with any parameters: "othello", or "go(board_size=9)"
    :param bots: names, each with anything that can be an opponent
    :param defaults: env settings, among them `source_kwargs`, `teams` and `information_state`
    """
    register_game(env_id, partial(_openspiel_game, source, bots), **defaults)


def register_library_games() -> None:
    register_openspiel("Connect4-v0", "connect_four(egocentric_obs_tensor=True)")


def make_any(name: str, **settings: Any) -> Any:
    """A bare `Game`, a gymnasium or PettingZoo env by its id, "openspiel/NAME", or what "module:function" builds."""
    if ":" in name and "-" not in name:
        try:
            return pkgutil.resolve_name(name)(**settings)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"Cannot build {name}: {error}") from None
    if name in game_ids():
        return make_game(name, **settings)
    if name.startswith(_OPENSPIEL):
        check_keys("game setting", settings, keywords_of(_openspiel_game) - {"n_matches"})
        return _openspiel_game(name.removeprefix(_OPENSPIEL), n_matches=1, **settings)
    if "/" in name and name not in gym.registry and ":" not in name:
        return _from_pettingzoo(name, **settings)
    try:
        return gym.make(name, disable_env_checker=True, **settings)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise InputError(f"Cannot build {name}: {error} For your own env, pass --gym-packages.") from None
