"""Optuna and PBT on the hex battle, and rollout workers, each beside what it should beat. Run it from the checkout."""

import contextlib
import io
from pathlib import Path

import optuna
import typer

from sb3_ext.cli.main import app as commands
from sb3_ext.cli.tables import outcome_line
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.storage.checkpoints import model_in, read_settings
from sb3_ext.zoo.commands import run_training

ENV_ID, STEPS, EPISODES = "HexBattle-v0", 40_000, 640
QUICK = ("-conf", "zoo_configs/hexbattle_quick.yml")
app = typer.Typer()


def report(label: str, folder: Path, opponent: str = "stupid") -> None:
    """Of the folder's one run, in games that neither training nor tuning has seen."""
    model = str(model_in(next(folder.glob("mppo/*_1"))))
    result = evaluate(Contest(model, opponent, deterministic=True), EPISODES)
    steps = read_settings(model, "num_timesteps")["num_timesteps"]
    print(f"{label}, {steps:,} steps: {outcome_line([result])}", flush=True)


def train(folder: Path, seed: int, *flags: object, env_id: str = ENV_ID) -> Path:
    common = ("--algo", "mppo", "--env", env_id, "--seed", seed, "-f", folder, "--eval-freq", -1)
    with contextlib.redirect_stdout(io.StringIO()):
        run_training([str(word) for word in (*common, *flags)])
    return folder


@app.command()
def pbt(folder: Path, seed: list[int]) -> None:
    for each in seed:
        for scheduler in ("pbt", "none"):
            logs = folder / f"{scheduler}_{each}"
            flags = ["--seed", str(each), "--scheduler", scheduler, "-f", str(logs)]
            commands(["pbt", "zoo_configs/pbt_hexbattle.yml", *flags], standalone_mode=False)
            report(f"Scheduler {scheduler}, seed {each}", logs)
        report(f"The default recipe, seed {each}", train(folder / f"default_{each}", each, "-n", 4 * STEPS))


@app.command()
def study(folder: Path, seed: list[int], trials: int = 8) -> None:
    """One study, whose best trial is then trained anew with each seed."""
    storage = f"sqlite:///{folder / 'study.db'}"
    folder.mkdir(parents=True, exist_ok=True)
    named = (*QUICK, "--storage", storage, "--study-name", "quick")
    pruning = ("--n-evaluations", 3, "--n-startup-trials", 3, "--no-optim-plots")
    train(folder / "study", 0, *named, "-optimize", "--n-trials", trials, *pruning)
    found = optuna.load_study(study_name="quick", storage=storage)
    print(found.trials_dataframe(("number", "value", "params", "state")).to_string())
    for each in seed:
        best = train(folder / f"best_{each}", each, *named, "--trial-id", found.best_trial.number)
        report(f"Trial {found.best_trial.number}, seed {each}", best)
        report(f"Untuned, seed {each}", train(folder / f"untuned_{each}", each, *QUICK))


@app.command()
def workers(folder: Path, seed: list[int], steps: int = 200_000) -> None:
    """On Battle, since a hex agent this young has either taken off or not, by chance."""
    for each in seed:
        for label, count, budget in (("In process", 0, steps), ("Two workers", 2, steps * 5 // 4)):
            flags = ("-n", budget, "--env-kwargs", "opponents:'scripted'", "-params", f"rollout_workers:{count}")
            report(
                f"{label}, seed {each}", train(folder / f"{count}_{each}", each, *flags, env_id="Battle-v0"), "scripted"
            )


if __name__ == "__main__":
    app()
