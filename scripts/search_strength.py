"""Plot an agent's wins against one opponent, by the simulations of its search."""

from pathlib import Path
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import typer

from sb3_ext.evaluation.matches import Contest, evaluate


def main(
    model: str,
    opponent: str,
    simulations: Annotated[list[int], typer.Argument(help="0 is the bare policy.")],
    episodes: int = 100,
    output: Path = Path("search_strength.png"),
) -> None:
    """Each number plays that many greedy games on each side."""
    figure, axis = plt.subplots(figsize=(6, 3.4), layout="constrained")
    for side, label in enumerate(("Moving first", "Moving second")):
        rows = []
        for count in simulations:
            contest = Contest(model, opponent, deterministic=True, env_kwargs={"side": side}, simulations=count)
            row = evaluate(contest, episodes)
            rows.append(row)
            print(f"{label}, {count} simulations: {row['wins']}-{row['draws']}-{row['losses']}", flush=True)
        axis.plot(simulations, [100 * row["win_rate"] for row in rows], marker="o", label=label)
        axis.fill_between(simulations, *100 * np.transpose([row["win_rate_interval"] for row in rows]), alpha=0.2)
    axis.set_xscale("symlog", linthresh=min(filter(None, simulations), default=1))
    axis.set_xticks(simulations, map(str, simulations))
    axis.minorticks_off()
    axis.set(xlabel="Simulations a move", ylabel=f"Wins against {opponent}, %")
    axis.legend()
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    typer.run(main)
