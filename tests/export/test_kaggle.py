import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch as th

from sb3_ext import MARS
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.export.kaggle import export_kaggle, submission_files
from sb3_ext.games.lux import LuxGame, official
from sb3_ext.games.lux.actions import decode_actions
from sb3_ext.games.lux.jobs.game import LuxJobsGame
from sb3_ext.games.lux.jobs.player import JobsPlayer
from sb3_ext.games.lux.official_actions import write_orders
from sb3_ext.registry import load_agent
from scripts.lux_ladder.games import official_map
from tests.export.official_runner import play_official
from tests.games.lux.oracle import official_env, official_step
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
def test_the_submission_plays_on_the_official_engine_and_compiles_nothing(submission):
    result = play_official([submission, submission], seed=1, turns=200)
    assert result["turns"] == 200 and min(result["rewards"].values()) >= 0
    assert all(stats["generation"]["water"] > 100 for stats in result["stats"].values())
    # Unpacked files have the archive's time. Any that numba has written since would have a later one.
    main = Path(submission)
    assert {path.stat().st_mtime for path in main.parent.rglob("*.nb[ic]")} == {main.stat().st_mtime}


@pytest.mark.slow
@pytest.mark.xdist_group("submission")
def test_a_competition_bot_is_an_opponent(submission, shipped_agent):
    settings = {"max_episode_length": 170, "bot_reserve_seconds": PATIENCE}  # its first turn may have to compile
    result = evaluate(Contest(shipped_agent, submission, env_kwargs=settings), episodes=2)
    assert result["mean_length"] == 170  # it would have died of thirst by then, had it not played


@pytest.fixture(scope="module")
def jobs_agent(tmp_path_factory):
    """Its network has a say in its choices, and so reads every entry of the observation."""
    model = MARS("UnitPolicy", "LuxS2Jobs-v0", policy_kwargs={"net_arch": [8], "target_arch": [4]}, seed=0)
    for weights in model.policy.parameters():
        weights.data += 0.05 * th.randn_like(weights)
    path = tmp_path_factory.mktemp("jobs") / "agent.zip"
    model.save(path)
    return str(path)


@pytest.mark.slow
def test_a_jobs_player_gives_the_official_engine_the_orders_that_it_gives_ours(jobs_agent):
    game = LuxJobsGame(1, max_episode_length=300, record_replays=True)
    game.new_map = lambda match: official_map(3)
    game.reset(0, (None, None))
    agent = load_agent(jobs_agent, game, deterministic=True)
    is_over = False
    while not is_over:
        actions = [agent(game.observe(np.array([seat])), [None])[0][0] for seat in range(2)]
        is_over = game.step(np.array(actions)).terminated[0]
    assert game.matches[0].turn == 300 and game.stats(0, 0)["ice"] > 1000

    env = official_env(max_episode_length=300)
    obs = env.reset(seed=3)[0]["player_0"]
    players = {name: JobsPlayer(agent, name, env.env_cfg) for name in official.PLAYERS}
    for expected in game.replay(0)["actions"]:
        actions = {name: player.act(obs) for name, player in players.items()}
        assert actions == expected, f"turn {obs['real_env_steps']}"
        obs, _, is_over, _ = official_step(env, actions)
    assert is_over


@pytest.mark.slow
def test_a_jobs_submission_needs_three_packages(jobs_agent, python, tmp_path):
    """It runs uncompiled here, since compiling would take minutes."""
    for name, data in submission_files(jobs_agent, deterministic=True)[1].items():
        path = tmp_path / "submission" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    game = LuxJobsGame(1)
    game.reset(0, (None, None))
    match = game.matches[0]
    turn = [official.write_observation(match), official.write_config(match)]
    (tmp_path / "turn.json").write_text(official.to_json(turn))
    expected = JobsPlayer(load_agent(jobs_agent, game, deterministic=True), "player_1", {}).act(turn[0])
    main = tmp_path / "submission" / "main.py"
    answer = python("-c", ONLY_THREE_PACKAGES + AS_KAGGLE_RUNS_IT, main, NUMBA_DISABLE_JIT="1")
    assert "bid" in expected and json.loads(answer) == expected
