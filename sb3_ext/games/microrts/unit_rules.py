"""The engine's figures for each type of unit, as a table for compiled code."""

from functools import cache

import numpy as np

from sb3_ext.games.microrts import java

RESOURCE, BASE, BARRACKS, WORKER = range(4)  # the first rows; those that only fight follow
COST, MAX_HEALTH, PRODUCE_TIME, MOVE_TIME, HARVEST_TIME, ATTACK_TIME, RANGE, DAMAGE = range(8)
_FIELDS = ("cost", "hp", "produceTime", "moveTime", "harvestTime", "attackTime", "attackRange", "minDamage")


@cache
def unit_rules() -> np.ndarray:
    """[types, columns]"""
    return np.array([[getattr(kind, name) for name in _FIELDS] for kind in java.unit_types().getUnitTypes()])
