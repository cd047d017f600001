"""vcmi-gym's observation, recast around the stack that is to move. Nothing here is learned.

The raw values say little to a network: what matters is products of them, such as the share of one
stack that another's blow would kill, and these are the same for armies of any size.
"""

from collections.abc import Mapping

import torch as th
from torch import nn

from sb3_ext.core import hexes
from sb3_ext.networks.network import Input
from sb3_ext.util.errors import InputError

N_STACKS = 2 * hexes.ARMY_SLOTS
STACK_FEATURES = 33
HEX_FEATURES = 18
# Among a stack's features.
ALIVE, OWN, ACTIVE = range(3)
SPEED = 18  # in tens
_WIDE_AT = hexes.PAIRS_AT + 2 * list(hexes.PAIR_LIMITS).index("wide") + 1
TRAITS = ("waited", "wide", "flies", "strikes_twice", "no_melee_penalty", "breath", "blocks_retaliation")


def check_is_battle(policy: str, inputs: Mapping[str, Input], grid: tuple[int, ...]) -> None:
    if grid or (shapes := {name: entry.shape for name, entry in inputs.items()}) != {"obs": (hexes.N_VALUES,)}:
        found = "a grid of actions" if grid else shapes
        raise InputError(
            f"{policy} needs the hex battle's {hexes.N_VALUES:,} values, not {found}. MlpPolicy takes any."
        )


def records_of(values: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
    """The stacks' [B, 20, 98] and the hexes' [B, 165, 65]."""
    stacks = values[:, : hexes.FIRST_HEX_VALUE]
    field = values[:, hexes.FIRST_HEX_VALUE :]
    return stacks.reshape(-1, hexes.N_RECORDS, hexes.STACK_VALUES), field.reshape(-1, hexes.N_HEXES, hexes.HEX_VALUES)


def mask_in(values: th.Tensor) -> th.Tensor:
    """The mask [B, 2312], which the observation repeats."""
    stacks, field = records_of(values)
    of = dict(zip(hexes.PAIR_LIMITS, stacks[..., hexes.PAIRS_AT + 1 :: 2].unbind(dim=2), strict=True))
    may_wait = ((stacks[..., hexes.ID_AT] + of["queue"] + of["waited"]) == 0).any(dim=1, keepdim=True)
    on_hexes = field[..., hexes.MASK_AT : hexes.OCCUPANT_AT].flatten(1) > 0
    return th.cat([th.zeros_like(may_wait), may_wait, on_hexes], dim=1)


def ends_of(records: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
    """The hexes [B, S] of each stack's front and rear, from their records [B, S, 98]."""
    y = records[..., hexes.Y_AT + 1 : hexes.X_AT].argmax(2)
    x = records[..., hexes.X_AT + 1 : hexes.SIDE_AT].argmax(2)
    front = y * hexes.COLUMNS + x
    return front, front + (records[..., _WIDE_AT] * (2 * records[..., hexes.SIDE_AT + 2] - 1)).long()


class BattleFeatures(nn.Module):
    slots: th.Tensor
    limits: th.Tensor
    distances: th.Tensor
    columns: th.Tensor

    def __init__(self) -> None:
        super().__init__()
        tables = {
            "slots": (th.arange(2)[:, None] * hexes.SIDE_RECORDS + th.arange(hexes.ARMY_SLOTS)).flatten(),
            "limits": th.tensor(list(hexes.PAIR_LIMITS.values())).float(),
            "distances": th.tensor(hexes.DISTANCES).float(),
            "columns": th.tensor(hexes.X / (hexes.COLUMNS - 1) - 0.5).float(),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def stack_records(self, values: th.Tensor) -> th.Tensor:
        """[B, 14, 98]: those of the armies' slots."""
        return records_of(values)[0].index_select(1, self.slots)

    def forward(self, values: th.Tensor) -> tuple[th.Tensor, th.Tensor, th.Tensor]:
        """Stacks [B, 14, 33], first of all 1 for the living; hexes [B, 165, 18]; and each hex's stack, or 14."""
        records = self.stack_records(values)
        is_blocked = 1 - records_of(values)[1][..., hexes.PASSABLE_AT]
        numbers = (records[..., hexes.PAIRS_AT + 1 :: 2] * self.limits).round()
        of = dict(zip(hexes.PAIR_LIMITS, numbers.unbind(dim=2), strict=True))  # each [B, 14]
        alive = 1 - records[..., hexes.ID_AT]
        side = records[..., hexes.SIDE_AT + 2]
        active = alive * (of["queue"] == 0)

        def of_active(each: th.Tensor) -> th.Tensor:
            return (each * active).sum(dim=1, keepdim=True)

        own = alive * (side == of_active(side))
        enemy = alive - own
        facing = 1 - 2 * of_active(side)
        front, rear = ends_of(records)
        to_hex = th.minimum(self.distances[front], self.distances[rear]) + 99 * (1 - alive[..., None])  # [B, 14, 165]
        between = th.minimum(*(to_hex.gather(2, end[:, None].expand(-1, N_STACKS, -1)) for end in (front, rear)))
        opposed = own[:, :, None] * enemy[:, None] + enemy[:, :, None] * own[:, None]  # [B, 14, 14]
        has_shots = (of["shots"] > 0).float()
        is_pinned = (opposed * (between == 1)).amax(dim=2)
        shoots = has_shots * (1 - is_pinned)

        worth = of["count"] * of["value"]
        share = worth / worth.sum(dim=1, keepdim=True).clamp(min=1)
        lead = of["attack"][:, :, None] - of["defence"][:, None]
        punch = of["count"] * (of["min_damage"] + of["max_damage"]) / 2
        health = ((of["count"] - 1) * of["hit_points"] + of["top_hit_points"]).clamp(min=1)
        blow = punch[:, :, None] * (1 + (0.05 * lead).clamp(0, 3) + (0.025 * lead).clamp(-0.7, 0)) / health[:, None]
        # The shares of j [B, i, j] that i would kill: with one blow in melee, and with its attack as it stands.
        melee = blow * opposed * (1 - 0.5 * has_shots * (1 - of["no_melee_penalty"]))[..., None]
        shot = blow * opposed * (1 - 0.5 * (between > 10))
        repeats = 1 + of["strikes_twice"] * (1 - has_shots * is_pinned)  # a shooter's second strike is a shot
        kills = (melee.lerp(shot, shoots[..., None]) * repeats[..., None]).clamp(max=1)
        gains = 10 * kills * share[:, None]
        killed, gain = (each.mul(active[..., None]).sum(dim=1) for each in (kills, gains))  # by the active stack
        harm = (gains * active[:, None]).sum(dim=2)  # to it
        answers = (of["retaliations"] > 0) * (1 - of_active(of["blocks_retaliation"])) * (1 - of_active(shoots))
        answer = ((melee * active[:, None]).sum(dim=2) * (1 - killed)).clamp(max=1) * 10 * of_active(share) * answers
        reaches = th.maximum((between <= of["speed"][..., None] + 1).float(), shoots[..., None])
        at_once = gains * reaches
        away = (between * active[:, None]).sum(dim=2)
        speed = of["speed"]
        stack_features = (
            *(alive, own, active, 4 * share, share.sqrt(), killed, gain, harm, answer),
            *(gains.amax(dim=2), gains.amax(dim=1), at_once.amax(dim=2), at_once.sum(dim=1) / 2),
            *((reaches * active[..., None]).sum(dim=1), (between + 99 * (1 - opposed)).amin(dim=2).clamp(max=20) / 10),
            2 * (share * (own - enemy)).sum(dim=1, keepdim=True).expand_as(share),
            *(has_shots, shoots, speed / 10, (speed - of_active(speed)).sign(), of["queue"] / 10),
            *(of["retaliations"].clamp(max=1), away / 10, (away > 10).float(), (away <= speed + 1).float()),
            *(self.columns[front] * facing, *(of[name] for name in TRAITS)),
        )

        # The steps that each stack would have to spare, were it to walk up to the hex with nothing in its way.
        to_spare = (speed[..., None] + 1) - to_hex
        walkers = enemy * (1 - shoots)
        ally = own - active
        near = 1 / (1 + to_hex)
        weighted = (
            ((to_spare >= 0).float(), (walkers * harm, walkers / 2, 4 * ally * share)),
            ((to_spare >= -1).float(), (walkers * harm, walkers / 2)),
            ((to_hex == 1).float(), (enemy * shoots * gains.amax(dim=2), 4 * ally * has_shots * share, enemy * harm)),
            (near, (enemy * gain, 10 * enemy * share, 10 * enemy * shoots * share, 10 * ally * share, active)),
        )
        sums = [th.stack(weights, dim=1) @ reach for reach, weights in weighted]
        next_gain = ((to_hex <= of_active(speed)[..., None] + 1) * gain[..., None]).amax(dim=1)
        nearest_enemy = (to_hex + 99 * own[..., None]).amin(dim=1).clamp(max=20) / 10
        is_here = (self.distances[front.gather(1, active.argmax(dim=1, keepdim=True))[:, 0]] == 0).float()
        cover = (is_blocked - is_here) @ (self.distances == 1).float() / 3  # obstacles and stacks beside the hex
        others = th.stack([next_gain, nearest_enemy, is_here, self.columns * facing, cover], dim=1)
        closest, occupants = to_hex.min(dim=1)
        return (
            th.stack(stack_features, dim=2) * alive[..., None],
            th.cat([*sums, others], dim=1).transpose(1, 2),
            occupants.masked_fill(closest > 0, N_STACKS),
        )
