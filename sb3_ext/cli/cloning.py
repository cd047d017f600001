"""`sb3-ext record` and `clone`."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sb3_ext.cli.options import (
    AsJson,
    Deterministic,
    EnvKwargs,
    GymPackages,
    JobCount,
    Untrusted,
    settings_from,
    warn_of_no_effect,
    warn_of_unused,
)
from sb3_ext.evaluation.jobs import Jobs
from sb3_ext.storage.trust import distrusting
from sb3_ext.util.errors import InputError, as_count, as_mapping, as_number, check_choice
from sb3_ext.util.files import copy_file
from sb3_ext.util.signals import StopRequest
from sb3_ext.util.yaml_text import parse_setting

if TYPE_CHECKING:
    from sb3_ext.runs.recording import Pairing

_PLAYER_HELP = "a bot's name, a checkpoint or module:function. MAP=PLAYER names another for that map."
_EPISODES = 100
Conf = Annotated[
    str | None, typer.Option("--conf", "-conf", help="A file of recipes.", show_default="the default ones")
]


def _players_from(words: Sequence[str]) -> Any:
    """One player, or one for each map."""
    from sb3_ext.experience.players import DEFAULT

    players: dict[str, str] = {}
    for word in words:
        names_map = "=" in word and not Path(word).exists()
        map_name, player = word.split("=", 1) if names_map else (DEFAULT, word)
        if map_name in players:
            raise InputError(
                f"{players[map_name]} and {player} would play the same maps. Name one, or write MAP=PLAYER."
            )
        players[map_name] = player
    return players[DEFAULT] if players.keys() == {DEFAULT} else players


def _is_checkpoint(name: str) -> bool:
    """Or a run's folder."""
    from sb3_ext.storage.checkpoints import model_in

    with suppress(InputError):
        return model_in(Path(name)).suffix.lower() == ".zip"
    return False


def _is_replay(name: str) -> bool:
    return name.lower().endswith((".json", ".json.gz")) or (Path(name).is_dir() and not _is_checkpoint(name))


def _game_for(players: Any, env: str | None, conf: str | None) -> tuple[str, dict[str, Any]]:
    """Its id and settings: those that a checkpoint was trained on, or else the recipe's."""
    from sb3_ext.evaluation.contest import Contest
    from sb3_ext.experience.players import by_map
    from sb3_ext.registry import game_settings
    from sb3_ext.runs.recipes import default_recipes, read_recipe
    from sb3_ext.storage.checkpoints import model_in

    checkpoint = next(filter(_is_checkpoint, by_map(players).values()), None)
    if checkpoint is not None and (conf is None or env is None):
        contest = Contest(str(model_in(Path(checkpoint))), "self", env).resolved()
        env = contest.env_id
        settings = contest.env_kwargs or {}
    if env is None:
        raise InputError("Name the game with --env, as in: sb3-ext record planner --env LuxS2-v0")
    if checkpoint is None or conf is not None:
        settings = as_mapping("env_kwargs", read_recipe(conf or str(default_recipes("mppo")), env).get("env_kwargs"))
    return env, {name: value for name, value in settings.items() if name in game_settings(env)}


def _pairings(terms: "Pairing", maps: Sequence[str] | None, opponents: Sequence[str] | None) -> list["Pairing"]:
    """On each map against each opponent, all checked."""
    from sb3_ext.registry import make_game
    from sb3_ext.runs.recording import check_pairings

    places = [{**terms.settings, "map": name} for name in dict.fromkeys(maps or ())] or [dict(terms.settings)]
    if not opponents:
        with closing(make_game(terms.env_id, **places[0])) as game:
            opponents = game.default_opponents or game.bot_names
    meetings = [(place, name) for place in places for name in dict.fromkeys(opponents)]
    pairings = [
        replace(terms, settings=place, opponent=name, stream=stream) for stream, (place, name) in enumerate(meetings)
    ]
    check_pairings(pairings)
    return pairings


def record(
    sources: Annotated[
        list[str], typer.Argument(help=f"Lux replays or folders of them; or a Lux bot's main.py, {_PLAYER_HELP}")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The recording to write.")] = Path("games.rec"),
    env: Annotated[str | None, typer.Option(help="The game's id.", show_default="a checkpoint's own")] = None,
    opponents: Annotated[
        list[str] | None, typer.Option(help="Any players, or self, which records both sides.", show_default="its bots")
    ] = None,
    maps: Annotated[list[str] | None, typer.Option(help="Maps' names or files.", show_default="the recipe's")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="Games on each map against each opponent.")] = _EPISODES,
    winners: Annotated[bool, typer.Option("--winners", help="Keep only the sides that won.")] = False,
    team: Annotated[list[str] | None, typer.Option(help="Of replays, keep only these teams' sides.")] = None,
    noise: Annotated[float, typer.Option(help="The chance that a unit plays at random, and not as recorded.")] = 0,
    seed: Annotated[int, typer.Option(help="Chooses the games. No run trains or is evaluated on them.")] = 0,
    deterministic: Deterministic = False,
    conf: Conf = None,
    env_kwargs: EnvKwargs = None,
    gym_packages: GymPackages = None,
    jobs: JobCount = 1,
    as_json: AsJson = False,
    untrusted: Untrusted = False,
) -> None:
    """Store a player's games, or Kaggle's Lux episodes, as a recording to clone.

    Example: sb3-ext record planner --env LuxS2-v0 --opponents self --episodes 20 -o planner.rec
    """
    from rich.console import Console
    from rich.progress import track

    from sb3_ext.cli import cloning_reports, contests
    from sb3_ext.experience.recordings.writing import SUFFIX
    from sb3_ext.registry import game_of
    from sb3_ext.runs import recording

    contests.check_terms(env, seed, episodes)
    contests.check_output("-o", output)
    check_choice("file type for the recording", output.suffix, (SUFFIX,))
    processes = Jobs(jobs, gym_packages or [])
    stop = StopRequest()
    parts: list[Any]
    with distrusting(untrusted):
        if all(map(_is_replay, sources)):
            from sb3_ext.runs.importing import ENV_ID, imports_of

            unused = {"--opponents": opponents, "--maps": maps, "--noise": noise, "--seed": seed, "--conf": conf}
            unused |= {
                "--episodes": episodes != _EPISODES,
                "--deterministic": deterministic,
                "--env-kwargs": env_kwargs,
            }
            warn_of_unused(unused, "these games have been played already")
            env = env or ENV_ID
            if game_of(env) != game_of(ENV_ID):
                raise InputError(f"Replays can be imported for {ENV_ID} and its other sizes, and not for {env}.")
            settings: Mapping[str, Any] = {}
            parts = list(imports_of(list(map(Path, sources)), team or (), winners))
        else:
            if replays := list(filter(_is_replay, sources)):
                raise InputError(f"Name either replays, such as {replays[0]}, or a player: {', '.join(sources)}.")
            if team:
                warn_of_no_effect("--team", "only replays have teams")
            players = _players_from(sources)
            env, settings = _game_for(players, env, conf)
            settings |= contests.contest_settings(env_kwargs, {"map": "--maps"} if maps else {})
            chances: dict[str, Any] = {"noise": as_number("--noise", noise, 0, 1), "deterministic": deterministic}
            terms = recording.Pairing(
                env, settings, players, "", range(episodes), seed, winners_only=winners, **chances
            )
            pairings = _pairings(terms, maps, opponents)
            settings = pairings[0].settings
            parts = [part for pairing in pairings for part in pairing.parts()]
        console = Console(stderr=True)
        progress = partial(track, description="Recording", console=console, disable=not console.is_terminal)
        with stop.listening():
            summary = recording.record(output, env, settings, parts, processes, stop, progress)
    report = cloning_reports.recording_report(output, summary)
    print(json.dumps(report, indent=2) if as_json else cloning_reports.recording_text(report))
    stop.exit_if_terminated()


def _held_out_from(words: Sequence[str]) -> Any:
    """A share, or paths."""
    with suppress(ValueError):
        (word,) = words
        return float(word)
    return list(words)


def _env_of(recordings: Sequence[str], agent: str, teacher: Any) -> str:
    from sb3_ext.experience.recordings.reading import Recording, recordings_in
    from sb3_ext.storage.checkpoints import read_settings

    if agent and (env_id := read_settings(agent, "env_id")["env_id"]):
        return env_id
    if recordings:
        return Recording(recordings_in(recordings)[0]).env_id
    if isinstance(teacher, str) and _is_checkpoint(teacher):
        return _game_for(teacher, None, None)[0]
    raise InputError("Name the game with --env, as in: sb3-ext clone --teacher planner --env LuxS2-v0")


def clone(
    recordings: Annotated[list[str] | None, typer.Argument(help="Recordings, or folders of them.")] = None,
    teacher: Annotated[list[str] | None, typer.Option(help=f"A live one, after any recordings: {_PLAYER_HELP}")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to put a copy of the checkpoint.")
    ] = None,
    env: Annotated[str | None, typer.Option(help="The env's id.", show_default="the recordings'")] = None,
    algo: Annotated[str | None, typer.Option(help="Of the PPO family.", show_default="mppo, or that of -i")] = None,
    conf: Conf = None,
    epochs: Annotated[int | None, typer.Option(help="Passes over the recordings.", show_default="10")] = None,
    steps: Annotated[
        str | None, typer.Option(help="Decisions that the teacher labels.", show_default="the recipe's, or 100,000")
    ] = None,
    held_out: Annotated[
        list[str] | None, typer.Option(help="Recordings to score on, or a share of the games.", show_default="0.1")
    ] = None,
    learning_rate: Annotated[str | None, typer.Option(help="A number, or a schedule such as lin_1e-3.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="In decisions.", show_default="the recipe's")] = None,
    symmetries: Annotated[bool | None, typer.Option(help="Learn turned boards too.", show_default="yes")] = None,
    hyperparams: Annotated[
        list[str] | None, typer.Option("--hyperparams", "-params", help="Recipe keys, such as policy:UNetPolicy.")
    ] = None,
    env_kwargs: EnvKwargs = None,
    trained_agent: Annotated[Path | None, typer.Option("--trained-agent", "-i", help="Start from this one.")] = None,
    log_folder: Annotated[Path, typer.Option("--log-folder", "-f", help="For the run's folder.")] = Path("logs"),
    tensorboard_log: Annotated[str, typer.Option("--tensorboard-log", "-tb", help="A folder.")] = "",
    seed: int = 0,
    device: str = "auto",
    verbose: Annotated[int, typer.Option(help="1 prints the log of each update.")] = 0,
    gym_packages: GymPackages = None,
    as_json: AsJson = False,
    untrusted: Untrusted = False,
) -> None:
    """Train a policy and its critic on recordings or from a live teacher, and score it on games that it has not seen.

    Example: sb3-ext clone planner.rec -o clone.zip
    """
    from sb3_ext.cli import cloning_reports, contests
    from sb3_ext.registry import algorithm_class
    from sb3_ext.runs import cloning
    from sb3_ext.runs.plan import Plan
    from sb3_ext.storage.checkpoints import model_in, read_manifest

    contests.check_output("-o", output)
    if output is not None:
        check_choice("file type for the checkpoint", output.suffix, (".zip",))
    given = {
        "recordings": recordings or None,
        "bot": _players_from(teacher) if teacher else None,
        "epochs": epochs,
        "steps": None if steps is None else as_count("--steps", steps),
        "held_out": _held_out_from(held_out) if held_out else None,
        "learning_rate": None if learning_rate is None else parse_setting(f"rate:{learning_rate}", ":")[1],
        "batch_size": batch_size,
        "symmetries": symmetries,
    }
    with distrusting(untrusted):
        agent = "" if trained_agent is None else str(model_in(trained_agent))
        algo = algo or (read_manifest(agent)["algo"] if agent else "mppo")
        if "warm_start" not in algorithm_class(algo).setting_names():
            raise InputError(
                f"Only the PPO family can clone, and {algo} is not of it. mars takes such a clone with -i."
            )
        env = env or _env_of(recordings or (), agent, given["bot"])
        flags: dict[str, Any] = {"seed": seed, "device": device, "verbose": verbose, "trained_agent": agent}
        flags |= {"progress": sys.stdout.isatty() and not as_json, "tensorboard_log": tensorboard_log}
        plan = Plan.read(algo, env, conf, gym_packages=gym_packages or (), **flags)
        overrides = settings_from(hyperparams)
        for name in sorted(overrides.keys() & {"n_timesteps", "champion"}):
            warn_of_no_effect(f"{name} in -params", "the run ends when cloning does")
        plan = replace(plan, recipe=plan.recipe | overrides)
        settings = cloning.warm_start_for(plan.recipe, {name: x for name, x in given.items() if x is not None})
        with cloning.cloning_run(plan, settings, settings_from(env_kwargs), log_folder) as run:
            run.train()
            run.save()
            if run.stop.is_made:
                print(f"Stopped. To go on, run: sb3-ext resume {run.folder.path}", file=sys.stderr)
                run.stop.exit_if_terminated()
                return
            if output is not None:
                copy_file(run.folder.model_file, output)
            report: dict[str, Any] = {"checkpoint": str(output or run.folder.model_file), "run": str(run.folder.path)}
            report |= {"steps": run.model.num_timesteps, "held_out": cloning.held_out_scores(run)}
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        cloning_reports.print_clone(report)
