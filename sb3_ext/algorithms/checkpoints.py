"""Checkpoints: SB3's zip, written atomically, with a manifest that says what it holds."""

import io
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.save_util import json_to_data

from sb3_ext.errors import InputError, check_format
from sb3_ext.files import atomic_write
from sb3_ext.policies.base import entries_of
from sb3_ext.spaces import action_layout

FORMAT_VERSION = 1
MANIFEST = "sb3_ext.json"
RESUME_FILE = "resume.zip"

Source = str | Path | io.BufferedIOBase


def write_checkpoint(target: Source, save: Callable[[io.BufferedIOBase], None], **manifest: Any) -> None:
    """Let `save` write SB3's zip, then add the manifest."""
    contents = io.BytesIO()
    save(contents)
    with zipfile.ZipFile(contents, "a") as archive:
        archive.writestr(MANIFEST, json.dumps({"format_version": FORMAT_VERSION, **manifest}, indent=2))
    if isinstance(target, str | Path):
        with atomic_write(target if Path(target).suffix else f"{target}.zip") as file:
            file.write(contents.getbuffer())
    else:
        target.write(contents.getbuffer())


def resolve(source: Source) -> Source:
    """SB3 lets ".zip" be left off, but trips over the zoo's folder of the same name."""
    if not isinstance(source, str | Path) or Path(source).is_file():
        return source
    if not Path(f"{source}.zip").is_file():
        raise FileNotFoundError(f"There is no checkpoint at {source}.")
    return f"{source}.zip"


@contextmanager
def open_checkpoint(source: Source) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(resolve(source)) as archive:
            yield archive
    except zipfile.BadZipFile:
        raise InputError(f"{source} is not a checkpoint, or is cut short or damaged.") from None


def read_manifest(source: Source) -> dict[str, Any]:
    """The format version, algorithm and env id. This runs no code from the file."""
    with open_checkpoint(source) as archive:
        if MANIFEST not in archive.namelist():
            raise InputError(f"{source} was not saved by an sb3_ext algorithm.")
        manifest = json.loads(archive.read(MANIFEST))
    check_format(source, manifest["format_version"], FORMAT_VERSION)
    return manifest


def check_whole(source: Source) -> None:
    with open_checkpoint(source) as archive:
        if archive.testzip() is not None:
            raise zipfile.BadZipFile


def _outline(observations: spaces.Space, actions: spaces.Space) -> str:
    shapes = ", ".join(f"{name} {list(space.shape or ())}" for name, space in sorted(entries_of(observations).items()))
    return f"{shapes} and {actions}"


def check_fits(saved: Any, observation_space: spaces.Space, action_space: spaces.Space, what: str) -> None:
    """Refuse spaces that a policy cannot act in. `saved` maps "policy_class" and its two spaces."""
    any_size = saved["policy_class"].network_class.any_board_size

    def signature(observations: spaces.Space, actions: spaces.Space) -> Any:
        shapes = {name: space.shape or () for name, space in entries_of(observations).items() if name != "mask"}
        cropped = {name: shape[2:] if any_size and len(shape) == 3 else shape for name, shape in shapes.items()}
        return cropped, action_layout(actions), None if any_size else actions.shape

    if signature(saved["observation_space"], saved["action_space"]) != signature(observation_space, action_space):
        raise InputError(
            f"{what} does not fit this env. Its {saved['policy_class'].__name__} was built for "
            f"{_outline(saved['observation_space'], saved['action_space'])}; "
            f"the env has {_outline(observation_space, action_space)}."
        )


def read_settings(source: Source, *names: str) -> dict[str, Any]:
    """Some of the model's saved attributes, without building it."""
    read_manifest(source)
    with open_checkpoint(source) as archive:
        data = json.loads(archive.read("data"))
    return json_to_data(json.dumps({name: data.get(name) for name in names}))


def model_in(path: Path) -> Path:
    """The checkpoint at a path. For a run's folder, its final model, unless the run has gone on since."""
    if not path.is_dir():
        return path
    final = path / f"{path.resolve().name.rpartition('_')[0]}.zip"
    if not (found := [model for model in (final, path / RESUME_FILE) if model.is_file()]):
        raise InputError(f"{path} is not the folder of a run that has saved a model.")
    return max(found, key=lambda model: read_settings(model, "num_timesteps")["num_timesteps"])
