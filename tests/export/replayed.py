"""Both exports of a model with no memory, run in this process."""

import numpy as np
import onnxruntime
import torch as th

from sb3_ext.core.spaces import as_mask
from sb3_ext.export.graphs import export_onnx, export_torchscript


def assert_exports_agree(model, env, folder, n_states=7):
    """With the live model's greedy actions, on the first observations of a gymnasium env with `action_masks()`."""
    for weights in model.policy.parameters():  # an untrained head scores all actions nearly alike
        weights.data += 0.3 * th.randn_like(weights)
    model.save(folder / "model.zip")
    export_torchscript(str(folder / "model.zip"), folder / "agent.pt")
    export_onnx(str(folder / "model.zip"), folder / "agent.onnx")
    states = []
    expected = []
    for seed in range(n_states):
        observation, _ = env.reset(seed=seed)
        mask = as_mask(env.action_masks(), env.action_space)[0]
        expected.append(model.predict(observation, deterministic=True, action_masks=mask)[0])
        states.append((observation if isinstance(observation, dict) else {"obs": observation}) | {"mask": mask})
    assert len(np.unique(expected, axis=0)) > 1

    script = th.jit.load(folder / "agent.pt")
    scripted = [script.predict(**{name: th.tensor(value) for name, value in state.items()}) for state in states]
    np.testing.assert_array_equal(scripted, expected)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "agent.onnx", options)
    batch = {each.name: np.stack([state[each.name] for state in states]) for each in session.get_inputs()}
    np.testing.assert_array_equal(session.run(None, batch)[0], expected)
