"""One run of a W&B sweep."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from sb3_ext.evaluation.tracking import Tracker, Tracking
from sb3_ext.runs.experiment import Experiment, Scores
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.run import Run


def run_sweep_trial(base: Plan, values: Mapping[str, Any], log_folder: Path, n_scores: int) -> None:
    """The sweep's agent has told W&B, through the environment, where the run belongs."""
    experiment = Experiment(base)
    experiment.check_values(values)
    with Run.start(experiment.plan(values, base.seed), log_folder) as run:
        config = {"algo": base.algo, "env": base.env, "seed": base.seed, "run_dir": str(run.folder.path), **values}
        with closing(Tracker(Tracking(), "sweep", None, config)) as tracker, run.stop.listening():

            def report(step: int, scores: Scores) -> bool:
                print(f"Step {step:,}: objective {scores['objective']:.4g}", flush=True)
                tracker.log({f"validation/{name}": score for name, score in scores.items()}, step)
                return True

            run.track(tracker)
            experiment.train_and_score(run, n_scores, report)
            print(f"Saving to {run.folder.path}")
            run.save()
            run.stop.exit_if_terminated()
            if run.stop.is_made:
                raise KeyboardInterrupt
            tracker.log_checkpoint(run.folder.model_file)
