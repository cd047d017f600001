"""All that a page shows of one match, gathered tick by tick."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sb3_ext.envs.arena import Arena, Step
from sb3_ext.evaluation.pages.falls import Falls, sharpest_drops
from sb3_ext.evaluation.pages.film import Film
from sb3_ext.policies.explanation import Explanation, Option, UnitChoice

_AGENT = "agent"
_REWARDS = "Rewards so far"
#: By group, chart and line, with a figure or None for each frame.
_Charts = Mapping[str, dict[str, dict[str, list[float | None]]]]


def _rounded(number: float | None, digits: int = 6) -> float | None:
    """JSON has no NaN."""
    return None if number is None or not math.isfinite(number) else float(f"{number:.{digits}g}")


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _option_row(option: Option) -> list[Any]:
    row: list[Any] = [option.name, round(option.probability, 3)]
    return row if option.value is None and option.visits is None else [*row, _rounded(option.value, 3), option.visits]


def _played_in(unit: UnitChoice, action: np.ndarray | None) -> int | None:
    """The place among its options of the one that the seat's action holds."""
    if action is None:
        return None
    played = np.reshape(action[unit.cell], -1).tolist()
    for place, option in enumerate(unit.options):
        wanted = option.action if isinstance(option.action, tuple) else (option.action,)
        if all(each in (None, own) for each, own in zip(wanted, played, strict=True)):
            return place
    return None


class MatchRecord:
    """A frame is a position that the page shows: that of one tick in `every`, and the last.

    :param rows: the agent's, at that table of the arena
    """

    def __init__(self, arena: Arena, table: int, rows: slice, every: int) -> None:
        self.rows = rows
        self._arena = arena
        self._game = arena.game
        self._table = table
        self._every = every
        self._side = int(self._game.seat_table.side_of[arena.seats[rows.start]])
        self.fps = self._game.render_fps
        self.film = Film(self._game.render(table))
        #: One line of JSON for each frame, with its units and their decisions. A page parses only those that it shows.
        self.frames: list[str] = []
        #: The finished match's `info["match"]`, with its `length`.
        self.report: dict[str, Any] = {}
        self._tick = 0
        self._ticks: list[int] = []
        self._series: dict[tuple[str, str, str], dict[int, float | None]] = {}  # by group, chart and line; by frame
        self._falls = Falls(rows.stop - rows.start)
        self._decided_in: dict[str, int] = {}  # each unit's latest frame with a decision

    @property
    def is_due(self) -> bool:
        return self._tick % self._every == 0

    def add_frame(self, explanations: Sequence[Explanation], actions: Sequence[np.ndarray | None]) -> None:
        """Both are by row. An action is None if it is not among the options, as under a wrapper."""
        boxes = self._game.unit_boxes(self._table, self._side)
        decisions = []
        for member, (explanation, action) in enumerate(zip(explanations, actions, strict=True)):
            for unit in explanation.units:
                name = unit.name if len(explanations) == 1 or unit.name in boxes else f"seat {member}: {unit.name}"
                decisions.append({"unit": name, **self._decision(explanation, unit, action)})
                self._decided_in[name] = len(self.frames)
        units = [[str(name), [*map(int, box)], self._decided_in.get(name)] for name, box in boxes.items()]
        self._add_figures(explanations)
        self.film.add(self._game.render(self._table))
        self._ticks.append(self._tick)
        self.frames.append(json.dumps({"units": units, "decisions": decisions}, separators=(",", ":")))

    def _decision(self, explanation: Explanation, unit: UnitChoice, action: np.ndarray | None) -> dict[str, Any]:
        options = [_option_row(option) for option in unit.options]
        decision: dict[str, Any] = {"options": options, "played": _played_in(unit, action)}
        if explanation.line:
            decision["line"] = list(explanation.line)
        if self._game.seat_table.has_teams:
            decision["value"] = _rounded(explanation.value, 3)
        return decision

    def _plot(self, group: str, chart: str, line: str, figure: float | None) -> None:
        if figure is not None:
            self._series.setdefault((group, str(chart), line), {})[len(self.frames)] = _rounded(float(figure))

    def _name_side(self, side: int) -> str:
        if side == self._side:
            return _AGENT
        return "opponent" if self._game.seat_table.n_sides == 2 else f"player {side}"

    def _add_figures(self, explanations: Sequence[Explanation]) -> None:
        self._plot("value", "Value", "value", _mean([each.value for each in explanations]))
        self._plot("value", "Value", "after search", _mean([each.search_value for each in explanations]))
        if explanations:
            self._falls.add_values(len(self.frames), np.array([each.value for each in explanations], float))
        weights = self._arena.reward_weights.values
        returns = self._arena.returns[self.rows].mean(axis=0)
        for term in np.flatnonzero(weights).tolist():
            self._plot("rewards", _REWARDS, self._game.reward_names[term], weights[term] * returns[term])
        for side in sorted(range(self._game.seat_table.n_sides), key=lambda side: side != self._side):
            for name, figure in self._game.stats(self._table, side).items():
                self._plot("stats", name, self._name_side(side), figure)

    def add_step(self, step: Step) -> None:
        """Before a finished match is begun again."""
        self._tick += 1
        self._falls.add_rewards(step.rewards[self.rows])
        infos = step.infos[self.rows]
        if "match" in infos[0]:
            self.report = {**infos[0]["match"], "length": self._tick}
            # Nothing is left to earn at the end. A match that was cut short says nothing of its last values.
            last_values = np.array([np.nan if info["TimeLimit.truncated"] else 0 for info in infos])
            self._falls.add_values(len(self.frames), last_values)
            self.add_frame((), ())

    def _charts(self) -> _Charts:
        groups: dict[str, Any] = {"value": {}, "rewards": {}, "stats": {}}
        for (group, chart, line), figures in self._series.items():
            groups[group].setdefault(chart, {})[line] = [figures.get(frame) for frame in range(len(self.frames))]
        return groups

    def _marks(self, charts: _Charts) -> list[list[Any]]:
        """Each is a frame and a fall; and, where the agent has no value, the name of what fell."""
        n_frames = len(self.frames)
        if charts["value"]:
            return [[frame, _rounded(fall, 3)] for frame, fall in self._falls.largest(n_frames)]
        own_stats = {name: lines[_AGENT] for name, lines in charts["stats"].items() if _AGENT in lines}
        drops = sharpest_drops(charts["rewards"].get(_REWARDS, {}) | own_stats, n_frames)
        return [[frame, _rounded(drop), name] for frame, drop, name in drops]

    def summary(self) -> dict[str, Any]:
        """Plain values: all but the film's tiles and the frames."""
        charts = self._charts()
        return {
            "picture": {"width": self.film.width, "height": self.film.height, "tileSide": self.film.tile_side},
            "ticks": self._ticks,
            "charts": charts,
            "falls": self._marks(charts),
        }
