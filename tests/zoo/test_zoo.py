"""The unmodified zoo, run as users run it: in a new process, from a folder of their own."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_ext import MPPO
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.registry import ALGORITHMS, load_model
from sb3_ext.runs.resuming import read_state
from sb3_ext.storage.checkpoints import model_in
from tests.conftest import ROOT
from tests.waiting import await_gate, open_gate

TRAIN = ("-m", "rl_zoo3.train", "--algo", "mppo")
CLI = ("-c", "from sb3_ext.cli.main import main; main()")
TINY = ("--gym-packages", "tests.tiny_games")
EXAMPLES = ("examples.connect_four", "examples.hungry_geese", "examples.openspiel_games", "examples.tic_tac_toe")
NIM = """
Nim-v0:
  policy: MlpPolicy
  n_timesteps: 6e3
  n_envs: 4
  n_steps: 16
  n_epochs: 1
  normalize: true
  frame_stack: 2
  learning_rate: spike_1e-3
  gamma: {linear: [0.9, 0.99]}
  env_kwargs: {opponents: {self: 1, pool: 1}, pool: {snapshot_interval: 300, window: 100}, most_stones: 9}
  evaluation: {freq: 500, episodes: 4}
"""


def assert_ended_its_schedule(model, n_timesteps):
    """The last update has the rate of its rollout's start, which is under 80 steps before the end."""
    assert 1e-6 <= model.policy.optimizer.param_groups[0]["lr"] < model.lr_schedule(80 / n_timesteps)


def test_the_main_job_with_the_zoos_flags_then_playback_and_transfer(python, tmp_path):
    small = ("-params", "n_envs:4", "n_steps:16", "-n", 256)
    flags = ("-tb", "tb", "--save-freq", 128, "--vec-env", "subproc", "--eval-freq", 200, "--eval-episodes", 1, "-P")
    python(*TRAIN, "--env", "LuxS2-v0", *small, *flags, "--env-kwargs", "max_episode_length:20")
    run = tmp_path / "logs/mppo/LuxS2-v0_1"
    assert {"LuxS2-v0.zip", "best_model.zip", "rl_model_128_steps.zip", "0.monitor.csv"} <= set(os.listdir(run))
    assert {"max_episode_length", "reward_weights"} <= MPPO.load(run / "LuxS2-v0").env_kwargs.keys()
    assert np.load(run / "evaluations.npz")["ep_lengths"].tolist() == [[20]]
    tags = set(EventAccumulator(str(tmp_path / "tb/LuxS2-v0/MPPO_1")).Reload().Tags()["scalars"])
    assert tags >= {f"game/{name}" for name in ("ice", "water", "lichen", "robots")}
    assert tags >= {"reward/power", "reward/win", "win_rate/self", "time/game_seconds", "time/learner_seconds"}

    (tmp_path / "logs/mppo/LuxS2-v0_2").mkdir()  # a newer run that saved nothing
    played = python("-m", "rl_zoo3.enjoy", "--algo", "mppo", "--env", "LuxS2-v0", "-n", 21)
    assert "Episode Length 20" in played and "`random` plays" not in played
    python("-m", "rl_zoo3.record_video", "--algo", "mppo", "--env", "LuxS2-v0", "-n", 5)
    assert next(run.glob("videos/*.mp4")).stat().st_size > 1000

    python(*TRAIN, "--env", "LuxS2Small-v0", *small, "-i", run / "LuxS2-v0.zip", "--track")
    assert list(tmp_path.glob("wandb/offline-run-*"))
    assert MPPO.load(tmp_path / "logs/mppo/LuxS2Small-v0_1/LuxS2Small-v0").action_space.shape == (32, 32, 6)


def test_the_zoos_own_algorithms_are_untouched_and_the_hook_can_be_off(python, tmp_path):
    ppo = ("-m", "rl_zoo3.train", "--algo", "ppo", "--env", "CartPole-v1", "-n", 512, "--seed", 3)
    python(*ppo)
    python(*ppo, SB3_EXT_NO_HOOK="1")
    with_us, without = (
        PPO.load(tmp_path / f"logs/ppo/CartPole-v1_{run}/CartPole-v1.zip").policy.state_dict() for run in (1, 2)
    )
    assert all(with_us[name].equal(without[name]) for name in without)

    assert "invalid choice: 'mppo'" in python(*TRAIN, succeeds=False, SB3_EXT_NO_HOOK="1")
    assert "Saving to" in python(*CLI, "train", "--algo", "mppo", "--env", "CartPole-v1", "-n", 64, SB3_EXT_NO_HOOK="1")


def test_a_zoo_that_we_do_not_recognise_gets_one_message(python):
    printed = python("-c", "import rl_zoo3.utils as u; u.get_model_path = lambda x: x; import rl_zoo3.train")
    assert (
        printed.count("does not recognise this RL Zoo") == 1 and "rl-zoo3==" in printed and "Traceback" not in printed
    )


def test_action_masks_reach_the_zoos_evaluation_and_playback(python):
    flags = ("-n", 256, "--eval-freq", 64, "--vec-env", "subproc", "-params", "n_envs:1")
    python(*TRAIN, *TINY, "--env", "Match-v0", *flags)
    # Only in a new process does the playback depend on --gym-packages.
    enjoy = ("-m", "rl_zoo3.enjoy", "--algo", "mppo", "--env", "Match-v0", *TINY, "--no-render", "--stochastic")
    assert "Mean reward" in python(*enjoy)


def test_a_recipe_as_people_save_it(train):
    clean = train("Nim-v0", NIM, "-n", "200", "--seed", "1")
    messy = "\ufeff" + NIM.replace("n_steps: 16", "<<: {n_steps: 1.6e1}  # é").replace("\n", "\r\n")
    assert np.array_equal(
        train("Nim-v0", messy, "-n", "200", "--seed", "1").policy.parameters_to_vector(),
        clean.policy.parameters_to_vector(),
    )
    assert clean.lr_schedule(0.9) == pytest.approx(1e-3) and clean.lr_schedule(1) == pytest.approx(1e-5)
    assert (clean.observation_space["obs"].shape, clean.observation_space["mask"].shape) == ((20,), (3,))
    assert list(clean.preprocessing.mean_and_std) == ["obs"]


def test_a_gymnasium_wrapper_applies_to_our_games(train, tmp_path):
    train("Nim-v0", NIM + "  env_wrapper: {gymnasium.wrappers.TimeLimit: {max_episode_steps: 2}}", "-n", "600")
    assert len(list(tmp_path.glob("logs/mppo/Nim-v0_1/*.monitor.csv"))) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n_epochs", "n_epoch", "Unknown recipe key 'n_epoch'. Did you mean 'n_epochs'"),
        ("spike_", "cosine_", "learning_rate: Unknown schedule 'cosine'"),
        ("self: 1", "slef: 1", "Did you mean 'self'"),
        ("n_epochs: 1", "policy_kwargs: {net_arch: 64}", "net_arch must be a list"),
        ("n_epochs: 1", "policy_kwargs: {activation_fn: Relu}", "Did you mean 'ReLU'"),
        ("n_epochs: 1", "normalize_advantage: 'no'", "must be true or false"),
        ("most_stones: 9", "seed: 9", "use --seed"),
        ("freq:", "frequency:", "Did you mean 'freq'"),
        ("  policy: MlpPolicy\n", "", "has no policy"),
        ("Nim-v0", "Nim-v1", "for 'Nim-v0'. Did you mean 'Nim-v1'"),
        ("  n_envs", "\tn_envs", "(?s)Cannot read recipe.yml.*line 5"),
        ("n_epochs: 1", "n_steps: 8", "n_steps is given twice\n.*line 7"),
        (NIM, "# to come", "holds no recipes"),
        (NIM, "Nim-v0:", "has no n_timesteps and no policy"),
        ("Nim-v0:\n", "", "goes under its env's id"),
        ("MlpPolicy", "nowhere.Policy", "No module named 'nowhere'"),
        ("n_epochs: 1", "policy_kwargs: dict(activation_fn=nn.Relu)", "no attribute 'Relu'"),
        ("n_epochs: 1", "policy_kwargs: 64", "policy_kwargs takes settings"),
        ("n_epochs: 1", "policy_kwargs: {optimizer_class: Adamw}", "Did you mean 'AdamW'"),
        ("n_epochs: 1", "policy_kwargs: {optimizer_kwargs: {epz: 1}}", "Did you mean 'eps'"),
        ("normalize: true", "normalize: {norm_ob: false}", "Did you mean 'norm_obs'"),
    ],
)
def test_a_bad_recipe_gets_a_message_and_leaves_no_run(train, tmp_path, old, new, message):
    with pytest.raises(SystemExit, match=message):
        train("Nim-v0", NIM.replace(old, new))
    assert not list(tmp_path.glob("logs/mppo/*"))


def test_numbers_with_exponents_are_numbers_at_any_depth(train):
    optimizer = "policy_kwargs: {optimizer_class: RMSprop, optimizer_kwargs: {eps: 1e-3}}"
    recipe = NIM.replace("n_epochs: 1", optimizer).replace("normalize: true", "normalize: {clip_obs: 2E0}")
    model = train("Nim-v0", recipe.replace("most_stones: 9", "most_stones: 1e1"), "-n", "8")
    assert (model.policy.optimizer.defaults["eps"], model.preprocessing.clip) == (1e-3, 2)
    assert repr(model.env_kwargs["most_stones"]) == "10"


def test_flags_take_yaml_as_well_as_python(train):
    params = ("learning_rate:lin_3e-4", "n_steps:2**3", "normalize:false", "policy_kwargs:{'activation_fn':th.nn.ELU}")
    model = train("Nim-v0", NIM, "-n", "8", "-params", *params, "--env-kwargs", "opponents:self", "pool:{window: 3}")
    assert (model.lr_schedule(1), model.n_steps, model.preprocessing.mean_and_std) == (3e-4, 8, {})
    assert model.policy_kwargs["activation_fn"].__name__ == "ELU"
    assert (model.env_kwargs["opponents"], model.env_kwargs["pool"]) == ("self", {"window": 3})


@pytest.mark.parametrize(
    ("env_id", "flags", "message"),
    [
        ("Nim-V0", (), "Did you mean 'Nim-v0'"),
        ("Nim-v0", ("-i", "missing.zip"), "none at missing.zip"),
        ("Nim-v0", ("--gym-packages", "nowhere"), "Cannot import nowhere"),
        ("Nim-v0", ("--device", "gpu"), "Cannot use the device 'gpu'"),
        ("Nim-v0", ("--device", "xla"), "Cannot use the device 'xla'"),
        ("Nim-v0", ("-params", "n_steps"), "name:value"),
        ("Nim-v0", ("-params", "warm_start:dict(bot=perfect)"), "'perfect' is not defined"),
        ("Nim-v0", ("--env-kwargs", "n_envs:3"), "n_envs is not an env setting"),
        ("Pendulum-v1", (), "Actions must be Discrete"),
    ],
)
def test_a_bad_flag_gets_a_message(train, env_id, flags, message):
    with pytest.raises(SystemExit, match=message):
        train(env_id, None, *flags)


def shipped_recipes():
    for path in sorted([*ROOT.glob("zoo_configs/*.yml"), *ROOT.glob("hyperparams/*.yml")]):
        for env_id in () if path.name.startswith(("pbt_", "sweep_")) else yaml.safe_load(path.read_bytes()):
            any_env = "Nim-v0" if path.stem == "alphazero" else "Acrobot-v1"
            yield pytest.param(path, any_env if env_id == "default" else env_id, id=f"{path.stem}-{env_id}")


@pytest.mark.slow
@pytest.mark.parametrize(("path", "env_id"), list(shipped_recipes()))
def test_every_shipped_recipe_starts_and_steps(train, path, env_id):
    algo = next((name for name in (path.stem, path.stem.split("_")[0]) if name in ALGORITHMS), "mppo")
    short = (
        ("learning_starts:0", "train_freq:2")
        if algo in ("mqrdqn", "muzero", "alphazero")
        else ("n_steps:2", "n_epochs:1")
    )
    if algo == "mars":  # it plays whole games
        short = ("n_delta:1", "n_eval_episodes:1", "n_jobs:1", "champion:False", "--eval-freq", "-1")
    flags = ("-conf", str(path), "--gym-packages", *EXAMPLES, "-n", "8", "-params", "n_envs:4", *short)
    model = train(env_id, None, *flags, algo=algo)
    if algo == "mars":
        assert model.num_games >= 1 and model._n_updates >= 1
    else:
        assert 8 <= model.num_timesteps < 12 and model.policy.optimizer.state


@pytest.mark.slow
@pytest.mark.parametrize("algo", [name for name in ALGORITHMS if name not in ("mppo", "mars")])
def test_each_algorithm_trains_resumes_and_plays_back_through_the_zoo(algo, train, zoo_enjoy, tmp_path):
    from sb3_ext.zoo.commands import resume_training

    own = {
        "mqrdqn": "train_freq: 16\n  policy_kwargs: {n_quantiles: 4}",
        **dict.fromkeys(["muzero", "alphazero"], "learning_starts: 100\n  search: {n_simulations: 2}"),
    }.get(algo, "n_steps: 16\n  frame_stack: 2")
    recipe = (
        NIM.replace("6e3", "900").replace("n_steps: 16\n  n_epochs: 1", own).replace("\n  frame_stack: 2\n  l", "\n  l")
    )
    stopped = train("Nim-v0", f"{recipe}  callback: tests.zoo.test_zoo.StopHalfWay\n", algo=algo)
    assert 450 <= stopped.num_timesteps < 460
    run = tmp_path / f"logs/{algo}/Nim-v0_1"
    resume_training(run)
    model, state = load_model(str(model_in(run))), read_state(run)
    assert 900 <= model.num_timesteps < 1000
    assert_ended_its_schedule(model, 900)
    assert state["pools"][0]["n_kept"] >= 3
    assert algo not in ("mqrdqn", "muzero", "alphazero") or state["model"]["replay_buffer"].size() >= 900

    env_id = "Nim-v0" if algo == "alphazero" else "Match-v0"  # a gymnasium env has no forward model
    if algo != "alphazero":
        train(env_id, None, "-n", "64", "--eval-freq", "32", "--env-kwargs", "mask_source:'info'", algo=algo)
    assert "Mean reward" in zoo_enjoy(env_id, "--stochastic", "-n", "50", algo=algo)  # an illegal action would raise


def test_each_periodic_checkpoint_can_have_a_gif_which_leaves_the_run_as_it_was(train, tmp_path):
    flags = ("-n", "192", "--save-freq", "96", "--seed", "1", "--eval-freq", "-1")
    plain, filmed = (train("Nim-v0", recipe, *flags) for recipe in (NIM, f"{NIM}  save_gifs: true\n"))
    assert np.array_equal(plain.policy.parameters_to_vector(), filmed.policy.parameters_to_vector())
    checkpoints = sorted(tmp_path.glob("logs/mppo/Nim-v0_2/rl_model_*.zip"))
    assert checkpoints and sorted(tmp_path.rglob("*.gif")) == [path.with_suffix(".gif") for path in checkpoints]
    for env_id in ("Brawl-v0", "CartPole-v1"):
        with pytest.raises(SystemExit, match="save_gifs needs"):
            train(env_id, None, *flags, "-params", "save_gifs:True")


class StopHalfWay(BaseCallback):
    def _on_step(self):
        return self.num_timesteps < 450 or self.model._num_timesteps_at_start > 0


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_run_resumes_where_it_was(run, tmp_path, offline_environ, stop):
    (tmp_path / "nim.yml").write_text(NIM.replace("6e3", "2400") + "  callback: {tests.waiting.Gate: {step: 900}}\n")
    folder = tmp_path / "logs/mppo/Nim-v0_1"
    flags = ("--env", "Nim-v0", "-conf", "nim.yml", "--save-freq", "100", "-tb", "tb", "--verbose", "0")
    command = [sys.executable, *TRAIN, *TINY, *flags]
    with subprocess.Popen(command, cwd=tmp_path, env=offline_environ, stdout=subprocess.DEVNULL) as process:
        await_gate(tmp_path, process)
        refusal = run("resume", folder)
        process.send_signal(stop)
        open_gate(tmp_path)
    assert process.returncode == (143 if stop == signal.SIGTERM else -stop)
    assert "is in use by another process" in refusal
    before, state_before = MPPO.load(folder / "resume.zip"), read_state(folder)
    assert 300 < before.num_timesteps < 2400
    if stop == signal.SIGTERM:
        assert MPPO.load(folder / "Nim-v0.zip").num_timesteps == before.num_timesteps

    assert (folder / "Nim-v0/vecnormalize.pkl").is_file()

    (tmp_path / "tb/Nim-v0/MPPO_2").mkdir()  # a later run's curves
    printed = run("resume", folder)
    assert [len(os.listdir(tmp_path / f"tb/Nim-v0/MPPO_{number}")) for number in (1, 2)] == [2, 0]
    assert f"Resuming at step {before.num_timesteps:,} of 2,400" in printed and os.listdir(folder.parent) == [
        folder.name
    ]
    after, state = MPPO.load(folder / "Nim-v0.zip"), read_state(folder)
    assert 2400 <= after.num_timesteps < 2500
    assert after.policy.optimizer.state_dict()["state"][0]["step"] == after._n_updates >= 33
    assert_ended_its_schedule(after, 2400)
    old_steps, steps = ([each["step"] for each in saved["pools"][0]["snapshots"]] for saved in (state_before, state))
    assert steps[: len(old_steps)] == old_steps and len(steps) == len(set(steps)) >= 7
    assert state["normalizer"]["obs_rms"]["obs"].count > 1.9 * 2400  # two ticks a decision
    evaluated_at = np.load(folder / "evaluations.npz")["timesteps"]
    assert evaluated_at[0] < before.num_timesteps < evaluated_at[-1]


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_a_signal_saves_first_though_it_reaches_the_envs_processes_too(tmp_path, offline_environ, stop, status):
    run = tmp_path / "logs/mppo/CartPole-v1_1"
    command = [sys.executable, *TRAIN, "--env", "CartPole-v1", "--vec-env", "subproc", "-params", "n_envs:2"]
    command += ["callback:'tests.waiting.Gate'", "--eval-freq", "-1"]
    with subprocess.Popen(command, cwd=tmp_path, env=offline_environ, process_group=0) as process:
        await_gate(tmp_path, process)
        os.killpg(process.pid, stop)
        open_gate(tmp_path)
    assert process.returncode == status and 0 < MPPO.load(run / "CartPole-v1").num_timesteps < 100_000


def test_a_normalised_agent_plays_and_goes_on_training_on_another_map_size(train, tmp_path):
    small = ("-n", "16", "-params", "n_envs:2", "n_steps:8")
    first = train("LuxS2Small-v0", None, *small, "normalize:True").preprocessing.mean_and_std["obs"][0]
    (tmp_path / "logs/mppo/LuxS2Small-v0_1/LuxS2Small-v0.zip").rename("alone.zip")
    assert (
        evaluate(Contest("alone.zip", "idle", "LuxS2-v0", env_kwargs={"max_episode_length": 3}), 1)["mean_length"] == 3
    )

    frozen = "normalize:dict(training=False)"
    assert np.array_equal(
        train("LuxS2-v0", None, "-i", "alone.zip", *small, frozen).preprocessing.mean_and_std["obs"][0], first
    )
    with pytest.raises(SystemExit, match="trained with normalize: true"):
        train("LuxS2-v0", None, "-i", "alone.zip", *small)


def test_a_runs_folder_stands_for_its_furthest_model(train, tmp_path):
    model, run = train("Nim-v0", NIM, "-n", "64"), tmp_path / "logs/mppo/Nim-v0_1"
    assert model_in(run).name == "Nim-v0.zip"
    assert evaluate(Contest(str(model_in(run)), str(run)), 2)["episodes"] == 2
    model.num_timesteps += 1
    model.save(run / "resume.zip")
    assert model_in(run).name == "resume.zip"
