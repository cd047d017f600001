"""The hex battle's hexes, stacks and actions in words."""

from string import ascii_lowercase

from sb3_ext.core.hexes import ARMY_SLOTS, FIRST_ON_HEX, MOVE, N_KINDS, RETREAT, SHOOT, STRUCK, WAIT, X, Y
from sb3_ext.games.hexbattle.state import NAMES, Battle

SIDE_NAMES = ("Attacker", "Defender")
#: As on a chessboard, but from the top left: "a1" to "o11".
HEX_NAMES = tuple(f"{ascii_lowercase[x]}{y + 1}" for y, x in zip(Y, X, strict=True))


def initials(kind: int) -> str:
    first, *rest = NAMES[kind].split()
    return first[0] + rest[0][:2] if rest else first[:3]


def name_stack(battle: Battle, index: int) -> str:
    return f"{NAMES[battle['stacks']['kind'][index]]} (slot {index % ARMY_SLOTS + 1})"


def _name_target(battle: Battle | None, hex_id: int) -> str:
    if battle is None:
        return HEX_NAMES[hex_id] if hex_id < len(HEX_NAMES) else "off the field"
    return f"{NAMES[battle['stacks']['kind'][battle['occupants'][hex_id]]]} at {HEX_NAMES[hex_id]}"


def name_action(battle: Battle | None, action: int) -> str:
    """:param battle: in which the action is legal now, if that is at hand"""
    if action in (RETREAT, WAIT):
        return "wait" if action == WAIT else "retreat"
    hex_id, kind = divmod(action - FIRST_ON_HEX, N_KINDS)
    if kind == SHOOT:
        return f"shoot {_name_target(battle, hex_id)}"
    if kind != MOVE:
        return f"attack {_name_target(battle, STRUCK[hex_id, kind])} from {HEX_NAMES[hex_id]}"
    stays = battle is not None and battle["stacks"]["hex"][battle["active"]] == hex_id
    return "defend" if stays else f"move to {HEX_NAMES[hex_id]}"


def describe_stack(battle: Battle, index: int) -> str:
    stack = battle["stacks"][index]
    notes = [f"speed {stack['speed']}"]
    if stack["shots"]:
        notes.append(f"{stack['shots']} shots")
    notes += [name for name in ("flies", "waited", "defends") if stack[name]]
    return f"{stack['count']} {NAMES[stack['kind']]}: {', '.join(notes)}"
