import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch as th
from PIL import Image

from sb3_ext.comparison.curves import Curve
from sb3_ext.comparison.groups import StoredRun, read_groups
from sb3_ext.comparison.settings import differences, flattened
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.run import Run
from tests.conftest import ROOT

RECIPE = {"policy": "MlpPolicy", "n_timesteps": 64, "n_envs": 4, "n_steps": 8, "n_epochs": 1, "batch_size": 32}
RECIPE |= {"evaluation": {"freq": 32, "episodes": 2}}
TWO_SIDES = {"team_sizes": [1, 1]}
STORED = ROOT / "tests/stored/runs"


def showing(number, folder, seed=1, env_kwargs=TWO_SIDES, **changes):
    """A run of a game that the highest number wins, whose final agent always shows this one."""
    plan = Plan("mppo", "Show-v0", RECIPE | {"env_kwargs": env_kwargs} | changes, seed=seed)
    with Run.start(plan, folder) as run:
        run.train()
        with th.no_grad():
            run.model.policy.action_net.bias[number] = 100
        run.save()
    return str(run.folder.path)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    return {
        "high": [showing(3, folder, seed) for seed in (1, 2, 3)],
        "mixed": [showing(number, folder, seed, gamma=0.5) for seed, number in enumerate((3, 2, 0))],
        "low": [showing(1, folder, seed, gamma=0.9) for seed in (1, 2, 3)],
    }


def test_runs_are_grouped_by_recipe_and_every_pair_of_them_meets(run, runs):
    first, *others = runs["high"]
    report = json.loads(run("compare", first, *runs["mixed"], *others, f"{first}/", "--episodes", 18, "--json"))
    assert [[each["run"] for each in recipe["runs"]] for recipe in report["recipes"]] == [runs["high"], runs["mixed"]]
    assert [each["seed"] for each in report["recipes"][1]["runs"]] == [0, 1, 2]
    assert report["differences"] == {"gamma": [None, "0.5"]}
    assert report["notes"] == []

    last_rewards = [np.load(f"{folder}/evaluations.npz")["results"][-1].mean() for folder in runs["mixed"]]
    assert report["recipes"][1]["last"]["eval/mean_reward"]["mean"] == pytest.approx(np.mean(last_rewards))
    (meeting,) = report["head_to_head"]
    assert meeting["scores"] == [[0.5, 1, 1]] * 3
    assert (meeting["wins"], meeting["draws"], meeting["losses"]) == (12, 6, 0)
    assert "too few, or vary too much" in meeting["verdict"]
    assert Image.open("comparison.png").width > 1000


def test_the_text_says_which_is_stronger_or_that_the_games_cannot_tell(run, runs):
    printed = run("compare", *runs["low"], *runs["high"], "--episodes", 8, "--metrics", "win_rate/self")
    assert "A against B, on Show-v0: 0 wins, 0 draws, 18 losses." in printed  # two for each pair of runs
    assert "B is a stronger recipe than A." in printed
    printed = run("compare", runs["high"][0], runs["mixed"][0], "--episodes", 8)
    assert "These 8 games cannot tell A and B apart." in printed
    assert "A has one run, so its curves have no interval." in printed


@pytest.mark.parametrize(("team_sizes", "n_games"), [([1, 1, 1], 12), ([2], 10)], ids=["three sides", "co-operative"])
def test_other_tables(run, tmp_path, team_sizes, n_games):
    settings = {"team_sizes": team_sizes}
    folders = [showing(number, tmp_path, env_kwargs=settings, gamma=number / 4) for number in (2, 1)]
    (meeting,) = json.loads(run("compare", *folders, "--episodes", 10, "--json"))["head_to_head"]
    assert (meeting["wins"], meeting["draws"], meeting["losses"]) == (n_games, 0, 0)


def test_curves_by_cpu_time_are_the_same_values_at_their_own_times(runs):
    (group,) = read_groups(runs["high"][:1])
    timed = replace(group.runs[0], clock=Curve.through([(0, 0), (32, 5), (64, 7)]))
    (by_steps,) = group.by_steps("eval/mean_reward")
    (by_time,) = replace(group, runs=[timed]).by_cpu_time("eval/mean_reward")
    assert (by_steps.x.tolist(), by_time.x.tolist()) == ([32, 64], [5, 7])
    assert by_time.y.tolist() == by_steps.y.tolist()


def test_runs_of_the_first_release_are_compared_and_told_what_they_lack(run):
    folders = [STORED / "mppg/Race-v0_1", STORED / "mqrdqn/Race-v0_1"]
    packages = ("--gym-packages", "tests.stored.users_code")
    report = json.loads(run("compare", *folders, "--episodes", 4, "--json", *packages))
    assert report["differences"]["algo"] == ["mppg", "mqrdqn"]
    assert report["recipes"][0]["runs"][0]["cpu_seconds"] is None
    assert report["notes"][0].startswith(f"No CPU time is recorded for {folders[0]}, {folders[1]}.")
    assert "from the monitor files, with estimated steps" in report["notes"][1]
    assert sum(report["head_to_head"][0][key] for key in ("wins", "draws", "losses")) == 4

    rewards = np.loadtxt(folders[0] / "0.monitor.csv", delimiter=",", skiprows=2)[:, 0]
    stored = StoredRun.read(str(folders[0]))
    curve = stored.curves["rollout/ep_rew_mean"]
    assert (curve.x[-1], curve.y[-1]) == pytest.approx((stored.steps, rewards[-100:].mean()))


def test_shipped_agents_have_settings_but_no_plot(run):
    report = json.loads(run("compare", "lux", "lux-quickstart", "--episodes", 0, "--json"))
    assert report["differences"]["warm_start.bot"] == ["planner", None]
    assert "None of the runs has recorded a reward, so there is no plot." in report["notes"]
    assert not Path("comparison.png").exists()


def test_agents_that_cannot_meet_still_have_their_settings_and_curves_compared(run, runs):
    printed = run("compare", runs["high"][0], "lux")
    assert "A against B was not played." in printed and "does not fit this env" in printed
    assert "No eval/mean_reward is recorded for lux." in printed
    assert "their curves may not measure the same thing" in printed
    assert Path("comparison.png").is_file()


def test_a_copied_run_is_no_new_seed_and_odd_names_stay_text(run, tmp_path):
    original = showing(0, tmp_path, env_kwargs=TWO_SIDES | {"opponents": {"zero": 1}})
    copy = shutil.copytree(original, tmp_path / "[red]$x^$")
    recipe_file = Path(shutil.copytree(original, "other"), "Show-v0/config.yml")
    recipe_file.write_text(recipe_file.read_text().replace("zero", r"$\nope{$[/b]"))
    printed = run("compare", original, copy.name, "other", "--episodes", 0)
    assert "[red]$x^$" in printed and r"$\nope{$[/b]" in printed
    assert "Runs of A share a seed" in printed
    assert "against" not in printed


def test_settings_differ_by_meaning_and_not_by_spelling():
    first = {"n_timesteps": 1e6, "policy_kwargs": {"net_arch": (8, 8)}, "env_kwargs": {}, "save_gifs": True}
    second = {"n_timesteps": 1_000_000, "policy_kwargs": {"net_arch": [8, 8]}}
    assert differences([flattened(first), flattened(second)]) == {}
    assert differences([flattened(first), flattened(first | {"unit_credit": {}})]) == {"unit_credit": [None, "{}"]}
    assert flattened({"learning_rate": lambda left: left}) != flattened({"learning_rate": lambda left: left / 2})


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("nowhere",), "nowhere is neither the folder of a run"),
        ((ROOT / "tests/stored/checkpoints/mppo.zip",), "For checkpoints alone, use sb3-ext rate."),
        (("--metrics", "eval/mean_rewad"), "Did you mean 'eval/mean_reward'?"),
        (("-o", "plot.txt"), "Valid choices: .png"),
        (("--episodes", 2_000_000), "--episodes must be between"),
        (("--env-kwargs", "teams:3"), "could not be played under this --env or --env-kwargs"),
    ],
)
def test_bad_input_gets_a_message(run, runs, args, message):
    assert message in run("compare", runs["high"][0], runs["low"][0], *args)


def test_a_damaged_record_is_refused_by_name(run, runs):
    shutil.copytree(runs["high"][0], "copy")
    Path("copy/evaluations.npz").write_bytes(b"PK\x03\x04")
    assert "Cannot read copy/evaluations.npz" in run("compare", "copy")


def test_untrusted_refuses_settings_that_hold_code(run, runs):
    recipe_file = Path(shutil.copytree(runs["high"][0], "copy"), "Show-v0/config.yml")
    recipe_file.write_text("gamma: !!python/object/apply:os.mkdir [made]")
    assert "is not trusted" in run("compare", "copy", "--untrusted")
    assert not Path("made").exists()
