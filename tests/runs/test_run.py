import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext import MPPO, InputError
from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.randomness import random_streams_kept
from sb3_ext.registry import ALGORITHMS
from sb3_ext.runs.folder import RunFolder
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.resuming import read_state
from sb3_ext.runs.run import Run
from sb3_ext.storage.trust import distrusting

SELF_PLAY = {"opponents": {"self": 1, "pool": 1}, "pool": {"snapshot_interval": 32, "window": 2, "swap_interval": 999}}
OFF_POLICY = {"learning_starts": 16, "train_freq": 8, "batch_size": 8}
SHORT = {
    "mqrdqn": OFF_POLICY | {"policy_kwargs": {"n_quantiles": 4}},
    "muzero": OFF_POLICY | {"search": {"n_simulations": 2}},
    "alphazero": OFF_POLICY | {"search": {"n_simulations": 2}},
    "mars": {"n_delta": 4},
}


def plan_for(algo="mppo", **changes):
    recipe = {"policy": "MlpPolicy", "n_timesteps": 128, "n_envs": 4, "env_kwargs": SELF_PLAY}
    recipe |= SHORT.get(algo, {"n_steps": 8, "n_epochs": 1, "batch_size": 32})
    return Plan(algo, "Nim-v0", recipe | changes, seed=1)


def trained(plan, folder):
    with Run.at(plan, folder) as run:
        run.train()
        run.save()
    return run.model


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_evaluation_that_samples_leaves_the_weights_that_a_seed_gives(algo, tmp_path):
    without = trained(plan_for(algo, evaluation={"freq": -1}), tmp_path / "a")
    evaluated = trained(plan_for(algo, evaluation={"freq": 40, "episodes": 2, "deterministic": False}), tmp_path / "b")
    assert len(np.load(tmp_path / "b/evaluations.npz")["timesteps"]) >= 3
    assert np.array_equal(without.policy.parameters_to_vector(), evaluated.policy.parameters_to_vector())


def test_all_three_random_streams_are_kept():
    def draw():
        return random.random(), np.random.rand(), th.rand(1).item()

    with random_streams_kept():
        inside = draw()
    assert draw() == inside


def test_runs_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.setattr("sb3_ext.runs.folder.run_numbers", lambda *_: [])  # all have looked before any is made
    plan = plan_for()
    with ThreadPoolExecutor(4) as threads:
        folders = list(threads.map(lambda _: RunFolder.next_in(tmp_path, plan), range(4)))
    assert sorted(folder.path.name for folder in folders) == [f"Nim-v0_{number}" for number in (1, 2, 3, 4)]


def test_a_folder_serves_one_run_at_a_time(tmp_path):
    trained(plan_for(), tmp_path)
    with Run.resume(tmp_path), pytest.raises(InputError, match="in use by another process"):
        Run.resume(tmp_path)
    with Run.resume(tmp_path) as run:
        assert run.model.num_timesteps >= 128


@pytest.mark.parametrize("algo", ["mppo_lstm", "mppg", "mqrdqn", "muzero"])
def test_the_pool_and_the_buffers_come_back_from_data_alone(algo, tmp_path):
    before = trained(plan_for(algo, normalize=True, evaluation={"freq": 64, "episodes": 2}), tmp_path)
    with distrusting(), Run.resume(tmp_path) as run:
        pools = [arena_of(model.env).pools[0] for model in (before, run.model)]
        old, new = ([*pool.snapshots, *pool.in_play] for pool in pools)
        assert [snapshot.step for snapshot in new] == [snapshot.step for snapshot in old]
        assert pools[1].in_play[0] not in pools[1].snapshots  # it has left the window
        for was, now in zip(old, new, strict=True):
            assert now.learner_score == was.learner_score
            th.testing.assert_close(now.opponent.actor.state_dict(), was.opponent.actor.state_dict(), rtol=0, atol=0)
            np.testing.assert_equal(now.opponent.preprocessing.mean_and_std, was.opponent.preprocessing.mean_and_std)
        for name, buffer in before.resume_state().items():
            size = len if name == "aux_buffer" else type(buffer).size
            assert size(getattr(run.model, name)) == size(buffer) > 0


def refusing_to_replace(monkeypatch, times):
    """As Windows does while another process has the file open."""
    refusals = iter(range(times))
    replace = Path.replace

    def refuse(draft, target):
        if Path(target).name == "resume.zip" and next(refusals, None) is not None:
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", refuse)


@pytest.mark.filterwarnings("error:resume.zip")
def test_saving_waits_for_a_reader_of_the_old_file(tmp_path, monkeypatch):
    refusing_to_replace(monkeypatch, 3)
    trained(plan_for(), tmp_path)
    assert MPPO.load(tmp_path / "resume.zip").num_timesteps >= 128


def test_a_reader_that_never_lets_go_does_not_end_the_run(tmp_path, monkeypatch):
    refusing_to_replace(monkeypatch, 10**9)
    monkeypatch.setattr("sb3_ext.util.files._SECONDS_FOR_READERS", 0)
    with pytest.warns(UserWarning, match="resume.zip was not brought up to date"):
        trained(plan_for(), tmp_path)
    assert MPPO.load(tmp_path / "Nim-v0.zip").num_timesteps >= 128
    assert not list(tmp_path.glob("*.partial"))


class TerminatedTwice(BaseCallback):
    def _on_step(self):
        if self.n_calls == 5:
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)
        return True


def test_a_second_sigterm_does_not_cut_the_saving_short(tmp_path):
    with Run.at(plan_for(callback=TerminatedTwice), tmp_path) as run:
        run.train()
    assert 0 < MPPO.load(tmp_path / "resume.zip").num_timesteps == run.model.num_timesteps < 128
    with pytest.raises(SystemExit, match="143"):
        run.stop.exit_if_terminated()


@pytest.mark.parametrize("saved_by_the_release", [False, True])
def test_a_resumed_auxiliary_buffer_stays_on_the_cpu(saved_by_the_release, tmp_path):
    run_dir = tmp_path
    if saved_by_the_release:
        (run_dir,) = (Path(__file__).parents[1] / "stored/runs/mppg").iterdir()
    else:
        with Run.at(plan_for("mppg"), run_dir) as run:
            run.train()
    batches = read_state(run_dir, "meta")["model"]["aux_buffer"]
    tensors = [x for batch in batches for x in (batch.rows, *batch.per_row.values(), *batch.per_cell.values())]
    assert {tensor.device.type for tensor in tensors} == {"cpu"}
