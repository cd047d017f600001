"""A model as one traceable module: from a game's raw observations to its greedy actions and its values."""

import copy
import math

import numpy as np
import torch as th
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.core.distributions import without_nans
from sb3_ext.core.packing import STATE, Packed
from sb3_ext.core.sight import warn_left_out
from sb3_ext.core.spaces import entries_of, mask_shape
from sb3_ext.policies.planning import Planner
from sb3_ext.policies.quantile import QuantileNetwork, best_legal
from sb3_ext.storage.exported import in_input_order
from sb3_ext.util.errors import warn


def _warn_of_other_inputs(model: MaskedAlgorithm) -> None:
    """Where they may not be the env's raw observations."""
    warn_left_out(model.env_wrappers, "The export, which holds no Python code,")
    if model.preprocessing.transposed is not None or model.env_id is not None:
        return
    for name, space in entries_of(model.observation_space).items():
        if is_image_space(space):
            warn(
                f"The export takes {name} as {list(space.shape or ())}. This checkpoint does not say whether SB3 "
                "transposed the env's image: to export the env's layout, load it with its env and save it again."
            )


class Portable(nn.Module):
    """Takes batches in the order of `input_names`, and gives them in that of `output_names`.

    "state" [B, S] is there if the model remembers anything: its earlier frames, then its LSTM's state.
    It starts each episode as zeros, and stands still in a row that has no legal action.
    """

    def __init__(self, model: MaskedAlgorithm) -> None:
        super().__init__()
        if hasattr(model, "search"):
            warn(f"An export cannot search, so it holds the bare policy of this {model.algo_name} agent.")
        self.actor, self.critic = copy.deepcopy((model.policy.actor, getattr(model.policy, "critic", None)))
        self.preprocessing = model.preprocessing
        self.action_shape = model.action_space.shape or ()
        self.examples = {
            name: np.zeros(space.shape or (), space.dtype)
            for name, space in entries_of(model.observation_space).items()
        }
        self.examples["mask"] = np.ones(mask_shape(model.action_space), bool)
        if not self.preprocessing.transposes_first:
            self._untranspose_examples()
        _warn_of_other_inputs(model)
        self.history_shape: tuple[int, ...] = (0,)
        if (n_frames := self.preprocessing.n_frames) > 1:
            *board, width = self.examples["obs"].shape
            self.history_shape = (*board, width - width // n_frames)
            self.examples["obs"] = self.examples["obs"][..., : width // n_frames]
        if self.preprocessing.transposes_first:
            self._untranspose_examples()
        self.state_sizes = [math.prod(self.history_shape), math.prod(self.actor.state_shape or (0,))]
        self.input_names = in_input_order(self.examples)
        self.output_names = ["action", "value"]
        if sum(self.state_sizes):
            self.examples["state"] = np.zeros(sum(self.state_sizes), np.float32)
            self.input_names.append("state")
            self.output_names.append("next_state")
        self.cpu().eval().requires_grad_(False)

    def _untranspose_examples(self) -> None:
        for name in self.preprocessing.transposed or ():
            self.examples[name] = np.moveaxis(self.examples[name], 0, -1)

    def _transpose(self, entries: dict[str, th.Tensor]) -> None:
        for name in self.preprocessing.transposed or ():
            entries[name] = entries[name].permute(0, 3, 1, 2)

    def example_inputs(self) -> tuple[th.Tensor, ...]:
        return tuple(th.from_numpy(np.stack([self.examples[name]] * 2)) for name in self.input_names)

    def _normalize(self, entries: dict[str, th.Tensor]) -> None:
        for name, moments in self.preprocessing.mean_and_std.items():
            mean, std = (th.tensor(moment, dtype=th.float32) for moment in moments)
            entries[name] = ((entries[name].float() - mean) / std).clamp(
                -self.preprocessing.clip, self.preprocessing.clip
            )

    def _pack(self, entries: dict[str, th.Tensor], mask: th.Tensor) -> tuple[Packed, th.Tensor]:
        """As `Packed.from_observation`, in torch. Also the acting cells' places among all of the batch's."""
        options = mask.reshape(-1, mask.shape[-1])
        places = options.any(dim=1).nonzero()[:, 0] if self.actor.layout.is_grid else th.arange(options.shape[0])
        n_cells = math.prod(self.examples["mask"].shape[:-1])
        per_cell = {"mask": options.index_select(0, places), "cell": places % n_cells}
        return self.actor.network.pack(Packed(mask.shape[0], entries, per_cell, places // n_cells)), places

    def _decide(self, batch: Packed) -> tuple[th.Tensor, th.Tensor, th.Tensor | None]:
        if isinstance(self.actor, QuantileNetwork):
            quantiles = without_nans(self.actor(batch))
            best = best_legal(quantiles, batch.per_cell["mask"])[:, None]
            return best, quantiles.mean(dim=1).gather(1, best)[:, 0], None
        if isinstance(self.actor, Planner):
            _, logits, returns, *_ = self.actor.estimate(self.actor.represent(batch))
            scores = without_nans(logits).where(batch.per_cell["mask"], -math.inf)
            return scores.argmax(dim=1, keepdim=True), returns, None
        distribution, values, states = self.actor(batch)
        return distribution.mode(), (values if self.critic is None else self.critic(batch)).seats, states

    def forward(self, *inputs: th.Tensor) -> tuple[th.Tensor, ...]:
        entries = {
            name: values.to(th.from_numpy(self.examples[name]).dtype)
            for name, values in zip(self.input_names, inputs, strict=True)
        }
        mask = entries.pop("mask")
        state = entries.pop("state", th.zeros(0))
        remembered = []
        self._normalize(entries)
        if self.preprocessing.transposes_first:
            self._transpose(entries)
        if n_history := self.state_sizes[0]:
            history = state[:, :n_history].reshape(-1, *self.history_shape).to(entries["obs"].dtype)
            entries["obs"] = th.cat([entries["obs"], history], dim=-1)
            remembered.append(entries["obs"][..., : self.history_shape[-1]].flatten(1).float())
            if self.preprocessing.oldest_first:
                entries["obs"] = th.cat(entries["obs"].chunk(self.preprocessing.n_frames, dim=-1)[::-1], dim=-1)
        if not self.preprocessing.transposes_first:
            self._transpose(entries)
        if self.actor.state_shape is not None:
            entries[STATE] = state[:, n_history:].reshape(-1, *self.actor.state_shape)

        batch, places = self._pack(entries, mask)
        choices, values, lstm_state = self._decide(batch)
        nothing = th.zeros_like(mask.reshape(-1, mask.shape[-1])[:, : len(self.actor.layout.nvec)], dtype=th.long)
        actions = nothing.scatter(0, places[:, None].expand_as(choices), choices).reshape(-1, *self.action_shape)
        if lstm_state is not None:
            remembered.append(lstm_state.flatten(1))
        if not remembered:
            return actions, values
        return actions, values, th.cat(remembered, dim=1).where(mask.flatten(1).any(dim=1, keepdim=True), state)
