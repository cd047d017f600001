"""Results for people and spreadsheets to read."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from sb3_ext.evaluation.scores import share_interval
from sb3_ext.util.files import atomic_write


def figure_text(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def mean_text(mean: float, interval: Sequence[float] | None) -> str:
    reach = f" ± {figure_text(interval[1] - mean)}" if interval else ""
    return f"{figure_text(mean)}{reach}"


def outcome_line(results: Sequence[dict[str, Any]]) -> str:
    """Of these results together."""
    wins, draws, losses = (sum(row[key] for row in results) for key in ("wins", "draws", "losses"))
    low, high = share_interval(wins, total := wins + draws + losses)
    line = f"{wins} wins, {draws} draws, {losses} losses; win rate {wins / total:.1%} ({low:.1%} to {high:.1%})"
    forfeits = sum(row["forfeits"] for row in results)
    return f"{line}; {forfeits} more forfeited" if forfeits else line


def row_line(row: dict[str, Any]) -> str:
    reward = f"reward {mean_text(row['mean_reward'], row['mean_reward_interval'])}"
    place = f"; mean place {row['mean_place']:.2f}" if "mean_place" in row else ""
    return f"{row['map']}, against {row['opponent']}: {outcome_line([row])}{place}; {reward}"


def _total_line(rows: Sequence[dict[str, Any]]) -> str:
    episodes = [row["episodes"] for row in rows]
    reward = fmean([row["mean_reward"] for row in rows], episodes)
    length = fmean([row["mean_length"] for row in rows], episodes)
    return f"{outcome_line(rows)}; reward {figure_text(reward)}, length {figure_text(length)}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    columns = (Column(Text(name), justify="right" if n else "left", overflow="fold") for n, name in enumerate(header))
    table = Table(*columns, title=Text(title))
    for row in rows:
        table.add_row(*(Text(cell if isinstance(cell, str) else figure_text(cell)) for cell in row))
    Console().print(table)


def print_summary(results: list[dict[str, Any]]) -> None:
    """Totals, and for each map a table with a column for each opponent."""
    by_map, by_opponent = (
        {name: [row for row in results if row[key] == name] for name in dict.fromkeys(row[key] for row in results)}
        for key in ("map", "opponent")
    )
    if len(by_map) > 1 and len(by_opponent) > 1:
        for label, groups in (("{}, against all", by_map), ("All maps, against {}", by_opponent)):
            for name, rows in groups.items():
                print(f"{label.format(name)}: {_total_line(rows)}")
    if len(results) > 1:
        print(f"In all: {_total_line(results)}")
    for name, rows in by_map.items():
        keys = ("episodes", "wins", "draws", "losses", "forfeits", "mean_length", "mean_reward")
        figures = [{key: row[key] for key in keys} | row["stats"] for row in rows]
        lines = ([key, *(each[key] for each in figures)] for key in figures[0])
        print_table(name, ["opponent", *(row["opponent"] for row in rows)], lines)


def _cells(row: dict[str, Any]) -> dict[str, Any]:
    cells = {}
    for name, value in row.items():
        if name.endswith("_interval"):
            stem = name.removesuffix("interval")
            cells[f"{stem}low"], cells[f"{stem}high"] = value or (None, None)
        elif isinstance(value, dict):
            cells |= {f"{name}.{key}": each for key, each in value.items()}
        else:  # a spreadsheet would take such a name for a formula
            cells[name] = f"'{value}" if isinstance(value, str) and value.startswith((*"=+-@\t\r",)) else value
    return cells


def write_csv(results: list[dict[str, Any]], path: Path) -> None:
    rows = [_cells(row) for row in results]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())
