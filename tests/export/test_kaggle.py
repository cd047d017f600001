import subprocess

import numpy as np
import pytest

from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.export.kaggle import export_kaggle
from sb3_ext.games.lux import LuxGame, official
from sb3_ext.games.lux.actions import decode_actions
from sb3_ext.games.lux.official_actions import write_orders
from sb3_ext.registry import load_agent
from tests.export.official_runner import play_official
from tests.waiting import PATIENCE

# Makes every installed package look absent, but for numpy, numba, torch and what those require.
ONLY_THREE_PACKAGES = """
import importlib.metadata, sys
needed = {"sb3_ext", "numpy", "numba", "llvmlite", "torch", "torchgen", "typing_extensions", "sympy", "mpmath"}
sys.modules.update(dict.fromkeys(importlib.metadata.packages_distributions().keys() - needed - sys.modules.keys()))
"""
AS_KAGGLE_RUNS_IT = """
import json, types
scope = {}
exec(compile(open(sys.argv[1]).read(), sys.argv[1], "exec"), scope)
agent = [value for value in scope.values() if callable(value)][-1]
obs, env_cfg = json.load(open("turn.json"))
print(json.dumps(agent(types.SimpleNamespace(obs=json.dumps(obs), step=0, player="player_1"), {"env_cfg": env_cfg})))
assert all(m.__file__.startswith(sys.argv[1][:-7]) for name, m in sys.modules.items() if name.startswith("sb3_ext"))
"""


@pytest.fixture(scope="module")
def submission(tmp_path_factory, shipped_agent):
    folder = tmp_path_factory.mktemp("my submission")
    export_kaggle(shipped_agent, folder / "submission.tar.gz", deterministic=True)
    subprocess.run(["tar", "-xzf", "submission.tar.gz"], cwd=folder, check=True)
    return str(folder / "main.py")


@pytest.mark.xdist_group("submission")
def test_agent_fn_needs_three_packages_and_acts_as_in_training(submission, shipped_agent, python, tmp_path):
    game = LuxGame(1)
    game.reset(0, (None, None))
    for _ in range(120):
        game.step(game.bot_actions("scripted", np.arange(2)))
    match = game.matches[0]
    (tmp_path / "turn.json").write_text(
        official.to_json([official.write_observation(match), official.write_config(match)])
    )
    grids, _ = load_agent(shipped_agent, game, deterministic=True)(game.observe(np.array([1])), [None])
    expected = write_orders(match, *decode_actions(match, 1, grids[0]))
    assert expected and python("-c", ONLY_THREE_PACKAGES + AS_KAGGLE_RUNS_IT, submission).strip() == official.to_json(
        expected
    )


@pytest.mark.slow
@pytest.mark.xdist_group("submission")
def test_the_submission_plays_on_the_official_engine(submission):
    result = play_official([submission, submission], seed=1, turns=200)
    assert result["turns"] == 200 and min(result["rewards"].values()) >= 0
    assert all(stats["generation"]["water"] > 100 for stats in result["stats"].values())


@pytest.mark.slow
@pytest.mark.xdist_group("submission")
def test_a_competition_bot_is_an_opponent(submission, shipped_agent):
    settings = {"max_episode_length": 170, "bot_reserve_seconds": PATIENCE}  # its first turn may have to compile
    result = evaluate(Contest(shipped_agent, submission, env_kwargs=settings), episodes=2)
    assert result["mean_length"] == 170  # it would have died of thirst by then, had it not played
