"""W&B's service, in memory. Each call is checked against the signature of the installed client's own."""

import inspect
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import wandb
from wandb.apis.public import ArtifactCollection
from wandb.sdk.wandb_run import Run


def install(monkeypatch):
    service = SimpleNamespace(runs=[], artifacts=[], failing=set())

    def attempt(action):
        if action in service.failing:
            raise wandb.errors.CommError(f"no {action} today")

    def new_run(**settings):
        attempt("init")
        run = create_autospec(Run, instance=True)
        run.id, run.asked_for, run.rows = settings.get("id", "abc"), settings, []
        run.log.side_effect = lambda row: attempt("log") or run.rows.append(row)
        run.log_artifact.side_effect = lambda artifact: attempt("log_artifact")
        service.runs.append(run)
        return run

    def add_artifact(name, checkpoint):
        def download(root):
            attempt("download")
            shutil.copy(checkpoint, Path(root, "model.zip"))
            return root

        def save():
            attempt("save")
            artifact.saved = artifact.metadata

        artifact = create_autospec(artifact_class, instance=True)
        artifact.name, artifact.digest, artifact.metadata, artifact.saved = name, name[::-1], {"algo": "mppo"}, None
        artifact.download.side_effect, artifact.save.side_effect = download, save
        service.artifacts.append(artifact)
        return artifact

    artifact_class = wandb.Artifact
    assert all(isinstance(inspect.getattr_static(artifact_class, x), property) for x in ("name", "digest", "metadata"))
    assert artifact_class.metadata.fset is not None and isinstance(Run.id, property)
    collection, api = create_autospec(ArtifactCollection, instance=True), create_autospec(wandb.Api)
    collection.artifacts.side_effect = lambda: service.artifacts

    def artifact_types(project):
        attempt("list")
        return [SimpleNamespace(name="model")] if service.artifacts else []

    def artifact_collections(project, type_name):
        if not service.artifacts:  # as the real one, for a type that the project does not have
            raise ValueError("Unable to parse 'ArtifactCollections' response data")
        return [collection]

    api.return_value.artifact_types.side_effect = artifact_types
    api.return_value.artifact_collections.side_effect = artifact_collections
    service.api, service.add_artifact = api.return_value, add_artifact
    monkeypatch.delenv("NO_WANDB", raising=False)
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setattr(wandb, "init", create_autospec(wandb.init, side_effect=new_run))
    monkeypatch.setattr(wandb, "Api", api)
    for name in ("Artifact", "Video"):
        monkeypatch.setattr(wandb, name, create_autospec(getattr(wandb, name)))
    return service
