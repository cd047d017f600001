import json

import numpy as np
import pytest

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.export.graphs import export_onnx, export_torchscript
from tests.envs import players

PLAYERS = "tests.envs.players"


def outcomes_against(opponents, n_envs=4):
    """Of a learner that always takes one stone."""
    env = make_vec_env("Nim-v0", n_envs, seed=0, opponents=opponents)
    env.reset()
    infos = [info for _ in range(60) for info in env.step(np.zeros(n_envs, int))[3]]
    return [(info["match"]["opponent"], info["match"]["outcome"]) for info in infos if "match" in info]


@pytest.mark.parametrize("opponent", [players.perfect, f"{PLAYERS}:perfect", lambda view: players.perfect(view)])
def test_a_function_plays_as_the_bot_with_the_same_rule(opponent):
    expected = [outcome for _, outcome in outcomes_against("perfect")]
    assert [outcome for _, outcome in outcomes_against(opponent)] == expected


@pytest.mark.parametrize("opponent", [players.SeesOneGame, players.SeesOneGame(), f"{PLAYERS}:SeesOneGame"])
def test_one_with_state_gets_an_instance_for_each_seat_and_match(opponent):
    assert len(outcomes_against(opponent)) > 20


def test_a_function_does_not_take_the_name_of_another_opponent():
    names = {name for name, _ in outcomes_against({"perfect": 1, players.perfect: 1})}
    assert names == {"perfect", "perfect_2"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("crashes", "crashes failed.*no such thing"),
        ("takes_three", "takes_three gave an action that the observation's mask forbids"),
        ("chats", "chats gave 'two'"),
        ("absent", "Cannot import tests.envs.players:absent"),
    ],
)
def test_one_that_cannot_play_is_named(name, message):
    with pytest.raises(InputError, match=message):
        outcomes_against(f"{PLAYERS}:{name}")


def test_a_model_plays_as_it_was_when_it_was_given(nim_model, tmp_path):
    model = MPPO.load(nim_model)
    env = make_vec_env("Nim-v0", 8, opponents=[model, players.perfect])
    MPPO("MlpPolicy", env, n_steps=8).learn(64).save(tmp_path / "model.zip")
    assert MPPO.load(tmp_path / "model.zip", trusted=False).num_timesteps >= 64  # it holds neither's code
    assert np.mean([outcome for _, outcome in outcomes_against(model)]) < -0.5


@pytest.mark.parametrize(("export", "name"), [(export_torchscript, "agent.pt"), (export_onnx, "agent.onnx")])
def test_an_exported_file_plays_as_its_checkpoint(export, name, nim_model, tmp_path):
    export(nim_model, tmp_path / name)
    exported = str(tmp_path / name)
    expected = evaluate(Contest(nim_model, "perfect", deterministic=True), 32)
    assert evaluate(Contest(exported, "perfect", "Nim-v0", is_bot=True), 32) == expected
    assert np.mean([outcome for _, outcome in outcomes_against(exported)]) < -0.5
    with pytest.raises(InputError, match=name):
        env = make_vec_env("Brawl-v0", 3, opponents=exported)
        env.reset()
        env.step(np.full(3, 3))


def test_the_commands_take_a_function(nim_model, run, tmp_path):
    rows = json.loads(run("evaluate", nim_model, "--opponents", "perfect", f"{PLAYERS}:perfect", "--json"))
    assert rows[0]["wins"] == rows[1]["wins"]
    run("enjoy", nim_model, "--opponent", f"{PLAYERS}:SeesOneGame", "-o", "game.gif")
    assert (tmp_path / "game.gif").is_file()
    ratings = json.loads(run("rate", "random", f"{PLAYERS}:perfect", "--env", "Nim-v0", "--json"))["ratings"]
    assert ratings[0]["player"] == f"{PLAYERS}:perfect"


def test_a_model_can_teach(nim_model):
    teacher = MPPO.load(nim_model)
    env = make_vec_env("Nim-v0", 32, opponents="random")
    warm_start = {"bot": teacher, "steps": 4000}
    student = MPPO("MlpPolicy", env, 1e-2, 16, 128, 4, warm_start=warm_start, seed=0).learn(4000)
    stones = np.array([3, 5, 6, 7])
    observation = {"obs": np.eye(12, dtype=np.float32)[stones], "mask": np.ones((4, 3), bool)}
    assert student.predict(observation, deterministic=True)[0].tolist() == [2, 0, 1, 2]
