import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

import sb3_ext
from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.core.wrappers import with_stacked_frames
from sb3_ext.experience.recordings.library import Library
from sb3_ext.runs.recording import Pairing, record
from tests.tiny_games import Match

STONES = np.arange(1, 12)
POSITIONS = {"obs": np.eye(12, dtype=np.float32)[STONES], "mask": np.arange(1, 4) <= STONES[:, None]}
PERFECT = (np.maximum(STONES % 4, 1) - 1).tolist()
FAST = {"learning_rate": 1e-2, "batch_size": 64}
SMALL = {"n_steps": 8, "batch_size": 32, "n_epochs": 1, "seed": 0}


def perfect(observation):
    return max(observation["obs"].argmax() % 4, 1) - 1


def choices_of(model):
    return model.predict(POSITIONS, deterministic=True)[0].tolist()


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    path = tmp_path_factory.mktemp("recordings") / "perfect.rec"
    record(path, "Nim-v0", {}, [Pairing("Nim-v0", {}, "perfect", "random", range(120))])
    return str(path)


@pytest.mark.parametrize("algorithm", ["MPPO", "MPPG", "MPPODNA", "MPPOLSTM"])
def test_the_ppo_family_clones_policy_and_value_from_a_recording(games, algorithm):
    model = getattr(sb3_ext, algorithm)("MlpPolicy", make_vec_env("Nim-v0"), seed=0)
    scores = model.clone(games, epochs=12, **FAST)
    assert choices_of(model) == PERFECT and model.num_timesteps == 0
    assert scores["accuracy"] == 1 > max(scores["commonest_legal"], scores["repeat_last"])
    values = model.policy.predict_values(POSITIONS)[:, 0]
    assert values[STONES % 4 > 0].min() > max(values[STONES == 4], 0.7)


def match_arrays(n_steps=300):
    env = Match((4, 3))
    rows = [(env.reset(seed=seed)[0], env.action_masks(), [env.wanted] * 2) for seed in range(n_steps)]
    return dict(zip(("observations", "masks", "actions"), map(np.array, zip(*rows, strict=True)), strict=True))


def test_plain_arrays_serve_a_users_own_env_also_from_disk(tmp_path):
    arrays = match_arrays()
    np.save(tmp_path / "seen.npy", arrays["observations"])
    arrays["observations"] = np.load(tmp_path / "seen.npy", mmap_mode="r")
    model = MPPO("MlpPolicy", Match((4, 3)), seed=0)
    critic = model.policy.value_net.weight.clone()
    scores = model.clone(**arrays, epochs=5, **FAST)
    assert scores["accuracy"] == 1 and scores["actions"] == 30 and scores["value_r2"] is None
    assert th.equal(model.policy.value_net.weight, critic)
    scores = model.clone(**arrays, returns=arrays["actions"][:, 0], episode_starts=np.arange(300) % 10 == 0, **FAST)
    assert scores["games"] == 3 and scores["value_r2"] > 0.9
    model.save(tmp_path / "clone.zip")
    assert MPPO.load(tmp_path / "clone.zip", Match((4, 3))).score_cloning(**arrays)["accuracy"] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda given: {"actions": given["actions"][1:]}, "19 rows of actions, and 20"),
        (lambda given: {"actions": given["actions"] + 4}, "row 0 is outside"),
        (lambda given: {"masks": ~given["masks"]}, "True must mean legal"),
        (lambda given: {"masks": given["masks"][:, 1:]}, "The mask has shape"),
        (lambda given: {"observations": given["observations"][:, 1:]}, r"shape \(2,\), not \(3,\)"),
        (lambda given: {"returns": [0] * 19 + [np.nan]}, "Row 19 of returns is not finite"),
        (lambda given: {"mask": given["masks"]}, "Did you mean 'masks'"),
        (lambda given: {"actions": None}, "needs actions"),
        (lambda given: {"recordings": "a.rec"}, "either recordings, or arrays"),
    ],
)
def test_bad_arrays_are_refused_before_anything_is_learned(change, cause):
    arrays = match_arrays(20)
    model = MPPO("MlpPolicy", Match((4, 3)))
    before = model.policy.parameters_to_vector()
    with pytest.raises(InputError, match=cause):
        model.clone(**arrays | change(arrays), batch_size=1)
    assert np.array_equal(model.policy.parameters_to_vector(), before)


def test_cloning_sees_what_the_envs_normalisation_and_stacking_would_show():
    env = with_stacked_frames(VecNormalize(make_vec_env("Nim-v0"), norm_obs_keys=["obs"]), 3)
    stones = np.random.default_rng(0).integers(1, 12, 200)
    seen = {name: values[stones - 1] for name, values in POSITIONS.items()}
    arrays = {"observations": seen, "actions": np.zeros(200), "episode_starts": np.arange(200) == 0}
    model = MPPO("MlpPolicy", env)
    model.clone(**arrays, epochs=1)
    mean, std = model.preprocessing.mean_and_std["obs"]
    assert mean == pytest.approx(seen["obs"].mean(axis=0), abs=0.02)
    library = Library(model._source(None, arrays), 0)
    (track,) = library.training
    batch = model.course_for(library)._packer([track])(track, 1, track.chunk(1))
    expected = (seen["obs"][[128, 127, 126]] - mean) / std
    assert batch.per_row["obs"][0].numpy() == pytest.approx(expected.ravel(), abs=1e-5)


def test_recordings_are_refused_under_a_wrapper(games):
    env = gym.wrappers.TransformAction(gym.make("Nim-v0"), lambda action: 2 - action, None)
    with pytest.raises(InputError, match="has the wrapper TransformAction"):
        MPPO("MlpPolicy", env).clone(games)


class Phases(BaseCallback):
    def __init__(self, stop_at=None):
        super().__init__()
        self.seen = []
        self.stop_at = stop_at

    def _on_step(self):
        self.seen.append("recordings" if self.model.is_studying else "bot" if self.model.is_cloning else "ppo")
        return self.n_calls != self.stop_at


def test_a_warm_start_reads_recordings_then_asks_its_bot_and_does_each_once(games, tmp_path):
    warm_start = {"recordings": games, "epochs": 8, "bot": "perfect", "steps": 64, **FAST}
    env = make_vec_env("Nim-v0", 8)
    model = MPPO("MlpPolicy", env, warm_start=warm_start, teacher={}, critic_warmup=1, **SMALL)
    length = 8 * Library([games], 0.1).n_decisions
    model.learn(length + 200, Phases(stop_at=20)).save(tmp_path / "stopped.zip")
    model = MPPO.load(tmp_path / "stopped.zip", env, trusted=False)
    assert 0 < model.studied_steps == model.num_timesteps < length
    model.learn(length + 200 - model.num_timesteps, phases := Phases(), reset_num_timesteps=False)
    assert list(dict.fromkeys(phases.seen)) == ["recordings", "bot", "ppo"]
    assert model.studied_steps == length and model.cloning_scores["accuracy"] == 1
    model.learn(1, phases := Phases())
    assert set(phases.seen) == {"ppo"}


@pytest.mark.parametrize("kind", ["function", "name", "checkpoint"])
def test_a_live_teacher_may_be_a_function_or_a_checkpoint(games, tmp_path, kind):
    teacher = {"function": perfect, "name": "tests.cloning.test_clone:perfect"}.get(kind, tmp_path / "teacher.zip")
    if kind == "checkpoint":
        (model := MPPO("MlpPolicy", make_vec_env("Nim-v0"), seed=0)).clone(games, **FAST)
        model.save(teacher)
    warm_start = {"bot": teacher, "steps": 1500, **FAST}
    model = MPPO("MlpPolicy", make_vec_env("Nim-v0", 32, opponents="random"), warm_start=warm_start, n_steps=4, seed=0)
    model.n_epochs = 2
    assert choices_of(model.learn(1500)) == PERFECT


def test_an_untrusted_file_cannot_name_a_function_to_clone(tmp_path):
    warm_start = {"bot": "tests.cloning.test_clone:perfect", "steps": 8}
    model = MPPO("MlpPolicy", make_vec_env("Nim-v0", 2), warm_start=warm_start, **SMALL)
    model.save(tmp_path / "early.zip")
    model.learn(8).save(tmp_path / "late.zip")
    with pytest.raises(InputError, match=r"would import tests\.cloning"):
        MPPO.load(tmp_path / "early.zip", trusted=False)
    assert not MPPO.load(tmp_path / "late.zip", trusted=False).is_cloning


def test_symmetries_change_a_live_warm_start_only_when_asked_for():
    def weights(**settings):
        env = make_vec_env("LuxS2Small-v0", 2, opponents="idle")
        warm_start = {"bot": "planner", "steps": 16, "batch_size": 4, **settings}
        small = {"window_planes": 11, "net_arch": [8]}
        model = MPPO("WindowPolicy", env, warm_start=warm_start, unit_credit={}, policy_kwargs=small, **SMALL)
        return model.learn(16).policy.parameters_to_vector()

    plain = weights()
    assert np.array_equal(plain, weights(symmetries=False)) and not np.array_equal(plain, weights(symmetries=True))


def test_the_command_leaves_a_checkpoint_that_training_starts_from(run, games):
    report = json.loads(run("clone", games, "--learning-rate", "lin_1e-2", "--batch-size", 32, "-o", "a.zip", "--json"))
    assert report["held_out"]["accuracy"] == 1 and report["steps"] == 10 * Library([games], 0.1).n_decisions
    assert choices_of(MPPO.load("a.zip")) == choices_of(MPPO.load("logs/mppo/Nim-v0_1/Nim-v0.zip")) == PERFECT
    run("train", "--algo", "mppo", "--env", "Nim-v0", "-i", "a.zip", "-n", 1, "-params", "n_steps:2", "n_epochs:1")
    assert choices_of(MPPO.load("logs/mppo/Nim-v0_2/Nim-v0.zip")) == PERFECT

    relearn = ("--teacher", "tests.cloning.test_recordings:take_one", "--steps", 1000, "--learning-rate", 0.01)
    printed = run("clone", *relearn, "-i", "a.zip", "-o", "b.zip", "-params", "n_steps:16", "n_epochs:4")
    assert "100.0%" in printed and choices_of(MPPO.load("b.zip")) == [0] * 11


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("--teacher perfect", "Name the game with --env"),
        ("--env Nim-v0", "Name recordings or a --teacher"),
        ("--env Nim-v0 --teacher perfct", "Did you mean 'perfect'"),
        ("--env Nim-v0 --teacher perfect --epochs 2", "epochs is for recordings"),
        ("--env Nim-v0 --teacher small=perfect", "No player is named for the map"),
        ("GAMES --env Brawl-v0", "was recorded on Nim-v0, whose actions"),
        ("GAMES --env-kwargs most_stones:20", "under the same env settings"),
        ("GAMES --algo muzero", "Only the PPO family"),
        ("GAMES --epochs 2 --steps 9", "epochs or steps, not both"),
        ("GAMES --epochs 0", "nothing to clone"),
        ("GAMES --held-out 2", "held_out must be between"),
        ("GAMES -o clone.rec", "file type for the checkpoint"),
    ],
)
@pytest.mark.filterwarnings("ignore:The player for small")
def test_a_mistake_is_named_and_leaves_no_run(run, games, command, cause):
    assert cause in run("clone", *command.replace("GAMES", games).split())
    assert not list(Path().glob("logs/*/*"))


def test_microrts_clones_a_bot_for_each_of_two_maps_of_different_sizes(run):
    maps = ("basesWorkers8x8A", "NoWhereToRun9x8")
    short = ("--env", "MicroRTS-v0", "--env-kwargs", "max_steps:300", "--opponents", "passiveAI", "--noise", 0.1)
    run("record", "workerRushAI", f"{maps[1]}=lightRushAI", "--maps", *maps, "--episodes", 3, *short)
    tracks = Library(["games.rec"], 0).training
    assert [(track.map_name, track.grid) for track in tracks[2:4]] == [(maps[0], (8, 8)), (maps[1], (8, 9))]
    small = ("-params", "n_envs:2", "n_epochs:1", "policy_kwargs:{window: 3, window_planes: 35, net_arch: [32]}")
    report = json.loads(run("clone", "games.rec", "--held-out", 0.33, "--epochs", 2, "--json", *small))
    assert report["held_out"]["maps"].keys() == set(maps)
    assert "with details: True, and this env has details: False" in run(
        "clone", "games.rec", "--env-kwargs", "details:false", "-params", "n_envs:2", "policy_kwargs:{}"
    )

    def advice(bot):
        env = make_vec_env("MicroRTS-v0", 2, map=maps[0], opponents="passiveAI")
        model = MPPO("WindowPolicy", env, warm_start={"bot": bot, "steps": 999}, **SMALL).learn(16)
        return model.policy.parameters_to_vector()

    by_map = advice({"default": "workerRushAI", f"maps/8x8/{maps[0]}.xml": "lightRushAI"})
    assert np.array_equal(by_map, advice("lightRushAI")) and not np.array_equal(by_map, advice("workerRushAI"))
