"""A flag or a key takes effect, or the user is told by name."""

import argparse
import importlib
import re
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext import MPPO, InputError
from sb3_ext.runs.run import Run
from sb3_ext.zoo import register
from tests.test_yaml_text import LAUGHS
from tests.tiny_games import Match

QUICK = "default:\n  policy: MlpPolicy\n  n_timesteps: 32\n  n_envs: 2\n  n_steps: 8\n  n_epochs: 1\n  batch_size: 16\n"
RUN = Path("logs/mppo/Nim-v0_1")
OWN_CODE = """
import gymnasium
from stable_baselines3.common.callbacks import BaseCallback

def halving(left):
    return 5e-4 * (1 + left)

class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

class StopOnce(BaseCallback):
    def _on_step(self):
        return self.num_timesteps != 20

recipe = dict(policy="MlpPolicy", n_timesteps=64, n_steps=16, batch_size=16, n_epochs=1)
hyperparams = {"default": dict(recipe, learning_rate=halving, env_wrapper=Doubled, callback=StopOnce())}
"""


def test_repeated_flags_add_up(train):
    flags = ["-params", "gamma:0.5", "n_epochs:3", "-params", "n_epochs:2"]
    flags += ["--env-kwargs", "most_stones:7", "--env-kwargs", "opponents:random"]
    flags += ["--gym-packages", "json", "--gym-packages", "csv"]
    model = train("Nim-v0", QUICK, *flags)
    assert (model.gamma, model.n_epochs, model.env_kwargs) == (0.5, 2, {"most_stones": 7, "opponents": "random"})
    with Run.resume(RUN) as run:
        assert run.plan.gym_packages == ["json", "csv"]


@pytest.mark.parametrize("normalize", ["{norm_obs: 'false'}", "dict(norm_obs='False')", "'false'"])
def test_a_quoted_false_turns_normalisation_off(train, normalize):
    assert train("Nim-v0", f"{QUICK}  normalize: {normalize}").preprocessing.mean_and_std == {}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["-params", "vec_env_wrapper:{stable_baselines3.common.vec_env.VecCheckNan: {check_inf: 'false'}}"],
            "VecCheckNan.check_inf is the text",
        ),
        (["-params", "gamma:0.9", "normalize:{gamma: 0.5}"], "normalize's gamma has no effect"),
        (["-params", "monitor_kwargs:{override_existing: false}"], "override_existing has no effect"),
        (["-params", "save_gifs:True"], "save_gifs has no effect"),
        (["--save-replay-buffer"], "--save-replay-buffer has no effect"),
        (["--n-trials", "3"], "--n-trials has no effect without -optimize"),
        (["--study-name", "s"], "--study-name has no effect"),
        (["--wandb-group", "g"], "--wandb-group has no effect without --track"),
        (["--eval-freq", "-1", "--eval-episodes", "5"], "--eval-episodes has no effect"),
        (["-n", "0"], "--n-timesteps has no effect"),
        (["--vec-env", "subproc"], "--vec-env subproc has no effect"),
    ],
)
def test_what_has_no_effect_is_named(train, flags, message):
    with pytest.warns(UserWarning, match=message):
        train("Nim-v0", QUICK, *flags)


@pytest.mark.parametrize("algo", ["mppo", "mqrdqn"])
def test_with_a_trained_agent_only_the_dropped_settings_that_differ_are_named(train, algo, recwarn):
    recipe = "default: {policy: MlpPolicy, n_timesteps: 8, n_steps: 4, batch_size: 4, %s}"
    recipe %= "policy_kwargs: {net_arch: [8], activation_fn: ELU}"
    train("Nim-v0", recipe, algo=algo)
    agent = ("-i", f"logs/{algo}/Nim-v0_1/Nim-v0.zip")
    train("Nim-v0", recipe, *agent, "-params", "policy_kwargs:dict(net_arch=(8,), activation_fn=nn.ELU)", algo=algo)
    assert not [each for each in recwarn if "With -i" in str(each.message)]
    with pytest.warns(UserWarning, match="the recipe's policy_kwargs.net_arch has no effect"):
        train("Nim-v0", recipe.replace("[8]", "[16]"), *agent, algo=algo)
    with pytest.warns(UserWarning, match="the recipe's policy has no effect"):
        train("Nim-v0", recipe.replace("MlpPolicy", "FlatCnnPolicy"), *agent, algo=algo)


def test_with_a_trained_agent_a_warm_start_is_named(train):
    train("Nim-v0", QUICK)
    with pytest.warns(UserWarning, match="warm_start has no effect"):
        model = train("Nim-v0", f"{QUICK}  warm_start: {{bot: perfect, steps: 16}}", "-i", str(RUN / "Nim-v0.zip"))
    assert model.cloned_steps == 0


@pytest.mark.parametrize("saved_by_the_release", [False, True])
def test_resuming_keeps_flags_that_were_typed_with_their_defaults(train, saved_by_the_release):
    recipe = f"{QUICK}  evaluation: {{freq: -1, episodes: 9, n_envs: 3}}"
    flags = ("--eval-freq=25000", "--eval-ep", "5")
    train("Nim-v0", recipe, *flags)
    if saved_by_the_release:
        (RUN / "Nim-v0/config.yml").write_text(recipe.removeprefix("default:"))
        (RUN / "Nim-v0/command.txt").write_text(f"python -m rl_zoo3.train {' '.join(flags)}")
    with Run.resume(RUN) as run:
        evaluation = run.recipe.evaluation
    assert (evaluation.freq, evaluation.episodes, evaluation.n_envs) == (25_000, 5, 3)


def test_resuming_keeps_saving_the_replay_buffer(train, run):
    train("Nim-v0", "default: {policy: MlpPolicy, n_timesteps: 8}", "--save-replay-buffer", algo="mqrdqn")
    buffer = Path("logs/mqrdqn/Nim-v0_1/replay_buffer.pkl")
    buffer.unlink()
    run("resume", buffer.parent)
    assert buffer.is_file()


@pytest.mark.parametrize(("env_id", "name"), [("Match-v1.5", "Match-v1.5"), ("own/Match.b-v0", "own-Match.b-v0")])
def test_an_id_with_a_dot_keeps_all_its_files(run, zoo_enjoy, monkeypatch, env_id, name):
    monkeypatch.setitem(gym.registry, env_id, gym.envs.registration.EnvSpec(env_id, Match))
    Path("r.yml").write_text(f"{QUICK}  normalize: true")
    run("train", "--algo", "mppo", "--env", env_id, "-conf", "r.yml", "--eval-freq", 16, "--save-freq", 32)
    folder = Path(f"logs/mppo/{name}_1")
    assert {f"{name}.zip", "best_model.zip", "rl_model_32_steps.zip"} <= {path.name for path in folder.iterdir()}
    assert "Resuming at step 32 of 32" in run("resume", folder)
    assert "Mean reward" in zoo_enjoy(env_id, "-n", "10")


def test_a_python_recipe_with_its_own_code_resumes_and_plays_once_the_file_is_gone(train, run, zoo_enjoy):
    Path("own.py").write_text(OWN_CODE)
    assert train("Match-v0", None, "-conf", "own.py", "-params", "clip_range:lambda left: left / 4").num_timesteps == 20
    Path("own.py").unlink()
    assert "Resuming at step 20 of 64" in run("resume", "logs/mppo/Match-v0_1")
    model = MPPO.load("logs/mppo/Match-v0_1/Match-v0.zip")
    assert model.num_timesteps >= 64
    assert (model.lr_schedule(0.5), model.clip_range(0.5)) == pytest.approx((7.5e-4, 0.125))
    assert "Mean reward" in zoo_enjoy("Match-v0", "-n", "10")


def test_a_wrapper_that_hides_the_mask_leaves_training_evaluation_and_playback_masked(train, zoo_enjoy):
    flat = "env_wrapper: gymnasium.wrappers.FlattenObservation\n  env_kwargs: {mask_source: pettingzoo}"
    train("Match-v0", f"{QUICK}  {flat}", "--eval-freq", "16")  # the env raises on an illegal action
    assert "Mean reward" in zoo_enjoy("Match-v0", "-n", "40", "--stochastic")


def test_playback_in_more_processes_than_memory_holds_is_refused(train, zoo_enjoy):
    train("Match-v0", QUICK)
    with pytest.raises(InputError, match="60,000 processes would take"):
        zoo_enjoy("Match-v0", "--n-envs", "60000")


def test_playback_gets_the_recipes_env_settings_beside_the_flags(train, zoo_enjoy):
    train("Match-v0", f"{QUICK}  env_kwargs: {{nvec: [5, 5]}}", "--env-kwargs", "mask_source:info")
    assert "Mean reward" in zoo_enjoy("Match-v0", "-n", "10")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-params", "n_envs:10**7"], "n_envs must be between 1 and 65,536"),
        (["--n-eval-envs", "10000000"], r"--n-eval-envs\) must be between 1 and 65,536"),
        (["--eval-episodes", "1000000000"], r"--eval-episodes\) must be between 1 and"),
        (["--eval-episodes", "0"], r"--eval-episodes\) must be between 1 and"),
        (["-params", "n_envs:60000", "--vec-env", "subproc", "--eval-freq", "-1"], "60,000 processes would take"),
        (["--device", "meta"], "Cannot use the device 'meta'"),
        (["-n", "999", "-params", "n_steps:500", "monitor_kwargs:{info_keywords: [ice]}"], "names 'ice', which"),
        (["--seed", str(2**32)], "--seed must be between"),
        (["--num-threads", str(10**10)], "--num-threads must be between"),
        (["-params", "gamma:10**10**10"], "-params.*gamma.*above 2"),
        (["-params", f"gamma:{LAUGHS}"], "more than 100,000 values"),
        (["-params", "policy_kwargs:'dict(net_arch=[10**10**10])'"], "policy_kwargs.*above 2"),
        (["--env-kwargs", "gravity:3"], "Cannot build .* of CartPole-v1.*'gravity'"),
        (["-params", "env_wrapper:TimeLimit"], "write it with its module"),
        (["-params", "env_wrapper:gymnasium.wrappers.TimeLimit"], "wrapper .*TimeLimit.*max_episode_steps"),
        (["-params", "env_wrapper:{a: 1, b: 2}"], "env_wrapper takes a class's name"),
        (["-params", "callback:json.JSONDecoder"], "subclasses of SB3's BaseCallback"),
        (["-params", "monitor_kwargs:{colour: red}"], "'colour'"),
        (["-params", "normalize:{norm_obs: perhaps}"], "norm_obs must be true or false"),
        (["-params", "normalize:{clip_obs: far}"], "clip_obs must be a number"),
        (["-params", "gamma:(x for x in ())"], "gamma cannot be saved"),
        (["-conf", "broken.py"], r"ZeroDivisionError.*\(broken.py, line 1\)"),
        (["--gym-packages", "broken"], r"Cannot import broken.*broken.py, line 1"),
        (["-f", "broken.py"], "broken.py"),
        (["-optimize", "--storage", "nowhere"], "Cannot use the storage nowhere"),
        (["-optimize", "--n-evaluations", "1000000000"], "--n-evaluations must be between"),
        (["-optimize", "-params", "search_space:{gamma: [0.9]}", "gamma:0.9"], "nothing to search"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_gets_a_message_and_leaves_no_run(train, tmp_path, monkeypatch, flags, message):
    (tmp_path / "broken.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SystemExit, match=message):
        train("CartPole-v1", QUICK, *flags)
    assert not list(tmp_path.glob("logs/mppo/*"))


@pytest.mark.parametrize("name", ["args.yml", "config.yml"])
@pytest.mark.parametrize(("text", "message"), [(f"a: {LAUGHS}", "more than 400,000 values"), ("", "holds no settings")])
def test_damaged_settings_are_named_by_resume_and_by_playback(train, run, zoo_enjoy, name, text, message):
    train("Nim-v0", QUICK)
    (RUN / "Nim-v0" / name).write_text(text)
    assert message in run("resume", RUN)
    with pytest.raises(SystemExit, match=message):
        zoo_enjoy("Nim-v0")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-params", "learning_rate:lambda left: 1e-3"], "args.yml is not trusted.*pickle.loads"),
        (["-params", "policy_kwargs:'dict(net_arch=[8])'"], "policy_kwargs is Python text"),
        (["-params", "env_wrapper:gymnasium.wrappers.OrderEnforcing"], "env_wrapper names a class"),
        (["--gym-packages", "colorsys"], "it imports colorsys"),
    ],
)
def test_an_untrusted_run_that_holds_code_is_not_resumed(train, run, monkeypatch, flags, message):
    train("Match-v0", QUICK, *flags)
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    assert re.search(message, run("resume", "logs/mppo/Match-v0_1", "--untrusted"))
    assert "colorsys" not in sys.modules


def test_untrusted_reaches_each_command_that_loads_a_checkpoint(train, run):
    train("Nim-v0", QUICK)
    assert "Saving to" in run("resume", RUN, "--untrusted")
    train("Nim-v0", QUICK, "-params", "learning_rate:lambda left: 1e-3")
    model = "logs/mppo/Nim-v0_2/Nim-v0.zip"
    nim = ("--algo", "mppo", "--env", "Nim-v0")
    for command in (
        ("export", model, "--format", "torchscript"),
        ("train", *nim, "-i", model),
        ("sweep", *nim, f"--env_kwargs.opponents={model}"),
    ):
        assert "is not trusted" in run(*command, "--untrusted"), command


class TerminatedInTheSecondTrial(BaseCallback):
    n_started = 0

    def _on_training_start(self):
        type(self).n_started += 1

    def _on_step(self):
        if self.n_started == 2:
            signal.raise_signal(signal.SIGTERM)
        return True


def test_sigterm_ends_a_study_with_its_report_and_a_sweep_with_its_model(run, monkeypatch, fake_wandb):
    monkeypatch.setattr(TerminatedInTheSecondTrial, "n_started", 0)
    own = "search_space: {gamma: [0.9]}\n  callback: tests.zoo.test_settings.TerminatedInTheSecondTrial"
    Path("r.yml").write_text(f"{QUICK}  {own}")
    nim = ("--algo", "mppo", "--env", "Nim-v0")
    assert run("train", *nim, "-conf", "r.yml", "-optimize", "--no-optim-plots") == 143
    (report,) = Path("logs/mppo").glob("report_*.csv")
    assert [line.rpartition(",")[2] for line in report.read_text().splitlines()[1:]] == ["COMPLETE", "FAIL"]

    TerminatedInTheSecondTrial.n_started = 1
    assert run("sweep", *nim, "--conf", "r.yml") == 143
    assert 0 < MPPO.load(RUN / "Nim-v0.zip").num_timesteps < 32


def test_a_swept_value_that_cannot_change_the_score_is_named(run, fake_wandb):
    Path("r.yml").write_text(QUICK)
    with pytest.warns(UserWarning, match="Tuning evaluation.episodes has no effect"):
        run("sweep", "--algo", "mppo", "--env", "Nim-v0", "--conf", "r.yml", "--evaluation.episodes=3")


def test_a_script_may_drive_the_zoos_manager_with_no_flags(train):
    flags_model = train("Nim-v0", QUICK, "--seed", "3", "-params", "gamma:0.5")
    register()
    manager_class = importlib.import_module("rl_zoo3.exp_manager").ExperimentManager
    manager = manager_class(
        argparse.Namespace(), "mppo", "Nim-v0", "logs", seed=3, config="recipe.yml", hyperparams={"gamma": 0.5}
    )
    model, recipe = manager.setup_experiment()
    manager.learn(model)
    manager.save_trained_model(model)
    saved = MPPO.load(Path(manager.save_path, "Nim-v0.zip"))
    assert recipe["gamma"] == 0.5
    assert np.array_equal(saved.policy.parameters_to_vector(), flags_model.policy.parameters_to_vector())
