"""What PBT ends with: the best agent as a run of the zoo's, with its history and a plot."""

import json
import shutil
from pathlib import Path

from matplotlib.figure import Figure

from sb3_ext.runs.folder import RunFolder
from sb3_ext.runs.run import Run
from sb3_ext.storage.checkpoints import RESUME_FILE
from sb3_ext.tuning.population import Population, Record
from sb3_ext.util.errors import InputError


def best_lineage(history: list[list[Record]]) -> list[Record]:
    """The fittest of the last generation and its ancestors, oldest first."""
    if not (finishers := [record for record in history[-1] if record["fitness"] is not None]):
        raise InputError("Every member diverged in the last generation. Lower the range of the learning rate.")
    lineage = [max(finishers, key=lambda record: record["fitness"])]
    for records in reversed(history[:-1]):
        lineage.insert(0, records[lineage[0]["parent"]])
    return lineage


def _plot(population: Population, history: list[list[Record]], lineage: list[Record], path: Path) -> None:
    panels = ["fitness", *population.space]
    figure = Figure(figsize=(7, 1 + 1.6 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True)
    for axis, name in zip(axes, panels, strict=True):
        for records in (*zip(*history, strict=True), lineage):
            values = [record["fitness"] if name == "fitness" else record["values"][name] for record in records]
            if not all(isinstance(value, int | float | None) for value in values):
                values = [str(value) for value in values]
            style = {"color": "C0", "marker": "o"} if records is lineage else {"color": "0.75", "marker": "."}
            axis.plot([record["step"] for record in records], values, **style)
        axis.set_title(name, loc="left", fontsize=10, parse_math=False)
        if name != "fitness" and population.space[name].kind == "log":
            axis.set_yscale("log")
    axes[-1].set_xlabel("Steps. Blue: the best agent and its ancestors. Grey: each member")
    figure.savefig(path, dpi=90)


def write_outcome(population: Population) -> Path:
    history = population.history()
    lineage = best_lineage(history)
    best = lineage[-1]
    plan = population.plan(best["values"], population.settings.seed)
    folder = RunFolder.next_in(population.log_folder, plan)
    run_dir = folder.path
    shutil.copy(population.run_dir(best["generation"], best["member"]) / RESUME_FILE, run_dir)
    with Run(plan, folder) as run:
        run.save()
    keys = ("generation", "member", "step", "fitness", "values")
    (run_dir / "history.json").write_text(json.dumps([{key: each[key] for key in keys} for each in lineage], indent=2))
    _plot(population, history, lineage, run_dir / "history.png")
    population.note_outcome(run_dir)
    return run_dir
