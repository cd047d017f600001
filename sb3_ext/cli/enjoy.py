"""`sb3-ext enjoy`, which also takes the flags of the earlier SB3 port of Gym-µRTS."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from sb3_ext.cli.options import (
    OPPONENT_HELP,
    Deterministic,
    Env,
    EnvKwargs,
    GymPackages,
    Seed,
    Simulations,
    Untrusted,
    warn_of_unused,
)
from sb3_ext.storage.trust import distrusting
from sb3_ext.util.errors import InputError, as_count, check_choice

_PORT = "Flags of the earlier Gym-µRTS port"
_VIDEOS = Path("videos")
_MAX_GAMES = 10_000  # against one bot


def _games_against(bot_envs: Sequence[str]) -> list[str]:
    """The opponent of each game."""
    opponents = []
    for pair in " ".join(bot_envs).split():
        name, _, count = pair.partition("=")
        opponents += [name] * as_count(f"The number of games in --bot-envs {pair}", count or 1, 0, _MAX_GAMES)
    if not opponents:
        raise InputError("--bot-envs asks for no game at all.")
    return opponents


def _checkpoint(model: Path, scratch: Path) -> Path:
    from sb3_ext.export.gridnet import WEIGHT_SUFFIXES, import_gridnet
    from sb3_ext.storage.checkpoints import model_in

    if model.suffix.lower() not in WEIGHT_SUFFIXES:
        return model_in(model)
    import_gridnet(model).save(scratch / "imported.zip")
    return scratch / "imported.zip"


def _tell(report: dict[str, Any] | None, who: str) -> None:
    from sb3_ext.evaluation.matches import result_text

    if report is None:
        return
    print(result_text(report, who))
    if report["forfeit"] is None and report["stats"]:
        print(", ".join(f"{stat} {value:g}" for stat, value in report["stats"].items()))


def enjoy(
    model: Annotated[
        Path | None,
        typer.Argument(help="A checkpoint, a run's folder or a shipped agent, such as lux. By default the newest."),
    ] = None,
    env: Env = None,
    algo: Annotated[str, typer.Option(help="Whose newest model to look for.")] = "mppo",
    opponent: Annotated[str, typer.Option(help=OPPONENT_HELP)] = "self",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write an .html page, a .gif, an .mp4 or a .json replay, with no window."),
    ] = None,
    seed: Seed = 0,
    fps: Annotated[float | None, typer.Option(help="Pictures a second.", show_default="the game's")] = None,
    every: Annotated[int, typer.Option(help="Show one turn in so many.")] = 1,
    human: Annotated[bool, typer.Option("--human", help="Play a turn-based game yourself.")] = False,
    deterministic: Deterministic = False,
    simulations: Simulations = None,
    map_name: Annotated[
        str | None, typer.Option("--map", help="A map's or layout's name or file.", show_default="the model's own")
    ] = None,
    env_kwargs: EnvKwargs = None,
    gym_packages: GymPackages = None,
    agent_file: Annotated[
        Path | None, typer.Option(help="The model, or Gym-µRTS weights (.pt, .npz).", rich_help_panel=_PORT)
    ] = None,
    max_steps: Annotated[int | None, typer.Option(help="Ticks until a draw.", rich_help_panel=_PORT)] = None,
    bot_envs: Annotated[
        list[str] | None, typer.Option(help="Games against each bot: coacAI=8 randomBiasedAI=8.", rich_help_panel=_PORT)
    ] = None,
    capture_video: Annotated[
        bool, typer.Option("--capture-video", help="Write each game to videos/.", rich_help_panel=_PORT)
    ] = False,
    untrusted: Untrusted = False,
    terminal: Annotated[
        bool, typer.Option("--terminal", help="With --human: type your moves, even where the game has a window.")
    ] = False,
) -> None:
    """Watch an agent play.

    Example: sb3-ext enjoy --opponent scripted -o match.html
    """
    from sb3_ext.cli import contests
    from sb3_ext.evaluation.contest import Contest, Venue
    from sb3_ext.evaluation.human import play_human
    from sb3_ext.evaluation.playback import needing_pictures, play
    from sb3_ext.evaluation.runs import newest_model
    from sb3_ext.registry import ALGORITHMS

    contests.check_terms(env, seed)
    contests.check_output("-o", output)
    if model and agent_file:
        raise InputError(f"Give one model, not both {model} and --agent-file {agent_file}.")
    source = model or agent_file
    if human and (output or capture_video):
        raise InputError("--human plays in the terminal or in a window, and writes no file.")

    named = None
    overruled = {}
    if bot_envs:
        named = _games_against(bot_envs)
        overruled["opponents"] = "--bot-envs"
        warn_of_unused({"--opponent": opponent != "self"}, "--bot-envs names the opponents")
    elif opponent != "self":
        named = [opponent]
        overruled["opponents"] = "--opponent"
    if map_name:
        overruled["map"] = "--map"
    if max_steps is not None:
        overruled["max_steps"] = "--max-steps"
    settings = contests.contest_settings(env_kwargs, overruled)
    if max_steps is not None:
        settings["max_steps"] = max_steps
    opponents = contests.opponents_from(named, settings) or ["self"]
    if output and (capture_video or len(opponents) > 1):
        raise InputError("-o takes one game. For several, use --capture-video alone.")

    has_agent = not human or "self" in opponents
    if source:
        warn_of_unused({"--algo": algo != "mppo"}, "a model is named")
    if not has_agent:
        warn_of_unused({"--deterministic": deterministic, "--simulations": simulations is not None}, "no agent plays")
    if human:
        warn_of_unused({"--every": every != 1}, "--human shows every turn")
    else:
        warn_of_unused({"--terminal": terminal}, "--human is not given")
    if output and output.suffix.lower() == ".json":
        warn_of_unused({"--every": every != 1, "--fps": fps is not None}, "a replay holds every turn and no pictures")

    default_env = "LuxS2-v0"
    if human:
        default_env = "HexBattle-v0"
    elif bot_envs or max_steps:
        default_env = "MicroRTS-v0"
    if not source and not has_agent and not bot_envs and len(opponents) == 1:  # `random` holds the person's seat
        warn_of_unused({"--algo": algo != "mppo"}, "no agent plays")
        print(f"You play against {opponents[0]}")
        settings = {"side": 0} | settings
        contest = Contest("random", opponents[0], env or default_env, seed, env_kwargs=settings, is_bot=True)
        with distrusting(untrusted):
            _tell(play_human(contest.on_map(map_name), fps, terminal), "You")
        return
    if not source:
        check_choice("algorithm", algo, ALGORITHMS)
        source = newest_model(algo, env or default_env)

    forfeits = []
    with distrusting(untrusted), tempfile.TemporaryDirectory() as scratch:
        path = str(_checkpoint(source, Path(scratch)))
        for name in set(opponents[1:]):  # a misspelt bot must not wait for the games before it
            Venue(Contest(path, name, env, env_kwargs=settings), 1).env.close()
        for number, name in enumerate(opponents):
            rival = source if human and name == "self" else name
            print(f"You play against {rival}" if human else f"Playing {source} against {rival}")
            seated = {"side": number % 2} | settings
            contest = Contest(path, name, env, seed + number, deterministic, seated, simulations=simulations)
            contest = contest.on_map(map_name)
            file = _VIDEOS / f"{source.stem}-{number + 1}-{Path(name).stem}.mp4" if capture_video else output
            with needing_pictures():
                report = play_human(contest, fps, terminal) if human else play(contest, file, fps, every, not bot_envs)
            _tell(report, "You" if human else "The agent")
            if report is None:
                return
            if file is not None:
                print(f"Wrote {file}")
            if report["forfeit"] is not None:
                forfeits.append(report["forfeit"])
    if len(forfeits) == len(opponents):
        raise InputError(f"Every game was forfeited. {forfeits[0]}")
