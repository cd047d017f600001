"""TorchScript and ONNX files, both traced from `Portable`."""

import keyword
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch as th

from sb3_ext.core import hexes
from sb3_ext.export.portable import Portable
from sb3_ext.networks.hexbattle.battle_features import mask_in
from sb3_ext.networks.units import UnitNetwork
from sb3_ext.networks.window import WindowNetwork
from sb3_ext.policies.quantile import QuantileNetwork
from sb3_ext.registry import load_model
from sb3_ext.util.errors import import_extra
from sb3_ext.util.files import atomic_write

_VCMI_GYM_VERSION = 3
_OPSET = 17


@contextmanager
def _tracing(model: str) -> Iterator[tuple[Portable, tuple[th.Tensor, ...]]]:
    portable = Portable(load_model(model, device="cpu"))
    examples = portable.example_inputs()
    portable(*examples)  # fills the caches, so that the trace holds their tables as constants
    # The tracer warns of each size that it takes as fixed, and those are the board's. Torch also calls it deprecated.
    with warnings.catch_warnings(action="ignore"):
        yield portable, examples


def _is_battle(portable: Portable) -> bool:
    shapes = {name: example.shape for name, example in portable.examples.items() if name != "state"}
    return shapes == {"obs": (hexes.N_VALUES,), "mask": (hexes.N_ACTIONS,)}


def _methods(portable: Portable) -> list[str]:
    """TorchScript source, since the arguments differ from model to model."""
    has_state = "state" in portable.input_names
    names = [
        name if name.isidentifier() and not keyword.iskeyword(name) else f"input_{number}"
        for number, name in enumerate(portable.input_names)
        if name != "state"
    ]
    state = []
    first_state = ""
    if has_state:
        state = ["state: Optional[Tensor] = None"]
        first_state = f"    if state is None:\n        state = {names[0]}.new_zeros([{sum(portable.state_sizes)}])\n"
    call = f"self.core({', '.join(f'{name}.unsqueeze(0)' for name in names + ['state'] * has_state)})"
    action = "results[0][0]" if portable.action_shape else "int(results[0][0])"

    stand_in = f"    if mask is None:\n        mask = {names[0]}.new_ones({list(portable.examples['mask'].shape)})\n"
    value_arguments = [*(name for name in names if name != "mask"), *state, "mask: Optional[Tensor] = None"]
    if _is_battle(portable):
        stand_in = "    if mask is None:\n        mask = self.mask_in(obs.unsqueeze(0))[0]\n"
    elif isinstance(portable.actor, QuantileNetwork) or isinstance(portable.actor.network, WindowNetwork | UnitNetwork):
        stand_in = ""  # their values depend on what is legal
        value_arguments = names + state
    methods = [
        f"def predict(self, {', '.join(names + state)}):\n{first_state}    results = {call}\n"
        f"    return {action}{', results[2][0]' * has_state}\n",
        f"def get_value(self, {', '.join(value_arguments)}) -> float:\n{first_state}{stand_in}"
        f"    return float({call}[1][0])\n",
    ]
    if _is_battle(portable):
        methods.append(f"def get_version(self) -> int:\n    return {_VCMI_GYM_VERSION}\n")
    return methods


class _MaskIn(th.nn.Module):
    def forward(self, values: th.Tensor) -> th.Tensor:
        return mask_in(values)


class _ActorSize(th.nn.Module):
    """VCMI's loader reads `actor.out_features` to learn whether action 0, retreat, is among a model's outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.out_features = hexes.N_ACTIONS


def export_torchscript(model: str, output: Path) -> None:
    with _tracing(model) as (portable, examples):

        class Agent(th.jit.ScriptModule):
            def __init__(self) -> None:
                super().__init__()
                # Torch's check also compares the names of values, which can differ between two equal traces.
                self.core = th.jit.trace(portable, examples, check_trace=False)
                if _is_battle(portable):
                    self.mask_in = th.jit.trace(_MaskIn(), examples[0], check_trace=False)
                    self.actor = _ActorSize()
                for method in _methods(portable):
                    self.define(method)

        with atomic_write(output) as file:
            th.jit.save(Agent(), file)


def _index_add(graph: Any, target: Any, dim: Any, index: Any, source: Any, alpha: Any) -> Any:
    """Along the first axis. Torch's own translation keeps only one of the terms that share an index."""
    rows = graph.op("Unsqueeze", index, graph.op("Constant", value_t=th.tensor([1])))
    return graph.op(
        "ScatterElements", target, graph.op("Expand", rows, graph.op("Shape", source)), source, reduction_s="add"
    )


def export_onnx(model: str, output: Path) -> None:
    import_extra("onnx", "export")
    th.onnx.register_custom_op_symbolic("aten::index_add", _index_add, _OPSET)
    with _tracing(model) as (portable, examples), atomic_write(output) as file:
        names = {"input_names": portable.input_names, "output_names": portable.output_names}
        axes = {name: {0: "batch"} for name in portable.input_names + portable.output_names}
        # The tracing exporter, because the number of acting cells depends on the data.
        th.onnx.export(portable, examples, file, dynamo=False, opset_version=_OPSET, dynamic_axes=axes, **names)  # type: ignore[arg-type]
