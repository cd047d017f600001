"""Self-attention among the hex battle's stacks, with heads that score each hex and target from its own features."""

from collections.abc import Mapping
from typing import ClassVar, cast

import numpy as np
import torch as th
from torch import nn

from sb3_ext.core.hexes import FIRST_ON_HEX, N_ACTIONS, N_HEXES, PASSABLE_AT, RECORDS_VIEW, STRUCK
from sb3_ext.core.packing import Packed, Tensors
from sb3_ext.networks.hexbattle.attention_kernels import HEAD_WIDTH, HIGHEST_SCORE, SCALE, Attend
from sb3_ext.networks.hexbattle.battle_features import (
    ACTIVE,
    ALIVE,
    HEX_FEATURES,
    N_STACKS,
    OWN,
    STACK_FEATURES,
    BattleFeatures,
    check_is_battle,
    ends_of,
    records_of,
)
from sb3_ext.networks.hexbattle.feature_kernels import GROUND_STEPS, N_GROUND, hex_features, stack_features
from sb3_ext.networks.network import Input, Network, mlp
from sb3_ext.util.errors import InputError, as_count, check_flag


def can_compile(values: th.Tensor) -> bool:
    """Whether numba's kernels may stand in for torch's operations on them."""
    return values.is_cpu and values.dtype == th.float32 and not th.jit.is_tracing()


def _recast_records(records: th.Tensor, passable: th.Tensor) -> Tensors:
    stacks, occupants, ends, ground = stack_features(records.contiguous().numpy(), passable.contiguous().numpy())
    recast = {"stacks": stacks, "field": hex_features(stacks, occupants, ground), "occupants": occupants, "ends": ends}
    return {name: th.from_numpy(values) for name, values in recast.items()}


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.answer = nn.Linear(width, width)
        self.think = nn.Sequential(nn.LayerNorm(width), *mlp((width, width)), nn.Linear(width, width))

    def forward(self, tokens: th.Tensor, alive: th.Tensor) -> th.Tensor:
        """Tokens [B, 14, width], and alive [B, 14, 1]."""
        n_heads = self.answer.in_features // HEAD_WIDTH
        queries, keys, values = (
            self.ask(tokens).view(-1, N_STACKS, 3, n_heads, HEAD_WIDTH).permute(2, 0, 3, 1, 4).unbind()
        )
        # A softmax by hand: torch's is several times slower over so few stacks.
        scores = (queries @ keys.transpose(2, 3) * SCALE).clamp(-HIGHEST_SCORE, HIGHEST_SCORE)
        weights = scores.exp() * alive[:, None, None, :, 0]
        heard = weights @ values / (weights.sum(dim=3, keepdim=True) + 1e-20)
        return self._digest(tokens, heard.transpose(1, 2).flatten(2))

    def among_living(self, tokens: th.Tensor, bounds: np.ndarray) -> th.Tensor:
        """The same for the living stacks' tokens [L, width], with the bounds [B + 1] of each battle's."""
        return self._digest(tokens, Attend.apply(self.ask(tokens), bounds))

    def _digest(self, tokens: th.Tensor, heard: th.Tensor) -> th.Tensor:
        tokens = tokens.add(self.answer(heard), alpha=0.5)
        return tokens.add(self.think(tokens), alpha=0.5)


class HexHead(nn.Module):
    """A move scores its hex, a shot its target, and a strike both. So what is learned of one hex holds for all."""

    #: Of what else a subclass reads, at the end of its features.
    sizes_of_more: ClassVar[tuple[int, ...]] = ()
    struck: th.Tensor

    def __init__(self, context: int, width: int, hex_width: int, depth: int) -> None:
        super().__init__()
        self.depth = depth
        self.sizes = (context, N_STACKS * width, N_HEXES * HEX_FEATURES, N_HEXES, *self.sizes_of_more)
        self.read_hex = nn.Linear(HEX_FEATURES, hex_width)
        self.read_context = nn.Linear(context, hex_width, bias=False)
        self.score_hex = nn.Linear(hex_width, 2 * depth)
        self.score_target = nn.Linear(width, 2 * depth)
        self.score_context = nn.Linear(context, depth * (FIRST_ON_HEX + 1))  # retreat, wait, and all the others
        self.outputs = (self.score_hex, self.score_target, self.score_context)
        self.register_buffer("struck", th.tensor(STRUCK).flatten(), persistent=False)

    def read_hexes(self, context: th.Tensor, tokens: th.Tensor, field: th.Tensor, *more: th.Tensor) -> th.Tensor:
        """[B, 165, hex_width]"""
        return self.read_hex(field.detach().view(-1, N_HEXES, HEX_FEATURES)) + self.read_context(context)[:, None]

    def forward(self, features: th.Tensor) -> th.Tensor:
        context, tokens, field, occupants, *more = features.split(self.sizes, dim=1)
        tokens = tokens.view(-1, N_STACKS, self.score_target.in_features)
        field = self.read_hexes(context, tokens, field, *more)
        general = self.score_context(context).view(-1, self.depth, FIRST_ON_HEX + 1)
        by_hex = self.score_hex(field.relu()).transpose(1, 2).reshape(-1, 2, self.depth, N_HEXES, 1)
        by_stack = self.score_target(tokens).transpose(1, 2)
        # One more stack stands for "nobody", and one more hex for "off the field".
        places = nn.functional.pad(occupants.long(), (0, 1), value=N_STACKS)[:, None].expand(-1, 2 * self.depth, -1)
        in_melee, as_shot = nn.functional.pad(by_stack, (0, 1)).gather(2, places).chunk(2, dim=1)
        stand, move = (by_hex + general[:, None, :, -1:, None]).unbind(dim=1)
        struck = in_melee.gather(2, self.struck.expand(in_melee.shape[0], self.depth, -1))
        strikes = struck.view(-1, self.depth, N_HEXES, STRUCK.shape[1]) + stand
        on_hexes = th.cat([strikes, move, (as_shot[..., :-1] + general[..., -1:])[..., None]], dim=3)
        return th.cat([general[..., :FIRST_ON_HEX], on_hexes.flatten(2)], dim=2).flatten(1)


class AttentionNetwork(Network):
    """:param width: of each stack's token, a multiple of 16
    :param hex_heads: otherwise one linear layer gives all 2,312 logits from the pooled tokens
    """

    needs_raw_values = True
    policy_name = "AttentionPolicy"
    head_class = HexHead
    #: What `pack` keeps.
    kept: ClassVar[tuple[str, ...]] = ("stacks", "field", "occupants")

    def __init__(
        self,
        inputs: Mapping[str, Input],
        grid: tuple[int, ...],
        width: int = 48,
        blocks: int = 1,
        hex_width: int = 16,
        hex_heads: bool = True,
    ) -> None:
        super().__init__()
        check_is_battle(self.policy_name, inputs, grid)
        self.width = as_count("width", width)
        self.hex_width = as_count("hex_width", hex_width)
        if self.width % HEAD_WIDTH:
            raise InputError(f"width must be a multiple of {HEAD_WIDTH}, got {width}.")
        self.hex_heads = check_flag("hex_heads", hex_heads)
        self.board_features = 2 * self.width
        self.features = BattleFeatures()
        self.read_stack = mlp((STACK_FEATURES, self.width))
        self.blocks = nn.ModuleList(_Block(self.width) for _ in range(as_count("blocks", blocks, 0)))
        self.actor, self.critic = (mlp((3 * self.width, self.board_features)) for _ in range(2))
        for_head = N_STACKS * self.width + N_HEXES * (HEX_FEATURES + 1) + sum(self.head_class.sizes_of_more)
        self.passed_on = for_head if self.hex_heads else 0
        self.cell_features = self.board_features + self.passed_on

    def use_one_tower(self, tower: str) -> None:
        self.actor = self.critic = self.actor if tower == "pi" else self.critic

    def _head(self, head_class: type[HexHead], n_options: int, depth: int) -> nn.Module:
        if n_options != N_ACTIONS:
            raise InputError(f"{self.policy_name} needs the hex battle's {N_ACTIONS:,} actions, not {n_options}.")
        if self.hex_heads:
            return head_class(self.board_features, self.width, self.hex_width, depth)
        return super().make_head(n_options, depth)

    def make_head(self, n_options: int, depth: int = 1) -> nn.Module:
        return self._head(self.head_class, n_options, depth)

    def view(self) -> str | None:
        return RECORDS_VIEW if type(self).pack is AttentionNetwork.pack else None

    def _recast(self, values: th.Tensor) -> Tensors:
        if can_compile(values):
            records, field = records_of(values.detach())
            return _recast_records(records, field[..., PASSABLE_AT])
        values = values.to(self.features.limits.device)
        stacks, field, occupants = self.features(values)
        ends = th.stack(ends_of(self.features.stack_records(values)), dim=1).to(th.uint8)
        return {"stacks": stacks, "field": field.contiguous(), "occupants": occupants.to(th.uint8), "ends": ends}

    def pack(self, batch: Packed) -> Packed:
        """Keep the recast features, a quarter of the observation's size."""
        if "field" in batch.per_row:
            return batch
        per_row = dict(batch.per_row)
        if "obs" in per_row:
            recast = self._recast(per_row.pop("obs"))
        else:
            recast = _recast_records(per_row.pop("records"), per_row.pop("passable"))
        per_row |= {name: recast[name].to(batch.rows.device) for name in self.kept}
        return Packed(batch.n_rows, per_row, batch.per_cell, batch.rows)

    def shrink(self, batch: Packed) -> Packed:
        """The hexes' features are left out but for their ground, and the mask becomes bits."""
        per_row = dict(batch.per_row)
        per_row["ground"] = (per_row.pop("field")[..., -N_GROUND:] * GROUND_STEPS).round().to(th.int8)
        bits = th.from_numpy(np.packbits(batch.per_cell["mask"].numpy(), axis=1))
        return Packed(batch.n_rows, per_row, batch.per_cell | {"mask": bits}, batch.rows)

    def restore(self, batch: Packed) -> Packed:
        per_row = dict(batch.per_row)
        sources = (per_row["stacks"], per_row["occupants"], per_row.pop("ground"))
        per_row["field"] = th.from_numpy(hex_features(*(source.numpy() for source in sources)))
        mask = th.from_numpy(np.unpackbits(batch.per_cell["mask"].numpy(), axis=1, count=N_ACTIONS).view(bool))
        return Packed(batch.n_rows, per_row, batch.per_cell | {"mask": mask}, batch.rows)

    def for_head(self, batch: Packed) -> list[th.Tensor]:
        """What the head reads besides the tokens, each [B, size]."""
        return [batch.per_row["field"].flatten(1), batch.per_row["occupants"].float()]

    def _tokens(self, stacks: th.Tensor) -> th.Tensor:
        """[B, 14, width]. Those of empty slots are never read."""
        if not can_compile(stacks):
            tokens = self.read_stack(stacks)
            for block in self.blocks:
                tokens = block(tokens, stacks[..., ALIVE, None])
            return tokens
        places = np.flatnonzero(stacks[..., ALIVE].detach().numpy())
        bounds = np.searchsorted(places, N_STACKS * np.arange(len(stacks) + 1))
        living = th.from_numpy(places)
        tokens = self.read_stack(stacks.flatten(0, 1).index_select(0, living))
        for block in self.blocks:
            tokens = cast(_Block, block).among_living(tokens, bounds)
        slots = tokens.new_zeros((len(stacks) * N_STACKS, self.width))
        return slots.index_copy_(0, living, tokens).view(-1, N_STACKS, self.width)

    def forward(self, batch: Packed) -> tuple[th.Tensor, th.Tensor]:
        stacks = batch.per_row["stacks"]
        tokens = self._tokens(stacks)
        alive = stacks[..., ALIVE, None]
        own = stacks[..., OWN, None]
        groups = th.cat([stacks[..., ACTIVE, None], own / 4, (alive - own) / 4], dim=2)
        pooled = (groups.transpose(1, 2) @ tokens).flatten(1)
        cells = self.actor(pooled)
        if self.hex_heads:
            cells = th.cat([cells, tokens.flatten(1), *self.for_head(batch)], dim=1)
        if th.jit.is_tracing() or len(batch.rows) < batch.n_rows:
            cells = cells.index_select(0, batch.rows)
        return cells, self.critic(pooled)
