import subprocess
import sys

import optuna
import pytest
import yaml

from sb3_ext import MPPO
from sb3_ext.core.search_space import parse_space
from sb3_ext.registry import ALGORITHMS, algorithm_class
from sb3_ext.runs.experiment import Experiment, fixed_opponents
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.run import Run
from sb3_ext.zoo.commands import run_training

RECIPE = {"policy": "MlpPolicy", "policy_kwargs": {"net_arch": [8]}, "n_timesteps": 512, "n_envs": 16, "n_steps": 4}
RECIPE |= {"learning_rate": "lin_1e-3", "env_kwargs": {"opponents": {"self": 1, "perfect": 1}}}
STUDY = ["--storage", "study.log", "--study-name", "s"]


@pytest.fixture
def flags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])

    def write(algo="mppo", **changes):
        epochs = {} if algo in ("mqrdqn", "muzero", "alphazero") else {"n_epochs": 2}
        recipe = RECIPE | epochs
        if algo == "mars":
            recipe = {key: value for key, value in RECIPE.items() if key != "n_steps"}
        (tmp_path / "nim.yml").write_text(yaml.dump({"Nim-v0": recipe | changes}))
        return ["--algo", algo, "--env", "Nim-v0", "-conf", "nim.yml", "--no-optim-plots", *STUDY]

    return write


def trials():
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("study.log"))
    return optuna.load_study(study_name="s", storage=storage).trials


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_is_tuned_with_its_network_and_opponents_and_trial_0_is_loaded(flags, tmp_path, algo):
    off_policy = {"n_steps": 1, "learning_starts": 100, "n_timesteps": 200}
    command = flags(algo, **(off_policy if algo in ("mqrdqn", "muzero", "alphazero") else {}))
    run_training([*command, "-optimize", "--n-trials", "2", "--optimization-log-path", "kept", "--seed", "1"])
    first, second = trials()
    assert first.params.keys() == algorithm_class(algo).search_space.keys() and first.params != second.params
    assert -1 <= first.value <= 1 and not list(tmp_path.glob(f"logs/{algo}/Nim*"))

    setting = "delta_std" if algo == "mars" else "gamma"
    run_training([*command, "--trial-id", "0", "-params", f"{setting}:0.5"])
    for folder, value in (("kept/trial_0", first.params[setting]), (f"logs/{algo}/Nim-v0_1", 0.5)):
        used = yaml.unsafe_load((tmp_path / folder / "Nim-v0/config.yml").read_text())
        assert used["learning_rate"] == f"lin_{first.params['learning_rate']}" and used[setting] == value
        assert (used["policy_kwargs"], used["env_kwargs"]) == (RECIPE["policy_kwargs"], RECIPE["env_kwargs"])


@pytest.mark.slow
def test_poor_trials_are_pruned(flags):
    space = {"learning_rate": [0.0, 0.01]}
    command = flags(search_space=space, n_timesteps=1500, n_epochs=4, evaluation={"episodes": 60, "n_envs": 20})
    options = ["--n-trials", "8", "--n-evaluations", "3", "--n-startup-trials", "2", "--sampler", "random"]
    run_training([*command, "-optimize", *options, "--seed", "0"])
    pruned = [trial for trial in trials() if trial.state == optuna.trial.TrialState.PRUNED]
    assert pruned and all(len(trial.intermediate_values) < 3 for trial in pruned)
    assert max(trials(), key=lambda trial: trial.value).params == {"learning_rate": 0.01}


def test_two_workers_share_a_study(flags, offline_environ):
    command = [sys.executable, "-m", "rl_zoo3.train", *flags(), "-optimize", "--gym-packages", "tests.tiny_games"]
    workers = [subprocess.Popen([*command, "--n-trials", "2", "--n-jobs", jobs], env=offline_environ) for jobs in "12"]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert len({str(trial.params) for trial in trials() if trial.value is not None}) == 4


def test_the_objective_is_against_fixed_opponents_under_the_recipes_own_rewards(tmp_path):
    assert fixed_opponents("Nim-v0", {"opponents": {"self": 1, "pool": 1}}) == {"random": 1}
    assert fixed_opponents("HexBattle-v0", {"opponents": "self"}) == {"stupid": 1}
    experiment = Experiment(Plan("mppo", "Nim-v0", RECIPE | {"evaluation": {"episodes": 40, "objective": "win_rate"}}))
    with Run.at(experiment.plan({"env_kwargs.reward_weights.stones": 100}, 0), tmp_path) as run:
        assert run.model.env_kwargs["reward_weights"] == {"win": 1, "stones": 100}
        scores = experiment.score(run, 0)
    assert scores["objective"] == scores["win_rate"] < 0.25  # against itself it would be a half
    assert scores["reward"] == pytest.approx(2 * scores["win_rate"] - 1)


@pytest.mark.parametrize(
    ("changes", "extra", "message"),
    [
        ({"search_space": {"gama": [0.9]}}, ["-optimize"], "Did you mean 'gamma'"),
        ({"evaluation": {"env_kwargs": {"opponents": "perfet"}}}, ["-optimize"], "Did you mean 'perfect'"),
        ({"search_space": {"gamma": [0.9, 9.5, 0.99]}}, ["-optimize"], "gamma must be between 0 and 1"),
        ({"evaluation": {"objective": "winrate"}}, ["-optimize"], "Did you mean 'win_rate'"),
        ({}, ["--trial-id", "3"], "has no trial 3"),
    ],
)
def test_mistakes_are_named_and_not_pruned(flags, changes, extra, message):
    with pytest.raises(SystemExit, match=message):
        run_training([*flags(**changes), *extra])


def test_a_trial_that_diverges_is_pruned(flags, monkeypatch):
    monkeypatch.setattr(MPPO, "train", lambda self: (_ for _ in ()).throw(FloatingPointError("not finite")))
    with pytest.raises(SystemExit, match="No trial ran to its end"):
        run_training([*flags(), "-optimize", "--n-trials", "1"])
    assert [trial.state for trial in trials()] == [optuna.trial.TrialState.PRUNED]


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_both_ends_of_each_space_are_valid(algo):
    Experiment(Plan.read(algo, "Connect4-v0" if algo == "alphazero" else "CartPole-v1")).check(
        parse_space(algorithm_class(algo).search_space)
    )
