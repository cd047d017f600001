"""From a person's click or key to an action."""

import numpy as np

from sb3_ext.core.hexes import FIRST_ON_HEX, MOVE, N_KINDS, NEIGHBOURS, SHOOT, STRIKE_DIRECTIONS, STRUCK, WAIT
from sb3_ext.games.hexbattle.drawing import CENTRES, RADIUS
from sb3_ext.games.hexbattle.state import Battle, legal_by_hex

CONTROLS = (
    "Click a green hex to move there, or an orange stack to attack it: in melee, from the side of it that you click. "
    "W waits, D defends, Escape ends the game."
)


def _clicked(battle: Battle, point: tuple[int, int]) -> int | None:
    distances = np.linalg.norm(CENTRES - point, axis=1)
    hex_id = int(distances.argmin())
    legal = legal_by_hex(battle)
    if distances[hex_id] > RADIUS:
        return None
    for kind in (SHOOT, MOVE):
        if legal[hex_id, kind]:
            return FIRST_ON_HEX + N_KINDS * hex_id + kind
    fronts, kinds = np.nonzero(legal[:, :MOVE] & (battle["occupants"][STRUCK] == battle["occupants"][hex_id]))
    if not len(fronts):
        return None
    origins = NEIGHBOURS[STRUCK[fronts, kinds], (STRIKE_DIRECTIONS[kinds] + 3) % 6]  # the hex that each blow comes from
    best = np.lexsort((battle["steps"][fronts], distances[origins]))[0]
    return int(FIRST_ON_HEX + N_KINDS * fronts[best] + kinds[best])


def action_for(battle: Battle, gesture: str | tuple[int, int]) -> int | None:
    """None unless it stands for a legal action."""
    if not isinstance(gesture, str):
        return _clicked(battle, gesture)
    defend = FIRST_ON_HEX + N_KINDS * int(battle["stacks"]["hex"][battle["active"]]) + MOVE
    action = {"w": WAIT, "d": defend}.get(gesture)
    return action if action is not None and battle["mask"][action] else None
