"""The shipped agents hold no code, and still play well."""

import zipfile

import pytest

from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.registry import load_model
from sb3_ext.storage.checkpoints import read_manifest
from scripts.shipped_agents import TRIALS
from tests.conftest import ROOT

MODELS = sorted(ROOT.glob("pretrained/**/*.zip"))


def test_the_benchmark_covers_every_shipped_agent():
    assert {ROOT / "pretrained" / run for run in TRIALS} == {model.parent for model in MODELS}


@pytest.mark.parametrize("model", MODELS, ids=lambda model: str(model.parent.relative_to(ROOT)))
def test_each_loads_and_beats_a_weak_bot(model):
    env_id = read_manifest(model)["env_id"]
    bot = {"LuxS2-v0": "idle", "MicroRTS8x8-v0": "randomBiasedAI"}.get(env_id, "random")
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
