"""The `main.py` of a Kaggle submission that has a translator. It needs numpy, torch and the files beside it."""

import importlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

AGENT = "agent.pt"
SETTINGS = "submission.json"


def _folder() -> Path:
    # Kaggle runs this file with exec(), so there is no __file__; the code object still knows its source.
    candidates = (Path(_folder.__code__.co_filename).parent, Path("/kaggle_simulations/agent"), *map(Path, sys.path))
    return next(folder.resolve() for folder in candidates if (folder / SETTINGS).is_file())


class _OwnModules:
    """Inside it, imports find the submission's files, and this seat's own copies of their modules.

    A local match runs all its agents in one process, where another may have modules of the same names.
    """

    def __init__(self, folder: Path, packages: list[str]) -> None:
        self.folder = str(folder)
        self.packages = packages
        self.set_aside: dict[str, ModuleType] = {}

    def _swap(self) -> None:
        names = [name for name in sys.modules if name.partition(".")[0] in self.packages]
        present = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(self.set_aside)
        self.set_aside = present

    def __enter__(self) -> None:
        sys.path.insert(0, self.folder)
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()
        sys.path.remove(self.folder)


class _Seat:
    """One seat in one match."""

    def __init__(self) -> None:
        folder = _folder()
        settings = json.loads((folder / SETTINGS).read_text())
        self.own_modules = _OwnModules(folder, settings["packages"])
        with self.own_modules:
            module = importlib.import_module(settings["module"])
            self.translator = getattr(module, settings["class"])() if settings["class"] else module
        self.inputs = settings["inputs"]
        torch.set_num_threads(1)
        self.network = torch.jit.load(folder / AGENT)
        self.memory: list[torch.Tensor] = []  # its earlier frames and its LSTM's state, if it has any
        self.step = -1

    def _tensors(self, entries: Any) -> list[torch.Tensor]:
        if not isinstance(entries, Mapping) or not self.inputs.keys() <= entries.keys():
            raise ValueError(f"from_kaggle must return a dictionary with the entries {', '.join(self.inputs)}.")
        tensors = []
        for name, wanted in self.inputs.items():
            values = np.array(entries[name], wanted["dtype"], order="C")
            if list(values.shape) != wanted["shape"]:
                raise ValueError(f"from_kaggle gave {name} the shape {list(values.shape)}, not {wanted['shape']}.")
            tensors.append(torch.from_numpy(values))
        return tensors

    def act(self, observation: Any, configuration: Any) -> Any:
        tensors = self._tensors(self.translator.from_kaggle(observation, configuration))
        # TorchScript would spend the first turns' time on optimising.
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            action = self.network.predict(*tensors, *self.memory)
        if isinstance(action, tuple):
            action, *self.memory = action
        return self.translator.to_kaggle(action if isinstance(action, int) else action.numpy().copy())


_seat: _Seat | None = None


# Kaggle runs this file once for each seat, and calls the last function that it defines.
def agent_fn(observation: Any, configuration: Any) -> Any:
    global _seat
    step = observation.get("step")
    if _seat is None or (step is not None and step <= _seat.step):  # a caller that keeps it for another match
        _seat = _Seat()
    _seat.step = -1 if step is None else step
    with _seat.own_modules:
        return _seat.act(observation, configuration)
