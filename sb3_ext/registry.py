"""The names that users type, joined to the code behind them. Importing this loads nothing heavy."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from sb3_ext.core.arena_link import EnvRecipe
from sb3_ext.util.errors import InputError, check_choice, check_keys, import_extra, keywords_of
from sb3_ext.util.plugins import load_plugins

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv, VecMonitor

    from sb3_ext.algorithms.base import MaskedAlgorithm
    from sb3_ext.envs.arena import Arena
    from sb3_ext.games.game import Game

ALGORITHMS = {
    "mppo": "sb3_ext.algorithms.mppo:MPPO",
    "mppg": "sb3_ext.algorithms.mppg:MPPG",
    "mppo_dna": "sb3_ext.algorithms.mppo_dna:MPPODNA",
    "mppo_lstm": "sb3_ext.algorithms.mppo_lstm:MPPOLSTM",
    "mqrdqn": "sb3_ext.algorithms.mqrdqn:MQRDQN",
    "muzero": "sb3_ext.algorithms.muzero:MuZero",
    "alphazero": "sb3_ext.algorithms.alphazero:AlphaZero",
    "mars": "sb3_ext.algorithms.mars:MARS",
}
# Added to a seed, these give games that no training run has: SB3's seeds lie below 2**32.
VALIDATION_SEEDS = 2**32
TEST_SEEDS = 2**33
RECORDING_SEEDS = 3 * 2**32
_LUX = "sb3_ext.games.lux:LuxGame"
_MICRORTS = "sb3_ext.games.microrts:MicroRTSGame"
_PAPER_OPPONENTS = {"coacAI": 18, "randomBiasedAI": 2, "lightRushAI": 2, "workerRushAI": 2}
_BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "LuxS2-v0": (_LUX, {}),
    "LuxS2Small-v0": (_LUX, {"map_size": 32, "min_factories": 1, "max_factories": 1}),
    "LuxS2Large-v0": (_LUX, {"map_size": 64, "min_factories": 4, "max_factories": 10}),
    "LuxS2Jobs-v0": ("sb3_ext.games.lux.jobs.game:LuxJobsGame", {}),
    "MicroRTS-v0": (_MICRORTS, {"opponents": _PAPER_OPPONENTS}),
    "MicroRTS8x8-v0": (_MICRORTS, {"opponents": _PAPER_OPPONENTS, "map": "basesWorkers8x8A"}),
    "HexBattle-v0": ("sb3_ext.games.hexbattle:HexBattleGame", {"opponents": "stupid"}),
    "Battle-v0": ("sb3_ext.games.battle:BattleGame", {}),
}


def _game_of_id(
    game_class: "Callable[..., Game]", settings_by_id: dict[str, dict[str, Any]], /, n_matches: int, map: str
) -> "Game":
    check_choice("map", map, settings_by_id)
    return game_class(n_matches=n_matches, **settings_by_id[map])


class _EnvFactory:
    """A game's entry point in gymnasium's registry."""

    def __init__(self, env_id: str, game: "str | Callable[..., Game]", defaults: dict[str, Any]) -> None:
        self.env_id = env_id
        self.game = game
        self.defaults = defaults
        self.metadata = {"render_modes": ["human", "rgb_array"]}

    @property
    def game_class(self) -> "Callable[..., Game]":
        return pkgutil.resolve_name(self.game) if isinstance(self.game, str) else self.game

    def game_with(self, env_kwargs: dict[str, Any]) -> "tuple[Callable[..., Game], dict[str, Any]]":
        """What builds the game, and the env's settings. Where a game has no `map`, its env ids serve as maps."""
        settings = {**self.defaults, **env_kwargs}
        own = keywords_of(self.game_class)
        if "map" in own or not isinstance(settings.get("map"), list | tuple | Mapping):
            return self.game_class, settings
        settings_by_id = {
            env_id: {name: value for name, value in {**default_settings(env_id), **env_kwargs}.items() if name in own}
            for env_id in game_ids()
            if game_of(env_id) == self.game
        }
        others = {name: value for name, value in settings.items() if name not in own}
        return partial(_game_of_id, self.game_class, settings_by_id), others

    def arena(self, n_rows: int, env_kwargs: dict[str, Any]) -> "Arena":
        from sb3_ext.envs.arena import Arena

        game_class, settings = self.game_with(env_kwargs)
        arena = Arena(game_class, n_rows, load_player, **settings)
        # A checkpoint names such opponents, so that it holds none of their code.
        named = {"opponents": dict(arena.shares)} if arena.shares.objects and "opponents" in env_kwargs else {}
        arena.recipe = EnvRecipe(self.env_id, env_kwargs | named)
        arena.load_agent = load_file
        return arena

    def vec_env(self, env_kwargs: dict[str, Any], render_mode: str | None, n_rows: int) -> "VecEnv":
        from sb3_ext.envs.opponents import SELF, parse_opponents
        from sb3_ext.envs.vec_env import GameVecEnv

        if (lineup := parse_opponents(env_kwargs.get("opponents", SELF))).objects:
            env_kwargs = env_kwargs | {"opponents": lineup}  # in which models are frozen
        rebuild = partial(self.vec_env, env_kwargs, render_mode)
        return GameVecEnv(self.arena(n_rows, env_kwargs), render_mode, rebuild)

    def __call__(self, render_mode: str | None = None, **env_kwargs: Any) -> gym.Env:
        from sb3_ext.envs.gym_env import GameEnv

        return GameEnv(self.arena(1, env_kwargs), render_mode)


def register_game(env_id: str, game: "str | Callable[..., Game]", **defaults: Any) -> None:
    """Offer a `Game` subclass, or its "module:Class" path, to `gym.make`, `make_vec_env` and the zoo."""
    gym.register(env_id, entry_point=_EnvFactory(env_id, game, defaults))


def register_built_in_games() -> None:
    for env_id, (game, defaults) in _BUILT_IN.items():
        register_game(env_id, game, **defaults)


def game_ids() -> list[str]:
    load_plugins()  # any that had to wait, because it was the one to import this package
    return [env_id for env_id, spec in gym.registry.items() if isinstance(spec.entry_point, _EnvFactory)]


def _factory_of(env_id: str) -> _EnvFactory:
    check_choice("game", env_id, game_ids())
    return gym.spec(env_id).entry_point  # type: ignore[return-value]


def game_of(env_id: str) -> Any:
    """The `Game` class, or its path, that an id was registered with."""
    return _factory_of(env_id).game


def default_settings(env_id: str) -> dict[str, Any]:
    """Those that the id was registered with."""
    return _factory_of(env_id).defaults


def game_settings(env_id: str) -> set[str]:
    """The names of those that the game itself takes."""
    return keywords_of(_factory_of(env_id).game_class) - {"n_matches"}


def observation_settings(env_id: str, env_kwargs: dict[str, Any] | None) -> dict[str, Any]:
    """Those among the settings that decide what a model reads."""
    if env_id not in game_ids():
        return {}
    names = getattr(_factory_of(env_id).game_class, "observation_settings", ())
    return {name: value for name, value in (env_kwargs or {}).items() if name in names}


def check_env_settings(settings: dict[str, Any]) -> None:
    """Refuse those that `make_vec_env` would take for its own arguments."""
    if taken := settings.keys() & keywords_of(make_vec_env) - {"render_mode"}:
        raise InputError(f"{min(taken)} is not an env setting{': use --seed' * (min(taken) == 'seed')}.")


def make_vec_env(
    env_id: str,
    n_envs: int = 1,
    seed: int | None = None,
    *,
    monitor_path: str | None = None,
    monitor_keywords: tuple[str, ...] = (),
    render_mode: str | None = "rgb_array",
    **env_kwargs: Any,
) -> "VecMonitor":
    """A batch of one of our games with `n_envs` learner seats. docs/self_play.md lists the settings."""
    from stable_baselines3.common.vec_env import VecMonitor

    env = _factory_of(env_id).vec_env(env_kwargs, render_mode, n_envs)
    env.seed(seed)
    return VecMonitor(env, monitor_path, monitor_keywords)


def make_game(env_id: str, **settings: Any) -> "Game":
    """One match, with no env around it."""
    from sb3_ext.envs.map_mixture import build_game

    game_class, all_settings = _factory_of(env_id).game_with(settings)
    names = keywords_of(game_class) - {"n_matches"}
    check_keys("game setting", settings, names | game_settings(env_id))
    return build_game(game_class, 1, **{name: value for name, value in all_settings.items() if name in names})


def make_pettingzoo_env(env_id: str, parallel: bool = False, **env_kwargs: Any) -> Any:
    """One match of one of our games as a PettingZoo env, AEC or parallel, with every seat as an agent.

    It takes the game's own settings, `reward_weights` and `render_mode`.
    """
    import_extra("pettingzoo", "pettingzoo")
    from sb3_ext.envs.pettingzoo_env import GameAECEnv, GameParallelEnv

    seating = {name: env_kwargs.pop(name) for name in ("reward_weights", "render_mode") if name in env_kwargs}
    return (GameParallelEnv if parallel else GameAECEnv)(env_id, make_game(env_id, **env_kwargs), **seating)


def playback_settings(env_kwargs: dict[str, Any]) -> dict[str, Any]:
    """A training env's settings, less those that cut games short and that choose maps by results."""
    return {name: value for name, value in env_kwargs.items() if name not in ("stagger", "map_sampling")}


def algorithm_class(algo: str) -> "type[MaskedAlgorithm]":
    check_choice("algorithm", algo, ALGORITHMS)
    return pkgutil.resolve_name(ALGORITHMS[algo])


def load_model(path: str, **kwargs: Any) -> "MaskedAlgorithm":
    """A checkpoint of any of our algorithms."""
    from sb3_ext.core.randomness import random_streams_kept
    from sb3_ext.storage.checkpoints import read_manifest

    algo = read_manifest(path)["algo"]
    check_choice("algorithm in the checkpoint", algo, ALGORITHMS)
    # Building a model draws weights and reseeds. Neither may disturb a run that only wants an opponent.
    with random_streams_kept():
        kwargs.setdefault("seed", None)
        return algorithm_class(algo).load(path, **kwargs)


def load_agent(path: str, game: "Game", deterministic: bool = False, simulations: int | None = None) -> Any:
    """A checkpoint, or a run's folder, as a player of this game: an `Agent`, or a `Lookahead` around one.

    :param simulations: of a search for each move, in place of the agent's own number
    """
    from sb3_ext.algorithms.play_search import looking_ahead, search_of
    from sb3_ext.algorithms.seating import agent_for
    from sb3_ext.envs.rewards import final_rewards
    from sb3_ext.policies.planning import Planner
    from sb3_ext.storage.checkpoints import model_in

    checkpoint = model_in(Path(path))
    model = load_model(str(checkpoint))
    agent = agent_for(model, checkpoint, game.observation_space, game.action_space)
    agent = replace(agent, deterministic=deterministic)
    model.policy.set_training_mode(False)
    search = search_of(model, simulations)
    if isinstance(agent.actor, Planner):
        agent.actor.search = search
    elif search.n_simulations:
        trained_with = (default_settings(model.env_id) if model.env_id in game_ids() else {}) | (model.env_kwargs or {})
        return looking_ahead(model, agent, game, final_rewards(game, trained_with).of_seats, search)
    return agent


def load_file(path: str, game: "Game", deterministic: bool = False) -> Any:
    """As `load_agent`, but it may also be an exported agent, which is always greedy."""
    from sb3_ext.core.players import FunctionPlayer
    from sb3_ext.storage.exported import EXPORTED_PLAYERS

    if (exported := EXPORTED_PLAYERS.get(Path(path).suffix.lower())) is None:
        return load_agent(path, game, deterministic)
    return FunctionPlayer(exported(Path(path), game.observation_space), game.action_space, path)


def load_player(player: Any, game: "Game", name: str) -> Any:
    """Anything that can move, as a bot's name or as a player of a batch of seats."""
    from sb3_ext.experience import players

    return players.load_player(player, game, load_file, name)
