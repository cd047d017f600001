"""The shipped agents have names, hold no code, and still play well."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from sb3_ext import MPPO
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.registry import load_model
from sb3_ext.storage.checkpoints import model_in, read_manifest
from sb3_ext.util.shipped import SHIPPED_AGENTS, shipped_model
from scripts.shipped_agents import TRIALS
from tests.conftest import ROOT

MODELS = sorted(ROOT.glob("pretrained/**/*.zip"))


def test_every_agent_has_one_name():
    assert sorted(map(shipped_model, SHIPPED_AGENTS)) == MODELS, "SHIPPED_AGENTS needs a line for each in pretrained/"


def test_a_name_plays_the_same_games_as_its_path(run):
    def rows(agent):
        printed = run("evaluate", agent, "--opponents", agent, "--episodes", 2, "--json")
        return [row | {"opponent": None} for row in json.loads(printed)]

    assert rows("hexbattle") == rows(ROOT / "pretrained/mppo/HexBattle-v0_1")


def test_a_name_can_be_loaded_rated_recorded_and_trained_on(run):
    steps = MPPO.load("hexbattle").num_timesteps
    assert steps >= 3_000_000
    assert "hexbattle against random: 2 wins" in run("rate", "hexbattle", "random", "--episodes", 2)
    run("record", "hexbattle", "--opponents", "random", "--episodes", 1, "-o", "games.rec")
    assert Path("games.rec").is_file()

    short = ("-n", 8, "-params", "n_envs:2", "n_steps:4", "batch_size:8", "learning_rate:0", "--eval-freq", -1)
    run("train", "--algo", "mppo", "--env", "HexBattle-v0", "-i", "hexbattle", *short)
    weights = MPPO.load("logs/mppo/HexBattle-v0_1/HexBattle-v0.zip").policy.parameters_to_vector()
    assert (weights == MPPO.load("hexbattle").policy.parameters_to_vector()).all()


def test_only_a_model_of_the_users_own_hides_a_name(tmp_path, monkeypatch, shipped_agent):
    monkeypatch.chdir(tmp_path)
    Path("lux").mkdir()
    Path("lux/kit.py").touch()
    assert model_in(Path("lux")) == Path(shipped_agent)

    own = ROOT / "tests/stored/checkpoints/mppg.zip"
    shutil.copy(own, "lux/champion.zip")
    assert model_in(Path("lux")) == Path("lux/champion.zip")
    shutil.copy(own, "battle.zip")
    assert read_manifest(model_in(Path("battle")))["algo"] == "mppg"


@pytest.mark.parametrize("args", [("hexbatle",), ("hexbattle", "--opponents", "hexbatle")])
def test_a_misspelt_name_is_answered_with_the_names(run, args):
    assert "a shipped agent (battle, " in run("evaluate", *args)


def test_the_benchmark_covers_every_shipped_agent():
    assert {ROOT / "pretrained" / run for run in TRIALS} == {model.parent for model in MODELS}


@pytest.mark.parametrize("model", MODELS, ids=lambda model: str(model.parent.relative_to(ROOT)))
def test_each_loads_and_beats_a_weak_bot(model):
    env_id = read_manifest(model)["env_id"]
    bot = "randomBiasedAI" if env_id.startswith("MicroRTS") else {"LuxS2-v0": "idle"}.get(env_id, "random")
    assert evaluate(Contest(str(model), bot), 4)["wins"] >= 3


@pytest.mark.parametrize("model", MODELS, ids=lambda model: str(model.parent.relative_to(ROOT)))
def test_each_needs_no_trust_and_holds_neither_optimiser_state_nor_its_machine(model):
    assert not load_model(str(model), trusted=False).policy.optimizer.state
    with zipfile.ZipFile(model) as archive:
        assert "system_info.txt" not in archive.namelist()


def test_a_stored_attention_agent_still_plays_as_well():
    contest = Contest(str(ROOT / "tests/stored/hex_attention_format_1.zip"), "stupid", deterministic=True)
    assert evaluate(contest, 100)["win_rate"] > 0.65


@pytest.mark.slow
@pytest.mark.parametrize("model", [model for model in MODELS if "Lux" in model.name], ids=lambda model: model.parts[-4])
def test_the_lux_agents_survive_whole_games(model):
    stats = evaluate(Contest(str(model), "self"), 4)["stats"]
    assert stats["reached_last_turn"] >= 0.75 and stats["ice_refined"] > 20_000
