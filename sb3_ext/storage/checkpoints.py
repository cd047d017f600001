"""Checkpoints: SB3's zip, written atomically, with the model's attributes as data."""

import io
import json
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.save_util import save_to_zip_file

from sb3_ext.core.spaces import action_layout, entries_of, mask_shape
from sb3_ext.policies.extractors import ExtractorNetwork, with_channels_first
from sb3_ext.storage import entries, format_1, stock
from sb3_ext.storage.archive import ATTRIBUTES, FORMAT_VERSION, MANIFEST, STOCK_FORMAT, Archive, Source, open_checkpoint
from sb3_ext.storage.trust import is_trusted, require_trust
from sb3_ext.util.errors import InputError, as_count
from sb3_ext.util.files import atomic_write
from sb3_ext.util.shipped import shipped_model

RESUME_FILE = "resume.zip"
CHAMPION_FILE = "champion.zip"
_WRAPPERS = "env_wrappers"


def write_checkpoint(
    target: Source,
    attributes: Mapping[str, Any],
    state_dicts: dict[str, Any],
    torch_variables: dict[str, Any],
    **manifest: Any,
) -> None:
    """As in SB3, a path gets ".zip" only if it has no suffix."""
    contents = io.BytesIO()
    save_to_zip_file(contents, params=state_dicts, pytorch_variables=torch_variables)
    with zipfile.ZipFile(contents, "a") as archive:
        entries.write_entries(archive, ATTRIBUTES, attributes)
        archive.writestr(MANIFEST, json.dumps({"format_version": FORMAT_VERSION, **manifest}, indent=2))
    if isinstance(target, str | Path):
        with atomic_write(target if Path(target).suffix else f"{target}.zip") as file:
            file.write(contents.getbuffer())
    else:
        target.write(contents.getbuffer())


def read_manifest(source: Source) -> dict[str, Any]:
    """The format version, algorithm and env id. This runs no code from the file."""
    with open_checkpoint(source) as archive:
        return archive.manifest()


def _check_envs_named(archive: Archive, nodes: Mapping[str, Any], trusted: bool | None) -> None:
    """SB3 makes the env that "env" names, and gymnasium imports the module of an id such as "module:Env-v0"."""
    if nodes.get("env") is not None:
        require_trust(archive.title, "its entry 'env' holds an env", trusted)
    for env_id in (nodes.get("env_id"), archive.manifest().get("env_id")):
        if ":" in str(env_id):
            require_trust(archive.title, f"its entry 'env_id' names a module, in {env_id!r}", trusted)


def _check_wrappers_named(archive: Archive, nodes: Mapping[str, Any], trusted: bool | None) -> None:
    """A record's `path` is text, and is imported when the model takes a seat. Any object may pose as a record."""
    if is_trusted(trusted):
        return
    records = entries.build_entries(archive, {_WRAPPERS: nodes.get(_WRAPPERS)}, "cpu")[_WRAPPERS]
    if not isinstance(records, tuple | None):
        raise archive.damaged(f"its entry {_WRAPPERS!r} is not a tuple")
    for record in records or ():
        if (path := getattr(record, "path", None)) is not None:
            require_trust(archive.title, f"its entry {_WRAPPERS!r} names the wrapper {path!r}", trusted)


def read_attributes(
    archive: Archive,
    only: Collection[str] | None = None,
    replaced: Mapping[str, Any] | None = None,
    device: th.device | str = "cpu",
    trusted: bool | None = None,
) -> dict[str, Any]:
    """The model's attributes. A file that is not trusted is judged whole, whatever is asked of it.

    :param replaced: values in place of the file's, which are then not built: SB3's `custom_objects`
    """
    version = archive.manifest()["format_version"]
    nodes = archive.read_json(ATTRIBUTES)
    replacements = {name: value for name, value in (replaced or {}).items() if name in nodes}
    wanted = [name for name in nodes if name not in replacements and (only is None or name in only)]
    if version == STOCK_FORMAT:
        return stock.read_attributes(archive, nodes, wanted, replacements, trusted)
    if version == 1:
        format_1.check_trust(archive, nodes, trusted)
        return format_1.build_attributes(archive, nodes, wanted) | replacements
    entries.check_trust(archive, nodes, trusted)
    _check_envs_named(archive, nodes, trusted)
    _check_wrappers_named(archive, nodes, trusted)
    return entries.build_entries(archive, {name: nodes[name] for name in wanted}, device) | replacements


def read_settings(source: Source, *names: str, trusted: bool | None = None) -> dict[str, Any]:
    """Some of the model's saved attributes, without building it. Those that it lacks are None."""
    with open_checkpoint(source) as archive:
        attributes = read_attributes(archive, names, trusted=trusted)
    return {name: attributes.get(name) for name in names}


def weights_only(archive: Archive, names: Collection[str]) -> io.BytesIO:
    """A copy for SB3's loader, whose attributes have these names and no values: `custom_objects` gives those."""
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as copy:
        copy.writestr(ATTRIBUTES, json.dumps(dict.fromkeys(names)))
        for member in archive.NameToInfo:
            is_weights = member.endswith(".pth") and "/" not in member  # macOS adds __MACOSX/._policy.pth
            if is_weights or member == "system_info.txt":
                copy.writestr(member, archive.read(member))
    return contents


def _outline(observations: spaces.Space, actions: spaces.Space) -> str:
    shapes = ", ".join(f"{name} {list(space.shape or ())}" for name, space in sorted(entries_of(observations).items()))
    return f"{shapes} and {actions}"


def check_fits(saved: Any, observation_space: spaces.Space, action_space: spaces.Space, what: str) -> None:
    """Refuse spaces that a policy cannot act in. `saved` maps "policy_class", its kwargs and its two spaces."""
    network_class = saved["policy_class"].network_for(saved.get("policy_kwargs") or {})

    def signature(observations: spaces.Space, actions: spaces.Space) -> Any:
        if issubclass(network_class, ExtractorNetwork):  # it takes a game's images either way round
            observations = with_channels_first(observations)
        shapes = {name: space.shape or () for name, space in entries_of(observations).items()}
        fixed = network_class.fixed_shapes(shapes | {"mask": mask_shape(actions)})
        layout = action_layout(actions)
        options = layout if fixed["mask"] else (len(layout.nvec), layout.is_grid)  # a pointer takes any number
        return fixed, options, None if network_class.any_board_size else actions.shape

    if signature(saved["observation_space"], saved["action_space"]) != signature(observation_space, action_space):
        raise InputError(
            f"{what} does not fit this env. Its {saved['policy_class'].__name__} was built for "
            f"{_outline(saved['observation_space'], saved['action_space'])}; "
            f"the env has {_outline(observation_space, action_space)}."
        )


def _steps_of(model: Path) -> int:
    return as_count(f"The num_timesteps of {model}", read_settings(model, "num_timesteps")["num_timesteps"], 0)


def model_in(path: Path) -> Path:
    """The checkpoint at a path, or of a shipped agent's name.

    For a run's folder, that is its champion, or else its final model unless the run has gone on since.
    """
    if shipped := shipped_model(path):
        return shipped
    if not path.is_dir():
        return path
    if (path / CHAMPION_FILE).is_file():
        return path / CHAMPION_FILE
    final = path / f"{path.resolve().name.rpartition('_')[0]}.zip"
    if not (found := [model for model in (final, path / RESUME_FILE) if model.is_file()]):
        raise InputError(f"{path} is not the folder of a run that has saved a model.")
    return max(found, key=_steps_of)
