import json
from pathlib import Path

import imageio.v2 as imageio
import psutil
import pytest
import typer
from PIL import Image

from sb3_ext.cli.main import app
from sb3_ext.envs.arena import Arena
from sb3_ext.evaluation.matches import Contest
from sb3_ext.evaluation.playback import play
from tests.conftest import ROOT


@pytest.mark.slow
def test_evaluate_prints_one_object_for_each_opponent(run, nim_model):
    command = ("evaluate", nim_model, "--env", "Nim-v0", "--episodes", 67, "--json")
    command += ("--opponents", "random", "perfect", "self")
    results = json.loads(run(*command, "--seed", 1))
    keys = ["opponent", "map", "episodes", "wins", "draws", "losses", "mean_length", "mean_reward", "stats"]
    assert len(results) == 3 and all(result.keys() >= set(keys) for result in results)
    assert all(result["wins"] + result["losses"] == 67 for result in results)
    assert results[0]["wins"] > 55 > results[1]["wins"] > 15
    assert results[0]["mean_reward"] == pytest.approx((results[0]["wins"] - results[0]["losses"]) / 67)
    assert json.loads(run(*command, "--seed", 1)) == results != json.loads(run(*command, "--seed", 2))
    assert "perfect" in run("evaluate", nim_model, "--episodes", 2)


@pytest.mark.slow
def test_enjoy_writes_a_gif_an_mp4_and_a_replay(run, tmp_path):
    short = ("--env-kwargs", "max_episode_length:6", "--opponent", "scripted")
    for name in ("a b/game.gif", "game.mp4", "game.json"):
        assert "after 6 turns" in run("enjoy", "-o", name, "--every", 2, *short)
    with Image.open(tmp_path / "a b/game.gif") as gif, imageio.get_reader(tmp_path / "game.mp4") as video:
        assert gif.n_frames == video.count_frames() == 4
    assert "LuxS2-v0.zip" in run("enjoy", "--env", "LuxS2Large-v0", "-o", "large.gif", *short)
    replay = json.loads((tmp_path / "game.json").read_text())
    assert replay["observations"][-1]["real_env_steps"] == 6 and replay["metadata"]["players"]["player_1"] == "scripted"


@pytest.mark.parametrize("name", ["game.gif", "game.mp4"])
def test_a_film_that_is_broken_off_leaves_the_older_one(shipped_agent, tmp_path, monkeypatch, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    (film := tmp_path / name).write_bytes(b"older")
    monkeypatch.setattr(Arena, "step", interrupt)
    earlier = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt) as _kept:  # or collecting the traceback would end ffmpeg
        play(Contest(shipped_agent, "idle"), film)
    assert set(psutil.Process().children()) <= earlier
    assert film.read_bytes() == b"older" and list(tmp_path.iterdir()) == [film]


def test_enjoy_py_opens_a_window_or_says_that_it_cannot(python):
    command = (ROOT / "enjoy.py", "--env-kwargs", "max_episode_length:3")
    assert "after 3 turns" in python(*command)
    assert "no display" in python(*command, succeeds=False, SDL_VIDEODRIVER="offscreen")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("evaluate", "missing.zip"), "no checkpoint at missing.zip"),
        (("evaluate", "MODEL", "--opponents", "random", "perfct"), "Did you mean 'perfect'"),
        (("evaluate", "MODEL", "--env", "LuxS2-v9"), "Did you mean 'LuxS2-v0'"),
        (("evaluate", "MODEL", "--env", "LuxS2Small-v0"), "does not fit"),
        (("evaluate", "MODEL", "--env-kwargs", "size=3"), "name:value"),
        (("enjoy", "MODEL", "-o", "game.avi"), ".gif, .html, .json, .mp4"),
        (("enjoy", "--env", "Nim-v0"), "No mppo model for Nim-v0"),
        (("export", "MODEL", "--format", "kagle"), "Did you mean 'kaggle'"),
        (("export", "MODEL", "--format", "kaggle"), "board policies"),
        (("resume", "."), "has no resume.zip"),
    ],
)
def test_bad_input_gets_a_message(run, nim_model, args, message):
    assert message in run(*(nim_model if arg == "MODEL" else arg for arg in args))


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda whole: whole[:-999], lambda whole: whole[:-9999] + bytes(9) + whole[-9990:]])
def test_a_damaged_checkpoint_is_refused_by_name(run, nim_model, tmp_path, damage):
    (tmp_path / "hurt.zip").write_bytes(damage(Path(nim_model).read_bytes()))
    training = ("train", "--algo", "mppo", "--env", "Nim-v0", "-i")
    for command in (("evaluate",), ("export", "--format", "onnx"), training):
        assert "hurt.zip is not a checkpoint, or is cut short or damaged" in run(*command, "hurt.zip")
    assert not list(tmp_path.glob("logs/*/*"))


def test_no_episodes_is_a_usage_error(run, nim_model, capsys):
    assert run("evaluate", nim_model, "--episodes", 0) == 2 and "--episodes" in capsys.readouterr().err


@pytest.mark.parametrize("command", [*typer.main.get_command(app).commands])
def test_help_gives_an_example(run, command):
    assert f"Example: sb3-ext {command}" in run(command, "--help")
