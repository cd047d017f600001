"""The bots of the jobs game. Each gives an option the weighted sum of its terms, and takes the best.

Waiting and resting score 0, so a weight says how much more an option is worth than doing nothing.
"""

from collections.abc import Mapping

import numpy as np

from sb3_ext.games.lux.jobs.terms import KIND_NAMES, N_TERMS, term_names

Weights = Mapping[str, Mapping[str, float]]  # by kind, then by term

# ruff: noqa: C408
# fmt: off
_FOREMAN: Weights = {
    "heavy_mine_ice": dict(one=1, deficit=1.5, thirst=4, unmanned=1, crowd=-0.5, steps=-1.5, haul=-2, promise=0.5,
                           shortage=-0.5, danger=-1, same=0.3, late=0.7),
    "heavy_mine_ore": dict(one=3.3, early=1.5, progress=-3, late=-3, thirst=-4, steps=-0.6, haul=-1, crowd=-0.7,
                           shortage=-2, danger=-1.5, same=0.3, power=1.2),
    "heavy_clear": dict(one=-0.2, worth=0.5, promise=0.5, power=1.5, room=-1, steps=-1.5, shortage=-2, crowd=-0.5,
                        last=-3, thirst=-3, danger=-1),
    "heavy_pave": dict(one=-3),
    "heavy_give_power": dict(one=-0.3, worth=1.2, promise=0.3, steps=-0.7, late=-1),
    "heavy_carry_water": dict(one=-2, worth=3, promise=1, steps=-1),
    "heavy_move_home": dict(one=-1, worth=1.5, promise=1, steps=-0.5, unmanned=0.5),
    "heavy_guard": dict(one=-0.5, worth=1.5, promise=0.3, crowd=-1, shortage=-1),
    "heavy_hunt": dict(one=-0.5, worth=4, promise=2.5, steps=-2, shortage=-1.5, battery=1),
    "heavy_raid": dict(one=-1, late=1, last=4, worth=0.5, promise=0.5, steps=-0.7, shortage=-1, danger=-0.7, power=0.5,
                       battery=1.2),
    "heavy_deny": dict(one=-0.5, worth=1.5, promise=1.5, steps=-0.7, shortage=-3, crowd=-0.5, power=0.5, last=-2,
                       battery=0.8),
    "light_mine_ice": dict(one=-0.5, deficit=0.7, thirst=3, unmanned=0.7, steps=-0.7, haul=-1, crowd=-0.5, danger=-1.5,
                           worth=0.5, shortage=-1, same=0.3),
    "light_mine_ore": dict(one=2, progress=-2.5, late=-3, steps=-0.4, haul=-1.5, crowd=-0.7, danger=-1.5, worth=0.3,
                           shortage=-1.5, same=0.6, thirst=-1),
    "light_clear": dict(one=0.9, worth=1.2, promise=0.6, room=-0.4, steps=-0.7, crowd=-0.2, shortage=-1, danger=-1,
                        progress=0.7, last=-2, power=0.5),
    "light_pave": dict(one=0, worth=1, promise=1, steps=-0.5, crowd=-1, shortage=-1, danger=-1, progress=-1, late=-2),
    "light_carry_power": dict(one=0.7, worth=1, steps=-1, haul=1, shortage=-1.5, danger=-1.5),
    "light_give_power": dict(one=-0.3, worth=0.7, promise=0.3, steps=-0.5, late=-1),
    "light_carry_water": dict(one=0.5, worth=4, promise=1, steps=-0.7),
    "light_move_home": dict(one=-0.7, worth=1.5, promise=0.7, steps=-0.3),
    "light_hunt": dict(one=-0.3, worth=3, promise=1.5, steps=-2, battery=0.7, shortage=-1),
    "light_raid": dict(one=0, late=1.5, last=3, promise=0.7, steps=-0.5, shortage=-1, danger=-0.7),
    "water": dict(one=0.5, water=4, finish=2, last=2.5, saturated=-1.5, besieged=-0.5, withering=0.2, late=-1.5,
                  progress=-0.7),
    "build_light": dict(one=2, no_heavy=-5, lights=-2.5, heavies=1.1, early=1, progress=0.5, ore_coming=-1, last=-1),
    "build_heavy": dict(one=4, late=-2, last=-4, heavies=-0.7, no_heavy=5),
    "bid": dict(amount=1, squared=-3),
    "place": dict(ice_beside=2, ice_steps=-1.5, ice_rubble=-0.3, second_ice=0.6, third_ice=0.3, ore_beside=0.3,
                  ore_near=1.5, ore_haul=-0.6, second_ore=0.3, open_near=0.5, open_far=1.2, enemy_near=-0.2,
                  friend_near=-0.2, ice_contested=-0.4),
}
# What each other style adds to those.
_STYLES: Mapping[str, Weights] = {
    "rusher": {
        "place": dict(enemy_near=1.5),
        "heavy_deny": dict(one=1, early=2.5, shortage=2),
        "heavy_hunt": dict(one=1),
        "build_light": dict(early=-3),
    },
    "denier": {
        "heavy_deny": dict(one=2, steps=0.3),
        "heavy_hunt": dict(one=0.5),
        "build_light": dict(one=-1),
    },
    "raider": {
        "light_raid": dict(one=0.5, late=2, steps=0.2),
        "heavy_raid": dict(late=2),
        "build_light": dict(progress=3),
    },
    "tycoon": {
        "heavy_mine_ore": dict(one=1, progress=1),
        "light_mine_ore": dict(one=0.7),
        "heavy_deny": dict(one=-5),
        "place": dict(ore_near=1),
    },
}
# fmt: on


def as_table(weights: Weights) -> np.ndarray:
    """[kinds, N_TERMS]"""
    table = np.zeros((len(KIND_NAMES), N_TERMS), np.float32)
    for name, by_term in weights.items():
        kind = KIND_NAMES.index(name)
        for term, weight in by_term.items():
            table[kind, term_names(kind).index(term)] = weight
    return table


FOREMAN = as_table(_FOREMAN)
TABLES = {"foreman": FOREMAN} | {name: FOREMAN + as_table(changes) for name, changes in _STYLES.items()}
