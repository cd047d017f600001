"""No process outlives its run."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from sb3_ext.util.processes import guard, set_off
from tests.waiting import wait_until
from tests.zoo.test_zoo import NIM, TINY, TRAIN

# It starts a program of its own, and neither heeds the end of its input.
STUBBORN_BOT = """
import pathlib, subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
pathlib.Path("started").touch()
time.sleep(600)
"""
WITH_A_BOT = """
import os, time
from sb3_ext.games.lux.kaggle_bot import KaggleBot
bot = KaggleBot("main.py", 0)
while not os.path.exists("started"):
    time.sleep(0.05)
print("ready", flush=True)
input()
bot.close()
"""
WITH_RAY = """
from sb3_ext.distributed.cluster import connect
ray = connect()
print(ray.get(ray.remote(lambda: "ready").remote(), timeout=120), flush=True)
input()
"""


def commands_of(processes):
    """Of those that are still running. Any may end at any moment."""
    commands = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                commands.append(process.cmdline())
    return commands


def survivors(processes):
    _, left = psutil.wait_procs(processes, 45)  # left alone, Ray's own would end after a minute
    commands = commands_of(left)
    for process in left:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return commands


@pytest.mark.parametrize(
    ("script", "is_killed"),
    [(WITH_A_BOT, False), (WITH_A_BOT, True), (WITH_RAY, True)],
    ids=["bot-closed", "bot-killed", "ray-killed"],
)
def test_what_we_start_ends_with_us(tmp_path, offline_environ, script, is_killed):
    (tmp_path / "main.py").write_text(STUBBORN_BOT)
    (venv := tmp_path / "my venv é").symlink_to(sys.prefix)  # Ray trips over such a path
    python = venv / Path(sys.executable).relative_to(sys.prefix)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-c", script], cwd=tmp_path, env=offline_environ, **pipes) as run:
        assert "ready\n" in run.stdout
        assert len(started := psutil.Process(run.pid).children(recursive=True)) >= 3
        if is_killed:
            run.kill()
        else:
            run.communicate("\n")
    assert not survivors(started)


def test_a_guard_is_set_off_though_another_process_holds_its_input(tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as guarded:
        its_guard = guard([guarded.pid], str(folder))
        held = os.dup(its_guard.stdin.fileno())  # as a fork would
        set_off(its_guard)
        os.close(held)
        assert guarded.wait() == -signal.SIGKILL
    assert not folder.exists()


def test_no_process_outlives_a_stopped_run_on_ray(tmp_path, offline_environ):
    (tmp_path / "nim.yml").write_text(NIM)
    flags = ("--env", "Nim-v0", "-conf", "nim.yml", "-n", "10000000", "--save-freq", "100", "--verbose", "0")
    command = [sys.executable, *TRAIN, *TINY, *flags, "-params", "rollout_workers:1"]
    with subprocess.Popen(command, cwd=tmp_path, env=offline_environ) as run:
        wait_until(lambda: any(tmp_path.glob("logs/mppo/*/rl_model_*")), run)
        started = psutil.Process(run.pid).children(recursive=True)
        commands = commands_of(started)
        run.terminate()
    assert any(word.endswith("/raylet") for command in commands for word in command[:1])
    assert not survivors(started)
