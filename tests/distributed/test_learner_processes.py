"""Learners in real processes: how they start, where they listen, and how they end."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch as th
from stable_baselines3.common.monitor import load_results

import sb3_ext
from sb3_ext.distributed import local_team, shared_sums, torchrun
from sb3_ext.distributed.team import LostLearnerError
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.util.signals import TERMINATED
from tests.test_processes import survivors
from tests.waiting import PATIENCE, wait_until
from tests.zoo.test_zoo import NIM, TINY, TRAIN

RESUME = ("-m", "sb3_ext", "resume")
RUN = "logs/mppo/Nim-v0_1"
ENDLESS = ("--env", "Nim-v0", "-conf", "nim.yml", "-n", "10000000", "--save-freq", "100", "--verbose", "0")
HEADER_LINES = 2  # of a monitor file
TORCHRUN = Path(__file__).with_name("torchrun_on_loopback.py")
# It has no guard for __main__, and a game of its own.
SCRIPT = """
import hashlib
import sb3_ext
from tests.tiny_games import Nim

class MyNim(Nim):
    pass

sb3_ext.register_game("MyNim-v0", MyNim)
env = sb3_ext.make_vec_env("MyNim-v0", 8, opponents={"self": 1, "pool": 1}, pool={"snapshot_interval": 200})
model = sb3_ext.MPPG("MlpPolicy", env, n_steps=8, batch_size=32, n_policy_iterations=4, learners=2, seed=0)
model.learn(600)
weights = b"".join(weight.detach().numpy().tobytes() for weight in model.policy.parameters())
print("weights", hashlib.sha256(weights).hexdigest())
"""


@pytest.fixture
def started(tmp_path, offline_environ):
    (tmp_path / "nim.yml").write_text(NIM)

    @contextmanager
    def start(*args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([sys.executable, *args], cwd=tmp_path, env=offline_environ, **pipes) as process:
            try:
                yield process
            finally:
                process.terminate()

    return start


def family_once_training(process, run_dir, steps_before=0):
    """Its descendants, once it has saved more steps than that. All must listen on loopback alone."""
    wait_until(lambda: (run_dir / "resume.zip").exists() and steps_saved(run_dir) > steps_before, process)
    family = psutil.Process(process.pid).children(recursive=True)
    sockets = [each for member in (psutil.Process(process.pid), *family) for each in member.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    return family


def followers(family):
    return [member for member in family if "sb3_ext.distributed.follower" in member.cmdline()]


def steps_saved(run_dir):
    return read_settings(run_dir / "resume.zip", "num_timesteps")["num_timesteps"]


@pytest.mark.slow
def test_a_plain_script_gives_the_same_weights_by_itself_and_under_torchrun(tmp_path, python):
    (tmp_path / "script.py").write_text(SCRIPT)
    outputs = [python("script.py"), python(TORCHRUN, "--nproc_per_node", "2", "script.py")]
    alone, under_torchrun = ([x for x in output.splitlines() if x.startswith("weights")] for output in outputs)
    assert len(alone) == 1
    assert alone == under_torchrun


@pytest.mark.slow
def test_a_run_stops_when_a_learner_dies_and_resumes_with_fewer_that_end_with_their_leader(tmp_path, started):
    with started(*TRAIN, *TINY, *ENDLESS, "-params", "learners:3") as process:
        family = family_once_training(process, tmp_path / RUN)
        _, victim = sorted(followers(family), key=psutil.Process.cmdline)
        victim.kill()
        output, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert f"rank 2 (process {victim.pid}) has died of signal 9" in output
    assert f"sb3-ext resume {RUN}" in output
    assert "Traceback" not in output
    assert not survivors(family)

    steps_before = steps_saved(tmp_path / RUN)
    with started(*RESUME, RUN, "--learners", "2") as process:
        family = family_once_training(process, tmp_path / RUN, steps_before)
        (follower,) = followers(family)
        (store_file,) = (Path(word) for word in follower.cmdline() if word.endswith("store"))
        assert store_file.exists()
        process.kill()
    assert not survivors(family)
    assert not store_file.parent.exists()
    assert steps_saved(tmp_path / RUN) > steps_before > 0


@pytest.mark.slow
def test_two_nodes_make_one_run_which_is_saved_on_sigterm(tmp_path, started):
    job = ("--nnodes", "2", *TRAIN, *TINY, *ENDLESS, "-params", "learners:2")
    with started(TORCHRUN, "--node_rank", "0", *job) as first:
        master = ("--master_addr", "127.0.0.1", "--master_port", first.stdout.readline().strip())
        with started("-m", "torch.distributed.run", *master, "--node_rank", "1", *job, "-f", "elsewhere") as second:
            (leader,) = family_once_training(first, tmp_path / RUN)
            (follower,) = family_once_training(second, tmp_path / RUN)
            monitor_file = next((tmp_path / RUN).glob("*monitor.csv"))
            wait_until(lambda: monitor_file.read_text().count("\n") > 100 + HEADER_LINES, first)
            for member in (follower, leader):  # as a scheduler does
                os.kill(member.pid, signal.SIGTERM)
            output, _ = first.communicate(timeout=PATIENCE)
            second.communicate(timeout=PATIENCE)
    assert f"exitcode: {TERMINATED}" in output
    assert second.returncode == 0
    assert [path.name for path in tmp_path.glob("*/mppo/*")] == ["Nim-v0_1"]
    assert read_settings(tmp_path / RUN / "Nim-v0.zip", "num_timesteps")["num_timesteps"] == steps_saved(tmp_path / RUN)
    assert len(load_results(tmp_path / RUN)) > 100


def test_a_learner_that_cannot_start_is_named(monkeypatch):
    monkeypatch.setattr(local_team.follower, "__name__", "no_such_module")
    with pytest.raises(LostLearnerError, match=r"rank 1 .* has ended with status 1"):
        local_team.LocalTeam(2)


def test_torchrun_must_start_as_many_processes_as_there_are_learners(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(sb3_ext.InputError, match="started 4 processes, but learners is 2"):
        torchrun.take_place(2)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems sum through gloo")
def test_shared_memory_sums_a_tensor_longer_than_its_slots(monkeypatch):
    monkeypatch.setattr(shared_sums, "_SLOT_BYTES", 64)
    memory = shared_sums.new_memory(3)
    pairs = [socket.socketpair() for _ in range(2)]
    lines = [[ours for ours, _ in pairs], *([theirs] for _, theirs in pairs)]
    sums = [shared_sums.SharedSums(memory, lines[rank], rank, 3) for rank in range(3)]
    values = th.arange(3000.0).view(3, 1000)
    expected = values.sum(dim=0).expand(3, -1)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(shared_sums.SharedSums.add_up, sums, values))
    assert values.equal(expected)
    lines[2][0].close()
    lines[1][0].close()
    with pytest.raises(ConnectionError):
        sums[0].add_up(values[0])
    for line in lines[0]:
        line.close()
    os.close(memory)
