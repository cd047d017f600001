"""The ladder's command line."""

import os
from pathlib import Path
from typing import Annotated, Any

import torch as th
import typer
from typer import Argument, Option

from sb3_ext.evaluation.contest import MAX_SEED
from sb3_ext.evaluation.matches import MAX_EPISODES
from sb3_ext.util.errors import as_count, without_traceback
from scripts.lux_ladder import report
from scripts.lux_ladder.contestants import identify
from scripts.lux_ladder.games import Pairing
from scripts.lux_ladder.results import append_result, read_results


def _stored(path: Path | None, pairing: Pairing, seeds: range) -> dict[int, dict[str, Any]]:
    """The file's results of these games, by seed."""
    results = read_results(path) if path else []
    return {each["seed"]: each for each in results if pairing.key.items() <= each.items() and each["seed"] in seeds}


def main(
    player: Annotated[str, Argument(help="A Lux checkpoint, a run's folder or a built-in bot.")],
    opponents: Annotated[list[str], Argument(help="The same, or the paths of competition bots.")],
    games: Annotated[int, Option(help="Against each opponent, each on a map of its own.")] = 20,
    first_seed: Annotated[int, Option(help="The official seed of the first map.")] = 0,
    output: Annotated[Path | None, Option("-o", help="Add each game to this file, and skip those in it.")] = None,
    tables: Annotated[bool, Option(help="Print each game's table too.")] = False,
    plot: Annotated[Path | None, Option(help="Draw the mean economies in this picture.")] = None,
    replays: Annotated[Path | None, Option(help="Keep each new game's replay in this folder.")] = None,
    deterministic: Annotated[bool, Option(help="Checkpoints take their best actions.")] = False,
    turns: Annotated[int, Option(help="The last turn of a game.")] = 1000,
) -> None:
    """Play on the official maps, as player_0 on even seeds and as player_1 on odd ones."""
    as_count("--games", games, 1, MAX_EPISODES)
    as_count("--first-seed", first_seed, 0, MAX_SEED + 1 - games)
    seeds = range(first_seed, first_seed + games)
    pairings = [Pairing(identify(player), identify(name), turns, deterministic, replays) for name in opponents]
    all_results = []
    for pairing in pairings:
        results = _stored(output, pairing, seeds)
        if tables:
            for result in results.values():
                print(report.game_report(result))
        for result in pairing.play([seed for seed in seeds if seed not in results]):
            if output:
                append_result(output, result)
            results[result["seed"]] = result
            if tables:
                print(report.game_report(result), flush=True)
            elif pairing.opponent.kind == "program":  # its games take minutes
                print(report.game_line(result), flush=True)
        all_results.append(list(results.values()))
        print(report.summary(all_results[-1]), flush=True)
    if plot:
        report.plot(all_results, plot)


if __name__ == "__main__":
    th.set_num_threads(1)
    with without_traceback():
        try:
            typer.run(main)
        finally:
            used = os.times()
            here = used.user + used.system
            print(f"CPU seconds: {here:.0f} here, {used.children_user + used.children_system:.0f} in other programs")
