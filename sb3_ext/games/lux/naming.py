"""Lux's robots, factories and grid actions in words."""

from sb3_ext.core.naming import Action
from sb3_ext.games.lux.actions import FACTORY_ORDER
from sb3_ext.games.lux.state import MOVE, PICKUP, TRANSFER, Robot

_ORDERS = ("do nothing", "build a light", "build a heavy", "water the lichen")
_KINDS = ("move", "transfer", "pick up", "dig", "self-destruct", "recharge")
_DIRECTIONS = ("here", "up", "right", "down", "left")
_RESOURCES = ("ice", "ore", "water", "metal", "power")
_WEIGHTS = ("light", "heavy")


def name_robot(robot: Robot) -> str:
    return f"{_WEIGHTS[robot['weight']]} {robot['id']}"


def name_factory(index: int) -> str:
    return f"factory {index}"


def name_grid_action(component: int, action: Action) -> str:
    order, kind, way, receiver, gift, wanted = (option or 0 for option in action)
    if component == FACTORY_ORDER:
        return _ORDERS[order]
    if kind == MOVE:
        return f"move {_DIRECTIONS[way]}"
    if kind == TRANSFER:
        return f"transfer {_RESOURCES[gift]} {_DIRECTIONS[receiver]}"
    if kind == PICKUP:
        return f"pick up {_RESOURCES[wanted]}"
    return _KINDS[kind]
