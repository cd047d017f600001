"""Weights & Biases. Nothing is sent unless asked, NO_WANDB overrides the asking, and no failure ends a run."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sb3_ext.evaluation.contest import Contest
from sb3_ext.evaluation.playback import film
from sb3_ext.storage.checkpoints import read_manifest, read_settings

MODEL_TYPE = "model"
MODEL_FILE = "model.zip"
STEP = "global_step"
_LOGIN_VARIABLES = ("WANDB_API_KEY", "WANDB_BASE_URL")


def is_forbidden() -> bool:
    return os.environ.get("NO_WANDB", "").strip().lower() not in ("", "0", "false", "no")


def _login_here() -> dict[str, str]:
    return {name: os.environ[name] for name in _LOGIN_VARIABLES if os.environ.get(name)}


@dataclass(frozen=True)
class Tracking:
    """Where runs go. None leaves the choice to W&B's own settings."""

    project: str | None = None
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    # Read where the command was given, so that "offline" holds on a cluster's other nodes too.
    mode: str | None = field(default_factory=lambda: os.environ.get("WANDB_MODE"))
    # The same for the key and the server. So a `Tracking` goes from process to process in memory, never into a file.
    login: dict[str, str] = field(default_factory=_login_here, repr=False)


class Tracker:
    """One W&B run; or, with no `tracking`, nothing.

    :param run_id: continues the run that has it, or starts one
    """

    def __init__(
        self, tracking: Tracking | None, job: str, name: str | None, config: dict[str, Any], run_id: str | None = None
    ) -> None:
        self._run: Any = None
        self._failed: set[str] = set()
        if tracking is not None and not is_forbidden():
            with self.surviving("start"):
                os.environ.update(tracking.login)  # `wandb.login` would write the key to ~/.netrc
                import wandb

                resume = {"id": run_id, "resume": "allow"} if run_id else {}
                settings: Any = {**vars(tracking), "job_type": job, "name": name, "config": config, **resume}
                del settings["login"]
                self._run = wandb.init(**settings, reinit="create_new")
                # W&B's own step may only rise, and a resumed run or a watcher goes back.
                self._run.define_metric("*", step_metric=STEP)

    @property
    def is_on(self) -> bool:
        return self._run is not None

    @contextmanager
    def surviving(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if action not in self._failed:
                print(f"W&B failed to {action}, and the work goes on without that: {error}", file=sys.stderr)
            self._failed.add(action)

    def log(self, metrics: Mapping[str, Any], step: int) -> None:
        if self.is_on:
            with self.surviving("log"):
                self._run.log({**metrics, STEP: step})

    def log_video(self, path: Path, step: int) -> None:
        if self.is_on:
            with self.surviving("take a video"):
                import wandb

                self.log({"video": wandb.Video(str(path), format="gif" if path.suffix == ".gif" else "mp4")}, step)

    def film(self, contest: Contest, step: int) -> None:
        """A video of one game, if the game has a picture."""
        if self.is_on:
            with self.surviving("take a video"), suppress(NotImplementedError), tempfile.TemporaryDirectory() as folder:
                film(contest, video := Path(folder, "game.mp4"))
                self.log_video(video, step)

    def log_checkpoint(self, path: Path, filmed: Contest | None = None, artifact_type: str = MODEL_TYPE) -> None:
        """As the next version of this run's artifact, with a video: by default, of a game against itself."""
        if not self.is_on:
            return
        with self.surviving("take a checkpoint"):
            import wandb

            step = read_settings(path, "num_timesteps")["num_timesteps"]
            manifest = read_manifest(path)
            name = re.sub(r"[^\w.-]", "-", f"{manifest['algo']}-{self._run.id}", flags=re.ASCII)
            artifact = wandb.Artifact(name, artifact_type, metadata={**manifest, STEP: step})
            artifact.add_file(str(path), MODEL_FILE)
            self._run.log_artifact(artifact)
            if manifest["env_id"] is not None:
                self.film(filmed or Contest(str(path), "self"), step)

    def close(self) -> None:
        if self.is_on:
            with self.surviving("finish"):
                self._run.finish(exit_code=int(sys.exception() is not None))
        self._run = None


def metrics_of(results: list[dict[str, Any]]) -> dict[str, float]:
    """An evaluation's rows, under names for W&B and TensorBoard."""
    return {
        f"evaluation/{row['map']}/{row['opponent']}/{name}": value
        for row in results
        for name, value in {
            **{key: row[key] for key in ("win_rate", "mean_reward", "mean_length")},
            "forfeits": row.get("forfeits", 0),  # the watcher's older rows have none
            **row["stats"],
        }.items()
    }
