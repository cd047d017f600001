"""An agent's results against one opponent."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.players import names_function
from sb3_ext.core.randomness import one_thread
from sb3_ext.core.unit_lists import Choices
from sb3_ext.envs.arena import Arena
from sb3_ext.envs.opponents import SELF, duels_in
from sb3_ext.evaluation.jobs import ONE_JOB, Jobs
from sb3_ext.games.map_set import names_several
from sb3_ext.games.program import is_program
from sb3_ext.games.seats import SeatTable
from sb3_ext.registry import (
    TEST_SEEDS,
    check_env_settings,
    default_settings,
    game_ids,
    game_of,
    game_settings,
    load_agent,
    load_player,
    make_game,
    make_vec_env,
    observation_settings,
    playback_settings,
)
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.util.errors import InputError, as_count, check_choice

MAX_EPISODES = 1_000_000
MAX_SEED = 2**32 - 1
_MAX_TABLES = 32
_MAX_PARTS = 64  # of one pairing
_MAX_PROGRAM_TABLES = 2  # each is a process
_HOPELESS_FORFEITS = 4  # at every table, with no game finished: a bot that hangs would take hours to forfeit them all
_TRAINING_ONLY = ("opponents", "opponent_sampling", "pool", "side", "mirror", "max_forfeits")


@dataclass(frozen=True)
class Contest:
    """A checkpoint against one opponent. Its games come from streams that no training run draws from."""

    model: str
    opponent: str
    env_id: str | None = None  # by default, the one that it was trained on
    seed: int = 0
    deterministic: bool = False
    env_kwargs: dict[str, Any] | None = None
    is_bot: bool = False  # `model` is no checkpoint: a bot's name, module:function, or an exported file
    is_resolved: bool = False  # it takes no more settings from its checkpoint
    simulations: int | None = None  # for MuZero, in place of its own number
    first_seed: int = TEST_SEEDS  # of the range that `seed` counts in

    def against(self, opponent: str) -> "Contest":
        return replace(self, opponent=opponent)

    def on_map(self, name: Any) -> "Contest":
        """A map is a value of the game's `map` setting, or another of its env ids."""
        if not name:
            return self
        if name in game_ids():
            contest = replace(self, env_id=name)
            lists_env_ids = "map" not in game_settings(name) and contest.maps()
            return contest._with_map([name]) if lists_env_ids else contest
        if "map" not in game_settings(env_id := str(self.resolved().env_id)):
            relatives = [other for other in game_ids() if game_of(other) == game_of(env_id)]
            check_choice(f"map for {env_id}", name, relatives)
        return self.on_listed_map(name) if name in self.maps() else self._with_map(name)

    def on_listed_map(self, name: str) -> "Contest":
        """The others stay, with no share, so that boards are padded as they were in training."""
        return self._with_map({each: int(each == name) for each in self.maps()})

    def _with_map(self, setting: Any) -> "Contest":
        return replace(self, env_kwargs={**(self.env_kwargs or {}), "map": setting})

    def maps(self) -> list[str]:
        """Those that its `map` lists, if any."""
        contest = self.resolved()
        setting = (default_settings(str(contest.env_id)) | (contest.env_kwargs or {})).get("map")
        return list(map(str, setting)) if names_several(setting) else []  # type: ignore[arg-type]

    def resolved(self) -> "Contest":
        """With the env's id and settings filled in from the checkpoint."""
        if self.is_bot or self.is_resolved:
            return self
        saved = read_settings(self.model, "env_id", "env_kwargs")
        if (env_id := self.env_id or saved["env_id"]) is None:
            raise InputError(f"{self.model} was not trained on one of our games; play it with rl_zoo3.enjoy.")
        if env_id == saved["env_id"] and env_id not in game_ids():
            raise InputError(f"{self.model} plays {env_id}. Name the module that registers it with --gym-packages.")
        inherited = observation_settings(env_id, saved["env_kwargs"])
        if env_id == saved["env_id"]:
            inherited |= playback_settings(saved["env_kwargs"])
        elif {env_id, saved["env_id"]} <= set(game_ids()) and game_of(env_id) == game_of(saved["env_id"]):
            inherited |= {name: x for name, x in saved["env_kwargs"].items() if name == "reward_weights"}
        inherited = {name: value for name, value in inherited.items() if name not in _TRAINING_ONLY}
        return replace(self, env_id=env_id, env_kwargs={**inherited, **(self.env_kwargs or {})}, is_resolved=True)


class Venue:
    """The env and the agent of a `Contest`. The agent has one side of each table, and changes sides each game.

    :param first_game: how many games of its own sequence each table skips
    """

    def __init__(self, contest: Contest, n_tables: int, first_game: int = 0, **extra_settings: Any) -> None:
        if contest.opponent == "":
            raise InputError("An opponent's name is empty.")
        contest = contest.resolved()
        self.env_id = str(contest.env_id)
        seed = as_count("seed", contest.seed, 0, MAX_SEED)
        settings = {"max_forfeits": None, **(contest.env_kwargs or {}), **extra_settings}
        settings |= {"opponents": contest.opponent, "mirror": False}
        check_env_settings(settings)
        probe = make_vec_env(self.env_id, **settings)
        self.team_size = probe.game.seat_table.most_rows(probe.arena.side)
        probe.close()
        self.env: VecEnv = make_vec_env(self.env_id, n_tables * self.team_size, contest.first_seed + seed, **settings)
        self.arena: Arena = self.env.arena
        self.arena.first_game = first_game
        self.game = self.arena.game
        self.agent: Any
        if contest.is_bot:
            self.agent = self._stand_in(contest.model)
        else:
            self.agent = load_agent(contest.model, self.game, contest.deterministic, contest.simulations)
            self.arena.bind_learner(self.agent)
        agents_seed = int(np.random.SeedSequence([seed, first_game]).generate_state(1)[0]) if first_game else seed
        set_random_seed(agents_seed)

    def _stand_in(self, name: str) -> Any:
        if names_function(name) or (Path(name).is_file() and not is_program(name)):
            self.arena.stand_in = load_player(name, self.game, name)
            return self.arena.stand_in
        if not self.game.can_advise(name):
            check_choice("bot", name, self.game.bot_names, ", or a checkpoint's .zip or a run's folder")
        self.arena.check_teacher(name)
        self.arena.stand_in = name
        return lambda _, memories: (self.arena.bot_actions(name), list(memories))

    def _act(self, observation: Any, memories: list[Any]) -> tuple[Any, list[Any]]:
        """On the sparse path if the agent can take it, which gives the same games."""
        view = getattr(self.agent, "view", None)
        if view is None or not self.arena.can_list(view):
            return self.agent(observation, memories)
        units = self.arena.acting_units(view)
        options, memories = self.agent.choose(units, memories)
        return Choices(units.rows, units.cells, options), memories

    def ticks(self) -> Iterator[list[dict[str, Any]]]:
        """Play without end, giving each tick's infos, one for each table."""
        observation: Any = self.env.reset()
        memories: list[Any] = [None] * self.env.num_envs
        while True:
            actions, memories = self._act(observation, memories)
            observation, _, dones, infos = self.env.step(actions)
            memories = [None if done else memory for done, memory in zip(dones, memories, strict=True)]
            yield infos[:: self.team_size]


def share_interval(count: int, total: int) -> list[float]:
    """Wilson's, at 95%."""
    return [float(end) for end in scipy.stats.binomtest(count, total).proportion_ci(method="wilson")]


def mean_interval(values: Sequence[float]) -> list[float] | None:
    """Student's, at 95%. One value has none."""
    if len(values) < 2:
        return None
    reach = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
    return [float(np.mean(values) - reach), float(np.mean(values) + reach)]


def _count_tables(episodes: int, opponent: str) -> int:
    """A divisor of `episodes` wastes no game, so one is chosen where it is not much smaller."""
    most = min(episodes, _MAX_PROGRAM_TABLES if is_program(opponent) else _MAX_TABLES)
    return next((n for n in range(most, most // 2, -1) if episodes % n == 0), most)


class _Part(NamedTuple):
    """Some rounds of a pairing, in each of which every table plays one game. It depends on no other part."""

    contest: Contest
    first_game: int
    shares: list[int]  # how many games each table plays: "the first to finish" would favour short games


class _Played(NamedTuple):
    games: list[dict[str, Any]]  # that had a result
    forfeits: list[str]  # the reason for each
    map_name: str


def _parts_of(contest: Contest, episodes: int) -> list[_Part]:
    """They are the same for any number of jobs, and so are the results."""
    n_tables = _count_tables(episodes, contest.opponent)
    totals = np.array([len(share) for share in np.array_split(range(episodes), n_tables)])
    n_rounds = int(totals.max())
    blocks = np.array_split(range(n_rounds), min(n_rounds, _MAX_PARTS))
    return [_Part(contest, int(rounds[0]), np.clip(totals - rounds[0], 0, len(rounds)).tolist()) for rounds in blocks]


def _play_part(part: _Part) -> _Played:
    venue = Venue(part.contest, len(part.shares), part.first_game)
    played = _Played([], [], venue.game.map_name or venue.env_id)
    left = list(part.shares)
    with closing(venue.env), one_thread():
        for infos in venue.ticks():
            for table, info in enumerate(infos):
                if "match" not in info or not left[table]:
                    continue
                left[table] -= 1
                match = info["match"]
                if match["forfeit"] is None:
                    played.games.append({**match, **info["episode"], "table": table})
                else:
                    played.forfeits.append(match["forfeit"])
            if not any(left) or _is_hopeless(played, len(left)):
                break
    return played


def play_round(contest: Contest, n_tables: int, index: int) -> list[int]:
    """One duel's outcome from each table. Rounds of another index have other games.

    Among more sides, that is against one of the others, drawn at random. In a co-operative game, the two players'
    own teams are compared on the same seeds.
    """

    def games_of(pairing: Contest) -> list[dict[str, Any]]:
        return _play_part(_Part(pairing, index, [1] * n_tables)).games

    if seats_of(contest).is_cooperative:
        own = contest.resolved().against(SELF)
        return compared(games_of(own), games_of(replace(own, model=contest.opponent)))
    rng = np.random.default_rng([contest.seed, index])
    return [int(rng.choice(duels_in(game))) for game in games_of(contest)]


def seats_of(contest: Contest) -> SeatTable:
    """Of one match."""
    contest = contest.resolved()
    env_id = str(contest.env_id)
    own = {name: value for name, value in (contest.env_kwargs or {}).items() if name in game_settings(env_id)}
    with closing(make_game(env_id, **own)) as game:
        return game.seat_table


def compared(games: Sequence[dict[str, Any]], others: Sequence[dict[str, Any]]) -> list[int]:
    """1, 0 or -1 for each of the games, by its reward against that of the other game with the same start."""
    by_table = (sorted(each, key=itemgetter("table")) for each in (games, others))
    return [int(np.sign(game["r"] - other["r"])) for game, other in zip(*by_table, strict=False)]


def _is_hopeless(played: _Played, n_tables: int) -> bool:
    return not played.games and len(played.forfeits) >= _HOPELESS_FORFEITS * n_tables


def _joined(parts: Iterator[_Played], n_tables: int) -> _Played:
    """Refuses a pairing in which no game had a result."""
    whole = next(parts)
    while not _is_hopeless(whole, n_tables) and (part := next(parts, None)) is not None:
        whole.games.extend(part.games)
        whole.forfeits.extend(part.forfeits)
    if not whole.games:
        raise InputError(f"Every game was forfeited ({len(whole.forfeits)} played). {whole.forfeits[0]}")
    return whole


def play_each(contests: Sequence[Contest], episodes: int, jobs: Jobs = ONE_JOB) -> Iterator[_Played]:
    """`episodes` games of each, evenly over the sides, less any that are forfeited."""
    episodes = as_count("episodes", episodes, 1, MAX_EPISODES)
    plans = [_parts_of(contest, episodes) for contest in contests]
    with closing(jobs.map(_play_part, [part for parts in plans for part in parts])) as results:
        for parts in plans:
            yield _joined(islice(results, len(parts)), len(parts[0].shares))


def evaluate_each(contests: Sequence[Contest], episodes: int, jobs: Jobs = ONE_JOB) -> Iterator[dict[str, Any]]:
    """Wins, draws, losses and mean statistics."""
    for contest, played in zip(contests, play_each(contests, episodes, jobs), strict=True):
        yield result_row(contest, played)


def evaluate(contest: Contest, episodes: int, jobs: Jobs = ONE_JOB) -> dict[str, Any]:
    (row,) = evaluate_each([contest], episodes, jobs)
    return row


def result_row(contest: Contest, played: _Played) -> dict[str, Any]:
    games = played.games
    outcomes = [game["outcome"] for game in games]
    rewards = [game["r"] for game in games]
    return {
        "opponent": contest.opponent,
        "map": played.map_name,
        "episodes": len(games),
        **counted(outcomes),
        "forfeits": len(played.forfeits),
        "win_rate": outcomes.count(1) / len(games),
        "win_rate_interval": share_interval(outcomes.count(1), len(games)),
        "mean_length": float(np.mean([game["l"] for game in games])),
        "mean_reward": float(np.mean(rewards)),
        "mean_reward_interval": mean_interval(rewards),
        "stats": {name: float(np.mean([game["stats"][name] for game in games])) for name in games[0]["stats"]},
        **_places(games),
    }


def _places(games: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Only among three sides or more."""
    if "ranks" not in games[0]:
        return {}
    places = [game["ranks"][game["side"]] + 1 for game in games]
    return {"mean_place": float(np.mean(places)), "duels": counted([duel for game in games for duel in duels_in(game)])}


def counted(outcomes: list[int]) -> dict[str, int]:
    return {"wins": outcomes.count(1), "draws": outcomes.count(0), "losses": outcomes.count(-1)}


def _on_each_listed_map(contest: Contest) -> list[Contest]:
    """Itself, unless its `map` names several."""
    if not contest.maps():
        return [contest]
    with closing((venue := Venue(contest, 1)).env):
        map_set = venue.game.map_set
    return [contest] if map_set is None else [contest.on_listed_map(name) for name in map_set.played]


def evaluate_all(
    contest: Contest,
    opponents: Sequence[str] | None,
    episodes: int,
    maps: Sequence[str] | None = None,
    jobs: Jobs = ONE_JOB,
) -> Iterator[dict[str, Any]]:
    """On each map against each opponent, or the game's usual ones. All are checked before this returns."""
    places = [contest.on_map(name) for name in maps] if maps else _on_each_listed_map(contest)
    if not opponents:
        with closing((venue := Venue(places[0], 1)).env):
            opponents = venue.game.default_opponents or venue.game.bot_names
    contests = [place.against(name) for place in places for name in opponents]
    for each in contests:
        Venue(each, 1).env.close()
    return evaluate_each(contests, episodes, jobs)
