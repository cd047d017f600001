"""What a run leaves behind when things go wrong."""

import errno

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext import InputError
from sb3_ext.envs.arena import Arena
from sb3_ext.registry import ALGORITHMS, load_model
from sb3_ext.runs.resuming import read_state
from tests.tiny_games import Nim
from tests.zoo.test_zoo import NIM

_OFF_POLICY = "Nim-v0: {policy: MlpPolicy, n_timesteps: 600, n_envs: 4, learning_starts: 50, train_freq: 8, %s}"


def recipe_for(algo, extra):
    return _OFF_POLICY % extra if algo in ("mqrdqn", "muzero", "alphazero") else f"{NIM}  {extra}\n"


class Fault(BaseCallback):
    """Strikes once, between two saves."""

    def _on_step(self):
        if self.n_calls == 75:
            self.strike()
        return True


class Divergence(Fault):
    def strike(self):
        for weights in self.model.policy.parameters():
            if weights.requires_grad:
                weights.register_hook(lambda gradient: gradient * np.nan)


class FullDisk(Fault):
    def strike(self):
        def refuse(_):
            raise OSError(errno.ENOSPC, "No space left on device")

        self.monkeypatch.setattr("os.fsync", refuse)


class SpoiltNormalization(Fault):
    def strike(self):
        self.model.get_vec_normalize_env().obs_rms["obs"].mean[0] = np.nan
        self.model.save("logs/mppo/Nim-v0_1/resume.zip")


@pytest.mark.parametrize(
    ("algo", "fault", "message"),
    [
        *((algo, Divergence, "The gradient is not finite at step") for algo in ALGORITHMS if algo != "mars"),
        ("mppo", FullDisk, "The disk is full"),
        ("mppo", SpoiltNormalization, "obs was not finite"),
    ],
)
def test_a_fault_ends_the_run_with_its_cause_and_spares_the_checkpoints(
    train, tmp_path, monkeypatch, algo, fault, message
):
    monkeypatch.setattr("tests.zoo.test_faults.Fault.monkeypatch", monkeypatch, raising=False)
    recipe = recipe_for(algo, f"callback: tests.zoo.test_faults.{fault.__name__}")
    with pytest.raises(SystemExit, match=message):
        train("Nim-v0", recipe, "--save-freq", "200", "--eval-freq", "-1", algo=algo)
    run = tmp_path / f"logs/{algo}/Nim-v0_1"
    assert "model" in read_state(run) and not list(run.rglob("*.partial")) and not (run / "Nim-v0.zip").exists()
    model = load_model(str(run / "resume.zip"))
    assert model.num_timesteps > 0 and np.isfinite(model.policy.parameters_to_vector()).all()
    assert all(np.isfinite(moments).all() for moments in model.preprocessing.mean_and_std.values())


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("mppo", ["n_steps:10**12"], "rollout buffer would take .* GB.* Lower n_steps"),
        ("mppo", ["n_steps:10**7"], "rollout buffer would take .* GB.* Lower n_steps"),
        ("mppg", ["n_steps:8", "n_policy_iterations:10**7"], "Lower n_policy_iterations"),
        ("mqrdqn", ["buffer_size:10**13"], "replay buffer would take .* GB.* Lower buffer_size"),
        ("muzero", ["buffer_size:2*10**7", "train_freq:1"], "replay buffer would take .* GB.* Lower buffer_size"),
        (
            "muzero",
            ["policy_kwargs:dict(latent_size=10**4)", "n_envs:512", "search:dict(n_simulations=10**4)"],
            "search would",
        ),
        ("mppo", ["n_envs:10**9"], "n_envs must be between 1 and 65,536"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_with_its_size(train, tmp_path, algo, settings, message):
    with pytest.raises(SystemExit, match=message):
        train("HexBattle-v0", "HexBattle-v0: {policy: MlpPolicy, n_timesteps: 100}", "-params", *settings, algo=algo)
    assert algo == "mppg" or not list(tmp_path.glob("logs/*/*"))  # MPPG has learned from a rollout by then


def test_more_matches_than_memory_holds_are_refused():
    def greedy_nim(n_matches):
        np.zeros(n_matches**15)
        return Nim(n_matches)

    with pytest.raises(InputError, match=r"10 matches do not fit in memory.*PiB. Lower n_envs"):
        Arena(greedy_nim, 10, None, opponents="random")


def test_a_resumed_run_that_diverges_says_so(train, run):
    with pytest.raises(SystemExit):
        train("Nim-v0", recipe_for("mppo", "callback: tests.zoo.test_faults.Divergence"))
    assert "The gradient is not finite" in run("resume", "logs/mppo/Nim-v0_1")
