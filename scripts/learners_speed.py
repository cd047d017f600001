"""One learner and two on a default recipe, by the clock, and an estimate for more. It needs two idle cores.

The runs take short turns, so that a change in the machine's speed falls on all alike. Beside them are two separate runs
of half the recipe each, which exchange nothing and so show the most that two learners could give.
"""

import math
import multiprocessing
import time
from itertools import count
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import torch as th
import typer
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext.runs.recipes import default_recipes
from scripts.stock import build, read_recipe

ESTIMATED = (8, 32)
N_STAGES = 4  # of a run, each with its own score
ROLLOUTS_A_TURN = 3


class Job(NamedTuple):
    env_id: str
    recipe: dict[str, Any]
    steps: int
    seed: int

    def share(self, learners: int) -> "Job":
        """One learner's part of the seats, minibatches and steps, as a run of its own."""
        sizes = {name: self.recipe[name] // learners for name in ("n_envs", "batch_size")}
        return self._replace(recipe=self.recipe | sizes, steps=self.steps // learners)


class Outcome(NamedTuple):
    scores: list[float]  # the mean reward of a game, in each stage
    n_weights: int


class TakeTurns(BaseCallback):
    """Ends each turn by sending its steps a second, and waits to be given the next."""

    def __init__(self, line: Connection) -> None:
        super().__init__()
        self._line = line
        self._n_rollouts = 0
        self._began = time.perf_counter()
        self._first_step = 0
        self._rewards: list[tuple[int, float]] = []  # the step and the reward, of each finished game

    def _on_rollout_start(self) -> None:
        if self._n_rollouts and self._n_rollouts % ROLLOUTS_A_TURN == 0:
            self._line.send((self.model.num_timesteps - self._first_step) / (time.perf_counter() - self._began))
            self._line.recv()
            self._began = time.perf_counter()
            self._first_step = self.model.num_timesteps
        self._n_rollouts += 1

    def _on_step(self) -> bool:
        for row in np.flatnonzero(self.locals["dones"]):
            self._rewards.append((self.num_timesteps, self.locals["infos"][row]["episode"]["r"]))
        return True

    def scores(self) -> list[float]:
        steps, rewards = np.array(self._rewards).reshape(-1, 2).T
        stages = (steps - 1) * N_STAGES // self.num_timesteps
        return [rewards[stages == stage].mean() if stage in stages else math.nan for stage in range(N_STAGES)]


def _train(job: Job, line: Connection) -> None:
    th.set_num_threads(1)
    model = build(job.recipe, job.env_id, job.seed)
    turns = TakeTurns(line)
    model.learn(job.steps, turns)
    line.send(Outcome(turns.scores(), sum(weight.numel() for weight in model.policy.parameters())))


class Run:
    """In a process of its own. Its first turn, which starts and loads everything, is not timed."""

    def __init__(self, job: Job) -> None:
        self.rates: list[float] = []  # steps a second, in each turn
        self.outcome: Outcome | None = None
        self._line, theirs = multiprocessing.Pipe()
        with theirs:
            multiprocessing.get_context("spawn").Process(target=_train, args=(job, theirs)).start()

    def begin_turn(self) -> None:
        if self.outcome is None:
            self._line.send(None)

    def await_turn(self) -> None:
        if self.outcome is not None:
            return
        message = self._line.recv()
        if isinstance(message, Outcome):
            self.outcome = message
        else:
            self.rates.append(message)

    def rate(self, turns: slice = slice(None)) -> float:
        return 1 / float(np.mean(np.reciprocal(self.rates[1:][turns])))


def _take_turn(*runs: Run) -> None:
    """All at once."""
    for run in runs:
        run.begin_turn()
    for run in runs:
        run.await_turn()


def _race(singles: list[Run], halves: list[Run]) -> None:
    """The halves run at once in even turns, and one after the other in odd ones."""
    runs = singles + halves
    for run in runs:
        run.await_turn()
    for turn in count():
        if all(run.outcome is not None for run in runs):
            return
        for run in runs if turn % 2 else singles:
            _take_turn(run)
        if turn % 2 == 0:
            _take_turn(*halves)


def _adding_seconds(n_weights: int, learners: int) -> float:
    """For one learner to add up so many gradients."""
    gradients = th.randn(learners, n_weights)
    total = th.zeros(n_weights)
    started = time.perf_counter()
    for _ in range(20):
        for gradient in gradients:
            total.add_(gradient)
    return (time.perf_counter() - started) / 20


def _estimate(recipe: dict[str, Any], n_weights: int, whole: float, half: float, two: float) -> None:
    """From the seconds of a rollout with its update: the whole, one half of it, and two learners'.

    A share's own work is taken to be a fixed cost and one in proportion to its size. What two learners lose beyond that
    is taken to grow with the logarithm of their number.
    """
    fixed = max(2 * half - whole, 0)
    lost = max(two - half, 0)
    print(f"A rollout takes {1000 * whole:.0f} ms, of which {1000 * fixed:.0f} do not shrink with the share.")
    print(f"Two learners lose {1000 * lost:.0f} ms to waiting, exchanges and both cores being busy.")
    n_minibatches = recipe["n_epochs"] * recipe["n_envs"] * recipe["n_steps"] / recipe["batch_size"]
    for learners in ESTIMATED:
        overhead = lost * math.log2(learners) + n_minibatches * _adding_seconds(n_weights, learners - 2)
        same = whole / (fixed + (whole - fixed) / learners + overhead)
        scaled = learners * whole / (whole + overhead)
        print(
            f"ESTIMATE, not measured, for {learners} learners on as many cores: {same:.1f} times with this recipe, "
            f"and {scaled:.1f} times the steps a second with {learners} times its n_envs and batch_size"
        )


def main(env: str = "LuxS2-v0", steps: int = 200_000, seed: int = 0) -> None:
    th.set_num_threads(1)
    recipe = read_recipe(default_recipes("mppo"), env)
    job = Job(env, recipe, steps, seed)
    one = Run(job)
    two = Run(job._replace(recipe=recipe | {"learners": 2}))
    halves = [Run(job.share(2)._replace(seed=seed + index)) for index in range(2)]
    _race([one, two], halves)

    for learners, run in enumerate((one, two), start=1):
        assert run.outcome is not None
        scores = ", ".join(f"{score:.1f}" for score in run.outcome.scores)
        print(f"learners {learners}: {run.rate():,.0f} steps a second, {run.rate() / one.rate():.2f} times one learner")
        print(f"  mean reward of a game in each quarter of the run: {scores}")
    ratios = [together / alone for alone, together in zip(one.rates[1:], two.rates[1:], strict=False)]
    print(f"Turn by turn, the quartiles of that ratio are {np.quantile(ratios, (0.25, 0.5, 0.75)).round(2)}")
    even = slice(0, None, 2)
    odd = slice(1, None, 2)
    at_once = sum(half.rate(even) for half in halves) / one.rate(even)
    in_turn = sum(half.rate(odd) for half in halves) / one.rate(odd)
    print(f"Two separate halves: {at_once:.2f} times at once, and {in_turn:.2f} with the other core idle")
    assert one.outcome is not None
    whole = recipe["n_envs"] * recipe["n_steps"] / one.rate()
    _estimate(recipe, one.outcome.n_weights, whole, whole / in_turn, whole * one.rate() / two.rate())


if __name__ == "__main__":
    typer.run(main)
