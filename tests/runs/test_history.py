import itertools
import shutil
import subprocess
import sys

import numpy as np
import pytest

from sb3_ext.runs.callbacks import AtSteps
from sb3_ext.runs.history import HISTORY_FILE, read_history
from sb3_ext.runs.run import Run
from sb3_ext.util.cpu_time import cpu_seconds
from tests.runs.test_run import plan_for, trained

PLAN = plan_for(evaluation={"freq": -1})


@pytest.fixture
def a_second_a_look(monkeypatch):
    monkeypatch.setattr("sb3_ext.runs.history.cpu_seconds", itertools.count(1000).__next__)


def stopped_half_way(folder):
    with Run.at(PLAN, folder) as run:
        run.callbacks.append(AtSteps([64], lambda: False))
        run.train()
    return run.model.num_timesteps


@pytest.mark.parametrize("algo", ["mppo", "mars"])
def test_it_ends_with_the_runs_steps_and_its_last_logged_reward(algo, tmp_path):
    model = trained(plan_for(algo, evaluation={"freq": -1}), tmp_path)
    history = read_history(tmp_path)
    rewards = [entry.figures["rollout/ep_rew_mean"] for entry in history if "rollout/ep_rew_mean" in entry.figures]
    assert (history[0].steps, history[-1].steps) == (0, model.num_timesteps)
    assert rewards[-1] == pytest.approx(np.mean([episode["r"] for episode in model.ep_info_buffer]))


def test_a_long_run_keeps_no_more_entries_than_a_short_one(tmp_path, monkeypatch):
    monkeypatch.setattr("sb3_ext.runs.history._ENTRIES_A_RUN", 4)
    trained(plan_for(n_steps=2, batch_size=8, evaluation={"freq": -1}), tmp_path)  # which logs 16 times
    assert 5 <= len(read_history(tmp_path)) <= 6


def test_after_a_kill_it_goes_on_from_the_step_and_time_of_the_saved_weights(tmp_path, a_second_a_look):
    steps = stopped_half_way(tmp_path)
    before = read_history(tmp_path)
    with (tmp_path / HISTORY_FILE).open("a") as file:
        file.write(f'{{"steps": {steps + 9}, "cpu_seconds": 500, "figures": {{}}}}\n{{"steps": 1')
    trained(PLAN, tmp_path)
    after = read_history(tmp_path)
    assert after[: len(before)] == before
    assert after[-1].steps >= 128
    assert [entry.cpu_seconds for entry in after] == list(range(len(after)))


def test_a_run_that_began_without_one_claims_no_cpu_time(tmp_path):
    stopped_half_way(tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "second", ignore=shutil.ignore_patterns(HISTORY_FILE))
    trained(PLAN, tmp_path / "second")
    assert {entry.cpu_seconds for entry in read_history(tmp_path / "second")} == {None}


def test_cpu_time_counts_a_child_once_while_it_lives_and_after():
    work = "import time\nwhile time.process_time() < 0.5: pass\nprint(flush=True)\ninput()"
    start = cpu_seconds()
    with subprocess.Popen([sys.executable, "-c", work], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        while_it_lives = cpu_seconds() - start
        child.communicate(b"\n")
    assert 0.45 < while_it_lives <= cpu_seconds() - start + 0.05 < 0.95
