"""Evaluate every agent in pretrained/ anew, as docs/results.md did."""

from pathlib import Path

import typer

from sb3_ext.cli.main import app

_HEX_TRIAL = (
    "--maps 3stack-20K 3stack-300K 7stack-300K --opponents stupid tactician --episodes 700"
    " --deterministic --env-kwargs max_steps:500"
)
TRIALS = {
    "quickstart/mppo/LuxS2-v0_1": "--opponents self --episodes 200 --seed 1",
    "mppo/LuxS2-v0_1": "--opponents self scripted --episodes 200",
    "mars/LuxS2Jobs-v0_1": "--opponents foreman planner --episodes 200",
    "mppo/MicroRTS-v0_1": "--opponents coacAI mayari --maps basesWorkers16x16A --episodes 20"
    " --env-kwargs max_steps:by_size",
    "mppo/MicroRTS8x8-v0_1": "--episodes 200",
    "mppo/HexBattle-v0_1": _HEX_TRIAL,
    "mppo/HexBattle-v0_2": _HEX_TRIAL,
    "alphazero/Connect4-v0_1": "--opponents mcts-2000 --episodes 200 --simulations 600 --deterministic",
    "mppo/Battle-v0_1": "--maps gate lanes pillars ring --opponents scripted --episodes 400 --deterministic"
    " --env-kwargs max_steps:200",
    "muzero/Battle-v0_1": "--opponents random scripted --episodes 400 --deterministic --env-kwargs max_steps:200",
}


def main(only: str = typer.Option("", help="A part of the folders' names, such as Battle.")) -> None:
    for run, flags in TRIALS.items():
        if only in run:
            print(f"\nsb3-ext evaluate pretrained/{run} {flags}", flush=True)
            app(
                ["evaluate", str(Path(__file__).parent.parent / "pretrained" / run), *flags.split()],
                standalone_mode=False,
            )


if __name__ == "__main__":
    typer.run(main)
