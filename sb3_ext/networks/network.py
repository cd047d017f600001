"""What a network is: from an observation to features for each acting cell, and one vector for the board."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch as th
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.core.unit_lists import View
from sb3_ext.util.errors import InputError, check_keys


@dataclass(frozen=True)
class Input:
    """One entry of the observation."""

    shape: tuple[int, ...]
    byte_limits: np.ndarray | None = None  # for bytes, the highest value along the last axis
    n_classes: tuple[int, ...] = ()  # for discrete values, how many each has
    lowest: tuple[int, ...] = ()  # for discrete values of which some can be negative, what the first class stands for


class Network(nn.Module):
    """Subclasses take `(inputs, grid, **settings)`, and set the two feature sizes.

    Exports trace `pack` and `forward`, so take the sizes B and N from `.shape`: `len` would fix them.

    :param inputs: the observation's entries, without the mask; a bare observation is "obs"
    :param grid: (H, W) of a grid of actions, or () for a flat action space
    """

    #: Whether the same weights serve a board of another height and width.
    any_board_size: ClassVar[bool] = False
    #: Whether, on a grid, each cell gets a value head too.
    unit_values = True
    #: Whether it computes with the observation's values, so that normalising them would break it.
    needs_raw_values: ClassVar[bool] = False
    #: How many of a cell's features, at their end, only its own head reads.
    passed_on = 0
    cell_features: int
    board_features: int

    @classmethod
    def fixed_shapes(cls, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
        """For each of the observation's entries, "mask" among them, the last axes: those that weights depend on."""
        return {name: shape[2:] if cls.any_board_size and len(shape) == 3 else shape for name, shape in shapes.items()}

    def pack(self, batch: Packed) -> Packed:
        """Drop what `forward` does not read. The result is what buffers keep; packing it again changes nothing."""
        return batch

    @property
    def keeps_whole_observations(self) -> bool:
        return type(self).pack is Network.pack

    def view(self) -> View | None:
        """What a game may list in place of its observation, if that is all that `pack` reads."""
        return None

    def shrink(self, batch: Packed) -> Packed:
        """A smaller form of what `pack` gave, for a worker to send."""
        return batch

    def restore(self, batch: Packed) -> Packed:
        """Undoes `shrink` exactly."""
        return batch

    def use_one_tower(self, tower: str) -> None:
        """Where actor and critic have separate towers, keep only "pi" or "vf", for both."""

    def make_head(self, n_options: int, depth: int = 1) -> nn.Module:
        """From a cell's features to `depth` rows of one score for each option, flattened.

        A head of several layers lists its last ones in `outputs`, which start small.
        """
        return nn.Linear(self.cell_features, depth * n_options)

    def make_policy_head(self, n_options: int) -> nn.Module:
        """The same, where the scores are a policy's logits."""
        return self.make_head(n_options)

    def best_options(self, batch: Packed) -> th.Tensor | None:
        """What its policy head would choose greedily [N, K], if the network has a quicker way to tell."""
        return None

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        """Features [N, cell_features] for the actor and [B, board_features] for the critic."""
        raise NotImplementedError


class BoardNetwork(Network):
    """A network over a board "obs" [H, W, C] that matches the grid of actions, with optional "globals" [G]."""

    any_board_size = True
    plane_scale: th.Tensor  # [C] brings bytes into [0, 1]

    def __init__(self, inputs: Mapping[str, Input], grid: tuple[int, ...]) -> None:
        super().__init__()
        self._check_board(inputs.get("obs"), grid)
        check_keys("observation entry", inputs, ("obs", "globals"))
        self.n_planes = inputs["obs"].shape[-1]
        self.n_globals = inputs["globals"].shape[0] if "globals" in inputs else 0
        self.register_buffer("plane_scale", byte_scale(inputs["obs"]))

    def _check_board(self, board: Input | None, grid: tuple[int, ...]) -> None:
        shape = None if board is None else board.shape
        if not grid or shape is None or shape[:-1] != grid:
            raise InputError(
                f"{type(self).__name__} needs MultiDiscreteArray actions and a board 'obs' [H, W, C] of the same size; "
                f"got a grid of {grid or None} and a board of {shape}. MlpPolicy takes any space."
            )

    def globals_of(self, batch: Packed) -> th.Tensor:
        """[B, G + 1]: a constant comes last, so that layers have an input even where there are no globals."""
        ones = self.plane_scale.new_ones((batch.n_rows, 1))
        return th.cat([batch.per_row["globals"].float(), ones], dim=1) if self.n_globals else ones


def byte_scale(entry: Input) -> th.Tensor:
    if entry.byte_limits is None:
        return th.ones(entry.shape[-1:])
    return 1 / th.as_tensor(entry.byte_limits, dtype=th.float32).clamp(min=1)


def as_float(values: th.Tensor, scale: th.Tensor) -> th.Tensor:
    """Bytes are scaled. Floats are left as they are, since normalisation has made them from bytes."""
    return values.float().mul_(scale) if values.dtype == th.uint8 else values.float()


def mlp(sizes: Sequence[int], activation_fn: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers between the sizes, each followed by the activation."""
    return nn.Sequential(*(layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation_fn())))
