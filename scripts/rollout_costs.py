"""What one rollout of each default recipe costs to play, to send and to learn from, in CPU time."""

import pickle
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sb3_ext.runs.experiment import Experiment
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.run import Run

WARM_UP, MEASURED = 2, 3


def timed(call: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    started = time.process_time()
    result = call(*args)
    return time.process_time() - started, result


def costs(model: Any, callback: Any) -> list[float]:
    collector = model._collector
    playing, _ = timed(model.collect_rollouts, model.env, callback, model.rollout_buffer, model.n_steps)
    packing, contents = timed(lambda: pickle.dumps(collector.for_the_wire(model.rollout_buffer), protocol=5))
    unpacking, _ = timed(lambda: model.rollout_buffer.fill([collector.from_the_wire(pickle.loads(contents))]))
    model.rollout_buffer.drop_open_decisions()
    return [len(contents) / 1e6, playing + packing, unpacking + timed(model.train)[0]]


def main() -> None:
    for env_id in ("LuxS2-v0", "MicroRTS8x8-v0", "HexBattle-v0"):
        plan = Experiment(Plan.read("mppo", env_id)).plan({"warm_start": None}, seed=1)
        with tempfile.TemporaryDirectory() as folder, Run.at(plan, Path(folder)) as run:
            model = run.model
            _, callback = model._setup_learn(10**9)
            size, worker, learner = np.mean([costs(model, callback) for _ in range(WARM_UP + MEASURED)][WARM_UP:], 0)
        print(
            f"{env_id}: {model.n_envs * model.n_steps:,} steps in {size:.1f} MB; workers {worker:.2f} s, "
            f"learner {learner:.2f} s; one learner feeds {worker / learner:.1f} workers",
            flush=True,
        )


if __name__ == "__main__":
    main()
