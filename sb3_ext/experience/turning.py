"""A game's symmetries on minibatches that are packed already, as those of a rollout are."""

from collections.abc import Sequence

import numpy as np
import torch as th

from sb3_ext.core.packing import Packed
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.core.unit_lists import Window
from sb3_ext.experience.rollout_buffer import Samples
from sb3_ext.networks.network import Network
from sb3_ext.policies.actor import Actor

_CPU = th.device("cpu")


def keeps_shape(symmetry: Symmetry, network: Network, grid: Sequence[int]) -> bool:
    """Whether the network can read a board of this size once it is turned."""
    return not symmetry.transposes or network.any_board_size or len(set(grid)) <= 1


def _sources_in_window(symmetry: Symmetry, window: Window, n_planes: int) -> np.ndarray | None:
    """Where each value of a turned window stood before. None if one comes from outside the window."""

    def kept(square: np.ndarray) -> list[int]:
        centre = square[window.size // 2, window.size // 2]
        return [*square[..., : window.planes].ravel().tolist(), *centre[window.planes :].tolist()]

    numbered = np.arange(window.size**2 * n_planes).reshape(window.size, window.size, n_planes)
    places = {number: place for place, number in enumerate(kept(numbered))}
    sources = kept(symmetry.entry("obs", numbered[None])[0])
    if "obs" in symmetry.negated or not places.keys() >= set(sources):
        return None
    return np.array([places[number] for number in sources])


class Turner:
    """It serves networks that keep whole observations, or windows. For any other, `turns` is empty.

    :param shape: of the observation's "obs"
    :param grid: (H, W) of a grid of actions, or ()
    """

    def __init__(self, symmetries: Sequence[Symmetry], actor: Actor, shape: Sequence[int], grid: Sequence[int]) -> None:
        self._layout = actor.layout
        self._grid = grid
        self.turns: list[tuple[Symmetry, np.ndarray | None]] = []
        network = actor.network
        view = network.view()
        for symmetry in symmetries:
            if network.keeps_whole_observations and keeps_shape(symmetry, network, grid):
                self.turns.append((symmetry, None))
            elif isinstance(view, Window) and (sources := _sources_in_window(symmetry, view, shape[-1])) is not None:
                self.turns.append((symmetry, sources))

    def __call__(self, samples: Samples) -> Samples:
        """Under a symmetry drawn at random, or as they are."""
        drawn = np.random.randint(len(self.turns) + 1)
        return samples if drawn == len(self.turns) else self.turned(samples, *self.turns[drawn])

    def turned(self, samples: Samples, symmetry: Symmetry, window_sources: np.ndarray | None) -> Samples:
        batch = samples.observations.to(_CPU)
        per_row = {name: th.from_numpy(symmetry.entry(name, values.numpy())) for name, values in batch.per_row.items()}
        per_cell = dict(batch.per_cell)
        per_cell["mask"] = th.from_numpy(symmetry.per_option(per_cell["mask"].numpy()))
        if self._layout.is_grid:
            per_cell["cell"] = th.from_numpy(symmetry.cells(self._grid)[per_cell["cell"].numpy()])
        if window_sources is not None:
            per_cell["window"] = th.from_numpy(per_cell["window"].numpy().take(window_sources, axis=1))
        options = samples.actions.cpu().numpy().reshape(len(batch.rows), len(self._layout.nvec))
        actions = th.from_numpy(symmetry.choices(self._layout, options)).view(samples.actions.shape)
        device = samples.actions.device
        turned = Packed(batch.n_rows, per_row, per_cell, batch.rows).to(device)
        return samples._replace(observations=turned, actions=actions.to(device))
