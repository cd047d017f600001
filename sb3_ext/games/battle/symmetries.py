"""The field upside down. The other turns would put the teams where no match starts them."""

from dataclasses import replace

from sb3_ext.core.symmetry import Symmetry
from sb3_ext.games.battle.actions import N_MOVES, STEPS

_OWN_Y, _ENEMY_DY = 0, 2  # among the globals


def _upside_down() -> Symmetry:
    flip = Symmetry(flips=(0,), negated={"globals": (_OWN_Y, _ENEMY_DY)})
    steps = [(dy, dx) for dy, dx in STEPS.tolist()]
    moves = flip.directions(steps[:N_MOVES])
    attacks = [N_MOVES + attack for attack in flip.directions(steps[N_MOVES:])]
    return replace(flip, options=moves + attacks)


SYMMETRIES = (_upside_down(),)
