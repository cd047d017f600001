"""One side of `training_speed`, in a process of its own. It also runs on release 0.1.0, so it uses only public names.

It takes a `Job` as JSON. After each turn it writes a line, and waits for one before it goes on.
"""

import json
import os
import sys
import time
from typing import Any, NamedTuple

import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

_ZOO_KEYS = ("n_envs", "n_timesteps", "num_threads", "env_kwargs", "evaluation")
_PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::addmm_", "aten::baddbmm_")
_SECONDS_A_TURN = 2
_PROFILED_ROLLOUTS = 2
MARK = "@ "  # begins its own lines, since libraries print too


class Job(NamedTuple):
    library: str  # "sb3_ext", "stable_baselines3" or "sbx"
    env_id: str
    recipe: dict[str, Any]
    steps: int  # that are timed
    untimed_rollouts: int  # before them, which compile the code and get the games under way
    weights: str | None = None  # a checkpoint to start from
    is_late: bool = False  # whether schedules stand as at the end of a run
    is_profiled: bool = False


def _model(job: Job) -> Any:
    settings = {key: value for key, value in job.recipe.items() if key not in _ZOO_KEYS}
    library = __import__(job.library)
    if "env_kwargs" in job.recipe:
        env = library.make_vec_env(job.env_id, job.recipe["n_envs"], 0, **job.recipe["env_kwargs"])
    else:
        env = make_vec_env(job.env_id, job.recipe["n_envs"], 0)
    algorithm = library.MPPO if job.library == "sb3_ext" else library.PPO
    model = algorithm(env=env, seed=0, device="cpu", **settings)
    if job.weights:
        model.policy.load_state_dict(algorithm.load(job.weights, device="cpu").policy.state_dict())
    return model


def _say(message: Any) -> None:
    print(MARK + json.dumps(message), flush=True)


class Stopwatch(BaseCallback):
    """Times whole rollouts with their updates, and then profiles a few more, if asked to."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.result: dict[str, float] = {}
        self._n_rollouts = 0
        self._turn_began = 0.0
        self._profiler = th.profiler.profile()
        self._is_done = False

    def _on_step(self) -> bool:
        return not self._is_done

    def _on_rollout_start(self) -> None:
        if self._n_rollouts == self.job.untimed_rollouts:
            self._begin_stretch()
        elif self.result:
            self._profile()
        elif self._n_rollouts > self.job.untimed_rollouts:
            self._time()
        self._n_rollouts += 1

    def _begin_stretch(self) -> None:
        self._first_rollout = self._n_rollouts
        self._first_step = self.model.num_timesteps
        self._began = time.process_time()

    def _time(self) -> None:
        steps = self.model.num_timesteps - self._first_step
        if steps >= self.job.steps:
            self.result["rate"] = steps / (time.process_time() - self._began)
            self._is_done = not self.job.is_profiled
            if self.job.is_profiled:
                self._begin_stretch()
                self._profiler.start()
        elif time.process_time() - self._turn_began > _SECONDS_A_TURN:
            _say(None)
            sys.stdin.readline()
            self._turn_began = time.process_time()

    def _profile(self) -> None:
        """The profiler slows all else down, so the products' time is set against that of the timed steps."""
        if self._n_rollouts - self._first_rollout < _PROFILED_ROLLOUTS:
            return
        self._profiler.stop()
        microseconds = sum(event.self_cpu_time_total for event in self._profiler.events() if event.name in _PRODUCTS)
        steps = self.model.num_timesteps - self._first_step
        self.result["share_in_products"] = microseconds / 1e6 / steps * self.result["rate"]
        self._is_done = True


def main(job: Job) -> None:
    th.set_num_threads(1)
    model = _model(job)
    rollout = job.recipe["n_steps"] * job.recipe["n_envs"]
    needed = job.steps + 2 * rollout * (job.untimed_rollouts + _PROFILED_ROLLOUTS + 2)
    total = max(job.recipe.get("n_timesteps", 0), needed)
    model.num_timesteps = total - needed if job.is_late else 0
    stopwatch = Stopwatch(job)
    model.learn(total - model.num_timesteps, stopwatch, reset_num_timesteps=False)
    model.env.close()
    _say(stopwatch.result)


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX and Java would spread over the cores
    sys.stdin.readline()
    main(Job(*json.loads(sys.argv[1])))
