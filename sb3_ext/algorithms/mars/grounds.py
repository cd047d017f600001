"""Where members play: in one of our games, or in any other env.

A generation is cut into parts of at most `n_envs` games. A part carries all that it depends on, so it has the same
result in any process, and the parts are the same for any number of processes.
"""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize, unwrap_vec_normalize

from sb3_ext.core.fixtures import Episode, Fixture, RefereeLink, SeriesLink
from sb3_ext.core.wrappers import VecObsFrameStack, layers_of
from sb3_ext.experience.collector import Orders
from sb3_ext.experience.env_copies import Statistics, env_builder
from sb3_ext.experience.member_collector import MemberCollector
from sb3_ext.policies.base import NetworkPolicy
from sb3_ext.policies.members import Members
from sb3_ext.util.errors import InputError, warn

_CARRIED_WRAPPERS = (VecMonitor, VecNormalize, VecObsFrameStack)  # an agent does for itself what these do


class Part(NamedTuple):
    members: list[int]  # those who play in it
    work: Any  # for the player, which knows each member by its place in that list


class Player(Protocol):
    """Plays parts in one process."""

    def play(self, work: Any, team: Members, /) -> Any: ...

    def close(self) -> None: ...


class Harvest(NamedTuple):
    """Of one part."""

    episodes: list[Episode]
    n_games: int
    n_steps: int
    game_seconds: float


class Ground(ABC):
    @abstractmethod
    def own_player(self) -> Player:
        """For this process."""

    @abstractmethod
    def player_for_workers(self) -> Callable[[], Player]:
        """A function that can be pickled."""

    @abstractmethod
    def plan(self, n_directions: int, n_episodes: int, orders: Orders, rng: np.random.Generator) -> list[Part]:
        """A generation in which each member plays `n_episodes` games."""

    @abstractmethod
    def harvest(self, index: int, played: Any) -> Harvest:
        """From what a player gave for that part of the latest plan."""

    def end_generation(self) -> None:  # noqa: B027
        """Every part has been harvested."""


def _as_part(fixtures: Sequence[Fixture]) -> Part:
    members = sorted({player for fixture in fixtures for player in fixture.players if isinstance(player, int)})

    def renumbered(fixture: Fixture) -> Fixture:
        players = (members.index(player) if isinstance(player, int) else player for player in fixture.players)
        return fixture._replace(players=tuple(players))

    return Part(members, [renumbered(fixture) for fixture in fixtures])


class GameGround(Ground):
    """The env only lends its settings: its own matches stand still."""

    def __init__(self, env: VecEnv, series: SeriesLink) -> None:
        self._series = series
        self._n_tables = env.num_envs
        self._monitor = next((each for each in layers_of(env) if isinstance(each, VecMonitor)), None)
        self._parts: list[list[Fixture]] = []
        normalizer = unwrap_vec_normalize(env)
        if normalizer is not None and normalizer.norm_obs and normalizer.training:
            warn("MARS plays a game's matches apart from its env, so the normalisation's statistics stay as they are.")

    def own_player(self) -> RefereeLink:
        return self._series.new_referee()

    def player_for_workers(self) -> Callable[[], Player]:
        return partial(copy.copy, self._series.new_referee())

    def plan(self, n_directions: int, n_episodes: int, orders: Orders, rng: np.random.Generator) -> list[Part]:
        fixtures = self._series.draw(n_directions, n_episodes, rng)
        places = np.array_split(range(len(fixtures)), math.ceil(len(fixtures) / self._n_tables))
        self._parts = [[fixtures[place] for place in part] for part in places]
        return [_as_part(part) for part in self._parts]

    def _write_to_monitor(self, info: dict[str, Any]) -> None:
        monitor = self._monitor
        if monitor is not None and monitor.results_writer is not None and "episode" in info:
            extras = {name: info[name] for name in monitor.info_keywords}
            monitor.results_writer.write_row(
                {**info["episode"], "t": round(time.time() - monitor.t_start, 6), **extras}
            )

    def harvest(self, index: int, played: Any) -> Harvest:
        results, seconds = played
        pairs = zip(self._parts[index], results, strict=True)
        episodes = [episode for fixture, result in pairs for episode in self._series.report(fixture, result)]
        for episode in episodes:
            self._write_to_monitor(episode.info)
        return Harvest(episodes, len(results), sum(result.n_decisions for result in results), seconds)


class _Round(NamedTuple):
    orders: Orders
    seed: int
    n_members: int
    statistics: Statistics | None  # the normaliser's, at the start of the generation


class _EnvPlayer:
    def __init__(self, collector: MemberCollector) -> None:
        self._collector = collector

    @classmethod
    def in_copy(cls, build_env: Callable[[], VecEnv], policy: NetworkPolicy) -> "_EnvPlayer":
        return cls(MemberCollector(build_env(), policy))

    def play(self, work: _Round, team: Members) -> tuple[Harvest, Any]:
        """Also returns what the normaliser saw, which is left as it was."""
        collector = self._collector
        normalizer = unwrap_vec_normalize(collector.env)
        if normalizer is not None and work.statistics is not None:
            work.statistics.copy_to(normalizer)
        episodes = collector.play_round(work.orders, team, np.arange(work.n_members), work.seed)
        seen = None
        if normalizer is not None and work.statistics is not None:
            seen = work.statistics.seen_since(normalizer)
            work.statistics.copy_to(normalizer)
        return Harvest(episodes, len(episodes), collector.n_steps, collector.seconds), seen

    def close(self) -> None:
        """The env is the model's, or ends with its process."""


class EnvGround(Ground):
    """The two members of a direction play in the same env under the same seed, one after the other."""

    def __init__(self, collector: MemberCollector) -> None:
        self._collector = collector
        self._env = collector.env
        self._parts: list[Part] = []
        self._seen: list[Any] = []

    def own_player(self) -> Player:
        return _EnvPlayer(self._collector)

    def player_for_workers(self) -> Callable[[], Player]:
        if self._collector.arena is not None:
            raise InputError("n_jobs cannot copy a game that is under wrappers of your own. Set n_jobs to 1.")
        build_env = env_builder(self._env, range(self._env.num_envs), "MARS's n_jobs")
        return partial(_EnvPlayer.in_copy, build_env, self._collector.policy)

    def plan(self, n_directions: int, n_episodes: int, orders: Orders, rng: np.random.Generator) -> list[Part]:
        statistics = copy.deepcopy(Statistics.of(self._env))
        directions = np.repeat(np.arange(n_directions), n_episodes)
        self._parts = []
        self._seen = []
        for group in np.array_split(directions, math.ceil(len(directions) / self._env.num_envs)):
            work = _Round(orders, int(rng.integers(2**31)), len(group), statistics)
            self._parts += [Part((2 * group + half).tolist(), work) for half in range(2)]
        return self._parts

    def harvest(self, index: int, played: Any) -> Harvest:
        harvest, seen = played
        self._seen.append(seen)
        members = self._parts[index].members
        return harvest._replace(episodes=[each._replace(member=members[each.member]) for each in harvest.episodes])

    def end_generation(self) -> None:
        if (statistics := Statistics.of(self._env)) is not None:
            for seen in self._seen:
                statistics.add(seen)


def ground_for(collector: MemberCollector) -> Ground:
    *wrappers, _ = layers_of(collector.env)
    series = None if collector.arena is None else collector.arena.series()
    if series is not None and all(type(each) in _CARRIED_WRAPPERS for each in wrappers):
        return GameGround(collector.env, series)
    return EnvGround(collector)
