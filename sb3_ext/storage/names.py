"""The names by which files refer to classes and functions."""

import importlib
import pkgutil
import sys
from operator import attrgetter
from typing import Any

import cloudpickle

_ACTIVATIONS = (
    *("CELU", "ELU", "GELU", "Hardsigmoid", "Hardswish", "Hardtanh", "Identity", "LeakyReLU", "LogSigmoid"),
    *("Mish", "PReLU", "ReLU", "ReLU6", "RReLU", "SELU", "SiLU", "Sigmoid", "Softplus", "Softsign", "Tanh"),
)
_OPTIMIZERS = (
    *("ASGD", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax"),
    *("NAdam", "RAdam", "RMSprop", "Rprop", "SGD"),
)

#: The name in files, which never changes, and where the class is today. A file that is not trusted may name these
#: alone, and may build them with any values, so list nothing that imports, runs or writes what it is given.
REGISTRY = {
    # Settings
    "PiecewiseLinear": "sb3_ext.core.schedules:PiecewiseLinear",
    "Preprocessing": "sb3_ext.core.preprocessing:Preprocessing",
    "SOAP": "sb3_ext.policies.soap:SOAP",
    "Search": "sb3_ext.search.search:Search",
    "Teacher": "sb3_ext.algorithms.teacher:Teacher",
    "UnitCredit": "sb3_ext.algorithms.unit_credit:UnitCredit",
    "WarmStart": "sb3_ext.experience.warm_start:WarmStart",
    "WrapperRecord": "sb3_ext.core.sight:WrapperRecord",
    # Policies
    "AttentionPolicy": "sb3_ext.policies.policies:AttentionPolicy",
    "CnnPolicy": "sb3_ext.policies.policies:CnnPolicy",
    "FlatCnnPolicy": "sb3_ext.policies.policies:FlatCnnPolicy",
    "GridNetPolicy": "sb3_ext.policies.policies:GridNetPolicy",
    "InfluencePolicy": "sb3_ext.policies.policies:InfluencePolicy",
    "LinearActorPolicy": "sb3_ext.policies.policies:LinearActorPolicy",
    "LinearCriticPolicy": "sb3_ext.policies.policies:LinearCriticPolicy",
    "MlpPolicy": "sb3_ext.policies.policies:MlpPolicy",
    "MultiInputPolicy": "sb3_ext.policies.policies:MultiInputPolicy",
    "PlanningPolicy": "sb3_ext.policies.planning:PlanningPolicy",
    "QuantilePolicy": "sb3_ext.policies.quantile:QuantilePolicy",
    "ResNetPolicy": "sb3_ext.policies.policies:ResNetPolicy",
    "UNetPolicy": "sb3_ext.policies.policies:UNetPolicy",
    "UnitPolicy": "sb3_ext.policies.policies:UnitPolicy",
    "WindowPolicy": "sb3_ext.policies.policies:WindowPolicy",
    # The networks that MQRDQN and MuZero name in their policy_kwargs
    "AttentionNetwork": "sb3_ext.networks.hexbattle.attention:AttentionNetwork",
    "CnnNetwork": "sb3_ext.policies.extractors:CnnNetwork",
    "ExtractorNetwork": "sb3_ext.policies.extractors:ExtractorNetwork",
    "FlatCnn": "sb3_ext.networks.hexbattle.flat_cnn:FlatCnn",
    "InfluenceNetwork": "sb3_ext.networks.hexbattle.influence:InfluenceNetwork",
    "MlpNetwork": "sb3_ext.networks.mlp:MlpNetwork",
    "MultiInputNetwork": "sb3_ext.policies.extractors:MultiInputNetwork",
    "ResNet": "sb3_ext.networks.resnet:ResNet",
    "ResidualTower": "sb3_ext.networks.latent:ResidualTower",
    "UNet": "sb3_ext.networks.unet:UNet",
    "UnitNetwork": "sb3_ext.networks.units:UnitNetwork",
    # Buffers and statistics
    "CompactReplayBuffer": "sb3_ext.experience.replay_buffer:CompactReplayBuffer",
    "CompactRolloutBuffer": "sb3_ext.experience.rollout_buffer:CompactRolloutBuffer",
    "HistoryBuffer": "sb3_ext.experience.histories:HistoryBuffer",
    "Packed": "sb3_ext.core.packing:Packed",
    "PlaneMeanStd": "sb3_ext.runs.normalization:PlaneMeanStd",
    # Other libraries'
    "sb3.CombinedExtractor": "stable_baselines3.common.torch_layers:CombinedExtractor",
    "sb3.ConstantSchedule": "stable_baselines3.common.utils:ConstantSchedule",
    "sb3.FlattenExtractor": "stable_baselines3.common.torch_layers:FlattenExtractor",
    "sb3.FloatSchedule": "stable_baselines3.common.utils:FloatSchedule",
    "sb3.LinearSchedule": "stable_baselines3.common.utils:LinearSchedule",
    "sb3.NatureCNN": "stable_baselines3.common.torch_layers:NatureCNN",
    "sb3.RMSpropTFLike": "stable_baselines3.common.sb2_compat.rmsprop_tf_like:RMSpropTFLike",
    "sb3.RunningMeanStd": "stable_baselines3.common.running_mean_std:RunningMeanStd",
    "sb3.TrainFreq": "stable_baselines3.common.type_aliases:TrainFreq",
    "sb3.TrainFrequencyUnit": "stable_baselines3.common.type_aliases:TrainFrequencyUnit",
    **{f"torch.{name}": f"torch.nn:{name}" for name in _ACTIVATIONS},
    **{f"torch.{name}": f"torch.optim:{name}" for name in _OPTIMIZERS},
}


def is_import_path(name: str) -> bool:
    """Or else it is a registered name."""
    return ":" in name


def _is_importable(thing: Any, module: str, qualified_name: str) -> bool:
    """In another process too, by cloudpickle's rule."""
    if module in ("__main__", "__mp_main__") or module not in sys.modules:
        return False
    if any(f"{module}.".startswith(f"{package}.") for package in cloudpickle.list_registry_pickle_by_value()):
        return False
    found = sys.modules[module]
    for part in qualified_name.split("."):
        found = getattr(found, part, None)  # type: ignore[assignment]
    return found is thing


def name_of(thing: Any) -> str | None:
    """A class's or a function's registered name, or else its import path, if it has one that will last."""
    module = thing.__module__ or ""
    package = module.partition(".")[0]
    for name, path in REGISTRY.items():
        is_likely = path.startswith(f"{package}.") and path.endswith(f":{thing.__name__}")
        if is_likely and pkgutil.resolve_name(path) is thing:
            return name
    if package == "sb3_ext" or not _is_importable(thing, module, thing.__qualname__):
        return None
    return f"{module}:{thing.__qualname__}"


def named(name: str) -> Any:
    """This imports the module of an import path."""
    if is_import_path(name):
        module, _, qualified_name = name.partition(":")
        return attrgetter(qualified_name)(importlib.import_module(module))
    if name not in REGISTRY:
        raise ValueError(f"this version of sb3_ext knows nothing named {name!r}")
    return pkgutil.resolve_name(REGISTRY[name])
