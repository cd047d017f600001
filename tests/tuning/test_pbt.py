import json
import signal
import subprocess
import sys
from datetime import datetime
from unittest.mock import Mock

import cloudpickle
import pytest
import torch as th
import yaml

from sb3_ext import MPPO, InputError
from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.evaluation.tracking import Tracking
from sb3_ext.registry import ALGORITHMS
from sb3_ext.storage.checkpoints import read_settings
from sb3_ext.storage.trust import distrusting
from sb3_ext.tuning.member import train_generation
from sb3_ext.tuning.population import Population, Settings
from tests.conftest import ROOT
from tests.waiting import await_gate, open_gate

SETTINGS = {
    **{"algo": "mppo", "env": "Nim-v0", "name": "nim", "gym_packages": ["tests.tiny_games"], "interval": 500},
    "recipe": {"n_timesteps": 2000, "n_steps": 5, "n_epochs": 1, "learning_rate": "lin_1e-3", "num_threads": 1}
    | {"evaluation": {"episodes": 50}},
    "mutations": {
        "learning_rate": {"log": [1e-4, 1e-2]},
        "n_steps": {"int": [2, 6]},
        "env_kwargs.reward_weights.stones": {"uniform": [0, 0.1]},
    },
}


def gated_in(generation):
    """Settings under which every member stops at a gate, half way through that generation."""
    gate = {"tests.waiting.Gate": {"step": int((generation - 0.5) * SETTINGS["interval"])}}
    return SETTINGS | {"recipe": SETTINGS["recipe"] | {"callback": gate}}


def create(folder, **changes):
    return Population.create(Settings(**SETTINGS | changes), folder)


@pytest.mark.slow
@pytest.mark.parametrize("algo", [name for name in ALGORITHMS if name != "mars"])
def test_a_mutation_reaches_the_live_optimisers_and_env_and_the_schedule_goes_on(algo, tmp_path, monkeypatch):
    recipe = dict(SETTINGS["recipe"])
    if algo in ("mqrdqn", "muzero", "alphazero"):
        recipe |= {"learning_starts": 100, "n_envs": 16, "train_freq": 4}
        del recipe["n_epochs"]
    population, seen = create(tmp_path, algo=algo, recipe=recipe), []
    run_learner = MaskedAlgorithm._run_learner

    def spy(model, buffer, settings):
        optimizer = model.policy.optimizer
        weights = model.env.get_attr("arena")[0].reward_weights.values.tolist()
        updates = max((state["step"].item() for state in optimizer.state.values()), default=0)
        seen.append((model.num_timesteps, optimizer.param_groups[0]["lr"], model.n_steps, weights, updates))
        return run_learner(model, buffer, settings)

    first = train_generation(population, 1, 0, 0, dict.fromkeys(population.space, 0.0))
    monkeypatch.setattr(MaskedAlgorithm, "_run_learner", spy)
    second = train_generation(population, 2, 3, 0, dict.fromkeys(population.space, 1.0))
    assert 500 <= first["step"] < 600 and 1000 <= second["step"] < 1100 and seen[0][-1] > 0
    for step, learning_rate, n_steps, weights, _ in seen:
        rollout_start = max((earlier for earlier, *_ in seen if earlier < step), default=first["step"])
        assert step > first["step"] and learning_rate == pytest.approx(1e-2 * (1 - rollout_start / 2000))
        assert n_steps == 6 and weights == pytest.approx([1, 0.1])


def test_a_mutation_reaches_a_search_that_has_no_optimiser(tmp_path):
    recipe = {"n_timesteps": 200, "n_envs": 8, "n_delta": 4, "delta_std": 0.1, "evaluation": {"episodes": 8}}
    mutations = {"delta_std": {"log": [0.01, 1]}}
    population = create(tmp_path, algo="mars", recipe=recipe, mutations=mutations, interval=100)
    train_generation(population, 1, 0, 0, {"delta_std": 0.0})
    assert train_generation(population, 2, 3, 0, {"delta_std": 1.0})["step"] >= 200
    saved = [read_settings(path, "delta_std")["delta_std"] for path in tmp_path.rglob("resume.zip")]
    assert max(saved) == pytest.approx(1)


def test_a_member_that_diverges_is_recorded_and_can_go_on(tmp_path, monkeypatch):
    population, positions = create(tmp_path), dict.fromkeys(SETTINGS["mutations"], 0.5)
    run_learner = MaskedAlgorithm._run_learner

    def diverge(model, buffer, settings):
        model.policy.actor_critic.value_net.weight.data.fill_(th.inf)
        return run_learner(model, buffer, settings)

    with monkeypatch.context() as patch:
        patch.setattr(MaskedAlgorithm, "_run_learner", diverge)
        assert train_generation(population, 1, 0, 0, positions)["fitness"] is None
    assert train_generation(population, 2, 0, 0, positions)["fitness"] is not None


@pytest.mark.parametrize(
    ("flag", "resources", "device"),
    [("auto", {}, "cpu"), ("auto", {"gpu": 0.5}, "auto"), ("cuda", {"gpu": 1}, "cuda"), ("cpu", {"gpu": 1}, "cpu")],
)
def test_a_member_uses_a_gpu_only_if_it_has_claimed_one(flag, resources, device, tmp_path):
    settings = Settings(**SETTINGS | {"recipe": {"policy": "MlpPolicy", "n_timesteps": 1}, "resources": resources})
    population = Population(tmp_path, settings, "id", flag)
    assert cloudpickle.loads(cloudpickle.dumps(population)).plan({}, 0).device == device


@pytest.mark.parametrize(
    ("flag", "resources", "message"), [("cuda", {}, "claim its share"), ("cuda:1", {"gpu": 1}, "not cuda:1")]
)
def test_a_gpu_that_ray_has_not_given_is_refused(flag, resources, message, run, tmp_path):
    (tmp_path / "pbt.yml").write_text(yaml.safe_dump(SETTINGS | {"resources": resources}))
    assert message in run("pbt", "pbt.yml", "--device", flag)
    assert not (tmp_path / "logs").exists()


def test_a_sweeps_device_reaches_its_run(run):
    assert "Cannot use the device 'nowhere'" in run("sweep", "--algo", "mppo", "--env", "Nim-v0", "--device", "nowhere")


def test_a_generation_too_short_for_a_game_is_noted(tmp_path):
    mutations = {"gamma": [0.9]}
    short, long = (create(tmp_path, env="Match-v0", name=str(n), interval=n, mutations=mutations) for n in (40, 120))
    assert [train_generation(each, 1, 0, 0, {"gamma": 0})["finished_games"] for each in (short, long)] == [False, True]


def test_a_member_keeps_one_wandb_run_through_its_generations(tmp_path, fake_wandb):
    population, positions = create(tmp_path), dict.fromkeys(SETTINGS["mutations"], 0.5)
    for generation in (1, 2):
        record = train_generation(population, generation, 1, 1, positions, Tracking("project", group="nim"))
    assert len({(run.asked_for["id"], run.asked_for["group"]) for run in fake_wandb.runs}) == 1
    last = next(row for row in fake_wandb.runs[1].rows if "validation/objective" in row)
    assert fake_wandb.runs[1].log_artifact.call_count == 1
    assert (last["validation/objective"], last["mutations/n_steps"]) == (record["fitness"], 4)


def test_pb2_starts_its_own_ray_is_interrupted_resumes_and_ends_in_the_zoos_layout(
    python, run, zoo_enjoy, tmp_path, offline_environ
):
    (tmp_path / "pbt.yml").write_text(yaml.dump(gated_in(3) | {"name": "nim-{datetime}", "resources": {"cpu": 2}}))
    command = [sys.executable, "-m", "sb3_ext", "pbt", "pbt.yml", "--scheduler", "pb2"]
    with subprocess.Popen(command, cwd=tmp_path, env=offline_environ, stdout=subprocess.PIPE, text=True) as process:
        await_gate(tmp_path, process)
        (folder,) = tmp_path.glob("logs/pbt/nim-2*")
        assert "in use by another process" in run("pbt", folder)
        process.send_signal(signal.SIGTERM)
        open_gate(tmp_path)
        printed, _ = process.communicate()
    assert process.returncode == 143 and "Generation 2" in printed
    assert 2 <= len(before := Population.open(folder).history()) < 4

    python("-m", "sb3_ext", "pbt", folder, "--track")
    history = Population.open(folder).history()
    assert len(history) == 4 and history[: len(before)] == before
    assert all(any(record["parent"] != record["member"] for record in records) for records in history[1:])
    assert {path.parent.name for path in folder.glob("generation_*/member_?")} == {"generation_4"}
    assert len({path.name.rpartition("-")[2] for path in tmp_path.glob("wandb/offline-run-*")}) == 5

    run_dir = tmp_path / "logs/mppo/Nim-v0_1"
    lineage, model = json.loads((run_dir / "history.json").read_text()), MPPO.load(run_dir / "Nim-v0.zip")
    assert len(lineage) == 4 and lineage[-1]["fitness"] == max(record["fitness"] for record in history[-1])
    assert (model.num_timesteps, model.n_steps) == (lineage[-1]["step"], lineage[-1]["values"]["n_steps"])
    assert (run_dir / "history.png").stat().st_size > 1000
    assert str(run_dir) in run("pbt", folder) and len(list(run_dir.parent.iterdir())) == 1
    assert "Episode Reward" in zoo_enjoy("Nim-v0", "-n", "30")


def test_a_file_as_people_save_it_reads_the_same(tmp_path):
    text = "algo: mppo\nenv: Nim-v0\ninterval: 1e3\nname: café\nmutations:\n  learning_rate: [1e-4, 3e-4]\n"
    (tmp_path / "a.yml").write_bytes(text.encode())
    (tmp_path / "b.yml").write_bytes(text.replace("\n", "  \r\n").encode("utf-8-sig"))
    plain, saved = (Settings.read(tmp_path / name, {}) for name in ("a.yml", "b.yml"))
    assert plain == saved and (plain.interval, plain.name) == (1000, "café")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"populaton": 4}, "Did you mean 'population'"),
        ({"interval": None}, "has no interval"),
        ({"mutations": {"learning_rat": [1]}}, "Did you mean 'learning_rate'"),
        ({"mutations": {"env_kwargs.reward_weights.stone": [1]}}, "Did you mean 'stones'"),
        ({"mutations": {"policy_kwargs.net_arch": [[8]]}}, "cannot change during a run"),
        ({"fitness": "wins"}, "Valid choices: reward, win_rate"),
        ({"recipe": {"rollout_workers": 99}}, "there are only 8"),
        ({"interval": 1, "recipe": {"n_timesteps": 10**9}}, "generations, above 10,000"),
        ({"conf": 3}, "conf takes"),
        ({"name": ".."}, "one folder's name"),
        ({"env": "Nim-v1"}, "Did you mean 'Nim-v0'"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, changes, message):
    (tmp_path / "pbt.yml").write_text(yaml.dump(SETTINGS | changes))
    with pytest.raises(InputError, match=message):
        Population.create(Settings.read(tmp_path / "pbt.yml", {}), tmp_path / "logs")
    assert not (tmp_path / "logs").exists()


def test_a_name_in_use_is_resumed_only_under_the_same_settings(tmp_path):
    assert create(tmp_path) == create(tmp_path)
    with pytest.raises(InputError, match="other settings"):
        create(tmp_path, seed=1)


def test_experiments_that_start_in_one_second_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.setattr("sb3_ext.tuning.population.datetime", Mock(now=lambda: datetime(2027, 1, 1)))
    names = [create(tmp_path, name="{datetime}", seed=seed).folder.name for seed in (0, 1)]
    assert names == ["20270101-000000", "20270101-000000-2"]


def test_a_generation_that_a_signal_cuts_short_is_not_recorded(tmp_path):
    population = create(tmp_path, recipe=SETTINGS["recipe"] | {"callback": "tests.runs.test_run.TerminatedTwice"})
    with pytest.raises(SystemExit, match="143"):
        train_generation(population, 1, 0, 0, dict.fromkeys(population.space, 0.5))
    assert population.record(1, 0) is None


def test_an_untrusted_experiment_may_not_mutate_its_way_to_code(tmp_path):
    population = create(tmp_path, mutations={"callback": [None, "tests.runs.test_run.TerminatedTwice"]})
    with distrusting(), pytest.raises(InputError, match="callback names a class"):
        train_generation(population, 1, 0, 0, {"callback": 1.0})


@pytest.mark.parametrize("path", sorted(ROOT.glob("zoo_configs/pbt_*.yml")), ids=lambda path: path.name)
def test_the_shipped_files_are_valid(path, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert Population.create(Settings.read(path, {}), tmp_path).n_generations > 1
