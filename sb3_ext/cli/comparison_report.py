"""What `sb3-ext compare` finds, as plain values for its JSON, and those as text."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from sb3_ext.cli.tables import figure_text, mean_text, print_table
from sb3_ext.comparison.caveats import caveats
from sb3_ext.comparison.groups import Group
from sb3_ext.comparison.head_to_head import HeadToHead
from sb3_ext.comparison.settings import differences
from sb3_ext.evaluation.scores import mean_interval

_UNKNOWN = "not recorded"


def _last_value(group: Group, metric: str) -> dict[str, Any] | None:
    values = [float(curve.y[-1]) for curve in group.by_steps(metric)]
    return {"mean": fmean(values), "interval": mean_interval(values)} if values else None


def _recipe_row(group: Group, metrics: Sequence[str]) -> dict[str, Any]:
    runs = [
        {"run": run.name, "seed": run.seed, "steps": run.steps, "cpu_seconds": run.cpu_seconds} for run in group.runs
    ]
    return {"label": group.label, "runs": runs, "last": {metric: _last_value(group, metric) for metric in metrics}}


def of_recipes(groups: Sequence[Group], metrics: Sequence[str]) -> dict[str, Any]:
    return {
        "recipes": [_recipe_row(group, metrics) for group in groups],
        "differences": differences([group.settings for group in groups]),
        "notes": caveats(groups, metrics),
    }


def head_to_head_row(result: HeadToHead) -> dict[str, Any]:
    return {
        "first": result.first,
        "second": result.second,
        "env": result.env_id,
        **dict(zip(("wins", "draws", "losses"), result.totals, strict=True)),
        "score": result.score,
        "scores": result.scores.tolist(),
        "agents_interval": result.agents_interval,
        "recipes_interval": result.recipes_interval,
        "verdict": result.verdict,
    }


def _run_cells(label: str, run: Mapping[str, Any]) -> list[str]:
    seed = _UNKNOWN if run["seed"] is None else str(run["seed"])
    seconds = _UNKNOWN if run["cpu_seconds"] is None else figure_text(run["cpu_seconds"])
    return [run["run"], label, seed, f"{run['steps']:,}", seconds]


def _last_cell(last: Mapping[str, Any] | None) -> str:
    return _UNKNOWN if last is None else mean_text(last["mean"], last["interval"])


def print_recipes(report: Mapping[str, Any]) -> None:
    recipes = report["recipes"]
    labels = [recipe["label"] for recipe in recipes]
    runs = [_run_cells(recipe["label"], run) for recipe in recipes for run in recipe["runs"]]
    print_table("Runs", ("run", "recipe", "seed", "steps", "CPU seconds"), runs)
    if differing := report["differences"]:
        rows = [[name, *("unset" if x is None else x for x in values)] for name, values in differing.items()]
        print_table("Settings that differ", ("setting", *labels), rows)
    if metrics := list(recipes[0]["last"]):
        rows = [[metric, *(_last_cell(recipe["last"][metric]) for recipe in recipes)] for metric in metrics]
        print_table("Where the curves end", ("metric", *labels), rows)
    for note in report["notes"]:
        print(f"Note. {note}", flush=True)


def _interval_text(interval: Sequence[float]) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"


def print_head_to_head(row: Mapping[str, Any]) -> None:
    pair = f"{row['first']} against {row['second']}"
    if "not_played" in row:
        print(f"\n{pair} was not played. {row['not_played']}", flush=True)
        return
    print(f"\n{pair}, on {row['env']}: {row['wins']} wins, {row['draws']} draws, {row['losses']} losses.")
    intervals = f"{_interval_text(row['agents_interval'])} for these agents"
    if row["recipes_interval"] is not None:
        intervals += f", {_interval_text(row['recipes_interval'])} for the recipes"
    print(f"{row['first']} scores {row['score']:.1%} ({intervals}).")
    print(row["verdict"], flush=True)
