import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from PIL import Image

import sb3_ext
from tests.conftest import ROOT


def examples():
    for page in sorted(ROOT.glob("docs/*.md")):
        blocks = re.findall(r"```python\n(.*?)```", page.read_text().split("## Tutorial")[0], re.DOTALL)
        for number, block in enumerate(blocks):
            if "vcmi_env" not in block and "env_cfg" not in block:  # these start from the reader's own objects
                yield pytest.param(block, id=f"{page.stem}-{number}")


@pytest.mark.slow
@pytest.mark.parametrize("block", list(examples()))
def test_each_python_example_runs(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, scope = set(gymnasium.registry), {"sb3_ext": sb3_ext, "gymnasium": gymnasium}
    exec(re.sub(r"\.learn\([\d_]+\)", ".learn(200)", block), scope)
    for env_id in set(gymnasium.registry) - names:
        del gymnasium.registry[env_id]
    assert "model" not in scope or scope["model"].num_timesteps >= 200


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.is_file(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, name, anchor)


def test_the_tutorial_runs_as_written(tmp_path, offline_environ):
    tutorial = (ROOT / "docs/your_own_game.md").read_text().split("## Tutorial")[1]
    rules, recipe, commands = re.findall(r"```\w+\n(.*?)```", tutorial, re.DOTALL)
    (tmp_path / "orchard.py").write_text(rules)
    (tmp_path / "orchard.yml").write_text(recipe)
    printed = {}
    for program, command, *args in map(shlex.split, commands.splitlines()):
        words = [Path(sys.executable).with_name(program), command, *args]
        result = subprocess.run(words, cwd=tmp_path, env=offline_environ, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        printed[command] = result.stdout
    assert "no problems" in printed["check"]
    assert json.loads(printed["evaluate"])[0]["wins"] > 180
    assert Image.open(tmp_path / "orchard.gif").n_frames > 5
