import pytest

GOOD = """
import sb3_ext

def register():
    sb3_ext.register_game("Plugged-v0", "tests.tiny_games:Nim")
"""
ENTRY_POINTS = "[sb3_ext.games]\nbroken = broken_games\ngood = good_games:register\n"


@pytest.fixture
def installed(tmp_path):
    """Two plug-ins, as pip leaves them. Python finds them in the folder that it runs in."""
    (tmp_path / "good_games.py").write_text(GOOD)
    (tmp_path / "broken_games.py").write_text("1 / 0")
    metadata = tmp_path / "my_games-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-games\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)


@pytest.mark.parametrize("first_import", ["sb3_ext", "good_games"])
def test_a_plug_in_is_known_whichever_is_imported_first_and_a_broken_one_warns(first_import, installed, python):
    printed = python("-c", f"import {first_import}, sb3_ext.registry as r; print(r.make_game('Plugged-v0').n_seats)")
    assert "The plug-in broken (broken_games) failed to load: ZeroDivisionError" in printed
    assert printed.startswith("2\n")


def test_worker_processes_know_a_plug_in(installed, python):
    settings = ("--env", "Plugged-v0", "--episodes", 64, "--jobs", 2)
    assert "perfect against random" in python("-m", "sb3_ext", "rate", "perfect", "random", *settings)
