import importlib
import os
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest
import torch as th

import sb3_ext
import tests.startup.sitecustomize
import tests.tiny_games  # noqa: F401
from sb3_ext.cli.main import main
from tests import wandb_stand_in

ROOT = Path(__file__).parent.parent
th.set_num_threads(1)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "tests/startup"), os.getenv("PYTHONPATH")]))


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out child processes, Java and long learning.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]


def is_slow(item):
    needs_java = "microrts" in item.nodeid.lower()
    return needs_java or "offline_environ" in item.fixturenames or item.get_closest_marker("slow") is not None


@pytest.fixture(scope="session", autouse=True)
def compiled_engines(worker_id):
    """Two workers compile an engine each, or both would compile both."""
    if game := {"gw0": ("LuxS2Small-v0", "scripted"), "gw1": ("HexBattle-v0", "stupid")}.get(worker_id):
        env = sb3_ext.make_vec_env(game[0], opponents=game[1])
        env.reset()
        env.step(env.bot_actions(game[1]))


@pytest.fixture(scope="session")
def data_folder():
    if "SB3_EXT_TEST_DATA" not in os.environ:
        pytest.skip("SB3_EXT_TEST_DATA does not name a folder of outside test data")
    return Path(os.environ["SB3_EXT_TEST_DATA"])


@pytest.fixture(scope="session")
def offline_environ(tmp_path_factory):
    """The environment of child processes: no window, nothing sent to W&B, and Ray on loopback.

    Only child processes start Ray. Without that file in its home, it asks cloud metadata addresses where it runs.
    """
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        **{name: value for name, value in os.environ.items() if name not in ("RAY_ADDRESS", "NO_WANDB")},
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled:",
        "RAY_worker_niceness": "0",  # or the other tests would starve them
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "SDL_VIDEODRIVER": "dummy",
        "XDG_CACHE_HOME": str(platformdirs.user_cache_path()),  # or each would fetch the µRTS engine again
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]]),  # for --gym-packages tests.tiny_games
    }


@pytest.fixture
def python(tmp_path, offline_environ):
    """Runs Python in the test's folder, and returns all that it printed."""

    def run(*args, succeeds=True, **environ):
        command = [sys.executable, *map(str, args)]
        result = subprocess.run(command, cwd=tmp_path, env=offline_environ | environ, capture_output=True, text=True)
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs one of our commands in this process, and returns its error or else what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["sb3-ext"])  # `train` replaces it

    def command(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        return stop.value.code or capsys.readouterr().out

    return command


@pytest.fixture
def zoo_enjoy(capsys, tmp_path, monkeypatch):
    """Runs the zoo's own playback in this process, in the test's folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def play(env_id, *flags, algo="mppo"):
        monkeypatch.setattr(sys, "argv", ["enjoy", "--algo", algo, "--env", env_id, "--no-render", *flags])
        capsys.readouterr()
        importlib.import_module("rl_zoo3.enjoy").enjoy()
        return capsys.readouterr().out

    return play


@pytest.fixture
def fake_wandb(monkeypatch):
    return wandb_stand_in.install(monkeypatch)


@pytest.fixture(scope="session")
def shipped_agent():
    return str(ROOT / "pretrained/mppo/LuxS2-v0_1/LuxS2-v0.zip")


@pytest.fixture(scope="session")
def nim_model(tmp_path_factory):
    """The path of a Nim player trained by self-play."""
    env = sb3_ext.make_vec_env("Nim-v0", 32)
    model = sb3_ext.MPPO("MlpPolicy", env, n_steps=16, batch_size=128, n_epochs=4, learning_rate=3e-3, seed=0)
    path = tmp_path_factory.mktemp("nim") / "nim.zip"
    model.learn(15_000).save(path)
    return str(path)
