"""Old import paths resolve for any unpickler."""

import importlib
import pickle
import pkgutil
import sys

import pytest

from sb3_ext.storage.moved import MOVED, OldPaths
from tests.conftest import ROOT

ROWS = {
    "shop.gone": "shop.core.new",
    "shop.gone:Renamed": "shop.core.new:Other",
    "shop.lost.folder": "shop.core.new",
    "shop.emptied.module": "shop.core.new",
    "shop.kept:Thing": "shop.core.new:Thing",
    "shop.early:Thing": "shop.gone:Thing",
}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A package whose classes have moved. One of its modules is imported before the finder is there."""
    sources = {
        "__init__.py": "",
        "core/__init__.py": "",
        "core/new.py": "class Thing: pass\nclass Other: pass",
        "kept.py": "stays = 1\ndef __getattr__(name):\n  if name == 'lazy': return 2\n  raise AttributeError(name)",
        "early.py": "",
        "emptied/__pycache__/module.pyc": "",
    }
    for name, source in sources.items():
        (tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    importlib.import_module("shop.early")
    OldPaths(ROWS).install()
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def unpickled(path):
    return pickle.loads("c{}\n{}\n.".format(*path.split(":")).encode())


@pytest.mark.parametrize("old", ["gone", "lost.folder", "emptied.module", "kept", "early"])
def test_a_class_is_found_at_its_old_path_and_nothing_is_imported_before(shop, old):
    assert "shop.core.new" not in sys.modules
    assert unpickled(f"shop.{old}:Thing") is sys.modules["shop.core.new"].Thing


def test_a_row_for_one_name_goes_first_and_all_else_is_left_alone(shop):
    assert unpickled("shop.gone:Renamed").__name__ == "Other"
    assert (unpickled("shop.kept:stays"), unpickled("shop.kept:lazy")) == (1, 2)
    for missing in ("shop.kept:Other", "shop.gone:Missing", "shop.early:Other"):
        with pytest.raises(AttributeError):
            unpickled(missing)
    with pytest.raises(ModuleNotFoundError):
        unpickled("shop.never:Thing")


def test_all_that_the_releases_pickles_can_name_resolves_and_each_row_leads_somewhere():
    for path in (ROOT / "tests/stored/pickled_names.txt").read_text().split():
        assert callable(unpickled(path)), path
    for new in MOVED.values():
        pkgutil.resolve_name(new)
