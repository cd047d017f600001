"""Kaggle submissions of any game. tests/export/test_hungry_geese.py puts one through the official runner."""

import re
import shutil
import sys
import tarfile

import kaggle_environments
import numpy as np
import pettingzoo
import pytest
import torch as th
from kaggle_environments.agent import get_last_callable

import examples.connect_four  # noqa: F401
import sb3_ext
from sb3_ext.export.translated import export_translated
from sb3_ext.util.errors import InputError
from tests.conftest import ROOT

PASSES_ON = """
def from_kaggle(observation, configuration):
    return observation["entries"]

def to_kaggle(action):
    return action
"""
COUNTS = """
from . import tally

def from_kaggle(observation, configuration):
    return observation["entries"]

def to_kaggle(action):
    from helper import STRIDE
    from mine import tally as again

    again.turns += STRIDE
    return tally.turns
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a user's modules, which are forgotten after the test."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)

    def write_files(files):
        for name, source in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(source)

    yield write_files
    for name in list(sys.modules):
        if name.partition(".")[0] in ("mine", "helper", "main"):
            del sys.modules[name]


@pytest.fixture(scope="module")
def nim():
    return sb3_ext.make_vec_env("Nim-v0", opponents="random", side=0, seed=0)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory, nim):
    path = tmp_path_factory.mktemp("translated") / "model.zip"
    sb3_ext.MPPO("MlpPolicy", nim, policy_kwargs={"net_arch": []}).save(path)
    return str(path)


def exported(model, translator, folder):
    """A function that loads the agent as Kaggle does."""
    export_translated(str(model), translator, folder / "submission.tar.gz")
    shutil.unpack_archive(folder / "submission.tar.gz", folder / "unpacked")
    main = folder / "unpacked/main.py"
    return lambda: get_last_callable(main.read_text(), path=str(main))


def first_row(batch):
    return {name: values[0] for name, values in batch.items()}


def test_it_remembers_through_a_match_and_forgets_for_the_next(write, nim, tmp_path):
    write({"mine.py": PASSES_ON})
    model = sb3_ext.MPPOLSTM("MlpPolicy", nim, policy_kwargs={"net_arch": [4], "lstm_hidden_size": 16}, seed=0)
    for weights in model.policy.parameters():
        weights.data += 3 * th.randn_like(weights)
    model.save(tmp_path / "model.zip")
    agent = exported(tmp_path / "model.zip", "mine", tmp_path)()

    nim.observation_space.seed(0)
    observations = [dict(nim.observation_space.sample(), mask=np.ones(3, bool)) for _ in range(30)]
    expected = []
    state = None
    for observation in observations:
        action, state = model.predict(observation, state, deterministic=True)
        expected.append(action)
    assert expected != [model.predict(observation, deterministic=True)[0] for observation in observations]

    as_lists = [{name: values.tolist() for name, values in observation.items()} for observation in observations]
    for _ in range(2):
        assert [agent({"step": step, "entries": entries}, {}) for step, entries in enumerate(as_lists)] == expected


def test_the_manuals_translator_plays_connectx_as_the_model_plays_connect_four(write, tmp_path):
    write({"mine.py": re.findall(r"```python\n(.*?)```", (ROOT / "docs/kaggle.md").read_text(), re.DOTALL)[0]})
    env = sb3_ext.make_vec_env("ConnectFour-v0", opponents="random")
    model = sb3_ext.MPPO("MlpPolicy", env, seed=0)
    model.save(tmp_path / "model.zip")
    exported(tmp_path / "model.zip", "mine", tmp_path)
    steps = kaggle_environments.make("connectx").run([str(tmp_path / "unpacked/main.py")] * 2)
    assert [agent.status for agent in steps[-1]] == ["DONE", "DONE"]

    ours = pettingzoo.make("aec", "classic/connect_four-v3")
    ours.reset()
    for turn, agents in enumerate(steps[1:]):
        seen = ours.last()[0]
        observation = {"obs": seen["observation"], "mask": seen["action_mask"]}
        assert agents[turn % 2].action == model.predict(observation, deterministic=True)[0]
        ours.step(agents[turn % 2].action)
    assert all(ours.terminations.values())


def test_each_seat_has_its_own_copy_of_the_users_modules(write, checkpoint, nim, tmp_path):
    write({"mine/__init__.py": "import sb3_ext", "mine/counts.py": COUNTS, "mine/tally.py": "turns = 0"})
    write({"helper.py": "import numpy\nSTRIDE = 10", "unused.py": ""})
    load = exported(checkpoint, "mine.counts", tmp_path)
    with tarfile.open(tmp_path / "submission.tar.gz") as archive:
        shipped = set(archive.getnames()) - {"main.py", "agent.pt", "submission.json"}
        assert shipped == {"helper.py", "mine/__init__.py", "mine/counts.py", "mine/tally.py"}
        assert archive.getmember("mine/__init__.py").size == 0

    users_own = sys.modules["mine.tally"]
    seats = [load(), load()]
    entries = first_row(nim.reset())
    assert [seat({"step": step, "entries": entries}, {}) for step in range(2) for seat in seats] == [10, 10, 20, 20]
    assert sys.modules["mine.tally"] is users_own and users_own.turns == 0

    with pytest.raises(ValueError, match="a dictionary with the entries obs, mask"):
        seats[0]({"step": 2, "entries": entries["obs"]}, {})
    with pytest.raises(ValueError, match="gave mask the shape"):
        seats[0]({"step": 3, "entries": entries | {"mask": entries["mask"][None]}}, {})


@pytest.mark.parametrize(
    ("files", "translator", "message"),
    [
        ({}, "absent_translator", "Cannot import absent_translator"),
        ({"mine.py": PASSES_ON}, "mine:Absent", "Cannot make an instance of mine:Absent"),
        ({"mine.py": PASSES_ON.replace("to_kaggle", "to")}, "mine", r"needs to_kaggle\(action\)"),
        ({"mine.py": PASSES_ON.replace(", configuration", "")}, "mine", r"from_kaggle\(observation, configuration\)"),
        ({"mine.py": "import helper" + PASSES_ON, "helper.py": "from sb3_ext import Game"}, "mine", "helper.py, which"),
        ({"main.py": PASSES_ON}, "main", "Rename yours"),
    ],
)
def test_a_translator_that_could_not_work_is_refused(write, checkpoint, tmp_path, files, translator, message):
    write(files)
    with pytest.raises(InputError, match=message):
        export_translated(checkpoint, translator, tmp_path / "submission.tar.gz")
    assert not (tmp_path / "submission.tar.gz").exists()


def test_an_import_of_sb3_ext_that_may_never_run_gets_a_warning(write, checkpoint, tmp_path):
    write({"mine.py": PASSES_ON + "def train():\n    import sb3_ext"})
    with pytest.warns(UserWarning, match="mine.py imports sb3_ext in a function"):
        export_translated(checkpoint, "mine", tmp_path / "submission.tar.gz")


def test_the_command_says_when_a_translator_is_needed_or_of_no_use(run, checkpoint):
    assert "pass --translator" in run("export", checkpoint, "--format", "kaggle")
    assert "is for --format kaggle" in run("export", checkpoint, "--format", "onnx", "--translator", "mine")
