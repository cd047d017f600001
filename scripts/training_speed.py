"""Steps a CPU-second on one core: beside a release on its own recipes, and beside SB3 and SBX on CartPole.

The sides of a row take turns of two seconds, so that a change in the machine's speed falls on all alike. The first
rollouts, which compile, are left out. It needs Linux, what scripts/test.sh installs, and `pip install sbx-rl`.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from scripts import timed_training
from scripts.stock import read_recipe
from scripts.timed_training import MARK, Job

_HERE = Path(__file__).resolve().parent.parent
_OURS = "this checkout"


class Game(StrEnum):
    LUX = "lux"
    LATE_LUX = "late-lux"
    MICRORTS = "microrts"
    HEX = "hex"
    CARTPOLE = "cartpole"


class Side(NamedTuple):
    job: Job
    checkout: Path = _HERE
    python: str = sys.executable


Row = tuple[str, dict[str, Side]]  # its title, and its sides by name


def _release_row(game: Game, release: Path, share: float) -> Row:
    env_id = {Game.MICRORTS: "MicroRTS8x8-v0", Game.HEX: "HexBattle-v0"}.get(game, "LuxS2-v0")
    recipe = read_recipe(release / "hyperparams" / "mppo.yml", env_id)
    recipe.pop("warm_start", None)
    job = Job("sb3_ext", env_id, recipe, steps=24_000, untimed_rollouts=2)
    if game == Game.LUX:
        title = "Lux, from the start"
        job = job._replace(steps=100_000, is_profiled=True)
    elif game == Game.LATE_LUX:
        title = "Lux, at the end of a run"
        weights = release / "pretrained/quickstart/mppo/LuxS2-v0_1/LuxS2-v0.zip"
        # From turn 320, for as long as a whole game lasts.
        job = job._replace(steps=32_000, untimed_rollouts=10, weights=str(weights), is_late=True, is_profiled=True)
    elif game == Game.MICRORTS:
        title = "µRTS 8x8, PPO stage"
        weights = release / f"pretrained/mppo/{env_id}_1/{env_id}.zip"
        job = job._replace(weights=str(weights), untimed_rollouts=5)  # Java goes on compiling for a while
    else:
        title = "The hex battle"
    job = job._replace(steps=round(share * job.steps))
    return f"{title}, {job.steps:,} steps", {_OURS: Side(job), "release": Side(job, release)}


def _cartpole_rows(sbx_python: str, share: float) -> Iterator[Row]:
    for batch_size, n_epochs, steps in ((64, 10, 16_000), (256, 4, 50_000)):
        recipe = {
            "policy": "MlpPolicy",
            "policy_kwargs": {"net_arch": [64, 64]},  # two towers with tanh, in all three
            "n_envs": 16,
            "n_steps": 128,
            "batch_size": batch_size,
            "n_epochs": n_epochs,
        }
        job = Job("sb3_ext", "CartPole-v1", recipe, round(share * steps), untimed_rollouts=2)
        sides = {
            _OURS: Side(job),
            "SB3": Side(job._replace(library="stable_baselines3")),
            "SBX": Side(job._replace(library="sbx"), python=sbx_python),
        }
        yield f"CartPole, batch {batch_size}, {n_epochs} epochs, {job.steps:,} steps", sides


def _start(side: Side) -> subprocess.Popen[str]:
    command = [side.python, "-P", timed_training.__file__, json.dumps(side.job)]
    environ = {**os.environ, "PYTHONPATH": str(side.checkout), "OMP_NUM_THREADS": "1", "KINETO_LOG_LEVEL": "6"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environ, text=True)


def _take_turn(name: str, process: subprocess.Popen[str]) -> dict[str, float] | None:
    """Its result, once it has one."""
    assert process.stdin is not None and process.stdout is not None
    print(file=process.stdin, flush=True)
    for line in process.stdout:
        if line.startswith(MARK):
            return json.loads(line.removeprefix(MARK))
    sys.exit(f"The run of {name} failed.")


def _measure(sides: dict[str, Side]) -> dict[str, dict[str, float]]:
    results: dict[str, dict[str, float]] = {}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(_start(side)) for name, side in sides.items()}
        while len(results) < len(sides):
            for name, process in processes.items():
                if name not in results and (result := _take_turn(name, process)):
                    results[name] = result
    return results


def _print(title: str, sides: dict[str, Side]) -> None:
    print(title, flush=True)
    results = _measure(sides)
    for name in sides:
        result = results[name]
        line = f"  {name:14}{result['rate']:8,.0f} steps a CPU-second"
        if "share_in_products" in result:
            line += f", {result['share_in_products']:.0%} in matrix products"
        if name != _OURS:
            line += f"; {_OURS} is {results[_OURS]['rate'] / result['rate']:.2f} times as fast"
        print(line, flush=True)


def main(
    release: Annotated[Path, typer.Argument(exists=True, resolve_path=True, help="A checkout of the release.")],
    only: Annotated[list[Game] | None, typer.Option(help="Only these rows.")] = None,
    share: Annotated[float, typer.Option(min=0.01, help="Of each row's steps, for a shorter run.")] = 1.0,
    sbx_python: Annotated[str, typer.Option(help="An interpreter that has SBX.")] = sys.executable,
) -> None:
    for game in only or Game:
        rows = _cartpole_rows(sbx_python, share) if game == Game.CARTPOLE else [_release_row(game, release, share)]
        for row in rows:
            _print(*row)


if __name__ == "__main__":
    typer.run(main)
