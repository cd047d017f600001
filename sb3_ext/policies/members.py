"""One network that plays each row of a batch with the weights of that row's member."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch as th
from numba import njit
from torch import nn

from sb3_ext.core.packing import Packed
from sb3_ext.networks.mlp import MlpNetwork
from sb3_ext.networks.units import KindWeights, UnitNetwork
from sb3_ext.networks.window import WindowNetwork
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.actor_critic import ActorCritic
from sb3_ext.policies.agent import Agent

_MEMBER = "@member"
_KIND_WEIGHTS = "network.kind_weights.weight"
# These call every linear layer as a module, on inputs whose first axis is the batch's rows or its cells.
_ROW_WISE_NETWORKS = (MlpNetwork, UnitNetwork, WindowNetwork)
_PRODUCTS_A_CALL = 4_000_000  # as many of the kernel's take as long as one more call of a network


@njit(cache=True, fastmath=True)
def _add_products(outputs: np.ndarray, inputs: np.ndarray, offsets: np.ndarray, members: np.ndarray) -> None:
    """Add to outputs [R, T, O] the inputs [R, T, I] times the offsets [P, O, I] of each row's member [R]."""
    for row, member in enumerate(members):
        for place in range(inputs.shape[1]):
            for output in range(outputs.shape[2]):
                total = np.float32(0)
                for column in range(inputs.shape[2]):
                    total += offsets[member, output, column] * inputs[row, place, column]
                outputs[row, place, output] += total


class _MemberActor(Actor):
    """A linear layer's output under other weights is its own plus a correction, so one call can serve all members.

    Where another kind of layer differs, or the corrections would cost more, each member gets a call of its own.
    """

    def __init__(self, actor: Actor, offsets: Mapping[str, np.ndarray]) -> None:
        super().__init__(actor.network, actor.layout)
        self.actor = actor
        self.state_shape = actor.state_shape
        self.members = np.zeros(0, np.int64)  # [B] for the next `decide`
        self._offsets = {name: th.from_numpy(np.ascontiguousarray(values)) for name, values in offsets.items()}
        self._weights = {name: actor.get_parameter(name) for name in offsets}
        self._centre = {name: weights.data for name, weights in self._weights.items()}
        self._own_weights: list[dict[str, th.Tensor]] = []  # of each member, once they are needed
        self._n_weights = sum(weights.numel() for weights in self._weights.values())
        self._owners: tuple[th.Tensor, th.Tensor] | None = None  # the members of rows [B] and cells [N], to correct for
        self._kind_weights = None  # [P, n_kinds, F], where a kernel may choose in the network's place
        if isinstance(actor, ActorCritic) and actor.is_greedy and actor.memory is None and _KIND_WEIGHTS in offsets:
            self._kind_weights = self._centre[_KIND_WEIGHTS] + self._offsets[_KIND_WEIGHTS]
        layers = {name: actor.get_submodule(name.rpartition(".")[0]) for name in offsets}
        self.can_correct = all(self._is_row_wise(name, layer) for name, layer in layers.items())
        if self.can_correct:
            for name, layer in layers.items():
                layer.register_forward_hook(partial(self._correct, self._offsets[name]))

    def _is_row_wise(self, name: str, layer: nn.Module) -> bool:
        if type(layer) not in (nn.Linear, KindWeights):
            return False
        if name.startswith("network."):
            return type(self.network) in _ROW_WISE_NETWORKS
        return layer is self.actor.action_net

    def _correct(self, offsets: th.Tensor, layer: nn.Module, inputs: tuple[th.Tensor, ...], outputs: th.Tensor) -> None:
        if self._owners is None:
            return
        of_rows, of_cells = self._owners
        # Every row has a cell, so where there are as many of each, they have the same members.
        members = of_cells if len(outputs) == len(of_cells) else of_rows
        if isinstance(layer, KindWeights):
            targets, kinds = inputs
            own_kinds = kinds + members[:, None] * offsets.shape[1]
            outputs += (nn.functional.embedding(own_kinds, offsets.flatten(0, 1)) * targets).sum(dim=2)
        elif offsets.ndim == 2:  # of a bias
            outputs.view(len(members), -1, offsets.shape[1]).add_(offsets.index_select(0, members)[:, None])
        else:
            _, n_outputs, n_inputs = offsets.shape
            features = inputs[0].contiguous().view(len(members), -1, n_inputs)
            sums = outputs.view(len(members), -1, n_outputs)
            _add_products(sums.numpy(), features.numpy(), offsets.numpy(), members.numpy())

    def _wear(self, weights: Mapping[str, th.Tensor]) -> None:
        for name, values in weights.items():
            self._weights[name].data = values

    def _choose_in_turn(self, batch: Packed, deterministic: bool) -> tuple[th.Tensor, th.Tensor | None]:
        if not self._own_weights:
            everyones = [self._centre[name] + offsets for name, offsets in self._offsets.items()]
            self._own_weights = [dict(zip(self._offsets, own, strict=True)) for own in zip(*everyones, strict=True)]
        members = batch.per_row[_MEMBER].numpy()
        rows = np.argsort(members, kind="stable")
        present, counts = np.unique(members, return_counts=True)
        results = []
        for member, part in zip(present.tolist(), batch.select(rows).split(counts.tolist()), strict=True):
            self._wear(self._own_weights[member])
            results.append(self.actor.choose(part, deterministic))
        self._wear(self._centre)
        choices, states = zip(*results, strict=True)
        cells = np.argsort(members[batch.rows.numpy()], kind="stable")
        in_order = th.cat(choices)[np.argsort(cells)]
        return in_order, None if self.state_shape is None else th.cat(states)[np.argsort(rows)]

    def choose(self, batch: Packed, deterministic: bool) -> tuple[th.Tensor, th.Tensor | None]:
        if not self.can_correct or len(batch.rows) * self._n_weights > batch.n_rows * _PRODUCTS_A_CALL:
            return self._choose_in_turn(batch, deterministic)
        members = batch.per_row[_MEMBER]
        self._owners = (members, members.index_select(0, batch.rows))
        chosen = self.actor.choose(batch, deterministic)
        self._owners = None
        return chosen

    def decide(self, everyone: Packed, deterministic: bool = False, states: np.ndarray | None = None) -> th.Tensor:
        if self._kind_weights is not None and isinstance(self.network, UnitNetwork):
            owners = self.members[everyone.rows.numpy()]
            if (best := self.network.best_options_under(everyone, self._kind_weights, owners)) is not None:
                return best
        return super().decide(everyone.with_rows({_MEMBER: th.from_numpy(self.members)}), deterministic, states)


class Members:
    """P variants of an agent on the CPU, which is left as it is.

    :param offsets: for some of its actor's parameters, by name, what each member adds to them [P, *shape]
    """

    def __init__(self, agent: Agent, offsets: Mapping[str, np.ndarray]) -> None:
        self._actor = _MemberActor(copy.deepcopy(agent.actor), offsets)
        self._agent = replace(agent, actor=self._actor)

    def in_rows(self, members: np.ndarray) -> Agent:
        """For one call, in which each of the B rows is played by its member [B]."""
        self._actor.members = members
        return self._agent
