"""The grid action space, and what the package needs to know of any action space."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_ext.core.layout import ActionLayout, parts_of, sample_legal
from sb3_ext.util.errors import InputError, as_count, warn


def _masking_links(
    masked_by: Mapping[int, int], n_components: int, dependent: Container[int]
) -> tuple[tuple[int, int], ...]:
    links = []
    for component, parent in masked_by.items():
        as_count("A component in masked_by", component, 1, n_components - 1)
        as_count(f"The earlier component that masks component {component}", parent, 0, component - 1)
        if component in dependent:
            raise InputError(
                f"Component {component} is in both depends_on and masked_by. Keep masked_by alone: "
                "under an option whose row of the mask is all False, the component does not count."
            )
        if parent in masked_by or parent in dependent:
            raise InputError(
                f"Component {component} is masked by {parent}, which must not be dependent itself. "
                "Join the two into one component, with an option for each pair."
            )
        links.append((int(component), int(parent)))
    return tuple(sorted(links))


class MultiDiscreteArray(spaces.MultiDiscrete):
    """The same `MultiDiscrete(nvec)` in every cell of a grid, or with `shape=()` just once.

    Values are `[H, W, len(nvec)]` and masks `[H, W, sum(nvec)]`, where True means legal.

    :param depends_on: `{component: (parent, options)}`: the component counts only when its parent,
        which depends on nothing itself, takes one of those options.
    :param masked_by: `{component: parent}`: what the component may choose depends on what that earlier one, which
        depends on nothing itself, chose. Its stretch of the mask is a flattened `[nvec[parent], nvec[component]]`.
    """

    def __init__(
        self,
        shape: Sequence[int],
        nvec: Sequence[int],
        depends_on: Mapping[int, tuple[int, int | Iterable[int]]] | None = None,
        seed: int | np.random.Generator | None = None,
        *,
        masked_by: Mapping[int, int] | None = None,
    ) -> None:
        if len(shape) not in (0, 2) or np.ndim(nvec) != 1 or len(nvec) == 0:
            raise InputError(f"MultiDiscreteArray takes shape=(H, W) or () and a flat nvec, got {shape} and {nvec}.")
        if not isinstance(masked_by, Mapping | None):
            raise InputError(f"masked_by maps each component to the one that masks it, like {{1: 0}}; got {masked_by}.")
        sizes = tuple(as_count("Each entry of nvec", size) for size in nvec)
        links = []
        for component, (parent, options) in sorted((depends_on or {}).items()):
            for index in (component, parent):
                as_count("A component in depends_on", index, 0, len(sizes) - 1)
            if parent in (depends_on or {}) or parent in (masked_by or {}):
                raise InputError(f"Component {component} depends on {parent}, which must not be dependent itself.")
            name = f"An option of component {parent}"
            last = sizes[parent] - 1
            enabling = {as_count(name, option, 0, last) for option in np.atleast_1d(options)}  # type: ignore[arg-type]
            links.append((int(component), int(parent), tuple(sorted(enabling))))
        masking = _masking_links(masked_by or {}, len(sizes), depends_on or {})
        self.layout = ActionLayout(sizes, tuple(links), len(shape) == 2, masking)
        super().__init__(np.tile(sizes, (*(as_count("Each entry of shape", n) for n in shape), 1)), seed=seed)

    def sample(self, mask: Any = None, probability: Any = None) -> np.ndarray:
        """A uniform action; with a mask, one whose components are each uniform among their legal options."""
        is_ours = isinstance(mask, np.ndarray) or (mask is not None and self.layout.masked_by)
        if not is_ours:
            return super().sample(mask, probability)
        return sample_legal(self.layout, as_mask(mask, self)[0], self.np_random).astype(self.dtype)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, MultiDiscreteArray) and (self.shape, self.layout) == (other.shape, other.layout)

    def __repr__(self) -> str:
        links = {component: (parent, options) for component, parent, options in self.layout.depends_on}
        depends_on = f", depends_on={links}" if links else ""
        masked_by = f", masked_by={dict(self.layout.masked_by)}" if self.layout.masked_by else ""
        return f"MultiDiscreteArray(shape={self.shape[:-1]}, nvec={self.layout.nvec}{depends_on}{masked_by})"


def action_layout(space: spaces.Space) -> ActionLayout:
    if isinstance(space, MultiDiscreteArray):
        return space.layout
    if isinstance(space, spaces.MultiBinary):
        return ActionLayout((2,) * int(np.prod(space.shape)))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise InputError(f"Actions must be Discrete, MultiDiscrete, MultiDiscreteArray or MultiBinary, not {space}.")
    if np.any(space.start):
        raise InputError(f"Actions must start at 0, unlike {space}.")
    return ActionLayout(tuple(np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()))


def mask_shape(space: spaces.Space) -> tuple[int, ...]:
    if isinstance(space, MultiDiscreteArray):
        return (*space.shape[:-1], space.layout.n_options)
    return (action_layout(space).n_options,)


def mask_space(action_space: spaces.Space) -> spaces.Box:
    """The space of the observation's `mask` entry."""
    return spaces.Box(0, 1, mask_shape(action_space), np.bool_)  # type: ignore[arg-type]


def _joined_tables(parts: list[np.ndarray], layout: ActionLayout) -> np.ndarray | None:
    """If there is an array for each component, and those of the `masked_by` ones have a row for each option."""
    batch = parts[0].shape[:-1]
    if [part.shape for part in parts] != [(*batch, *shape) for shape in layout.mask_shapes]:
        return None
    return np.concatenate([part.reshape(*batch, -1) for part in parts], axis=-1)


def joined_mask(mask: Any, action_space: spaces.Space) -> np.ndarray:
    """One array, also where there is one for each component: ragged lists, or gymnasium's tuples."""
    if not isinstance(mask, list | tuple) or not len(mask) or np.isscalar(mask[0]):
        return np.asarray(mask)
    parts = [joined_mask(part, action_space) for part in mask]
    has_tables = isinstance(action_space, MultiDiscreteArray) and action_space.layout.masked_by
    if has_tables and (joined := _joined_tables(parts, action_layout(action_space))) is not None:
        return joined
    is_ragged = any(part.shape != parts[0].shape for part in parts)
    widths = tuple(part.shape[-1] for part in parts if part.ndim)
    if not is_ragged and (isinstance(mask, list) or widths != action_layout(action_space).nvec):
        return np.stack(parts)
    try:
        return np.concatenate(parts, axis=-1)
    except ValueError:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise InputError(f"The mask's parts have the shapes {shapes}, which do not fit {action_space}.") from None


def is_one_mask(given: tuple[int, ...], action_space: spaces.Space) -> bool:
    """Whether an array of this shape holds one env's mask, with its options in their order."""
    shape = mask_shape(action_space)
    if math.prod(given) != math.prod(shape):
        return False
    axes = [size for size in given if size > 1]
    if len(axes) <= 1:
        return True
    layout = parts_of(action_layout(action_space)).layout
    if layout.is_grid:
        return axes in ([size for size in shape if size > 1], [shape[0] * shape[1], shape[2]])
    if len(layout.nvec) == 1:  # such as a board of moves
        return True
    return len(set(layout.nvec)) == 1 and len(layout.nvec) in np.cumprod(axes)  # a row for each component


def as_flags(mask: np.ndarray) -> np.ndarray:
    """Booleans. Other numbers than 0 and 1 suggest indices, logits or a feature, none of which is a mask."""
    if mask.dtype == bool:
        return mask
    try:
        numbers = mask if mask.dtype.kind in "iuf" else mask.astype(float)
    except (TypeError, ValueError):
        raise InputError(
            f"A mask holds True or 1 where legal, and False or 0; this one holds {mask.flat[0]!r}."
        ) from None
    flags = numbers.astype(bool)
    if (numbers != flags).any():
        warn(
            "What is taken for the action mask holds other values than 0 and 1, and all but 0 count as legal. A mask "
            "is True for each legal action: not indices, logits or probabilities. If it is a feature, rename it."
        )
    return flags


def as_mask(mask: Any, action_space: spaces.Space) -> np.ndarray:
    """A boolean batch [B, *mask_shape] from one mask or a batch of them, in any shape that people give."""
    mask = joined_mask(mask, action_space)
    shape = mask_shape(action_space)
    if mask.shape[1:] == shape:
        return as_flags(mask)
    is_batch = mask.ndim > 1 and is_one_mask(mask.shape[1:], action_space)
    if is_batch or is_one_mask(mask.shape, action_space):
        return as_flags(mask).reshape(-1, *shape)
    raise InputError(
        f"The mask has shape {mask.shape}, but {action_space} needs {shape} for each env, True where legal."
    )


def has_mask(observation_space: spaces.Space) -> bool:
    return isinstance(observation_space, spaces.Dict) and "mask" in observation_space.spaces


def entries_of(space: spaces.Space) -> dict[str, spaces.Space]:
    """An observation's parts by name. A bare one is "obs"."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {"obs": space}


def check_observation_space(observation_space: spaces.Space) -> None:
    for name, space in entries_of(observation_space).items():
        if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            continue
        is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
        advice = "Flatten it with a wrapper." if is_nested else "Pad or encode it to a fixed size with a wrapper."
        raise InputError(
            f"Observation {name!r} must be Box, Discrete, MultiDiscrete or MultiBinary, not {space}. {advice}"
        )
