"""An agent's results against one opponent."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sb3_ext.core.randomness import one_thread
from sb3_ext.envs.opponents import SELF, duels_in
from sb3_ext.evaluation.contest import Contest, Venue, seats_of
from sb3_ext.evaluation.jobs import ONE_JOB, Jobs
from sb3_ext.evaluation.scores import compared, counted, mean_interval, places_in, share_interval
from sb3_ext.games.program import is_program
from sb3_ext.util.errors import InputError, as_count

MAX_EPISODES = 1_000_000
_MAX_TABLES = 32
_MAX_PARTS = 64  # of one pairing
_MAX_PROGRAM_TABLES = 2  # each is a process
_HOPELESS_FORFEITS = 4  # at every table, with no game finished: a bot that hangs would take hours to forfeit them all


def _count_tables(episodes: int, opponent: str) -> int:
    """A divisor of `episodes` wastes no game, so one is chosen where it is not much smaller."""
    most = min(episodes, _MAX_PROGRAM_TABLES if is_program(opponent) else _MAX_TABLES)
    return next((n for n in range(most, most // 2, -1) if episodes % n == 0), most)


class _Part(NamedTuple):
    """Some rounds of a pairing, in each of which every table plays one game. It depends on no other part."""

    contest: Contest
    first_game: int
    shares: tuple[int, ...]  # how many games each table plays: "the first to finish" would favour short games


class Origin(NamedTuple):
    """Where a game was played. With its `Contest`, that is enough to play it again."""

    first_game: int  # of its part
    shares: tuple[int, ...]  # of its part
    table: int
    number: int  # among that table's games in the part


class Played(NamedTuple):
    games: list[dict[str, Any]]  # that had a result
    forfeits: list[str]  # the reason for each
    map_name: str


def _parts_of(contest: Contest, episodes: int) -> list[_Part]:
    """They are the same for any number of jobs, and so are the results."""
    n_tables = _count_tables(episodes, contest.opponent)
    totals = np.array([len(share) for share in np.array_split(range(episodes), n_tables)])
    n_rounds = int(totals.max())
    blocks = np.array_split(range(n_rounds), min(n_rounds, _MAX_PARTS))
    parts = []
    for rounds in blocks:
        shares = np.clip(totals - rounds[0], 0, len(rounds))
        parts.append(_Part(contest, int(rounds[0]), tuple(shares.tolist())))
    return parts


def _play_part(part: _Part) -> Played:
    venue = Venue(part.contest, len(part.shares), part.first_game)
    played = Played([], [], venue.game.map_name or venue.env_id)
    left = list(part.shares)
    with closing(venue.env), one_thread():
        venue.count_only(left)
        for infos in venue.ticks():
            for table, info in enumerate(infos):
                if "match" not in info or not left[table]:
                    continue
                origin = Origin(part.first_game, part.shares, table, part.shares[table] - left[table])
                left[table] -= 1
                venue.count_only(left)
                match = info["match"]
                if match["forfeit"] is None:
                    played.games.append({**match, **info["episode"], "table": table, "origin": origin})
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
        return _play_part(_Part(pairing, index, (1,) * n_tables)).games

    if seats_of(contest).is_cooperative:
        own = contest.resolved().against(SELF)
        return compared(games_of(own), games_of(replace(own, model=contest.opponent)))
    rng = np.random.default_rng([contest.seed, index])
    return [int(rng.choice(duels_in(game))) for game in games_of(contest)]


def _is_hopeless(played: Played, n_tables: int) -> bool:
    return not played.games and len(played.forfeits) >= _HOPELESS_FORFEITS * n_tables


def _joined(parts: Iterator[Played], n_tables: int) -> Played:
    """Refuses a pairing in which no game had a result."""
    whole = next(parts)
    while not _is_hopeless(whole, n_tables) and (part := next(parts, None)) is not None:
        whole.games.extend(part.games)
        whole.forfeits.extend(part.forfeits)
    if not whole.games:
        raise InputError(f"Every game was forfeited ({len(whole.forfeits)} played). {whole.forfeits[0]}")
    return whole


def play_each(contests: Sequence[Contest], episodes: int, jobs: Jobs = ONE_JOB) -> Iterator[Played]:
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


def result_row(contest: Contest, played: Played) -> dict[str, Any]:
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
        **places_in(games),
    }


def result_text(report: dict[str, Any], who: str) -> str:
    """A sentence about one finished match, from its `info["match"]` with its `length`."""
    if report["forfeit"] is not None:
        return f"The game was forfeited after {report['length']} turns, and has no result."
    result = ("drew", "won", "lost")[report["outcome"]]
    return f"{who}, as player {report['side']}, {result} after {report['length']} turns."


def _on_each_listed_map(contest: Contest) -> list[Contest]:
    """Itself, unless its `map` names several."""
    if not contest.maps():
        return [contest]
    with closing((venue := Venue(contest, 1)).env):
        map_set = venue.game.map_set
    return [contest] if map_set is None else [contest.on_listed_map(name) for name in map_set.played]


def pairings_of(contest: Contest, opponents: Sequence[str] | None, maps: Sequence[str] | None) -> list[Contest]:
    """On each map against each opponent, or the game's usual ones. All are checked before this returns."""
    places = [contest.on_map(name) for name in maps] if maps else _on_each_listed_map(contest)
    if not opponents:
        with closing((venue := Venue(places[0], 1)).env):
            opponents = venue.game.default_opponents or venue.game.bot_names
    contests = [place.against(name) for place in places for name in opponents]
    for each in contests:
        Venue(each, 1).env.close()
    return contests


def evaluate_all(
    contest: Contest,
    opponents: Sequence[str] | None,
    episodes: int,
    maps: Sequence[str] | None = None,
    jobs: Jobs = ONE_JOB,
) -> Iterator[dict[str, Any]]:
    return evaluate_each(pairings_of(contest, opponents, maps), episodes, jobs)
