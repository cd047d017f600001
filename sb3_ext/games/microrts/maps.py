"""The engine's XML maps, checked here so that a mistake in one is named."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from sb3_ext.errors import InputError, as_count, check_choice
from sb3_ext.games.maps import bundled_in, find_map
from sb3_ext.games.microrts import java
from sb3_ext.games.microrts.actions import UNIT_TYPES

MAX_SIDE = 256
_MAX_BYTES = 2**24
_MAX_INT = 2**31 - 1


class _Unit(NamedTuple):
    id: int
    player: int  # -1 for a resource
    type: str
    x: int
    y: int
    resources: int
    hit_points: int


@dataclass(frozen=True)
class Map:
    name: str
    walls: np.ndarray  # [H, W]
    resources: tuple[int, ...]  # of each player
    units: tuple[_Unit, ...]

    @cached_property
    def opening(self) -> Any:
        """The engine's `PhysicalGameState`. Each match plays on a clone."""
        board = java.java_class("rts.PhysicalGameState")(*self.walls.shape[::-1])
        board.setTerrain(self.walls.ravel().astype(int).tolist())
        for player, resources in enumerate(self.resources):
            board.addPlayer(java.java_class("rts.Player")(player, resources))
        for unit in self.units:
            kind = java.unit_types().getUnitType(unit.type)
            piece = java.java_class("rts.units.Unit")(unit.id, unit.player, kind, unit.x, unit.y, unit.resources)
            piece.setHitPoints(unit.hit_points)
            board.addUnit(piece)
        return board


def bundled_maps() -> dict[str, Path]:
    return bundled_in(java.start() / "maps", ".xml")


def _number(element: ElementTree.Element, name: str, low: int = 0, high: int = _MAX_INT) -> int:
    return as_count(f"The {name} of a <{element.tag}>", element.get(name), low, high)


def _read_unit(element: ElementTree.Element, height: int, width: int) -> _Unit:
    check_choice("unit type", kind := element.get("type", ""), UNIT_TYPES)
    owners = (-1, -1) if kind == "Resource" else (0, 1)
    place = _number(element, "x", 0, width - 1), _number(element, "y", 0, height - 1)
    stock = _number(element, "resources"), _number(element, "hitpoints", 1)
    return _Unit(_number(element, "ID"), _number(element, "player", *owners), kind, *place, *stock)


def _read(path: Path) -> Map:
    root = ElementTree.fromstring(path.read_bytes().lstrip())
    height, width = _number(root, "height", 1, MAX_SIDE), _number(root, "width", 1, MAX_SIDE)
    # Some bundled maps have digits to spare, which the engine ignores.
    terrain = "".join(root.findtext("terrain", "").split())[: height * width]
    if len(terrain) < height * width or set(terrain) - set("01"):
        raise InputError(f"<terrain> must hold {width} x {height} digits, 0 for ground and 1 for a wall.")
    players = {_number(player, "ID"): _number(player, "resources") for player in root.iterfind("players/*")}
    units = tuple(_read_unit(unit, height, width) for unit in root.iterfind("units/*"))
    if players.keys() != {0, 1} or not {unit.player for unit in units} >= {0, 1}:
        raise InputError("It needs players 0 and 1, each with a unit.")
    if len({unit.id for unit in units}) < len(units) or len({(unit.x, unit.y) for unit in units}) < len(units):
        raise InputError("Two of its units have the same ID or the same tile.")
    walls = np.array(list(terrain)).reshape(height, width) == "1"
    return Map(path.stem, walls, (players[0], players[1]), units)


def load_map(name: str | Path) -> Map:
    """From a file's path, a bundled map's name, or the makers' spelling of one: "maps/8x8/basesWorkers8x8A.xml"."""
    is_the_makers = not Path(str(name)).is_file() and (java.start() / str(name)).is_file()
    path = find_map(java.start() / str(name) if is_the_makers else name, bundled_maps(), _MAX_BYTES)
    try:
        return _read(path)
    except (InputError, ElementTree.ParseError) as error:
        raise InputError(f"{path} is not a µRTS map. {error}") from None
