"""An exported agent, read back to play one seat."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_ext.storage.trust import require_trust
from sb3_ext.util.errors import InputError, blaming, import_extra


def in_input_order(entries: Iterable[str]) -> list[str]:
    """An observation's entries, as an export takes them."""
    return sorted(entries, key=lambda name: (name != "obs", name != "mask", name))


class _ExportedPlayer:
    """It is copied for each seat and match. The copies share the graph, and each has its own state."""

    def __init__(self, path: Path, observation_space: spaces.Dict) -> None:
        self._path = path
        self._state: Any = None
        self._entries = in_input_order(observation_space.keys())
        with blaming(f"Cannot read {path} as an exported agent"):
            inputs = self._read()
        self._has_state = len(inputs) > len(self._entries) and inputs[-1] == "state"
        if len(inputs) - self._has_state != len(self._entries):
            raise InputError(f"{path} reads {', '.join(inputs)}, but this game gives {', '.join(self._entries)}.")

    def _read(self) -> list[str]:
        """Load the graph, and return the names of its inputs."""
        raise NotImplementedError

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """Neither library pickles a graph, so another process reads the file anew."""
        return type(self), (self._path, dict.fromkeys(self._entries))


class TorchScriptPlayer(_ExportedPlayer):
    def _read(self) -> list[str]:
        require_trust(self._path, "a TorchScript file is a program")
        self._module = th.jit.load(self._path, map_location="cpu")
        return [argument.name for argument in self._module.predict.schema.arguments[1:]]

    def __call__(self, observation: dict[str, np.ndarray]) -> np.ndarray:
        inputs = [th.as_tensor(observation[name]) for name in self._entries]
        if not self._has_state:
            return np.asarray(self._module.predict(*inputs))
        action, self._state = self._module.predict(*inputs, self._state)
        return np.asarray(action)


class OnnxPlayer(_ExportedPlayer):
    def _read(self) -> list[str]:
        runtime = import_extra("onnxruntime", "export")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # it gets one row at a time
        self._session = runtime.InferenceSession(str(self._path), options, providers=["CPUExecutionProvider"])
        self._inputs = {each.name: each for each in self._session.get_inputs()}
        # The export leaves out an entry that the network never reads.
        entries = [name for name in self._entries if name not in self._inputs]
        return entries + list(self._inputs)

    def __call__(self, observation: dict[str, np.ndarray]) -> np.ndarray:
        inputs = {name: np.asarray(observation[name])[None] for name in self._entries if name in self._inputs}
        if not self._has_state:
            return self._session.run(["action"], inputs)[0][0]
        if self._state is None:
            self._state = np.zeros((1, self._inputs["state"].shape[1]), np.float32)
        action, self._state = self._session.run(["action", "next_state"], {**inputs, "state": self._state})
        return action[0]


#: By the file's suffix.
EXPORTED_PLAYERS = {".pt": TorchScriptPlayer, ".onnx": OnnxPlayer}
