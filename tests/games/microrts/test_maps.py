import codecs

import pytest

from sb3_ext import InputError, make_vec_env
from sb3_ext.games.microrts import java
from sb3_ext.games.microrts.maps import bundled_maps, load_map

XML = """<rts.PhysicalGameState width="3" height="2">
  <terrain>000010</terrain>
  <players><rts.Player ID="0" resources="5"/><rts.Player ID="1" resources="2"/></players>
  <units>
    <rts.units.Unit type="Worker" ID="1" player="0" x="0" y="0" resources="0" hitpoints="1"/>
    <rts.units.Unit type="Light" ID="2" player="1" x="2" y="1" resources="0" hitpoints="3"/>
  </units>
</rts.PhysicalGameState>
"""


def test_every_bundled_map_reads_as_the_engine_reads_it():
    unplayable = []
    for name, path in bundled_maps().items():
        try:
            theirs = java.java_class("rts.PhysicalGameState").load(path.as_uri(), java.unit_types())
        except java.java_class("java.lang.NullPointerException"):
            theirs = None
        if theirs is None or theirs.winner() >= 0:
            unplayable.append(name)
            with pytest.raises(InputError, match="Unknown unit type" if theirs is None else "players 0 and 1"):
                load_map(name)
            continue
        ours = load_map(name)
        assert str(ours.opening) == str(theirs)
        assert [list(row) for row in ours.opening.getAllFree()][::9] == [list(row) for row in theirs.getAllFree()][::9]
    assert len(bundled_maps()) == 144 > 10 * len(unplayable), unplayable


@pytest.mark.parametrize(
    "data",
    [
        XML.encode(),
        codecs.BOM_UTF8 + XML.replace("\n", "\r\n").encode(),
        XML.encode("utf-16"),
        XML.replace("000010", "0 0 0\n0 1 0").encode(),
        b"\n" + XML.replace("000010", "\n 000\n 010\n").encode(),
    ],
)
def test_a_users_map_plays_however_it_was_saved(data, tmp_path):
    (path := tmp_path / "ma carte é.xml").write_bytes(data)
    env = make_vec_env("MicroRTS-v0", map=str(path), opponents="lightRushAI", side=0)
    assert env.game.map.walls.tolist() == [[False] * 3, [False, True, False]]
    assert env.reset()["obs"][0, 1, 2].nonzero()[0].tolist() == [3, 5, 12, 18, 21]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("000010", "0001", "3 x 2 digits"),
        ("000010", "0000100", "has 7 in all"),
        ("000010", "0000\n0100", "row 1 has 4"),
        ("000010", "00\n0010", "row 1 has 2"),
        ("000010", "000\n010\n000", "has 9 in all"),
        ("000010", "000020", "has '2'"),
        ("000010", "000001", "Light with ID 2, at x=2 and y=1, stands on a wall"),
        ("<players>", "<terrain>111111</terrain><players>", "one <terrain>"),
        ("<players>", '<players><rts.Player ID="0" resources="9"/>', "once each"),
        ("</units>", "</units><rts.units.Unit/>", "directly inside <units>"),
        ("<rts.Phys", '<?xml version="1.0" encoding="ansi"?><rts.Phys', "unknown encoding"),
        ('"Light"', '"light"', "Did you mean 'Light'"),
        ('x="2"', 'x="3"', "x of a <rts.units.Unit> must be between 0 and 2"),
        ('x="2" y="1"', 'x="0" y="0"', "the same tile"),
        ('player="1"', 'player="0"', "each with a unit"),
        ('width="3"', 'width="3000"', "between 1 and 256"),
        ("</units>", "", "line 8"),
    ],
)
def test_a_mistake_in_a_map_is_named(old, new, message, tmp_path):
    (tmp_path / "map.xml").write_text(XML.replace(old, new))
    with pytest.raises(InputError, match=message):
        load_map(tmp_path / "map.xml")


def test_unknown_maps():
    with pytest.raises(InputError, match="Did you mean 'basesWorkers8x8A'"):
        load_map("baseWorkers8x8A")
    with pytest.raises(InputError, match="no map file"):
        load_map("maps/mine.xml")
