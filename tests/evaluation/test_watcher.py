import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sb3_ext
from sb3_ext.evaluation import watcher
from sb3_ext.evaluation.watcher import Shard
from sb3_ext.storage.checkpoints import read_settings
from tests.waiting import PATIENCE, await_gate, open_gate

OPTIONS = ["--opponents", "random", "--episodes", "4", "--gym-packages", "tests.tiny_games"]


def save_checkpoints(folder, steps, env_id="Nim-v0"):
    model = sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env(env_id), n_steps=2, batch_size=2)
    for model.num_timesteps in steps:
        model.save(folder / f"rl_model_{model.num_timesteps}_steps.zip")


def query(folder, statement):
    with closing(sqlite3.connect(folder / "results.db", timeout=PATIENCE)) as database:
        return database.execute(statement).fetchall()


@pytest.fixture
def in_process(monkeypatch):
    """Saves the seconds that the evaluating process takes to start."""

    def call(_, function, seconds):
        try:
            return function()
        except sb3_ext.InputError as error:
            raise watcher.CallFailed(error) from None

    monkeypatch.setattr(watcher.Isolated, "call", call)


def test_three_shards_record_twenty_checkpoints_once_each_though_one_is_killed(tmp_path, offline_environ):
    save_checkpoints(tmp_path / "run", range(20))
    share = [step for step in range(20) if Shard(0, 3).owns(f"rl_model_{step}_steps.zip")]
    save_checkpoints(tmp_path / "run", [share[len(share) // 2]], "GatedNim-v0")

    def start(index):
        command = [sys.executable, "-m", "sb3_ext", "watch", "run", "--shard", f"{index}/3", "-o", f"out{index}"]
        command += [*OPTIONS, "--once"]
        return subprocess.Popen(command, cwd=tmp_path, env=offline_environ, stdout=subprocess.PIPE, text=True)

    with start(0) as victim, start(1) as second, start(2) as third:
        await_gate(tmp_path, victim)
        victim.kill()
        victim.wait()
        open_gate(tmp_path)
        assert 0 < len(query(tmp_path / "out0", "SELECT * FROM checkpoints")) < len(share)
        with start(0) as restarted:
            assert [process.communicate() and process.returncode for process in (restarted, second, third)] == [0] * 3
    joined = "SELECT step FROM checkpoints JOIN results ON id = checkpoint"
    assert sorted(step for index in range(3) for (step,) in query(tmp_path / f"out{index}", joined)) == list(range(20))


def test_half_written_corrupt_and_replaced_files(run, tmp_path, in_process):
    save_checkpoints(folder := tmp_path / "my runs/é", [1, 2])
    whole = (half := folder / "rl_model_2_steps.zip").read_bytes()
    half.write_bytes(whole[: len(whole) // 2])
    (folder / "junk.zip").write_bytes(b"junk")
    (folder / "resume.zip").write_bytes(whole)
    command, output = ("watch", "my runs", *OPTIONS, "--once", "--gif"), tmp_path / "my runs/watch"
    assert "2 checkpoints could not be evaluated" in run(*command)
    assert query(output, "SELECT name FROM checkpoints") == [("é/rl_model_1_steps.zip",)]

    half.write_bytes(whole)
    (folder / "junk.zip").unlink()
    assert "step 2" in run(*command) and "step" not in run(*command)
    assert len(query(output, "SELECT * FROM failures")) == 2 * watcher.ATTEMPTS
    events = EventAccumulator(str(output / "tensorboard/é")).Reload().Scalars("evaluation/Nim-v0/random/win_rate")
    wins = query(output, "SELECT step, wins / 4.0 FROM checkpoints JOIN results ON id = checkpoint")
    assert sorted((event.step, event.value) for event in events) == wins
    assert len(list(output.glob("gifs/*.gif"))) == 2
    assert run(*command, "--seed", 5).count("step") == 4  # other terms: both names and both steps again


@pytest.mark.slow
def test_an_evaluation_that_hangs_costs_only_itself(run, tmp_path, monkeypatch, capsys):
    def call(evaluator, function, seconds, call=watcher.Isolated.call):
        hangs = read_settings(function.args[0], "num_timesteps")["num_timesteps"] == 1
        return call(evaluator, function, seconds if hangs else PATIENCE)

    monkeypatch.setattr(watcher.Isolated, "call", call)
    monkeypatch.setattr(watcher, "ATTEMPTS", 1)
    sys.argv.append("sb3-ext")  # `run` has emptied it, and a new process reads it
    save_checkpoints(tmp_path / "run", [1], "HangingNim-v0")
    save_checkpoints(tmp_path / "run", [2])
    assert "could not be evaluated" in run("watch", "run", *OPTIONS, "--once", "--timeout", 2)
    assert "rl_model_1_steps.zip failed: It crashed, or took over 2 seconds" in capsys.readouterr().out
    assert query(tmp_path / "run/watch", "SELECT step FROM checkpoints") == [(2,)]


def test_the_evaluating_process_ends_with_a_killed_watcher(offline_environ):
    script = "import os, time; from sb3_ext.evaluation.isolation import Isolated; "
    script += "kept = Isolated(); print(kept.call(os.getpid, 600), flush=True); time.sleep(600)"
    with subprocess.Popen([sys.executable, "-c", script], env=offline_environ, stdout=subprocess.PIPE) as parent:
        assert int(parent.stdout.readline()) not in (parent.pid, os.getpid())
        parent.kill()
        assert parent.communicate(timeout=PATIENCE)[0] == b""  # the child held this pipe


def test_a_wandb_project_is_watched_and_written_back_to_through_failures(run, tmp_path, fake_wandb, in_process):
    save_checkpoints(tmp_path, [7])
    artifact = fake_wandb.add_artifact("mppo-abc:v0", tmp_path / "rl_model_7_steps.zip")
    command = ("watch", "wandb://me/nim", *OPTIONS, "--once", "--track")
    for fake_wandb.failing in ({"list"}, {"download"}, {"save"}):
        assert "could not be" in run(*command) and artifact.saved is None
    fake_wandb.failing = set()
    run(*command)
    fake_wandb.api.artifact_collections.assert_called_with("me/nim", "model")
    assert artifact.saved["algo"] == "mppo" and artifact.saved["evaluation"][0]["episodes"] == 4
    assert query(Path("watch"), "SELECT name, step, is_written_back FROM checkpoints") == [("mppo-abc:v0", 7, 1)]
    (row,) = (row for run in fake_wandb.runs for row in run.rows)
    assert row["global_step"] == 7 and "mppo-abc/evaluation/Nim-v0/random/win_rate" in row


def test_a_restarted_watcher_tries_again(run, tmp_path, in_process, monkeypatch):
    save_checkpoints(tmp_path, [1])
    with monkeypatch.context() as patch:
        patch.setattr("sb3_ext.evaluation.contest.game_ids", list)
        assert "could not be" in run("watch", ".", *OPTIONS, "--once")
    assert "step 1" in run("watch", ".", *OPTIONS, "--once")


def test_bad_input(run, tmp_path):
    assert "such as 0/3" in run("watch", ".", "--shard", "3/3")
    assert "no folder" in run("watch", "nowhere")
    (tmp_path / "watch").mkdir()
    query(tmp_path / "watch", "CREATE TABLE later (x)"), query(tmp_path / "watch", "PRAGMA user_version = 2")
    assert "newer format" in run("watch", ".", "--once")


def test_a_wandb_project_with_no_model_yet_is_no_failure(run, fake_wandb):
    assert run("watch", "wandb://me/nim", "--once").startswith("Watching")


@pytest.mark.slow
def test_the_second_process_distrusts_too(run, tmp_path):
    sys.argv.append("sb3-ext")  # `run` has emptied it, and a new process reads it
    save_checkpoints(tmp_path, [1])
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Nim-v0"), learning_rate=lambda _: 0.1).save(tmp_path / "code.zip")
    assert "1 checkpoints could not be evaluated" in run("watch", ".", *OPTIONS, "--once", "--untrusted")
    assert query(tmp_path / "watch", "SELECT name FROM checkpoints") == [("rl_model_1_steps.zip",)]
    assert "not trusted" in query(tmp_path / "watch", "SELECT reason FROM failures")[0][0]
