"""A µRTS agent's scores by map and bot, under the competition's limits of time. A draw counts half."""

from enum import StrEnum
from typing import Any

import numpy as np
import typer

from sb3_ext.evaluation.matches import Contest, evaluate

BOTS = ("workerRushAI", "lightRushAI", "coacAI", "mayari")
UNMET_BOTS = ("rojo", "tiamat")
COMPETITION_MAPS = (
    "basesWorkers8x8A",
    "FourBasesWorkers8x8",
    "NoWhereToRun9x8",
    "basesWorkers16x16A",
    "TwoBasesBarracks16x16",
    "DoubleGame24x24",
    "BWDistantResources32x32",
)
# Neither these, nor the largest map, nor the unmet bots may be used for training or for choosing anything.
HELD_OUT_MAPS = (
    "basesWorkersBarracks8x8",
    "basesTwoWorkers10x10",
    "basesWorkers12x12A",
    "TwoBasesWorkers12x12",
    "basesWorkers24x24A",
)
LARGEST_MAP = "(4)BloodBath.scmB"


class Trial(StrEnum):
    COMPETITION = "competition"
    HELD_OUT = "held-out"
    LARGEST = "largest"
    UNMET_BOTS = "unmet-bots"


_MAPS_AND_BOTS = {
    Trial.COMPETITION: (COMPETITION_MAPS, BOTS),
    Trial.HELD_OUT: (HELD_OUT_MAPS, BOTS),
    Trial.LARGEST: ((LARGEST_MAP,), BOTS),
    Trial.UNMET_BOTS: (COMPETITION_MAPS, UNMET_BOTS),
}


def score_of(row: dict[str, Any]) -> float:
    """In %."""
    return 100 * (row["wins"] + row["draws"] / 2) / row["episodes"]


def _print_row(name: str, scores: list[float]) -> None:
    cells = [f"{score:.0f}" for score in scores]
    print(f"| {name} | {' | '.join(cells)} | {np.mean(scores):.1f} |", flush=True)


def main(model: str, trial: Trial, episodes: int = 20, seed: int = 0, deterministic: bool = False) -> None:
    maps, bots = _MAPS_AND_BOTS[trial]
    print(f"| | {' | '.join(f'`{bot}`' for bot in bots)} | Mean |")
    table = []
    forfeits = 0
    for name in maps:
        settings = {"map": name, "max_steps": "by_size"}
        contests = [Contest(model, bot, seed=seed, deterministic=deterministic, env_kwargs=settings) for bot in bots]
        rows = [evaluate(contest, episodes) for contest in contests]
        forfeits += sum(row["forfeits"] for row in rows)
        table.append([score_of(row) for row in rows])
        _print_row(f"`{name}`", table[-1])
    _print_row("Mean", np.mean(table, axis=0).tolist())
    print(f"Forfeited games, which count for nobody: {forfeits}")


if __name__ == "__main__":
    typer.run(main)
