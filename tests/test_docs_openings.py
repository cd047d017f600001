"""The shell example that opens each page of the manual runs, with its training and its games cut short."""

import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from sb3_ext.cli.main import main
from tests.conftest import ROOT

# Bash does the loops and variables, and these functions print each command in place of running it.
PRINTERS = r"""set -f
say() { printf '%s\t' "$@"; echo; }
sb3-ext() { say "$@"; }
python() { say python "$@"; }
pip() { :; }
"""
OUR_NAMES = {("python", "-m", "rl_zoo3.train"): "train", ("python", "enjoy.py"): "enjoy"}
SHORT_TRAINING = {
    "mppo": ("n_envs:4", "n_steps:2", "n_epochs:1"),
    "muzero": ("n_envs:6", "learning_starts:0"),
    "alphazero": ("n_envs:4", "learning_starts:0"),
    "mars": ("n_envs:4", "n_delta:1", "n_eval_episodes:1", "n_jobs:1", "champion:False"),
}
SHORT_GAMES = {"lux": "max_episode_length:12", "battle": "max_steps:5", "microrts": "max_steps:10"}


def openings():
    for page in sorted(ROOT.glob("docs/*.md")):
        for block in re.findall(r"```sh\n(.*?)```", page.read_text().split("\n## ")[0], re.DOTALL):
            if page.stem != "results":
                yield pytest.param(page, block, id=page.stem)


def commands_in(block):
    printed = subprocess.run(["bash", "-ec", PRINTERS + block], capture_output=True, text=True, check=True).stdout
    for line in printed.splitlines():
        words = line.split("\t")[:-1]
        for start, name in OUR_NAMES.items():
            if tuple(words[: len(start)]) == start:
                words = [name, *words[len(start) :]]
        # A person's moves and the zoo's own playback are tested in tests/evaluation and tests/zoo.
        if "--human" not in words and words[0] != "python":
            yield words


def with_values(words, flag, *values):
    """They go before any that the flag has, so that the page's own count."""
    at = words.index(flag) if flag in words else len(words)
    return [*words[:at], flag, *values, *words[at + 1 :]]


def expanded(word):
    return sorted(map(str, Path().glob(word))) if "*" in word else [word]


def shortened(words):
    command = words[0]
    if command == "train":
        words = with_values(words, "-params", *SHORT_TRAINING[dict(pairwise(words))["--algo"]])
        words += ["-n", "16", "--eval-episodes", "1"]
        words += ["--n-trials", "1"] * ("-optimize" in words)
    if command in ("evaluate", "record", "compare"):
        words += ["--episodes", "2"]
    if command == "evaluate" and "--simulations" in words:
        words += ["--simulations", "4"]
    if command == "enjoy" and "-o" not in words:  # there is no screen
        words += ["-o", "game.gif"]
    games = [setting for name, setting in SHORT_GAMES.items() if any(word.lower().startswith(name) for word in words)]
    if games and command in ("train", "evaluate", "record", "enjoy"):
        words = with_values(words, "--env-kwargs", *games)
    return [each for word in words for each in expanded(word)]


@pytest.mark.slow
@pytest.mark.parametrize(("page", "block"), list(openings()))
def test_the_opening_commands_succeed(page, block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["sb3-ext"])  # `train` replaces it
    (tmp_path / "zoo_configs").symlink_to(ROOT / "zoo_configs")
    monkeypatch.syspath_prepend(tmp_path)
    for name, source in re.findall(r"saved as `(\w+\.py)`.*?```python\n(.*?)```", page.read_text(), re.DOTALL):
        (tmp_path / name).write_text(source)
        monkeypatch.delitem(sys.modules, Path(name).stem, raising=False)
    commands = list(commands_in(block))
    assert commands
    for words in commands:
        with pytest.raises(SystemExit) as stop:
            main(shortened(words))
        assert not stop.value.code, words
