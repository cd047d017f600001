"""SB3's feature extractors, under the two towers. They are not in `networks`, which runs without SB3."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first, preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.vec_env import VecTransposeImage
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.core.spaces import entries_of, has_mask
from sb3_ext.networks.mlp import NetArch, TowerNetwork
from sb3_ext.util.errors import InputError, as_mapping, blaming, check_choice, check_flag

#: Any of these among the `policy_kwargs` asks for SB3's own network.
EXTRACTOR_SETTINGS = (
    "features_extractor_class",
    "features_extractor_kwargs",
    "share_features_extractor",
    "normalize_images",
)
_BY_NAME = {each.__name__: each for each in (CombinedExtractor, FlattenExtractor, NatureCNN)}
_SMALL_BOARDS = "NatureCNN takes images of at least 36x36. For a board, use ResNetPolicy or an extractor of your own."


class ExtractorError(InputError, AssertionError):
    """SB3's extractors refuse a space with an assertion, which code that was written for them may catch."""


def with_channels_first(observation_space: spaces.Space) -> spaces.Space:
    """As under SB3's `VecTransposeImage`, which our games go without. They are known by their mask."""
    if not has_mask(observation_space):
        return observation_space
    entries = entries_of(observation_space)
    for name, space in entries.items():
        if isinstance(space, spaces.Box) and is_image_space(space) and not is_image_space_channels_first(space):
            entries[name] = VecTransposeImage.transpose_space(space)
    return spaces.Dict(list(entries.items()))  # gymnasium would sort a dictionary


def _checked_class(extractor_class: Any) -> type[BaseFeaturesExtractor]:
    if isinstance(extractor_class, str):  # all that a YAML mapping can hold
        check_choice("features_extractor_class", extractor_class, _BY_NAME, ", or a class")
        return _BY_NAME[extractor_class]
    if not callable(extractor_class) or isinstance(extractor_class, nn.Module):
        raise InputError(f"features_extractor_class takes a class, not an object of {type(extractor_class).__name__}.")
    return extractor_class


def _new_extractor(extractor_class: Any, space: spaces.Space, kwargs: Mapping[str, Any]) -> BaseFeaturesExtractor:
    name = getattr(extractor_class, "__name__", "The feature extractor")
    is_dict = isinstance(space, spaces.Dict)
    if is_dict and extractor_class in (FlattenExtractor, NatureCNN):
        raise ExtractorError(f"{name} reads one array, not {space}. Use MultiInputPolicy with CombinedExtractor.")
    if not is_dict and extractor_class is CombinedExtractor:
        raise ExtractorError(f"{name} reads a Dict, under MultiInputPolicy. Here it would get {space}.")
    try:
        with blaming(f"{name} cannot be built for {space}"):
            extractor = extractor_class(space, **kwargs)
    except InputError as error:
        has_nature_cnn = extractor_class in (NatureCNN, CombinedExtractor)
        advice = f"\n{_SMALL_BOARDS}" if has_nature_cnn and not isinstance(error.__cause__, TypeError) else ""
        raise ExtractorError(f"{error}{advice}") from error.__cause__
    if not isinstance(extractor, nn.Module) or not hasattr(extractor, "features_dim"):
        raise InputError(f"{name} must be a torch module with a features_dim, as SB3's BaseFeaturesExtractor is.")
    return extractor  # type: ignore[return-value]


class ExtractorNetwork(TowerNetwork):
    """The network of SB3's `MlpPolicy`, with its settings. Unlike our others, it is built from the space itself."""

    default_extractor: ClassVar[type[BaseFeaturesExtractor]] = FlattenExtractor
    #: Whether the extractor gets a dictionary even where that holds only "obs" and "mask".
    keeps_dictionary: ClassVar[bool] = False
    vf_features_extractor: BaseFeaturesExtractor | None

    def __init__(
        self,
        observation_space: spaces.Space,
        grid: tuple[int, ...],
        net_arch: NetArch = None,
        activation_fn: type[nn.Module] = nn.Tanh,
        features_extractor_class: type[BaseFeaturesExtractor] | str | None = None,
        features_extractor_kwargs: Mapping[str, Any] | None = None,
        share_features_extractor: bool = True,
        normalize_images: bool = True,
    ) -> None:
        super().__init__()
        self.space = with_channels_first(observation_space)
        entries = entries_of(self.space)
        if entries.keys() == {"obs", "mask"} and not self.keeps_dictionary:
            self.space = entries["obs"]
        self.normalize_images = check_flag("normalize_images", normalize_images)
        extractor_class = _checked_class(features_extractor_class or self.default_extractor)
        kwargs = as_mapping("features_extractor_kwargs", features_extractor_kwargs)
        is_sb3s = isinstance(extractor_class, type) and issubclass(extractor_class, NatureCNN | CombinedExtractor)
        if is_sb3s and not normalize_images:
            kwargs["normalized_image"] = True
        # The weights come in SB3's order, by which a saved optimiser knows them.
        self.features_extractor = _new_extractor(extractor_class, self.space, kwargs)
        self.vf_features_extractor = None
        if not check_flag("share_features_extractor", share_features_extractor):
            self.vf_features_extractor = _new_extractor(extractor_class, self.space, kwargs)
        if net_arch is None and extractor_class is NatureCNN:
            net_arch = ()
        self._build_towers(int(self.features_extractor.features_dim), grid, net_arch, activation_fn)

    def use_one_tower(self, tower: str) -> None:
        if tower == "vf" and self.vf_features_extractor is not None:
            self.features_extractor = self.vf_features_extractor
        self.vf_features_extractor = None
        super().use_one_tower(tower)

    def _whole_mask(self, batch: Packed, shape: tuple[int, ...]) -> th.Tensor:
        """[B, *shape], of which the batch keeps only the acting cells."""
        acting = batch.per_cell["mask"].float()
        n_cells = math.prod(shape[:-1])
        places = batch.rows * n_cells + batch.per_cell["cell"]
        whole = acting.new_zeros((batch.n_rows * n_cells, shape[-1]))
        return whole.scatter(0, places[:, None].expand_as(acting), acting).reshape(-1, *shape)

    def _entry(self, batch: Packed, name: str, space: spaces.Space) -> Any:
        shape = space.shape or ()
        values = self._whole_mask(batch, shape) if name == "mask" else batch.per_row[name]
        if len(shape) == 3 and tuple(map(int, values.shape[1:])) != shape:  # a game's image, with its channels last
            values = values.permute(0, 3, 1, 2)
        return preprocess_obs(values, space, self.normalize_images)

    def features(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        entries = {name: self._entry(batch, name, space) for name, space in entries_of(self.space).items()}
        observation = entries if isinstance(self.space, spaces.Dict) else entries["obs"]
        for_actor = self.features_extractor(observation)
        if self.vf_features_extractor is None:
            return for_actor, for_actor
        return for_actor, self.vf_features_extractor(observation)


class CnnNetwork(ExtractorNetwork):
    """Of SB3's `CnnPolicy`."""

    default_extractor = NatureCNN


class MultiInputNetwork(ExtractorNetwork):
    """Of SB3's `MultiInputPolicy`."""

    default_extractor = CombinedExtractor
    keeps_dictionary = True
