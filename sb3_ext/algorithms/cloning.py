"""Cloning recordings and arrays: by `clone`, or as the first part of a warm start."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.base import steps_by_tick
from sb3_ext.algorithms.data_parallel import DataParallelAlgorithm
from sb3_ext.core.schedules import Schedule, parse_schedule, value_at
from sb3_ext.experience.recordings.arrays import Arrays
from sb3_ext.experience.recordings.course import Course, space_before_preprocessing
from sb3_ext.experience.recordings.lessons import Lesson
from sb3_ext.experience.recordings.library import Library, Source
from sb3_ext.experience.warm_start import EPOCHS, HELD_OUT, MOST_PASSES, WarmStart, as_held_out, as_paths
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.storage.trust import require_trust
from sb3_ext.util.errors import InputError, as_count, check_flag, warn

Recordings = str | os.PathLike | Sequence[str | os.PathLike]
_BATCH_SIZE = 256  # for a model whose own is the whole rollout
_BATCHES_A_LESSON = 16  # of `clone`, which reads its schedule for each lesson


class CloningAlgorithm(DataParallelAlgorithm):
    """While a warm start reads recordings, a lesson takes the place of each rollout, and the env stands still."""

    policy: MaskedPolicy
    batch_size: Any
    warm_start: WarmStart | None
    studied_steps = 0  # decisions read from the warm start's recordings
    has_studied = False
    #: On the games that the latest cloning of recordings or arrays held out.
    cloning_scores: dict[str, Any] | None = None
    _course: Course | None = None
    _lesson: Lesson | None = None  # that `train` is to learn
    _lesson_rate = 0.0

    @classmethod
    def _check_trust(cls, attributes: Mapping[str, Any], title: str, trusted: bool | None) -> None:
        warm_start = attributes.get("warm_start")
        if isinstance(warm_start, WarmStart) and attributes.get("cloned_steps", 0) < warm_start.live_steps:
            for name in warm_start.function_names:
                require_trust(title, f"its warm start would import {name}", trusted)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_course", "_lesson", "_lesson_rate"]

    def _take_up(self, name: str) -> None:
        super()._take_up(name)
        if name in ("policy", "warm_start"):
            self._course = None

    def _end_learning(self) -> None:
        super()._end_learning()
        self._course = None
        self._lesson = None

    # What both ways share

    def _env_to_clone_in(self) -> VecEnv:
        if self.env is None:
            raise InputError("This model has no env to take its spaces from: pass one to load() or set_env().")
        return self.env

    def course_for(self, library: Library) -> Course:
        gamma = self._scheduled(self.gamma)
        sequence_length = getattr(self, "sequence_length", None)
        return Course(
            library, self.policy, self._env_to_clone_in(), gamma, self.discount_per == "tick", sequence_length
        )

    def _learn_lesson(self, course: Course, lesson: Lesson, rate: float) -> dict[str, float]:
        for optimizer in self._learner.optimizers():
            update_learning_rate(optimizer, rate)
        settings = replace(self._settings(), clones=True, unit_share=None)
        if not course.fits_value:
            settings = replace(settings, vf_coef=0.0)
        return self._learner.update(lesson, settings).figures

    # From Python

    def _source(self, recordings: Recordings | None, arrays: Mapping[str, Any]) -> Source:
        env = self._env_to_clone_in()
        if (recordings is None) == (not arrays):
            raise InputError("Give either recordings, or arrays such as observations=..., masks=..., actions=....")
        if recordings is None:
            return Arrays(arrays, space_before_preprocessing(env), env.action_space)
        return as_paths("The first argument", recordings)

    def clone(
        self,
        recordings: Recordings | None = None,
        *,
        epochs: int = EPOCHS,
        learning_rate: float | Schedule = 1e-3,
        batch_size: int | None = None,
        held_out: float | Recordings | Mapping[str, Any] = HELD_OUT,
        symmetries: bool = True,
        **arrays: Any,
    ) -> dict[str, Any] | None:
        """Train the policy on another's choices, and the critic on the returns. The env is not played.

        :param held_out: a share of the games, other recordings, or other arrays by their names
        :param arrays: `observations` and `actions`, and optionally `masks`, `returns` and `episode_starts`
        :return: as `score_cloning`, for the games that were held out; None if there are none
        """
        epochs = as_count("epochs", epochs, 0, MOST_PASSES)
        rate = parse_schedule("learning_rate", learning_rate, 0)
        size = as_count("batch_size", (self.batch_size or _BATCH_SIZE) if batch_size is None else batch_size)
        scored = self._source(None, held_out) if isinstance(held_out, Mapping) else as_held_out("held_out", held_out)
        course = self.course_for(Library(self._source(recordings, arrays), scored))
        course.begin(size, check_flag("symmetries", symmetries))
        self._refresh_preprocessing()
        total = epochs * course.library.n_decisions
        done = 0
        while done < total:
            lesson = course.lesson(min(_BATCHES_A_LESSON * size, total - done))
            self._learn_lesson(course, lesson, value_at(rate, 1 - done / total))
            done += lesson.n_decisions
        self.policy.set_training_mode(False)
        self.cloning_scores = course.scores()
        return self.cloning_scores

    def score_cloning(self, recordings: Recordings | None = None, **arrays: Any) -> dict[str, Any]:
        """How well the policy predicts these games, beside two baselines. docs/cloning.md lists the figures."""
        scores = self.course_for(Library((), self._source(recordings, arrays))).scores()
        if scores is None:
            raise InputError("There is nothing to score: no recording or array holds a step.")
        return scores

    # In a warm start

    @property
    def is_studying(self) -> bool:
        """Whether the next update will be from recordings."""
        return self.warm_start is not None and bool(self.warm_start.recordings) and not self.has_studied

    def _course_and_length(self) -> tuple[Course, int]:
        warm_start = self.warm_start
        assert warm_start is not None
        if self._course is None:
            course = self.course_for(Library(warm_start.recordings, warm_start.held_out))
            course.begin(warm_start.batch_size or self.batch_size or _BATCH_SIZE, warm_start.symmetries is not False)
            self._refresh_preprocessing()
            self._course = course
            left = warm_start.recorded_steps(course.library.n_decisions) - self.studied_steps
            if self.num_timesteps + left > self._total_timesteps:
                warn(f"warm_start reads {left:,} decisions of its recordings, and the run has fewer steps than that.")
        return self._course, warm_start.recorded_steps(self._course.library.n_decisions)

    def _take_lesson(self, callback: BaseCallback, n_ticks: int) -> bool:
        """Its decisions count as steps."""
        assert self.warm_start is not None
        course, length = self._course_and_length()
        self._rollout_progress = self._current_progress_remaining
        self._lesson_rate = value_at(self.warm_start.learning_rate, 1 - self.studied_steps / max(length, 1))
        left = max(length - self.studied_steps, 0)
        callback.on_rollout_start()
        n_envs = self.n_envs
        lesson = course.lesson(min(n_ticks * n_envs, left))
        infos: list[dict[str, Any]] = [{} for _ in range(n_envs)]
        callback.update_locals({"rewards": np.zeros(n_envs), "dones": np.zeros(n_envs, bool), "infos": infos})
        for n_steps in steps_by_tick(min(lesson.n_decisions, left), n_ticks):
            self.num_timesteps += n_steps
            self.studied_steps += n_steps
            if not callback.on_step():
                return False
        self._lesson = lesson
        return True

    def _train_on_lesson(self, lesson: Lesson) -> None:
        course, length = self._course_and_length()
        self._lesson = None
        figures = self._learn_lesson(course, lesson, self._lesson_rate)
        self._n_updates += 1
        for name, figure in {**figures, "learning_rate": self._lesson_rate}.items():
            self.logger.record(f"train/{name}", figure)
        if self.studied_steps < length:
            return
        self.has_studied = True
        self._course = None
        self.cloning_scores = course.scores()
        for name, figure in (self.cloning_scores or {}).items():
            if isinstance(figure, float):
                self.logger.record(f"held_out/{name}", figure)
