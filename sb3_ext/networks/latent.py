"""MuZero's three functions over a latent state: fully connected, or residual and convolutional."""

import math
from collections.abc import Mapping

import torch as th
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.networks.network import Input, Network, as_float, byte_scale
from sb3_ext.networks.resnet import ResidualBlocks
from sb3_ext.util.errors import InputError, as_count, check_flag, check_keys


def _normalized(states: th.Tensor) -> th.Tensor:
    """So that a state has one scale however many steps it has been rolled forward."""
    return nn.functional.layer_norm(states, list(map(int, states.shape[1:])))  # ONNX wants constants


def _silent_linear(n_inputs: int, n_outputs: int) -> nn.Linear:
    """An untrained model predicts zero and a uniform policy, so that its search prefers nothing."""
    layer = nn.Linear(n_inputs, n_outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class LatentModel(nn.Module):
    """Rewards and values are logits over `n_bins`."""

    def represent(self, batch: Packed) -> th.Tensor:
        """States [B, ...]."""
        raise NotImplementedError

    def advance(self, states: th.Tensor, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """The next states, and reward logits [B, n_bins]."""
        raise NotImplementedError

    def predict(self, states: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        """Policy logits [B, A], and value logits [B, n_bins]."""
        raise NotImplementedError


class DenseModel(LatentModel):
    """Any network's vector for the board becomes a state of `latent_size`. Each function has one hidden layer."""

    def __init__(self, network: Network, n_actions: int, n_bins: int, latent_size: int, hidden_size: int) -> None:
        super().__init__()
        network.use_one_tower("pi")
        self.network = network
        self.to_state = nn.Linear(network.board_features, latent_size)
        self.from_state = nn.Linear(latent_size, hidden_size)
        self.from_action = nn.Embedding(n_actions, hidden_size)
        nn.init.normal_(self.from_action.weight, std=0.5)
        self.change = nn.Linear(hidden_size, latent_size)
        self.reward = _silent_linear(hidden_size, n_bins)
        self.trunk = nn.Linear(latent_size, hidden_size)
        self.policy = _silent_linear(hidden_size, n_actions)
        self.value = _silent_linear(hidden_size, n_bins)

    def represent(self, batch: Packed) -> th.Tensor:
        return _normalized(self.to_state(self.network(batch)[1]))

    def advance(self, states: th.Tensor, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        hidden = self.from_state(states).add_(self.from_action(actions)).relu_()
        return _normalized(self.change(hidden).add_(states)), self.reward(hidden)

    def predict(self, states: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        hidden = self.trunk(states).relu_()
        return self.policy(hidden), self.value(hidden)


class ResidualTower(Network):
    """Residual blocks over a board "obs" [H, W, C], with any "globals" [G] added to every cell, for flat actions.

    :param channels_first: the board is an image [C, H, W], as SB3 hands them over. `MuZero` sets this.
    """

    plane_scale: th.Tensor
    channels_first = False

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        channels: int = 16,
        blocks: int = 1,
        channels_first: bool = False,
    ) -> None:
        super().__init__()
        if len(shape := inputs["obs"].shape if "obs" in inputs else ()) != 3:
            raise InputError(f"ResNetPolicy needs a board 'obs' [H, W, C]; got {shape}. MlpPolicy takes any space.")
        check_keys("observation entry", inputs, ("obs", "globals"))
        self.channels = as_count("channels", channels)
        self.blocks = as_count("blocks", blocks)
        self.channels_first = check_flag("channels_first", channels_first)
        scale = byte_scale(inputs["obs"])
        if channels_first:
            shape = (*shape[1:], shape[0])
            scale = scale.min().repeat(shape[2])
        self.state_shape = (self.channels, *shape[:2])
        self.register_buffer("plane_scale", scale)
        self.stem = nn.Conv2d(shape[2], self.channels, 3, padding=1)
        self.body = ResidualBlocks(self.channels, self.blocks)
        self.from_globals = nn.Linear(inputs["globals"].shape[0], self.channels) if "globals" in inputs else None

    def planes(self, batch: Packed) -> th.Tensor:
        """[B, *state_shape]"""
        board = batch.per_row["obs"].permute(0, 2, 3, 1) if self.channels_first else batch.per_row["obs"]
        planes = self.stem(as_float(board, self.plane_scale).permute(0, 3, 1, 2))
        if self.from_globals is not None:
            planes = planes + self.from_globals(batch.per_row["globals"].float())[..., None, None]
        return self.body(planes)


class ResidualModel(LatentModel):
    """The state is a stack of planes. Each action adds planes of its own, so it can point at a cell."""

    _HEAD_CHANNELS = 4

    def __init__(self, tower: ResidualTower, n_actions: int, n_bins: int, hidden_size: int) -> None:
        super().__init__()
        self.tower = tower
        self.dynamics = ResidualBlocks(tower.channels, tower.blocks)
        self.from_action = nn.Embedding(n_actions, math.prod(tower.state_shape))
        nn.init.normal_(self.from_action.weight, std=0.5)
        width = self._HEAD_CHANNELS * math.prod(tower.state_shape[1:])
        self.reward_trunk, self.trunk = (
            nn.Sequential(
                nn.Conv2d(tower.channels, self._HEAD_CHANNELS, 1),
                nn.Flatten(),
                nn.Linear(width, hidden_size),
                nn.ReLU(),
            )
            for _ in range(2)
        )
        self.reward = _silent_linear(hidden_size, n_bins)
        self.value = _silent_linear(hidden_size, n_bins)
        self.policy = _silent_linear(hidden_size, n_actions)

    def represent(self, batch: Packed) -> th.Tensor:
        return _normalized(self.tower.planes(batch))

    def advance(self, states: th.Tensor, actions: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        states = _normalized(self.dynamics(states + self.from_action(actions).view(states.shape)))
        return states, self.reward(self.reward_trunk(states))

    def predict(self, states: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        hidden = self.trunk(states)
        return self.policy(hidden), self.value(hidden)
