"""The recipes' learning curves: a row for each metric, by steps on the left and by CPU time on the right."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from sb3_ext.comparison.curves import Curve, MeanCurve, mean_of
from sb3_ext.comparison.groups import Group
from sb3_ext.comparison.settings import differences
from sb3_ext.util.files import atomic_write

_KEY = "Thin lines are runs. A thick line is a recipe's mean, in its 95% interval over seeds."
_LONGEST_LABEL = 130
_MOST_MARKED_POINTS = 12


def _label(group: Group, differing: Sequence[str]) -> str:
    settings = ", ".join(f"{name} {group.settings[name]}" for name in differing if name in group.settings)
    runs = "1 run" if len(group.runs) == 1 else f"{len(group.runs)} runs"
    return textwrap.shorten(f"{group.label} ({runs}): {settings}".removesuffix(": "), _LONGEST_LABEL, placeholder=" …")


def _draw_interval(axes: Axes, mean: MeanCurve, colour: str) -> None:
    if len(mean.x) == 1:
        axes.vlines(mean.x, mean.low, mean.high, color=colour, alpha=0.2, linewidth=10)
    else:
        axes.fill_between(mean.x, mean.low, mean.high, color=colour, alpha=0.15, linewidth=0)


def _draw_lines(axes: Axes, curves: Sequence[Curve], mean: MeanCurve | None, colour: str) -> None:
    marker = "o" if max(len(curve.x) for curve in curves) <= _MOST_MARKED_POINTS else ""
    for curve in curves:
        opacity = 1 if mean is None else 0.5
        axes.plot(curve.x, curve.y, color=colour, linewidth=0.9, alpha=opacity, marker=marker, markersize=3)
    if mean is not None:
        axes.plot(mean.x, mean.mean, color=colour, linewidth=2.2, marker="o" if len(mean.x) == 1 else "")


def _draw_panel(axes: Axes, curves_by_colour: Mapping[str, Sequence[Curve]]) -> None:
    for colour, curves in curves_by_colour.items():
        if curves:
            mean = mean_of(curves)
            _draw_lines(axes, curves, mean, colour)
            if mean is not None:
                _draw_interval(axes, mean, colour)
    if not axes.lines:
        axes.text(0.5, 0.5, "Not recorded", color="grey", ha="center", transform=axes.transAxes)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def _fit_to_runs(axes: Axes, curves: Sequence[Curve]) -> None:
    """The interval of two seeds is so wide that it would flatten every line."""
    low = min(curve.y.min() for curve in curves)
    high = max(curve.y.max() for curve in curves)
    margin = 0.15 * (high - low) or 1
    axes.set_ylim(low - margin, high + margin)


def plot(groups: Sequence[Group], metrics: Sequence[str], path: Path) -> None:
    """:param metrics: each is recorded by some run"""
    colours = {f"C{number}": group for number, group in enumerate(groups)}
    figure = Figure(figsize=(11, 1 + 2.8 * len(metrics) + 0.25 * len(groups)), layout="constrained")
    panels = figure.subplots(len(metrics), 2, sharex="col", sharey="row", squeeze=False)
    for metric, (left, right) in zip(metrics, panels, strict=True):
        _draw_panel(left, {colour: group.by_steps(metric) for colour, group in colours.items()})
        _draw_panel(right, {colour: group.by_cpu_time(metric) for colour, group in colours.items()})
        _fit_to_runs(left, [curve for group in groups for curve in group.by_steps(metric)])
        left.set_ylabel(metric, parse_math=False)
    for axes, name in zip(panels[-1], ("Steps", "CPU seconds"), strict=True):
        axes.set_xlabel(name)
        axes.set_xlim(left=0)
    if not any(axes.lines for axes in panels[:, 1]):
        panels[-1, 1].set_xticks([])
    panels[-1, 0].xaxis.set_major_formatter(EngFormatter(sep=""))

    differing = list(differences([group.settings for group in groups]))
    handles = [Line2D([], [], color=colour, linewidth=2.2) for colour in colours]
    labels = [_label(group, differing) for group in groups]
    legend = figure.legend(handles, labels, loc="outside upper left", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.supxlabel(_KEY, fontsize="small", color="dimgrey")
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
