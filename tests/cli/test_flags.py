"""A flag takes effect, or the user is told by name."""

import json

import pytest

import sb3_ext
from sb3_ext.cli.main import main
from sb3_ext.evaluation import watcher


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher.Isolated, "call", lambda _, function, seconds: function())
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Nim-v0"), seed=0).save(tmp_path / "model.zip")
    return "model.zip"


def test_opponents_among_the_settings_are_played(run, model):
    def played(setting):
        rows = json.loads(run("evaluate", model, "--episodes", 2, "--json", "--env-kwargs", setting))
        return [row["opponent"] for row in rows]

    assert played("opponents:perfect") == ["perfect"]
    assert played("opponents:{self: 1, random: 0, perfect: 1}") == ["self", "perfect"]
    setting = ("--env-kwargs", "opponents:perfect")
    assert "against perfect" in run("enjoy", model, "-o", "game.gif", *setting)
    watched = run("watch", ".", "--once", "--episodes", 2, *setting)
    assert "against perfect" in watched and "against random" not in watched


@pytest.mark.parametrize(
    ("command", "ignored"),
    [
        ("evaluate model.zip --opponents random --env-kwargs opponents:perfect", "opponents in --env-kwargs"),
        ("evaluate model.zip --env-kwargs mirror:true", "mirror in --env-kwargs"),
        ("evaluate model.zip --env-kwargs side:0 side:1", "The earlier side in --env-kwargs"),
        ("evaluate model.zip --opponents pool", "Opponent 'pool'"),
        ("evaluate model.zip --wandb-entity me", "--wandb-entity"),
        ("watch . --once --env-kwargs pool:{}", "pool in --env-kwargs"),
        ("watch . --once --poll 5", "--poll"),
        ("rate model.zip random --env-kwargs opponents:perfect", "opponents in --env-kwargs"),
        ("enjoy model.zip -o a.gif --algo mppg", "--algo"),
        ("enjoy model.zip -o a.gif --bot-envs random --opponent perfect", "--opponent"),
        ("enjoy model.zip -o a.gif --env-kwargs stagger:5", "stagger in --env-kwargs"),
    ],
)
def test_what_has_no_effect_is_named(run, model, capsys, command, ignored):
    episodes = [] if command.startswith("enjoy") else ["--episodes", "2"]
    with pytest.raises(SystemExit) as stop:
        main(command.split() + episodes)
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Warning")]
    assert not stop.value.code and len(warnings) == 1 and f"{ignored} has no effect" in warnings[0]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate model.zip --episodes 1000000000", "--episodes must be between 1 and 1"),
        ("watch . --episodes 1000000000", "--episodes must be between 1 and 1"),
        ("rate model.zip random --episodes 1000000000", "--episodes must be between 1 and 1"),
        ("watch . --seed -1", "--seed must be between"),
        ("watch . --env Nym-v0", "Did you mean 'Nim-v0'"),
        (f"watch . --shard 0/{'9' * 5000}", "N below a million"),
        ("evaluate model.zip --csv model.zip/rows.csv", "model.zip is a file"),
        ("enjoy model.zip -o .", "is a folder"),
        ("enjoy model.zip -o a.gif --fps 1e9", "fps must be between"),
        ("enjoy model.zip --bot-envs random=0", "no game"),
        ("rate nobody random --env Nim-v0", "Unknown bot 'nobody'"),
        ("enjoy --algo mpo", "Did you mean 'mppo'"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_refused_before_any_game(run, model, command, message):
    assert message in run(*command.split())


def test_enjoy_says_that_a_game_has_no_picture(run):
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Brawl-v0")).save("brawl.zip")
    assert "Brawl draws no picture" in run("enjoy", "brawl.zip", "-o", "a.gif")


def test_a_weight_that_float32_cannot_hold_is_refused(run, model):
    assert "win must be between" in run("evaluate", model, "--env-kwargs", "reward_weights:{win: 1e300}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "evaluate code.zip --episodes 2",
        "evaluate model.zip --opponents code.zip --episodes 2",
        "rate model.zip code.zip --episodes 2",
        "enjoy code.zip -o a.gif",
    ],
)
def test_untrusted_refuses_a_checkpoint_that_holds_code(run, model, command):
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Nim-v0"), learning_rate=lambda _: 0.1).save("code.zip")
    assert "not trusted" in run(*command.split(), "--untrusted")
    assert not run(*command.split()).startswith("Error")
