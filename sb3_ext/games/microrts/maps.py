"""The engine's XML maps, checked here so that a mistake in one is named."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from sb3_ext.games.maps import bundled_in, find_map
from sb3_ext.games.microrts import java
from sb3_ext.games.microrts.actions import UNIT_TYPES
from sb3_ext.util.errors import InputError, as_count, check_choice
from sb3_ext.util.files import atomic_write

MAX_SIDE = 256
_MAX_BYTES = 2**24
_MAX_INT = 2**31 - 1
_UNIT_TAG = "rts.units.Unit"
_UNIT_ATTRIBUTES = ("ID", "player", "type", "x", "y", "resources", "hitpoints")  # in the order of `Unit`


class Unit(NamedTuple):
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
    units: tuple[Unit, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.walls.shape

    def draw(self, rng: np.random.Generator) -> "Map":
        """As `RandomMaps` has it."""
        return self

    def save(self, path: str | Path) -> None:
        """As the engine's XML."""
        height, width = self.shape
        root = ElementTree.Element("rts.PhysicalGameState", width=str(width), height=str(height))
        ElementTree.SubElement(root, "terrain").text = "".join(map(str, self.walls.ravel().astype(int).tolist()))
        players = ElementTree.SubElement(root, "players")
        for player, resources in enumerate(self.resources):
            ElementTree.SubElement(players, "rts.Player", ID=str(player), resources=str(resources))
        units = ElementTree.SubElement(root, "units")
        for unit in self.units:
            ElementTree.SubElement(units, _UNIT_TAG, dict(zip(_UNIT_ATTRIBUTES, map(str, unit), strict=True)))
        ElementTree.indent(root)
        with atomic_write(path) as file:
            file.write(ElementTree.tostring(root) + b"\n")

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


@cache
def bundled_maps() -> dict[str, Path]:
    return bundled_in(java.start() / "maps", ".xml")


def _number(element: ElementTree.Element, name: str, low: int = 0, high: int = _MAX_INT) -> int:
    return as_count(f"The {name} of a <{element.tag}>", element.get(name), low, high)


def _read_unit(element: ElementTree.Element, height: int, width: int) -> Unit:
    check_choice("unit type", kind := element.get("type", ""), UNIT_TYPES)
    owners = (-1, -1) if kind == "Resource" else (0, 1)
    place = _number(element, "x", 0, width - 1), _number(element, "y", 0, height - 1)
    stock = _number(element, "resources"), _number(element, "hitpoints", 1)
    return Unit(_number(element, "ID"), _number(element, "player", *owners), kind, *place, *stock)


def _read_walls(root: ElementTree.Element, height: int, width: int) -> np.ndarray:
    """[H, W]. The digits may be in rows, or run on."""
    terrains = root.findall("terrain")
    if len(terrains) != 1:
        raise InputError(f"It needs one <terrain>, and has {len(terrains)}.")
    lines = "".join(terrains[0].itertext()).splitlines()
    rows = ["".join(line.split()) for line in lines if line.strip()]
    digits = "".join(rows)
    wanted = f"<terrain> must hold {width} x {height} digits, 0 for ground and 1 for a wall"
    if strays := digits.strip("01"):
        raise InputError(f"{wanted}, but has {strays[0]!r}.")
    is_in_rows = len(rows) > 1 and (len(rows) == height or len(digits) != height * width)
    for number, row in enumerate(rows, start=1):
        if is_in_rows and len(row) != width:
            raise InputError(f"{wanted}, but its row {number} has {len(row)}.")
    if len(digits) != height * width:
        raise InputError(f"{wanted}, but has {len(digits):,} in all.")
    return np.array(list(digits)).reshape(height, width) == "1"


def _check_places(units: tuple[Unit, ...], walls: np.ndarray) -> None:
    ids = set()
    tiles = set()
    for unit in units:
        described = f"The {unit.type} with ID {unit.id}, at x={unit.x} and y={unit.y},"
        if walls[unit.y, unit.x]:
            raise InputError(f"{described} stands on a wall.")
        if unit.id in ids or (unit.x, unit.y) in tiles:
            raise InputError(f"{described} has the same ID or the same tile as another unit.")
        ids.add(unit.id)
        tiles.add((unit.x, unit.y))


def _read(path: Path) -> Map:
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two are for its encoding
        raise InputError(str(error)) from None
    height = _number(root, "height", 1, MAX_SIDE)
    width = _number(root, "width", 1, MAX_SIDE)
    walls = _read_walls(root, height, width)
    players = sorted((_number(player, "ID"), _number(player, "resources")) for player in root.iterfind("players/*"))
    units = tuple(_read_unit(unit, height, width) for unit in root.iterfind("units/*"))
    if len(list(root.iter(_UNIT_TAG))) > len(units):
        raise InputError(f"Every <{_UNIT_TAG}> must stand directly inside <units>.")
    if [number for number, _ in players] != [0, 1] or not {unit.player for unit in units} >= {0, 1}:
        raise InputError("It needs players 0 and 1, once each and each with a unit.")
    _check_places(units, walls)
    return Map(path.stem, walls, tuple(resources for _, resources in players), units)


def load_map(name: str | Path) -> Map:
    """From a file's path, a bundled map's name, or the makers' spelling of one: "maps/8x8/basesWorkers8x8A.xml"."""
    is_the_makers = not Path(str(name)).is_file() and (java.start() / str(name)).is_file()
    path = find_map(java.start() / str(name) if is_the_makers else name, bundled_maps(), _MAX_BYTES)
    try:
        return _read(path)
    except InputError as error:
        raise InputError(f"{path} is not a µRTS map. {error}") from None
