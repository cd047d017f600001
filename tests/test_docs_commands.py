"""These tests hold all the manual's commands, without running them, against the real parsers and recipes."""

import re
import shlex
from itertools import pairwise

import pytest
import typer
import yaml

from sb3_ext.cli import options
from sb3_ext.cli.main import app
from sb3_ext.runs.recipes import default_recipes
from tests.conftest import ROOT

PAGES = (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
MANUAL = [page for page in PAGES if page.stem not in ("results", "architecture")]
TRAINING = (("sb3-ext", "train"), ("python", "-m", "rl_zoo3.train"))


def commands(*starts):
    for page in PAGES:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text().split("## Tutorial")[0], re.DOTALL):
            for line in block.replace("\\\n", " ").splitlines():
                words = shlex.split(line, comments=True)
                if any(tuple(words[: len(start)]) == start for start in starts):
                    yield words


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.stem)
def test_a_page_opens_with_an_example(page):
    opening = page.read_text().split("\n## ")[0]
    assert "```python" in opening or "```sh" in opening


def test_our_commands_take_the_arguments_that_the_manual_gives_them(monkeypatch):
    monkeypatch.setattr(options, "import_users_module", lambda name: None)
    lines = list(commands(("sb3-ext",)))
    assert len(lines) > 30
    for _, *words in lines:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


def test_each_training_command_has_its_recipe():
    lines = [dict(pairwise(words)) for words in commands(*TRAINING) if "--algo" in words]
    assert len(lines) > 15
    for flags in lines:
        recipes = ROOT / flags["-conf"] if "-conf" in flags else default_recipes(flags["--algo"])
        assert flags["--env"] in yaml.safe_load(recipes.read_text()), flags
