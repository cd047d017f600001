"""Copy a finished run into pretrained/, without its optimiser state or anything about the machine that made it."""

import shutil
import zipfile
from operator import attrgetter
from pathlib import Path

import typer

from sb3_ext.registry import load_model
from sb3_ext.storage.checkpoints import model_in


def main(run: Path, destination: Path) -> None:
    model = load_model(str(model_in(run)))
    for name in model._get_torch_save_params()[0]:
        if name.endswith("optimizer"):
            attrgetter(name)(model).state.clear()
    model.tensorboard_log = None
    target = destination / f"{model.env_id}.zip"
    model.save(target)
    with zipfile.ZipFile(target) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "system_info.txt"}
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    load_model(str(target), trusted=False)  # a shipped agent holds no code
    settings = destination / str(model.env_id)
    settings.mkdir(exist_ok=True)
    shutil.copy(run / str(model.env_id) / "config.yml", settings)


if __name__ == "__main__":
    typer.run(main)
