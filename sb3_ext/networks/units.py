"""An encoder over a seat's deciding units and their candidate targets, with a head that points at a target.

Axes: B decisions, N deciding units in all of them, K targets a unit and F features a target.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch as th
from torch import nn

from sb3_ext.core.packing import Packed, Tensors
from sb3_ext.core.unit_lists import TARGETS
from sb3_ext.networks.network import Input, Network, as_float, byte_scale, mlp
from sb3_ext.networks.unit_kernels import choose_best_targets
from sb3_ext.util.errors import InputError, as_count, as_counts, check_keys

_UNIT_ENTRIES = ("obs", "targets", "kinds", "priors")
_LOWEST_ACTIVATION = -1.0  # stands for an illegal target in a maximum


class KindWeights(nn.Module):
    """A linear score of a target's features, with one weight vector for each kind. All start at zero."""

    def __init__(self, n_kinds: int, n_features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(th.zeros(n_kinds, n_features))

    def forward(self, targets: th.Tensor, kinds: th.Tensor) -> th.Tensor:
        """[N, K] from targets [N, K, F] and kinds [N, K]."""
        return (nn.functional.embedding(kinds, self.weight) * targets).sum(dim=2)


class _TargetEncoder(nn.Module):
    def __init__(self, n_kinds: int, n_features: int, sizes: Sequence[int], activation_fn: type[nn.Module]) -> None:
        super().__init__()
        self.read_features = nn.Linear(n_features + 1, sizes[0])
        self.read_kind = nn.Embedding(n_kinds, sizes[0])
        self.trunk = nn.Sequential(activation_fn(), *mlp(sizes, activation_fn))

    def forward(self, targets: th.Tensor, kinds: th.Tensor, priors: th.Tensor, legal: th.Tensor) -> th.Tensor:
        """Keys [N, K, width]. A prior is read as its odds against the best one, which is in [0, 1] at any scale."""
        legal_priors = priors.where(legal, th.finfo(priors.dtype).min)
        odds = (legal_priors - legal_priors.amax(dim=1, keepdim=True)).exp()
        return self.trunk(self.read_features(th.cat([targets, odds[:, :, None]], dim=2)) + self.read_kind(kinds))


def _pooled(keys: th.Tensor, legal: th.Tensor) -> th.Tensor:
    """The mean and the maximum [N, 2 * width] of each unit's legal keys [N, K, width]."""
    legal = legal[:, :, None]
    mean = keys.where(legal, 0).sum(dim=1) / legal.sum(dim=1).clamp(min=1)
    return th.cat([mean, keys.where(legal, _LOWEST_ACTIVATION).amax(dim=1)], dim=1)


def _sum_by_row(values: th.Tensor, batch: Packed) -> th.Tensor:
    """[B, width] from [N, width]."""
    return values.new_zeros((batch.n_rows, values.shape[1])).index_add(0, batch.rows, values)


class _Pointer(nn.Module):
    """Adds the product of the unit's query and each target's key to the scores that the network passes on."""

    def __init__(self, unit_width: int, key_width: int, depth: int) -> None:
        super().__init__()
        self.unit_width = unit_width
        self.key_width = key_width
        self.depth = depth
        # No `Linear`, which the policy would fill with random weights.
        self.query = nn.Parameter(th.zeros(depth * key_width, unit_width)) if key_width else None
        self.query_bias = nn.Parameter(th.zeros(depth * key_width)) if key_width else None

    def forward(self, cells: th.Tensor) -> th.Tensor:
        """[N, depth * K] from the unit's features, then the K keys, then the K scores."""
        n_targets = (cells.shape[1] - self.unit_width) // (self.key_width + 1)
        scores = cells[:, -n_targets:]
        if self.query is None:
            return scores.repeat(1, self.depth)
        queries = nn.functional.linear(cells[:, : self.unit_width], self.query, self.query_bias)
        keys = cells[:, self.unit_width : -n_targets].reshape(-1, n_targets, self.key_width)
        products = queries.view(-1, self.depth, self.key_width) @ keys.transpose(1, 2)
        return (products / math.sqrt(self.key_width) + scores[:, None]).flatten(1)


class _PointerAmongOptions(nn.Module):
    """A pointer for the options from `first` on that are targets, and a linear head for those before and after."""

    def __init__(self, pointer: _Pointer, first: int, n_fixed: int) -> None:
        super().__init__()
        self.pointer = pointer
        self.first = first
        self.fixed = nn.Linear(pointer.unit_width, pointer.depth * n_fixed)

    def forward(self, cells: th.Tensor) -> th.Tensor:
        """[N, depth * n_options]"""
        shape = (cells.shape[0], self.pointer.depth, -1)
        fixed = self.fixed(cells[:, : self.pointer.unit_width]).reshape(shape)
        pointed = self.pointer(cells).reshape(shape)
        return th.cat([fixed[:, :, : self.first], pointed, fixed[:, :, self.first :]], dim=2).flatten(1)


class _HeadOverPriors(nn.Module):
    """For fixed options: an ordinary head that starts at zero, added to the priors that the network passes on."""

    def __init__(self, unit_width: int, n_options: int, depth: int) -> None:
        super().__init__()
        self.depth = depth
        self.weight = nn.Parameter(th.zeros(depth * n_options, unit_width))
        self.bias = nn.Parameter(th.zeros(depth * n_options))

    def forward(self, cells: th.Tensor) -> th.Tensor:
        unit_width = self.weight.shape[1]
        priors = cells[:, unit_width:]
        return nn.functional.linear(cells[:, :unit_width], self.weight, self.bias) + priors.repeat(1, self.depth)


def _check_entries(inputs: Mapping[str, Input], grid: tuple[int, ...]) -> None:
    check_keys("observation entry", inputs, (*_UNIT_ENTRIES, "globals"))
    if "obs" not in inputs:
        raise InputError("UnitPolicy needs the units' features under 'obs'.")
    if "kinds" in inputs and ("targets" not in inputs or inputs["kinds"].byte_limits is None):
        raise InputError("UnitPolicy reads 'kinds' beside 'targets', as a Box of uint8 whose high is the last kind.")
    own_axes = {"obs": ("C",), "targets": ("K", "F"), "kinds": ("K",), "priors": ("K",)}
    if not grid:
        del own_axes["obs"]  # the one unit's features may have any shape
    for name, entry in inputs.items():
        if entry.n_classes:
            raise InputError(f"UnitPolicy needs a Box as {name!r}. MlpPolicy takes any space.")
        if name not in own_axes:
            continue
        if entry.shape[: len(grid)] != grid or len(entry.shape) != len(grid) + len(own_axes[name]):
            wanted = ", ".join(map(str, (*grid, *own_axes[name])))
            raise InputError(f"UnitPolicy needs {name!r} as [{wanted}], got {list(entry.shape)}.")


class UnitNetwork(Network):
    """Each cell of the grid is a unit, and flat actions are one unit's. docs/policies.md lists the entries.

    An option's score is its prior, plus `kind_weights`' linear term, plus the pointer's. Both terms start at zero.

    :param net_arch: layer widths of the units' encoder. An empty list leaves only the priors and the linear term.
    :param target_arch: layer widths of the targets' encoder, whose output is a target's key
    :param first_target: the option that stands for the first target, where the actions have other options too
    """

    any_board_size = True
    needs_raw_values = True  # a kind is a number, and a prior is in the units of a logit
    first_target: int | None = None
    unit_scale: th.Tensor
    target_scale: th.Tensor

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        net_arch: Sequence[int] = (64, 64),
        target_arch: Sequence[int] = (32,),
        activation_fn: type[nn.Module] = nn.ReLU,
        first_target: int | None = None,
    ) -> None:
        super().__init__()
        _check_entries(inputs, grid)
        if first_target is not None:
            if "targets" not in inputs:
                raise InputError("first_target needs the entry 'targets' in the observation.")
            self.first_target = as_count("first_target", first_target, 0)
        net_arch = as_counts("net_arch", net_arch)
        target_arch = as_counts("target_arch", target_arch, shortest=1)
        self.is_grid = bool(grid)
        self.entries = [name for name in _UNIT_ENTRIES if name in inputs]
        self._option_counts = {name: inputs[name].shape[len(grid)] for name in self.entries if name != "obs"}
        self.register_buffer("unit_scale", byte_scale(inputs["obs"]), persistent=False)
        self.n_globals = math.prod(inputs["globals"].shape) if "globals" in inputs else 0

        self.kind_weights: KindWeights | None = None
        self.read_targets: _TargetEncoder | None = None
        self.key_width = 0
        if "targets" in inputs:
            self.register_buffer("target_scale", byte_scale(inputs["targets"]), persistent=False)
            last_kinds = inputs["kinds"].byte_limits if "kinds" in inputs else None
            n_kinds = 1 if last_kinds is None else int(last_kinds.max()) + 1
            n_features = inputs["targets"].shape[-1]
            self.kind_weights = KindWeights(n_kinds, n_features)
            if net_arch:
                self.read_targets = _TargetEncoder(n_kinds, n_features, target_arch, activation_fn)
                self.key_width = target_arch[-1]

        self.unit_width = math.prod(inputs["obs"].shape[len(grid) :]) + self.n_globals + 2 * self.key_width
        self.read_unit = self.trunk = None
        if net_arch:
            self.read_unit = mlp((self.unit_width, net_arch[0]), activation_fn)
            sizes = (2 * net_arch[0] if grid else net_arch[0], *net_arch[1:])
            self.trunk = mlp(sizes, activation_fn)
            self.unit_width = sizes[-1]
        critic_sizes = (self.unit_width + self.n_globals + 1, *net_arch[-1:])
        self.critic = mlp(critic_sizes, activation_fn)
        self.board_features = critic_sizes[-1]
        self.passed_on = max(self._option_counts.values(), default=0) * (self.key_width + 1)
        self.cell_features = self.unit_width + self.passed_on

    @classmethod
    def fixed_shapes(cls, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
        """No weight depends on the number of units, nor on that of targets where they are all of the options."""
        n_free = len(shapes["mask"]) - 1
        fixed = {name: shape if name == "globals" else shape[n_free:] for name, shape in shapes.items()}
        if "targets" in shapes and fixed["targets"][:1] == fixed["mask"]:
            fixed |= {name: fixed[name][1:] for name in fixed.keys() - {"obs", "globals"}}
        return fixed

    def use_one_tower(self, tower: str) -> None:
        if tower == "vf":
            self.kind_weights = None

    def make_head(self, n_options: int, depth: int = 1) -> nn.Module:
        n_listed = n_options if self.first_target is None else self._option_counts["targets"]
        for name, count in self._option_counts.items():
            if count != n_listed:
                raise InputError(
                    f"The observation's {name!r} has {count} options, and the actions have {n_listed}. "
                    "If only some of their options are targets, set first_target."
                )
        first = self.first_target or 0
        if first + n_listed > n_options:
            raise InputError(f"{n_listed} targets from first_target {first} on do not fit in {n_options} options.")
        if "targets" in self.entries:
            pointer = _Pointer(self.unit_width, self.key_width, depth)
            return pointer if n_listed == n_options else _PointerAmongOptions(pointer, first, n_options - n_listed)
        if "priors" in self.entries:
            return _HeadOverPriors(self.unit_width, n_options, depth)
        return super().make_head(n_options, depth)

    def view(self) -> str | None:
        return TARGETS if self.is_grid and type(self).pack is UnitNetwork.pack else None

    def pack(self, batch: Packed) -> Packed:
        """On a grid, keep the entries of the deciding units alone."""
        if not self.is_grid or "obs" in batch.per_cell:
            return batch
        per_row = dict(batch.per_row)
        _, height, width, _ = per_row["obs"].shape
        places = batch.rows * (height * width) + batch.per_cell["cell"]
        units = {name: per_row.pop(name).flatten(0, 2).index_select(0, places) for name in self.entries}
        return Packed(batch.n_rows, per_row, {**batch.per_cell, **units}, batch.rows)

    def best_options(self, batch: Packed) -> th.Tensor | None:
        if self.kind_weights is None:
            return None
        weights = self.kind_weights.weight.detach()[None]
        return self.best_options_under(batch, weights, np.zeros(len(batch.rows), np.int64))

    def best_options_under(self, batch: Packed, weights: th.Tensor, owners: np.ndarray) -> th.Tensor | None:
        """As `best_options`, with the `kind_weights` [P, n_kinds, F] of each unit's owner [N]."""
        is_linear = type(self) is UnitNetwork and self.read_unit is None and self.first_target is None
        if not (is_linear and weights.is_cpu and batch.per_cell.keys() >= set(_UNIT_ENTRIES)):
            return None
        legal, priors, targets, kinds = (
            batch.per_cell[name].numpy() for name in ("mask", "priors", "targets", "kinds")
        )
        if (priors.dtype, targets.dtype, kinds.dtype) != (np.float32, np.float32, np.uint8):
            return None
        if not legal.shape == priors.shape == kinds.shape or targets.shape != (*legal.shape, weights.shape[2]):
            raise InputError(f"The units' mask {legal.shape}, priors, kinds and targets {targets.shape} do not fit.")
        choices = np.zeros((len(owners), 1), np.int64)
        is_whole = choose_best_targets(choices, legal, priors, targets, kinds, weights.numpy(), owners)
        return th.from_numpy(choices) if is_whole else None

    def _unit_entries(self, batch: Packed) -> Tensors:
        """Each [N, ...]."""
        if self.is_grid:
            return batch.per_cell
        return {name: batch.per_row[name].index_select(0, batch.rows) for name in self.entries}

    def _read_options(self, entries: Tensors, legal: th.Tensor) -> tuple[th.Tensor | None, th.Tensor | None]:
        """Keys [N, K, key_width] and scores [N, K], where there are any. What illegal slots hold is never read."""
        priors = entries["priors"].float().where(legal, 0) if "priors" in entries else None
        if "targets" not in entries:
            return None, priors
        if priors is None:
            priors = th.zeros_like(legal, dtype=th.float32)
        targets = as_float(entries["targets"], self.target_scale).where(legal[:, :, None], 0)
        kinds = entries["kinds"].long().where(legal, 0) if "kinds" in entries else th.zeros_like(legal, dtype=th.long)
        keys = None if self.read_targets is None else self.read_targets(targets, kinds, priors, legal)
        return keys, priors if self.kind_weights is None else priors + self.kind_weights(targets, kinds)

    def _encode(self, units: th.Tensor, counts: th.Tensor, batch: Packed) -> th.Tensor:
        """[N, unit_width]. On a grid, each unit also sees the mean of its seat's other deciding units."""
        if self.read_unit is None or self.trunk is None:
            return units
        units = self.read_unit(units)
        if self.is_grid:
            others = _sum_by_row(units, batch).index_select(0, batch.rows) - units
            n_others = (counts - 1).clamp(min=1).index_select(0, batch.rows)
            units = th.cat([units, others / n_others], dim=1)
        return self.trunk(units)

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        entries = self._unit_entries(batch)
        legal = batch.per_cell["mask"]
        if self.first_target is not None:
            legal = legal[:, self.first_target : self.first_target + entries["targets"].shape[1]]
        keys, scores = self._read_options(entries, legal)
        own = as_float(entries["obs"], self.unit_scale).unsqueeze(-1).flatten(1)
        counts = _sum_by_row(th.ones_like(own[:, :1]), batch)  # [B, 1]
        seen = [own]
        overview = [counts.log1p()]
        if self.n_globals:
            summary = batch.per_row["globals"].float().reshape(-1, self.n_globals)
            seen.append(summary.index_select(0, batch.rows))
            overview.append(summary)
        passed_on = [] if scores is None else [scores]
        if keys is not None:
            seen.append(_pooled(keys, legal))
            passed_on.insert(0, keys.flatten(1))

        units = self._encode(th.cat(seen, dim=1), counts, batch)
        overview.append(_sum_by_row(units, batch) / counts.clamp(min=1))
        return th.cat([units, *passed_on], dim=1), self.critic(th.cat(overview, dim=1))
