"""One learner and two on the Lux recipe, by the clock, and an estimate for more. It needs two idle cores."""

import math
import time
from typing import Any

import numpy as np
import torch as th
import typer
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext import MPPO
from sb3_ext.runs.recipes import default_recipes
from scripts.stock import build, read_recipe

ENV_ID = "LuxS2-v0"
ESTIMATED = (8, 32)
N_STAGES = 4  # of a run, each with its own score
SHARE_ROLLOUTS = 24  # most of a game, since units multiply as it goes on


class Stopwatch(BaseCallback):
    """From the end of the first update, by when every process has started and loaded its compiled code."""

    def __init__(self) -> None:
        super().__init__()
        self.created = time.perf_counter()
        self.marks: list[tuple[float, int]] = []  # the clock and the steps, at the start of each rollout
        self.rewards: list[tuple[int, float]] = []  # the step and the reward, of each finished game

    def _on_rollout_start(self) -> None:
        self.marks.append((time.perf_counter(), self.model.num_timesteps))

    def _on_step(self) -> bool:
        for row in np.flatnonzero(self.locals["dones"]):
            self.rewards.append((self.num_timesteps, self.locals["infos"][row]["episode"]["r"]))
        return True

    @property
    def rate(self) -> float:
        started, first_step = self.marks[1]
        ended, last_step = self.marks[-1]
        return (last_step - first_step) / (ended - started)

    def scores(self) -> list[float]:
        steps, rewards = np.array(self.rewards).reshape(-1, 2).T
        stages = (steps - 1) * N_STAGES // self.num_timesteps
        return [rewards[stages == stage].mean() if stage in stages else math.nan for stage in range(N_STAGES)]


def train(recipe: dict[str, Any], learners: int, steps: int, seed: int) -> tuple[MPPO, float]:
    model = build({**recipe, "learners": learners}, ENV_ID, seed)
    model.learn(steps, watch := Stopwatch())
    start_up = watch.marks[1][0] - watch.created
    scores = ", ".join(f"{score:.1f}" for score in watch.scores())
    print(f"learners {learners}: {watch.rate:,.0f} steps/s after {start_up:.1f} s of starting", flush=True)
    print(f"  mean reward of a game in each quarter of the run: {scores}", flush=True)
    return model, watch.rate


def share_seconds(recipe: dict[str, Any], trained: MPPO, learners: int) -> float:
    """For a rollout and its update, of one learner's share of the seats and minibatches, with nobody to wait for."""
    share = {name: recipe[name] // learners for name in ("n_envs", "batch_size")}
    model = build({**recipe, **share, "learning_rate": 1e-9}, ENV_ID)
    model.policy.load_state_dict(trained.policy.state_dict())
    n_decisions = share["n_envs"] * recipe["n_steps"]
    model.learn(SHARE_ROLLOUTS * n_decisions, watch := Stopwatch())
    return n_decisions / watch.rate


def adding_seconds(n_weights: int, learners: int) -> float:
    """For one learner to add up so many gradients."""
    gradients = th.randn(learners, n_weights)
    total = th.zeros(n_weights)
    started = time.perf_counter()
    for _ in range(20):
        for gradient in gradients:
            total.add_(gradient)
    return (time.perf_counter() - started) / 20


def estimate(recipe: dict[str, Any], trained: MPPO, speed_up: float) -> None:
    """What two learners lose beyond their shares' own work is taken to grow with the logarithm of their number."""
    seconds = {learners: share_seconds(recipe, trained, learners) for learners in (1, 2, *ESTIMATED)}
    print("A share's own work, in ms a rollout:", ", ".join(f"1/{n}: {1000 * x:.0f}" for n, x in seconds.items()))
    lost = max(seconds[1] / speed_up - seconds[2], 0)
    print(
        f"Two learners could reach {seconds[1] / seconds[2]:.2f} times; waiting and exchanges take {1000 * lost:.0f} ms"
    )
    n_weights = sum(weight.numel() for weight in trained.policy.parameters())
    n_minibatches = recipe["n_epochs"] * recipe["n_envs"] * recipe["n_steps"] / recipe["batch_size"]
    for learners in ESTIMATED:
        overhead = lost * math.log2(learners) + n_minibatches * adding_seconds(n_weights, learners - 2)
        same = seconds[1] / (seconds[learners] + overhead)
        scaled = learners * seconds[1] / (seconds[1] + overhead)
        print(
            f"ESTIMATE, not measured, for {learners} learners on as many cores: {same:.1f} times with this recipe, "
            f"and {scaled:.1f} times the steps a second with {learners} times its n_envs and batch_size"
        )


def main(steps: int = 200_000, seed: int = 0) -> None:
    """:param steps: of each of the two runs"""
    th.set_num_threads(1)
    recipe = read_recipe(default_recipes("mppo"), ENV_ID)
    trained, alone = train(recipe, 1, steps, seed)
    _, together = train(recipe, 2, steps, seed)
    print(f"Two learners are {together / alone:.2f} times as fast as one, by the clock", flush=True)
    estimate(recipe, trained, together / alone)


if __name__ == "__main__":
    typer.run(main)
