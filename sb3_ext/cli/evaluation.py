"""`sb3-ext evaluate`, `watch` and `rate`."""

import json
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sb3_ext.cli.options import (
    OPPONENT_HELP,
    AsJson,
    Deterministic,
    Env,
    EnvKwargs,
    GymPackages,
    JobCount,
    Model,
    Seed,
    Simulations,
    Track,
    Untrusted,
    WandbEntity,
    WandbProject,
    warn_of_no_effect,
)
from sb3_ext.evaluation.jobs import Jobs
from sb3_ext.storage.trust import distrusting
from sb3_ext.util.errors import InputError, as_count, as_number, check_choice

if TYPE_CHECKING:
    from sb3_ext.evaluation.contest import Contest
    from sb3_ext.evaluation.matches import Played

Opponents = Annotated[list[str] | None, typer.Option(help=OPPONENT_HELP, show_default="its usual bots")]
Maps = Annotated[
    list[str] | None,
    typer.Option(help="Maps' names or files, or other env ids of the game.", show_default="the model's own"),
]
Episodes = Annotated[int, typer.Option(min=1, help="Games for each pairing, evenly over the sides; up to a million.")]
_POLL_SECONDS = 30
_MOST_PAGES = 3


def _write_pages(losses: "Sequence[tuple[Contest, Played]]", folder: Path) -> None:
    from sb3_ext.evaluation.pages.losses import write_losses

    if not any(played.games for _, played in losses):
        print("No game was lost, so there is no page to write.", file=sys.stderr)
    for contest, played in losses:
        for path in write_losses(contest, played, folder):
            print(f"Wrote {path}", file=sys.stderr, flush=True)


def evaluate(
    model: Model,
    env: Env = None,
    opponents: Opponents = None,
    maps: Maps = None,
    episodes: Episodes = 100,
    seed: Seed = 0,
    deterministic: Deterministic = False,
    simulations: Simulations = None,
    env_kwargs: EnvKwargs = None,
    gym_packages: GymPackages = None,
    as_json: AsJson = False,
    csv: Annotated[Path | None, typer.Option(help="A file for the rows, brought up to date after each.")] = None,
    track: Track = False,
    wandb_project_name: WandbProject = "sb3",
    wandb_entity: WandbEntity = None,
    untrusted: Untrusted = False,
    jobs: JobCount = 1,
    loss_pages: Annotated[
        Path | None, typer.Option(help="A folder for web pages of games that the agent lost.")
    ] = None,
    max_pages: Annotated[int, typer.Option(min=1, help="How many, for each map and opponent.")] = _MOST_PAGES,
) -> None:
    """Report wins, draws, losses and game statistics on each map against each opponent, with 95% intervals.

    Example: sb3-ext evaluate logs/mppo/LuxS2-v0_1 --opponents self scripted --episodes 200
    """
    from sb3_ext.cli import contests, tables
    from sb3_ext.evaluation.contest import Contest
    from sb3_ext.evaluation.matches import pairings_of, play_each, result_row
    from sb3_ext.evaluation.pages.losses import check_can_draw, first_losses
    from sb3_ext.evaluation.tracking import Tracker, metrics_of
    from sb3_ext.storage.checkpoints import model_in, read_settings

    contests.check_terms(env, seed, episodes)
    contests.check_output("--csv", csv)
    if csv is not None:
        check_choice("file type for --csv", csv.suffix.lower(), (".csv",))
    if loss_pages is not None:
        contests.check_output("--loss-pages", loss_pages / "page.html")
    elif max_pages != _MOST_PAGES:
        warn_of_no_effect("--max-pages", "--loss-pages is not given")
    settings = contests.contest_settings(env_kwargs, contests.overruled_by(opponents, maps, env))
    opponents = contests.opponents_from(opponents, settings)
    tracking = contests.tracking_from(track, wandb_project_name, wandb_entity)
    results = []
    losses = []
    with distrusting(untrusted):
        contest = Contest(str(model_in(model)), "self", env, seed, deterministic, settings, simulations=simulations)
        pairings = pairings_of(contest, opponents, maps)
        if loss_pages is not None:
            check_can_draw(pairings[0])
        games = play_each(pairings, episodes, Jobs(jobs, gym_packages or []))
        with closing(Tracker(tracking, "evaluate", str(model), {**vars(contest), "episodes": episodes})) as tracker:
            for pairing, played in zip(pairings, games, strict=True):
                row = result_row(pairing, played)
                results.append(row)
                losses.append((pairing, first_losses(played, max_pages)))
                print(tables.row_line(row), file=sys.stderr if as_json else sys.stdout, flush=True)
                if csv is not None:
                    tables.write_csv(results, csv)
            tracker.log(metrics_of(results), read_settings(contest.model, "num_timesteps")["num_timesteps"])
            filmed = contest.on_map(maps and maps[0]).against(results[0]["opponent"])
            tracker.log_checkpoint(Path(contest.model), filmed, artifact_type="evaluated")
    if as_json:
        print(json.dumps(results, indent=2))
    else:
        tables.print_summary(results)
    if loss_pages is not None:  # last, so that no result waits for them
        with distrusting(untrusted):
            _write_pages(losses, loss_pages)


def watch(
    source: Annotated[str, typer.Argument(help="A folder, searched at every depth, or wandb://ENTITY/PROJECT.")],
    shard: Annotated[str, typer.Option(help="i/N: take the i-th of N shares of the checkpoints, from 0.")] = "0/1",
    output: Annotated[Path | None, typer.Option("--output", "-o", show_default="watch/ in the folder, or here")] = None,
    env: Env = None,
    opponents: Opponents = None,
    maps: Maps = None,
    episodes: Episodes = 100,
    seed: Seed = 0,
    deterministic: Deterministic = False,
    env_kwargs: EnvKwargs = None,
    gym_packages: GymPackages = None,
    gif: Annotated[bool, typer.Option("--gif", help="Make a GIF of each checkpoint.")] = False,
    timeout: Annotated[float, typer.Option(help="Seconds until an evaluation is given up.")] = 3600,
    poll: Annotated[float, typer.Option(help="Seconds between looks at the source.")] = _POLL_SECONDS,
    once: Annotated[bool, typer.Option("--once", help="Stop when all that is there now has been seen to.")] = False,
    track: Track = False,
    wandb_project_name: WandbProject = "sb3",
    wandb_entity: WandbEntity = None,
    simulations: Simulations = None,
    untrusted: Untrusted = False,
    jobs: JobCount = 1,
) -> None:
    """Evaluate each new checkpoint once, into SQLite and TensorBoard.

    Example: sb3-ext watch logs/mppo/HexBattle-v0_1 --opponents stupid --shard 0/2 --gif
    """
    from sb3_ext.cli import contests
    from sb3_ext.evaluation.contest import Contest
    from sb3_ext.evaluation.sources import WANDB, source_at
    from sb3_ext.evaluation.tracking import Tracker
    from sb3_ext.evaluation.watcher import Shard, Terms, Watcher
    from sb3_ext.search.search import MAX_SIMULATIONS

    contests.check_terms(env, seed, episodes)
    found = source_at(source)
    share = Shard.parse(shard)
    timeout = as_number("--timeout", timeout, 0.1, 1e7)
    poll = as_number("--poll", poll, 0, 1e7)
    if once and poll != _POLL_SECONDS:
        warn_of_no_effect("--poll", "--once looks only once")
    if simulations is not None:
        as_count("--simulations", simulations, 0, MAX_SIMULATIONS)
    settings = contests.contest_settings(env_kwargs, contests.overruled_by(opponents, maps, env))
    contest = Contest("", "self", env, seed, deterministic, settings, simulations=simulations)
    terms = Terms(contest, contests.opponents_from(opponents, settings), maps, episodes)
    output = output or Path("" if source.startswith(WANDB) else source, "watch")
    tracking = contests.tracking_from(track, wandb_project_name, wandb_entity)
    with closing(Tracker(tracking, "watch", f"{source} {shard}", {"source": source, "shard": shard})) as tracker:
        print(f"Watching {source}; results go to {output}", flush=True)
        watcher = Watcher(found, terms, output, share, tracker, timeout, gif, Jobs(jobs, gym_packages or []))
        with distrusting(untrusted), suppress(KeyboardInterrupt):
            if left := watcher.run(None if once else poll):
                raise InputError(f"{left} checkpoints could not be evaluated, or their results not written back.")


def rate(
    players: Annotated[
        list[str], typer.Argument(help="Checkpoints, runs' folders, exports, bots and module:function.")
    ],
    env: Annotated[str | None, typer.Option(help="The game's id. By default, the first checkpoint's.")] = None,
    episodes: Episodes = 100,
    seed: Seed = 0,
    env_kwargs: EnvKwargs = None,
    gym_packages: GymPackages = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The plot to write.")] = Path("ratings.png"),
    as_json: AsJson = False,
    untrusted: Untrusted = False,
    jobs: JobCount = 1,
) -> None:
    """Let all play all, and print and plot their ratings.

    Example: sb3-ext rate logs/mppo/HexBattle-v0_1/rl_model_*.zip random stupid tactician
    """
    from sb3_ext.cli import contests, tables
    from sb3_ext.evaluation import ratings
    from sb3_ext.evaluation.contest import Contest

    def report(row: dict[str, Any]) -> None:
        line = f"{row['player']} against {row['opponent']}: {tables.outcome_line([row])}"
        line += f"; reward {row['mean_reward']:.3g}"
        print(line, file=sys.stderr if as_json else sys.stdout, flush=True)

    check_choice("file type for the plot", output.suffix.lower(), (".png",))
    contests.check_terms(env, seed, episodes)
    contests.check_output("-o", output)
    settings = contests.contest_settings(env_kwargs, {"opponents": "the list of players"})
    terms = Contest("", "self", env, seed, env_kwargs=settings)
    with distrusting(untrusted):
        results = ratings.play_league(players, terms, episodes, report, Jobs(jobs, gym_packages or []))
    rated = ratings.ratings_from(results)
    if as_json:
        print(json.dumps({"ratings": [row._asdict() for row in rated], "results": results}, indent=2))
    else:
        tables.print_table("Ratings", ("player", "rating", "deviation", "score"), rated)
    ratings.plot(rated, output)
    print(f"Wrote {output}", file=sys.stderr)
