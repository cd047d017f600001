"""Replays recorded inputs through exported models, in a process that cannot import sb3_ext or SB3."""

import sys
from pathlib import Path

sys.modules["sb3_ext"] = sys.modules["stable_baselines3"] = None

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
import torch as th  # noqa: E402


@th.inference_mode()  # as in VCMI
def with_torch(path, inputs, starts):
    agent, rows = th.jit.load(path), []
    wanted = [argument.name for argument in agent.get_value.schema.arguments if not argument.has_default_value()][1:]
    for seat in range(starts.shape[1]):
        memory = {}
        for tick, is_start in enumerate(starts[:, seat]):
            given = {name: th.from_numpy(values[tick, seat]) for name, values in inputs.items()}
            memory = {} if is_start else memory
            value = agent.get_value(**{name: given[name] for name in wanted}, **memory)
            action = agent.predict(**given, **memory)
            if isinstance(action, tuple):
                action, memory["state"] = action
            rows.append((np.asarray(action), value))
    version = agent.get_version() if hasattr(agent, "get_version") else 0
    if version:
        assert agent.actor.out_features == inputs["mask"].shape[-1]  # VCMI's loader reads it
    return [np.reshape(x, (*starts.shape[::-1], -1)).swapaxes(0, 1) for x in zip(*rows, strict=True)], version


def with_onnx(path, inputs, starts):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, rows = onnxruntime.InferenceSession(path, options), []
    memory = {
        x.name: np.zeros((starts.shape[1], x.shape[1]), np.float32) for x in session.get_inputs() if x.name == "state"
    }
    for tick, is_start in enumerate(starts):
        memory = {name: state * ~is_start[:, None] for name, state in memory.items()}
        action, value, *state = session.run(None, {name: values[tick] for name, values in inputs.items()} | memory)
        memory = dict(zip(memory, state, strict=True))
        rows.append((action, value))
    return [np.reshape(x, (*starts.shape, -1)) for x in zip(*rows, strict=True)]


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        inputs = dict(np.load(folder / "inputs.npz"))
        starts = inputs.pop("starts")
        from_torch, version = with_torch(folder / "agent.pt", inputs, starts)
        np.savez(folder / "outputs.npz", *from_torch, *with_onnx(folder / "agent.onnx", inputs, starts), version)
