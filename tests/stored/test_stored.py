"""What users stored with release 0.1.0 opens, predicts the same, and goes on. README.md says what each file is."""

import base64
import json
import re
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import sb3_ext
from sb3_ext.tuning.member import train_generation
from sb3_ext.tuning.population import Population
from tests.stored import orchard, users_code  # noqa: F401
from tests.stored.measures import EVALUATION, WATCHING, outputs

STORED = Path(__file__).parent
EXPECTED = json.loads((STORED / "expected.json").read_text())
CHECKPOINTS = {
    "mppo": sb3_ext.MPPO,
    "mppg": sb3_ext.MPPG,
    "mppo_dna": sb3_ext.MPPODNA,
    "mppo_lstm": sb3_ext.MPPOLSTM,
    "mqrdqn": sb3_ext.MQRDQN,
    "muzero": sb3_ext.MuZero,
    "unit_credit": sb3_ext.MPPO,
}
RUNS = {
    "pool": sb3_ext.MPPO,
    "env_wrapper": sb3_ext.MPPO,
    "mppg": sb3_ext.MPPG,
    "mqrdqn": sb3_ext.MQRDQN,
    "muzero": sb3_ext.MuZero,
}


def assert_predicts_as_stored(player, name):
    stored = dict(np.load(STORED / f"predictions/{name}.npz"))
    expected = {key: stored.pop(key) for key in ("actions", "values") if key in stored}
    found = outputs(player, stored)
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, rtol=1e-4, atol=1e-5)


def weights(model):
    return model.policy.parameters_to_vector()


def rows_of(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return [list(row) for row in connection.execute(query)]


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_predicts_the_same_and_again_once_saved_anew(name, tmp_path):
    model = CHECKPOINTS[name].load(STORED / f"checkpoints/{name}.zip")
    assert_predicts_as_stored(model, name)
    model.save(tmp_path / "anew.zip")
    assert_predicts_as_stored(CHECKPOINTS[name].load(tmp_path / "anew.zip"), name)


@pytest.mark.parametrize("name", EXPECTED["rows"])
def test_a_checkpoint_plays_the_same_games_with_its_own_preprocessing(name, run):
    (row,) = json.loads(run("evaluate", STORED / f"checkpoints/{name}.zip", *EVALUATION))
    for key in ("episodes", "wins", "draws", "losses", "mean_length", "mean_reward"):
        assert row[key] == pytest.approx(EXPECTED["rows"][name][key]), key


@pytest.mark.parametrize(
    ("name", "env_id", "keys"),
    [
        ("mppo", "Race-v0", "normalize: true, frame_stack: 2"),
        ("mppg", "Race-v0", ""),
        ("mppo_dna", "Orchard-v0", "normalize: true"),
        ("mppo_lstm", "Race-v0", ""),
        ("mqrdqn", "Race-v0", "normalize: true"),
        ("muzero", "Race-v0", ""),
        ("unit_credit", "LuxS2Small-v0", "env_kwargs: {max_episode_length: 20}"),
    ],
)
def test_a_checkpoint_trains_on(name, env_id, keys, run):
    algorithm = CHECKPOINTS[name]
    path = STORED / f"checkpoints/{name}.zip"
    Path("recipe.yml").write_text(f"{env_id}: {{policy: MlpPolicy, n_envs: 4, n_timesteps: 128, {keys}}}")
    run("train", "--algo", algorithm.algo_name, "--env", env_id, "-conf", "recipe.yml", "-i", path, "--eval-freq", -1)
    after = algorithm.load(f"logs/{algorithm.algo_name}/{env_id}_1/{env_id}.zip")
    assert 0 < np.abs(weights(after) - weights(algorithm.load(path))).max() < 0.5


def test_schedules_and_settings_keep_their_values():
    mppo, mppg, lux = (CHECKPOINTS[n].load(STORED / f"checkpoints/{n}.zip") for n in ("mppo", "mppg", "unit_credit"))
    assert (mppo.lr_schedule(0.5), mppo.gamma(0.5)) == pytest.approx((5e-3, 0.945))
    assert (mppg.warm_start.bot, mppg.warm_start.steps, mppg.warm_start.learning_rate(1)) == ("slow", 64, 1e-3)
    assert lux.unit_credit.share(1) == 0.7
    assert (lux.env_id, lux.env_kwargs) == ("LuxS2Small-v0", {"max_episode_length": 20})


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a pickled lambda is bytecode of one version of Python")
def test_a_users_own_schedules_still_run(tmp_path):
    env = sb3_ext.make_vec_env("Race-v0", 4)
    model = sb3_ext.MPPO.load(STORED / "checkpoints/own_schedule.zip", env)
    assert_predicts_as_stored(model, "own_schedule")
    model.learn(64).save(tmp_path / "anew.zip")
    model = sb3_ext.MPPO.load(tmp_path / "anew.zip")
    assert (model.lr_schedule(0.5), model.clip_range(0.5)) == pytest.approx((2e-3, 0.15))


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_resumes_to_its_end(name, run, tmp_path):
    (folder,) = shutil.copytree(STORED / "runs" / name, tmp_path / "logs" / RUNS[name].algo_name).iterdir()
    before = RUNS[name].load(folder / "resume.zip")
    assert_predicts_as_stored(before, f"run_{name}")
    evaluated_at = np.load(folder / "evaluations.npz")["timesteps"].tolist()

    assert f"Resuming at step {EXPECTED['stopped_at'][name]} of 400" in run("resume", folder)
    after = RUNS[name].load(folder / f"{before.env_id}.zip")
    assert 400 <= after.num_timesteps < 400 + 64  # the last round is played out
    assert 0 < np.abs(weights(after) - weights(before)).max() < 0.5
    later = np.load(folder / "evaluations.npz")["timesteps"].tolist()
    assert later[: len(evaluated_at)] == evaluated_at != later


@pytest.mark.parametrize("name", ["pool", "mppg", "mqrdqn", "muzero"])
def test_a_resumed_run_starts_with_its_pool_and_buffers(name, run, tmp_path, monkeypatch):
    (folder,) = shutil.copytree(STORED / "runs" / name, tmp_path / "logs" / RUNS[name].algo_name).iterdir()
    seen = []

    def look(callback):
        model = callback.model
        if name == "mppg":
            assert len(model.aux_buffer) == 2
        else:
            steps = [snapshot.step for snapshot in model.env.get_attr("pool")[0].snapshots]
            assert [step // 80 for step in steps] == [0, 1, 2]
        if name in ("mqrdqn", "muzero"):
            assert model.replay_buffer.size() >= 190
        seen.append(model)
        return False

    monkeypatch.setattr(users_code.StopHalfWay, "_on_step", look)
    run("resume", folder)
    assert len(seen) == 1


def test_a_population_goes_on_to_its_next_generation(tmp_path):
    population = Population.open(shutil.copytree(STORED / "pbt/race", tmp_path / "pbt/race"))
    ((first, second),) = population.history()
    assert (first["values"], second["values"]) == tuple(pytest.approx({"learning_rate": x}) for x in (1e-4, 1e-3))
    assert train_generation(population, 2, 0, 1, second["positions"])["step"] >= 128


def test_the_zoos_normalisation_of_a_board_opens():
    path = STORED / "runs/pool/Orchard-v0_1/Orchard-v0/vecnormalize.pkl"
    env = VecNormalize.load(path, sb3_ext.make_vec_env("Orchard-v0", 2))
    assert env.obs_rms["obs"].mean.tolist() == EXPECTED["plane_means"]
    assert env.reset()["obs"].shape == (2, 7, 7, 3)
    assert env.obs_rms["obs"].mean.shape == (3,)


def test_a_stock_model_with_our_policy_predicts_and_trains_on():
    env = sb3_ext.make_vec_env("Orchard-v0", 2, opponents="random")
    model = MaskablePPO.load(STORED / "pickles/maskable_ppo.zip", env)
    assert_predicts_as_stored(model, "maskable_ppo")
    before = weights(model)
    assert not np.array_equal(weights(model.learn(16)), before)


def test_a_policy_saved_by_itself_predicts_the_same():
    assert_predicts_as_stored(sb3_ext.WindowPolicy.load(STORED / "pickles/policy.pth"), "maskable_ppo")


def test_a_replay_buffer_is_learned_from_and_added_to():
    model = sb3_ext.MQRDQN("MlpPolicy", sb3_ext.make_vec_env("Race-v0", 4), buffer_size=200, learning_starts=0)
    model.load_replay_buffer(STORED / "pickles/replay_buffer.pkl")
    assert model.replay_buffer.size() == EXPECTED["replay_buffer_size"]
    before = weights(model)
    assert not np.array_equal(weights(model.learn(32)), before)
    assert model.replay_buffer.size() > EXPECTED["replay_buffer_size"]


def test_a_hex_map_plays_and_its_database_goes_on(run):
    shutil.copytree(STORED / "hex", "hex")
    measure = ("maps", "measure", "hex/armies.json", "--db", "hex/armies.db", "--battles")
    assert EXPECTED["measured"] in run(*measure, 40)
    assert "holds 60 battles" in run(*measure, 60)
    assert sb3_ext.make_vec_env("HexBattle-v0", map="hex/armies.json").reset()["mask"].any()


def test_the_watcher_takes_its_old_rows_as_done(run):
    Path("watched/watch").mkdir(parents=True)
    shutil.copy(STORED / "checkpoints/mppo.zip", "watched")
    database = shutil.copy(STORED / "watcher.db", "watched/watch/results.db")
    assert "mppo.zip" not in run("watch", "watched", *WATCHING)
    assert rows_of(database, "SELECT opponent, episodes, wins, draws, losses FROM results") == EXPECTED["watched"]
    assert rows_of(database, "SELECT name FROM checkpoints") == [["mppo.zip"]]


def test_the_tutorials_game_passes_the_check_and_trains_by_its_recipe(run):
    assert "no problems" in run("check", "Orchard-v0", "--steps", 100)
    recipe = ("-conf", STORED / "orchard.yml", "-n", 768, "--eval-freq", -1)
    run("train", "--algo", "mppo", "--env", "Orchard-v0", *recipe)
    assert sb3_ext.MPPO.load("logs/mppo/Orchard-v0_1/Orchard-v0.zip").num_timesteps == 768


def contents(path):
    """With a zip's members, and the pickles that SB3 writes in base64."""
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        members = b"".join(archive.read(name) for name in archive.namelist())
    return members + b"".join(map(base64.b64decode, re.findall(rb'":serialized:": "(.*?)"', members)))


def test_the_files_are_small_and_name_no_folder_of_a_machine():
    files = [path for path in STORED.rglob("*") if path.is_file() and path.suffix not in (".py", ".pyc")]
    assert sum(path.stat().st_size for path in files) < 2e6
    assert not [path for path in files if re.search(rb"/(tmp|home|work|usr|root)/|site-packages", contents(path))]
