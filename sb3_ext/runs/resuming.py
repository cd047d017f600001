"""`resume.zip`: a checkpoint with the pool, any replay buffer, the normalisation and the evaluation record added."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch as th
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.arena_link import arena_of
from sb3_ext.envs.pool import Snapshot
from sb3_ext.storage import format_1
from sb3_ext.storage import state as stored_state
from sb3_ext.storage.checkpoints import RESUME_FILE
from sb3_ext.util.errors import warn
from sb3_ext.util.files import atomic_write
from sb3_ext.util.signals import StopRequest

_PLANNER_STATE = ("search", "discount")  # what a snapshot of MuZero keeps besides its weights
_SECONDS_BETWEEN_SAVES = 60
_MOST_TIME_SAVING = 0.05  # a large network with a full pool is saved less often
_NORMALIZER_STATE = ("obs_rms", "ret_rms")
_EVALUATION_STATE = (
    "best_mean_reward",
    *(f"evaluations_{name}" for name in ("timesteps", "results", "length", "successes")),
)


def _attributes(owner: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in getattr(owner, "__dict__", {}).items() if name in names}


def _set_attributes(owner: Any, saved: dict[str, Any], names: Iterable[str]) -> None:
    """A file may set these alone."""
    for name in saved.keys() & names:
        setattr(owner, name, saved[name])


def _pools_of(env: VecEnv) -> list[Any]:
    """One for a batch; with `env_wrapper`, one for each env."""
    arena = arena_of(env)
    return [] if arena is None else arena.pools


def _snapshot_as_data(snapshot: Any) -> dict[str, Any]:
    agent = snapshot.opponent
    return {
        "step": snapshot.step,
        "learner_score": snapshot.learner_score,
        "weights": dict(agent.actor.state_dict()),
        "planner": _attributes(agent.actor, _PLANNER_STATE),
        "preprocessing": agent.preprocessing,
    }


def _snapshot_from(saved: dict[str, Any], model: Any) -> Snapshot:
    agent = replace(model.as_agent().snapshot(), preprocessing=saved["preprocessing"])
    agent.actor.load_state_dict(saved["weights"])
    _set_attributes(agent.actor, saved["planner"], _PLANNER_STATE)
    return Snapshot(agent, saved["step"], saved["learner_score"])


def _pool_as_data(kept: list[Snapshot], in_play: list[Snapshot], swapped_at: int) -> dict[str, Any]:
    snapshots = list(dict.fromkeys([*kept, *in_play]))  # one in play may have left the window
    return {
        "snapshots": [_snapshot_as_data(snapshot) for snapshot in snapshots],
        "n_kept": len(kept),
        "in_play": [snapshots.index(snapshot) for snapshot in in_play],
        "swapped_at": swapped_at,
    }


def _pool_from(saved: dict[str, Any], model: Any) -> tuple[list[Snapshot], list[Snapshot], int]:
    snapshots = [_snapshot_from(snapshot, model) for snapshot in saved["snapshots"]]
    return snapshots[: saved["n_kept"]], [snapshots[index] for index in saved["in_play"]], saved["swapped_at"]


def write_resume_file(path: Path, model: Any, evaluation: EvalCallback | None) -> None:
    arena = arena_of(model.env)
    state = {
        "model": model.resume_state(),
        "pools": [_pool_as_data(*pool.state()) for pool in _pools_of(model.env)],
        "map_scores": {} if arena is None else arena.map_scores(),
        "normalizer": _attributes(model.get_vec_normalize_env(), _NORMALIZER_STATE),
        "evaluation": _attributes(evaluation, _EVALUATION_STATE),
        "log_folder": model.logger.dir if model.tensorboard_log else None,
    }
    with atomic_write(path) as file:
        model.save(file)
        stored_state.add_state(file, state)


def read_state(run_dir: Path, device: th.device | str = "cpu") -> dict[str, Any]:
    path = run_dir / RESUME_FILE
    pickled = format_1.read_resume_state(path)
    if pickled is None:
        return stored_state.read_state(path, device)
    return pickled | {"pools": [_pool_as_data(*pool) for pool in pickled["pools"]]}


def restore(state: dict[str, Any], model: Any, evaluation: EvalCallback | None) -> None:
    """Into a model that has been loaded from the same file, and into its env."""
    _set_attributes(model, state["model"], model.resume_state())
    if (buffer := state["model"].get("replay_buffer")) is not None:  # it may have been saved on another device
        buffer.device = model.device
    for pool, saved in zip(_pools_of(model.env), state["pools"], strict=False):
        pool.restore(_pool_from(saved, model))
    if (arena := arena_of(model.env)) is not None:
        arena.take_map_scores(state.get("map_scores", {}))
    if (normalizer := model.get_vec_normalize_env()) is not None:
        _set_attributes(normalizer, state["normalizer"], _NORMALIZER_STATE)
    if evaluation is not None:
        _set_attributes(evaluation, state["evaluation"], _EVALUATION_STATE)
    if state["log_folder"] is not None:  # SB3 would write into the newest run's
        formats = ["stdout", "tensorboard"] if model.verbose else ["tensorboard"]
        model.set_logger(configure(state["log_folder"], formats))


class ResumeCallback(BaseCallback):
    """Saves at the start, every minute, every `save_freq` calls and at the end. It ends training when asked to."""

    def __init__(self, save: Callable[[], None], save_freq: int, stop: StopRequest) -> None:
        super().__init__()
        self.save = save
        self.save_freq = save_freq
        self.stop = stop
        self._due = 0.0

    def _save_meanwhile(self) -> None:
        started = time.monotonic()
        try:
            self.save()
        except PermissionError as error:  # on Windows, a reader that keeps the old file open
            warn(f"{RESUME_FILE} was not brought up to date, and training goes on: {error}")
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN_SAVES, (now - started) / _MOST_TIME_SAVING)

    def _on_training_start(self) -> None:
        self._save_meanwhile()

    def _on_step(self) -> bool:
        if time.monotonic() >= self._due or (self.save_freq > 0 and self.n_calls % self.save_freq == 0):
            self._save_meanwhile()
        return not self.stop.is_made

    def _on_training_end(self) -> None:
        self._save_meanwhile()
