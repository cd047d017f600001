"""Blows and shots."""

from numba import njit

from sb3_ext.core.hexes import NEIGHBOURS
from sb3_ext.games.hexbattle.movement import gap, occupy
from sb3_ext.games.hexbattle.state import FREE, Battle, Stack, draw, health_of

FULL_RANGE = 10
_WHOLE = 100 * 1000 * 2  # bonuses are in hundredths, reductions in thousandths and penalties in halves


@njit(cache=True)
def multiplier(striker: Stack, target: Stack, is_shot: bool, travelled: int) -> int:
    """Out of _WHOLE: in whole numbers, so that rounding down never falls one short."""
    lead = striker.attack - target.defence - (max(1, target.defence // 5) if target.defends else 0)
    bonus = min(5 * max(lead, 0), 300) + (50 if striker.hates == target.kind else 0)
    if striker.jousting and not target.ignores_jousting:
        bonus += 5 * travelled
    if is_shot:
        is_halved = gap(striker, striker.hex, target) > FULL_RANGE
    else:
        is_halved = striker.is_shooter and not striker.no_melee_penalty
    return (100 + bonus) * (1000 - min(25 * max(-lead, 0), 700)) * (1 if is_halved else 2)


@njit(cache=True)
def damage_range(striker: Stack, target: Stack, is_shot: bool, travelled: int) -> tuple[int, int]:
    scale = striker.count * multiplier(striker, target, is_shot, travelled)
    return max(scale * striker.min_damage // _WHOLE, 1), max(scale * striker.max_damage // _WHOLE, 1)


@njit(cache=True)
def mean_damage(striker: Stack, health: float, target: Stack, is_shot: bool, travelled: int) -> float:
    """Of one blow, by what would be left of the striker at that health."""
    count = -(-max(health, 0) // striker.hit_points)
    mean = (striker.min_damage + striker.max_damage) / 2
    return count * mean * multiplier(striker, target, is_shot, travelled) / _WHOLE


@njit(cache=True)
def _hit(battle: Battle, striker: Stack, index: int, is_shot: bool, travelled: int) -> None:
    target = battle.stacks[index]
    low, high = damage_range(striker, target, is_shot, travelled)
    rolls, total = min(striker.count, 10), 0
    for _ in range(rolls):
        total += low + draw(battle, high - low + 1)
    damage = min(total // rolls, health_of(target))
    left = health_of(target) - damage
    count = -(-left // target.hit_points)
    battle.damage_taken[target.side] += damage
    battle.value_lost[target.side] += (target.count - count) * target.value
    target.count, target.top_hit_points = count, left - (count - 1) * target.hit_points
    if not count:
        occupy(battle, index, FREE)


@njit(cache=True)
def _blow(battle: Battle, index: int, struck: int, direction: int, travelled: int) -> None:
    striker, target = battle.stacks[index], battle.occupants[struck]
    behind = battle.occupants[NEIGHBOURS[struck, direction]]
    _hit(battle, striker, target, False, travelled)
    if striker.breath and behind >= 0 and behind != target and behind != index:
        _hit(battle, striker, behind, False, travelled)


@njit(cache=True)
def would_retaliate(striker: Stack, target: Stack) -> bool:
    return (target.retaliations > 0 or target.always_retaliates) and not striker.blocks_retaliation


@njit(cache=True)
def fight(battle: Battle, index: int, struck: int, direction: int, travelled: int) -> None:
    """Strike the hex that lies in that direction from one of the striker's."""
    other, back = battle.occupants[struck], (direction + 3) % 6
    striker, target = battle.stacks[index], battle.stacks[other]
    _blow(battle, index, struck, direction, travelled)
    if target.count and would_retaliate(striker, target):
        target.retaliations -= not target.always_retaliates
        _blow(battle, other, NEIGHBOURS[struck, back], back, 0)
    if striker.double_attack and striker.count and target.count:
        _blow(battle, index, struck, direction, 0)


@njit(cache=True)
def shoot(battle: Battle, shooter: Stack, target: int) -> None:
    for _ in range(1 + shooter.double_shot):
        if shooter.shots and battle.stacks[target].count:
            shooter.shots -= 1
            _hit(battle, shooter, target, True, 0)


@njit(cache=True)
def expected_exchange(striker: Stack, target: Stack, is_shot: bool, travelled: int) -> tuple[float, float]:
    """The mean damage dealt and taken in a whole attack, each no more than there is to lose. Breath is left out."""
    own, other = float(health_of(striker)), float(health_of(target))
    dealt, taken = mean_damage(striker, own, target, is_shot, travelled), 0.0
    if not is_shot and would_retaliate(striker, target):
        taken = min(mean_damage(target, other - dealt, striker, False, 0), own)
    if (striker.double_shot and striker.shots > 1) if is_shot else striker.double_attack:
        dealt += mean_damage(striker, own - taken, target, is_shot, 0)
    return min(dealt, other), taken
