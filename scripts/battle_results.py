"""MuZero's team in Battle, beside its bare policy, its untrained self, and MPPO after as much CPU time."""

from dataclasses import replace
from pathlib import Path

import typer

from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.storage.checkpoints import model_in
from scripts.budget import train_for

ENV_ID, EPISODES = "Battle-v0", 400
app = typer.Typer()


def report(label: str, model: Path, deterministic: bool = True, simulations: int | None = None) -> None:
    contest = Contest(str(model), "", deterministic=deterministic, env_kwargs={"max_steps": 200})
    for opponent in ("random", "scripted"):
        result = evaluate(replace(contest, opponent=opponent, simulations=simulations), EPISODES)
        kills, killers = result["stats"]["kills"], result["stats"]["killers"]
        ganging_up = f"{killers / kills:.2f} attackers a kill" if kills else "no kill"
        print(f"{label}, against {opponent}: {result['wins']} wins, {kills:.2f} kills a game, {ganging_up}", flush=True)


@app.command()
def muzero(run: Path, folder: Path) -> None:
    report("With search", model_in(run))
    report("Bare policy", model_in(run), simulations=0)
    # Its model predicts zero everywhere, so a search would add nothing.
    report("Untrained", train_for(1e-6, "muzero", ENV_ID, 1, folder) / "untrained.zip", False, 0)


@app.command()
def mppo(minutes: float, folder: Path, seed: int = 1) -> None:
    report("MPPO", model_in(train_for(minutes, "mppo", ENV_ID, seed, folder)))


if __name__ == "__main__":
    app()
