"""The hex battle's field, and vcmi-gym's layout of its actions and observation: for the game and its networks."""

import numpy as np

ROWS, COLUMNS = 11, 15
N_HEXES = ROWS * COLUMNS
OFF_FIELD = N_HEXES  # where a table has no hex to give
Y, X = np.divmod(np.arange(N_HEXES), COLUMNS)

# Even rows sit half a hex to the right.
_Q = X + Y // 2
_DQ, _DY = _Q - _Q[:, None], Y - Y[:, None]
DISTANCES = np.max(np.abs([_DQ, _DY, _DQ - _DY]), axis=0)  # [165, 165]
_STEPS = ((0, -1), (1, 0), (1, 1), (0, 1), (-1, 0), (-1, -1))  # (dq, dy), clockwise from the top right
_IS_NEIGHBOUR = np.stack([(dq == _DQ) & (dy == _DY) for dq, dy in _STEPS], axis=1)
NEIGHBOURS = np.full((N_HEXES + 1, 6), OFF_FIELD)  # [166, 6]
NEIGHBOURS[:-1] = np.where(_IS_NEIGHBOUR.any(axis=2), _IS_NEIGHBOUR.argmax(axis=2), OFF_FIELD)
RIGHT, LEFT = 1, 4
REARS = NEIGHBOURS[:, [LEFT, RIGHT]].T.copy()  # [side, 166] of a two-hex stack, from its front

# An action is RETREAT, WAIT, or FIRST_ON_HEX + N_KINDS * hex + kind. Kinds below MOVE strike from that hex.
RETREAT, WAIT, FIRST_ON_HEX = 0, 1, 2
MOVE, SHOOT, N_KINDS = 12, 13, 14
N_ACTIONS = FIRST_ON_HEX + N_HEXES * N_KINDS
STRIKE_DIRECTIONS = np.arange(MOVE) % 6
# [165, 12] the hex struck: six around the front, three beyond a defender's rear, three beyond an attacker's.
STRUCK = np.hstack([NEIGHBOURS[:-1], NEIGHBOURS[REARS[1, :-1], :3], NEIGHBOURS[REARS[0, :-1], 3:]])

ARMY_SLOTS, SIDE_RECORDS = 7, 10  # vcmi-gym keeps three more records a side, for summons and war machines
N_RECORDS, STACK_VALUES, HEX_VALUES = 2 * SIDE_RECORDS, 98, 65
FIRST_HEX_VALUE = N_RECORDS * STACK_VALUES
N_VALUES = FIRST_HEX_VALUE + N_HEXES * HEX_VALUES
# In a stack's record: four one-hots, each after its null flag, then pairs of a null flag and a value over its limit.
ID_AT, Y_AT, X_AT, SIDE_AT, PAIRS_AT = 0, 21, 33, 49, 52
PAIR_LIMITS = {
    **{"count": 2000, "attack": 80, "defence": 80, "shots": 32, "min_damage": 100, "max_damage": 100},
    **{"hit_points": 1300, "top_hit_points": 1300, "speed": 30, "waited": 1, "queue": 15, "retaliations": 2},
    **{"wide": 1, "value": 40_000, "morale": 7, "luck": 7, "flies": 1, "blinds": 100, "strikes_twice": 1},
    **{"no_melee_penalty": 1, "breath": 1, "non_living": 1, "blocks_retaliation": 1},
}
#: What the game can list in place of the observation: the stacks' "records" [20, 98], and "passable" [165].
RECORDS_VIEW = "battle records"
# In a hex's record.
HEX_X_AT, PASSABLE_AT, MASK_AT, OCCUPANT_AT = 11, 26, 30, 44
