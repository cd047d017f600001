import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

import pytest

import sb3_ext
from sb3_ext.util.shipped import SHIPPED_AGENTS
from tests.conftest import ROOT


def test_importing_the_package_loads_neither_torch_nor_numba(python):
    check = (
        "import sys, sb3_ext, sb3_ext.cli.main; print(sorted({'torch', 'numba', 'stable_baselines3'} & {*sys.modules}))"
    )
    assert python("-c", check).strip() == "[]"


def test_numba_gets_a_cache_where_the_package_and_home_are_read_only(python):
    # Root may write anywhere, so the refusals are put in the two places that ask.
    script = """
import os, tempfile
os.environ.pop("NUMBA_CACHE_DIR", None)  # a folder that the user names is kept
def refuse(dir=None, make=tempfile.TemporaryFile):
    if not dir.startswith(os.environ.get("NUMBA_CACHE_DIR", "?")):
        raise PermissionError
    return make(dir=dir)
os.access, tempfile.TemporaryFile = lambda *_: False, refuse
from sb3_ext.search import tree
print(tree.plant.stats.cache_path)
"""
    folder = Path(python("-c", script).strip())
    assert folder.is_relative_to(tempfile.gettempdir()) and not folder.exists()


def test_every_public_name_exists():
    assert all(hasattr(sb3_ext, name) for name in sb3_ext.__all__)


@pytest.mark.slow
def test_a_wheel_brings_the_hook_the_recipes_and_the_agents(tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "logs", "events.out.*")
    )
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True, capture_output=True)
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")  # built from the sdist, which must therefore hold all of it too
    assert wheel.stat().st_size < 50e6
    with zipfile.ZipFile(wheel) as archive:
        members = archive.namelist()
    assert f"sb3_ext-{sb3_ext.__version__}.dist-info/licenses/LICENSE" in members
    assert sum(name.endswith(".zip") for name in members) == len(SHIPPED_AGENTS)

    # The new environment borrows our dependencies by a plain path, which runs none of our own .pth files.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    python = venv / "bin/python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel]
    subprocess.run(install, check=True, capture_output=True)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    train = [python, "-m", "rl_zoo3.train", "--algo", "mppo", "--env", "CartPole-v1", "-n", "64"]
    printed = subprocess.run(train, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert f"Loading hyperparameters from: {venv}" in printed
    assert (tmp_path / "logs/mppo/CartPole-v1_1/CartPole-v1.zip").is_file()

    find = [python, "-c", "from sb3_ext.util.shipped import shipped_model; print(shipped_model('lux'))"]
    agent = Path(subprocess.run(find, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.strip())
    assert agent.is_relative_to(venv) and agent.is_file()
