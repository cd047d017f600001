"""A run's learning curves, from whichever records its folder has, and the mean of several runs' curves."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.monitor import get_monitor_files, load_results

from sb3_ext.evaluation.scores import mean_interval
from sb3_ext.runs.history import Entry
from sb3_ext.util.errors import blaming

TRAINING_REWARD = "rollout/ep_rew_mean"
EVALUATION_REWARD = "eval/mean_reward"
_EVALUATION_FILE = "evaluations.npz"
_EVALUATION_ARRAYS = {
    EVALUATION_REWARD: "results",
    "eval/mean_ep_length": "ep_lengths",
    "eval/success_rate": "successes",
}
_EPISODES_A_MEAN = 100  # as in SB3's log
_MOST_POINTS = 200


class Curve(NamedTuple):
    x: np.ndarray  # [N], never falling
    y: np.ndarray  # [N]

    @classmethod
    def through(cls, points: Sequence[tuple[float, float]]) -> "Curve":
        return cls(*np.array(points, float).T)

    def at(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.x, self.y)


class MeanCurve(NamedTuple):
    x: np.ndarray  # [N]
    mean: np.ndarray  # [N]
    low: np.ndarray  # [N]
    high: np.ndarray  # [N]


def _thinned(values: np.ndarray) -> np.ndarray:
    """Evenly, keeping the first and the last."""
    return values[np.unique(np.linspace(0, len(values) - 1, _MOST_POINTS).round().astype(int))]


def mean_of(curves: Sequence[Curve]) -> MeanCurve | None:
    """With Student's interval, over the stretch that all of them cover. It takes two curves, and such a stretch."""
    if len(curves) < 2:
        return None
    start = max(curve.x[0] for curve in curves)
    end = min(curve.x[-1] for curve in curves)
    if start > end:
        return None
    x = _thinned(np.unique(np.concatenate([curve.x for curve in curves]).clip(start, end)))
    values = np.array([curve.at(x) for curve in curves])  # [curves, N]
    low, high = np.array([mean_interval(column) for column in values.T]).T
    return MeanCurve(x, values.mean(axis=0), low, high)


def clock_of(history: Sequence[Entry]) -> Curve | None:
    """CPU seconds by steps."""
    points = [(entry.steps, entry.cpu_seconds) for entry in history if entry.cpu_seconds is not None]
    return Curve.through(points) if points else None


def logged_curves(history: Sequence[Entry]) -> dict[str, Curve]:
    points: dict[str, list[tuple[float, float]]] = {}
    for entry in history:
        for name, figure in entry.figures.items():
            points.setdefault(name, []).append((entry.steps, figure))
    return {name: Curve.through(each) for name, each in points.items()}


def evaluation_curves(run_dir: Path) -> dict[str, Curve]:
    """From the file that SB3's `EvalCallback` writes, under the names that it logs."""
    path = run_dir / _EVALUATION_FILE
    if not path.is_file():
        return {}
    with blaming(f"Cannot read {path}"), np.load(path) as saved:
        steps = saved["timesteps"].astype(float)
        return {name: Curve(steps, saved[key].mean(axis=1)) for name, key in _EVALUATION_ARRAYS.items() if key in saved}


def monitored_reward(run_dir: Path, n_steps: int) -> Curve | None:
    """The training reward of a run without a history.

    The monitor files count ticks, and a run counts decisions, so the episodes are spread over the run by their lengths.
    """
    pattern = glob.escape(str(run_dir))
    if not get_monitor_files(pattern):
        return None
    with blaming(f"Cannot read the monitor files in {run_dir}"):
        episodes = load_results(pattern).dropna(subset=["r", "l", "t"])  # a kill may have cut a line short
        if episodes.empty:
            return None
        steps = episodes["l"].cumsum().to_numpy(float) * n_steps / episodes["l"].sum()
        rewards = episodes["r"].rolling(_EPISODES_A_MEAN, min_periods=1).mean().to_numpy(float)
    return Curve(_thinned(steps), _thinned(rewards))
