"""The attention network, with hexes that hear from each stack around them."""

import torch as th
from torch import nn

from sb3_ext.core import hexes
from sb3_ext.core.hexes import FIRST_ON_HEX, MOVE, N_ACTIONS, N_HEXES, N_KINDS, WAIT
from sb3_ext.core.packing import Packed
from sb3_ext.networks.hexbattle.attention import AttentionNetwork, HexHead, can_compile
from sb3_ext.networks.hexbattle.battle_features import ACTIVE, ALIVE, N_STACKS, SPEED
from sb3_ext.networks.hexbattle.influence_kernels import BEARINGS_SIZE, FADES_OVER, N_MAPS, HexLogits

_MESSAGE_SCALE = 0.1


def _unpacked(bearings: th.Tensor) -> tuple[th.Tensor, ...]:
    """Each stack's [B, 14] front hex, rear hex, whether it lives, whether it is to move, and its speed in tens."""
    return bearings.detach().reshape(-1, 5, N_STACKS).unbind(dim=1)


class InfluenceHead(HexHead):
    """Each stack sends a learned message over four maps of the field.

    They are the hexes that it could strike, those from which the stack to move could strike it next turn,
    those beside it, and all hexes, fading with distance.
    """

    sizes_of_more = (BEARINGS_SIZE,)
    distances: th.Tensor
    slopes: th.Tensor

    def __init__(self, context: int, width: int, hex_width: int, depth: int) -> None:
        super().__init__(context, width, hex_width, depth)
        self.send = nn.Linear(width, N_MAPS * hex_width)
        self.register_buffer("distances", th.tensor(hexes.DISTANCES).float(), persistent=False)
        self.register_buffer("slopes", th.tensor([1, 1, 1, 1 / FADES_OVER])[:, None], persistent=False)

    def maps(self, bearings: th.Tensor) -> th.Tensor:
        """[B, 14, 4, 165], from 0 to 1."""
        front, rear, alive, active, speed = _unpacked(bearings)
        to_hex = th.minimum(*(nn.functional.embedding(end.long(), self.distances) for end in (front, rear)))
        # Each map falls off from its peak with the distance, and is cut to between 0 and 1.
        reach = (10 * speed).round() + 2
        peaks = th.stack([reach * alive, (reach * active).sum(dim=1, keepdim=True) * alive, 2 * alive, alive], dim=2)
        return th.addcmul(peaks[..., None], to_hex[:, :, None], self.slopes, value=-1).clamp_(0, 1)

    def read_hexes(self, context: th.Tensor, tokens: th.Tensor, field: th.Tensor, *more: th.Tensor) -> th.Tensor:
        messages = _MESSAGE_SCALE * self.send(tokens).view(-1, N_MAPS * N_STACKS, self.read_hex.out_features)
        maps = self.maps(more[0]).flatten(1, 2).transpose(1, 2)
        return super().read_hexes(context, tokens, field).baddbmm(maps, messages)


class InfluencePolicyHead(InfluenceHead):
    """It starts out about as likely to wait as to move, or to strike.

    From even logits, one wait is lost among dozens of moves, and is tried too seldom to be learned.
    """

    handicaps: th.Tensor
    # Added to the logits; stored agents rely on them.
    _WAIT = -1
    _STRIKE = -1
    _MOVE = -4.5
    _DEFEND = -2

    def __init__(self, context: int, width: int, hex_width: int, depth: int) -> None:
        super().__init__(context, width, hex_width, depth)
        handicaps = th.zeros(N_ACTIONS)
        on_hexes = handicaps[FIRST_ON_HEX:].view(N_HEXES, N_KINDS)
        handicaps[WAIT] = self._WAIT
        on_hexes[:, :MOVE] = self._STRIKE
        on_hexes[:, MOVE] = self._MOVE
        self.register_buffer("handicaps", handicaps, persistent=False)

    def forward(self, features: th.Tensor) -> th.Tensor:
        front, _, _, active, _ = _unpacked(features[:, -BEARINGS_SIZE:])
        defend = FIRST_ON_HEX + N_KINDS * (front * active).sum(dim=1, keepdim=True).long() + MOVE
        bonus = self._DEFEND - self._MOVE
        if can_compile(features):
            return self._compiled_logits(features).scatter_add_(1, defend, features.new_full(defend.shape, bonus))
        logits = super().forward(features) + self.handicaps
        return logits.scatter(1, defend, logits.gather(1, defend) + bonus)

    def _compiled_logits(self, features: th.Tensor) -> th.Tensor:
        context, tokens = features[:, : sum(self.sizes[:2])].split(self.sizes[:2], dim=1)
        tokens = tokens.reshape(-1, N_STACKS, self.send.in_features)
        general = self.score_context(context)
        return HexLogits.apply(
            features.detach(),
            self.handicaps,
            self.read_context(context) + self.read_hex.bias,
            self.read_hex.weight,
            _MESSAGE_SCALE * self.send(tokens),
            self.score_hex.weight,
            self.score_target(tokens),
            th.cat([general, general[:, -1:] + self.score_hex.bias], dim=1),
        )


class InfluenceNetwork(AttentionNetwork):
    policy_name = "InfluencePolicy"
    head_class = InfluenceHead
    kept = (*AttentionNetwork.kept, "ends")

    def make_policy_head(self, n_options: int) -> nn.Module:
        return self._head(InfluencePolicyHead, n_options, 1)

    def for_head(self, batch: Packed) -> list[th.Tensor]:
        stacks = batch.per_row["stacks"]
        bearings = (batch.per_row["ends"].flatten(1).float(), *(stacks[..., index] for index in (ALIVE, ACTIVE, SPEED)))
        return [*super().for_head(batch), *bearings]
