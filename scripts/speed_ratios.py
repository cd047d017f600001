"""Every speed benchmark in turn, each in a process of its own. Run it from the checkout, on a quiet machine.

It needs what scripts/test.sh installs, and `pip install mctx sbx-rl`.
"""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

_BENCHMARKS = {
    "engine_speed": "The Lux engine, beside the official one",
    "training_speed": "MPPO, beside a release, SB3 and SBX",
    "microrts_speed": "MPPO on µRTS, beside MaskablePPO",
    "discrete_speed": "MPPO and MQRDQN on CartPole, beside sb3-contrib's",
    "hex_speed": "The hex battle",
    "search_speed": "The tree search, beside mctx",
}


def main(
    recording: Annotated[Path, typer.Argument(exists=True, help="A Lux game, as engine_speed takes it.")],
    release: Annotated[Path, typer.Argument(exists=True, help="A checkout, as training_speed takes it.")],
) -> None:
    arguments_of = {"engine_speed": [recording], "training_speed": [release]}
    failed = []
    for name, title in _BENCHMARKS.items():
        print(f"\n{title}", flush=True)
        arguments = arguments_of.get(name, [])
        if subprocess.run([sys.executable, "-m", f"scripts.{name}", *arguments], check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    typer.run(main)
