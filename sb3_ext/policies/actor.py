"""A network that chooses actions. Plain torch, so that it runs where SB3 is not installed."""

from collections.abc import Mapping

import numpy as np
import torch as th
from torch import nn

from sb3_ext.core.layout import ActionLayout
from sb3_ext.core.packing import STATE, Packed
from sb3_ext.networks.network import Network


class Actor(nn.Module):
    #: Of one seat's recurrent state, if there is one.
    state_shape: tuple[int, ...] | None = None

    def __init__(self, network: Network, layout: ActionLayout) -> None:
        super().__init__()
        self.network = network
        self.layout = layout

    def pack(self, observation: Mapping[str, np.ndarray]) -> Packed:
        return self.network.pack(Packed.from_observation(observation))

    def choose(self, batch: Packed, deterministic: bool) -> tuple[th.Tensor, th.Tensor | None]:
        """Choices [N, K], and the recurrent states [B, *state_shape] after them."""
        raise NotImplementedError

    def act(
        self, observation: Mapping[str, np.ndarray], deterministic: bool = False, states: np.ndarray | None = None
    ) -> np.ndarray:
        """Actions [B, K] or [B, H, W, K] for a batch of observations with their mask."""
        everyone = self.pack(observation)
        return everyone.spread(self.decide(everyone, deterministic, states), observation["mask"].shape[1:-1])

    @th.no_grad()
    def decide(self, everyone: Packed, deterministic: bool = False, states: np.ndarray | None = None) -> th.Tensor:
        """Choices [N, K].

        :param states: [B, *state_shape], advanced in place. A row with no decision costs nothing, and keeps its state.
        """
        rows = everyone.deciding_rows()
        if not len(rows):
            return th.zeros((0, len(self.layout.nvec)), dtype=th.long)
        batch = everyone if len(rows) == everyone.n_rows else everyone.select(rows)
        if states is not None:
            batch = batch.with_rows({STATE: th.from_numpy(states[rows])})
        choices, next_states = self.choose(batch, deterministic)
        if states is not None and next_states is not None:
            states[rows] = next_states.cpu().numpy()
        return choices
