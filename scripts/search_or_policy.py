"""MuZero with its search and with its bare policy: on CartPole, and at tic-tac-toe against a perfect player."""

import contextlib
import io
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import typer

from sb3_ext.registry import TEST_SEEDS, load_agent, load_model, make_game, make_vec_env
from sb3_ext.storage.checkpoints import model_in
from sb3_ext.zoo.commands import run_training
from scripts.classic_control import EPISODES, mean_return

_CELLS = np.arange(9).reshape(3, 3)
_LINES = [frozenset(line.tolist()) for line in (*_CELLS, *_CELLS.T, _CELLS.diagonal(), _CELLS[::-1].diagonal())]
app = typer.Typer()


def train(folder: Path, env_id: str, seed: int, *flags: str) -> str:
    started, logs = time.process_time(), folder / f"seed_{seed}"
    with contextlib.redirect_stdout(io.StringIO()):
        run_training(["--algo", "muzero", "--env", env_id, "--seed", str(seed), "-f", str(logs), *flags])
    print(f"{env_id}, seed {seed}: {time.process_time() - started:.0f} CPU-seconds")
    return str(model_in(logs / "muzero" / f"{env_id}_1"))


@cache
def outcomes(own: frozenset[int], other: frozenset[int]) -> dict[int, int]:
    """Of each free cell for whoever is to move, under perfect play from there on."""
    return {
        cell: 1 if any(line <= own | {cell} for line in _LINES) else -max(outcomes(other, own | {cell}).values() or [0])
        for cell in set(range(9)) - own - other
    }


def perfect_move(board: np.ndarray, rng: np.random.Generator) -> int:
    """Any of the best, on a board [3, 3, 2] whose first plane is the mover's."""
    worth = outcomes(*(frozenset(np.flatnonzero(board[..., plane]).tolist()) for plane in range(2)))
    return rng.choice([cell for cell, outcome in worth.items() if outcome == max(worth.values())])


def losses_to_perfect_play(model: str, side: int, simulations: int | None) -> int:
    env, rng = make_vec_env("TicTacToe-v0", 2, TEST_SEEDS), np.random.default_rng(side)
    agent, results = load_agent(model, env.game, True, simulations), Counter[int]()
    observation: Any = env.reset()
    while results.total() < EPISODES:
        actions = agent(observation, [None, None])[0].ravel().copy()
        if observation["mask"][1 - side].any():
            actions[1 - side] = perfect_move(observation["obs"][1 - side], rng)
        observation, rewards, dones, _ = env.step(actions)
        if dones[0]:
            results[int(rewards[side])] += 1
    if results[1]:
        raise RuntimeError("The perfect player lost, so it is not perfect.")
    return results[-1]


def open_positions() -> list[tuple[frozenset[int], frozenset[int]]]:
    """All that can arise with a move still to make, as the mover's cells and the other's."""
    found: list[Any] = []
    layer = {(frozenset[int](), frozenset[int]())}
    for _ in range(9):
        found += layer
        moved = {(other, own | {cell}) for own, other in layer for cell in outcomes(own, other)}
        layer = {position for position in moved if not any(line <= position[1] for line in _LINES)}
    return found


def blunders(model: str, simulations: int | None) -> str:
    """In how many positions its move gives away a win or a draw."""
    positions = open_positions()
    boards = np.array([[[cell in cells for cells in position] for cell in range(9)] for position in positions], np.int8)
    agent = load_agent(model, make_game("TicTacToe-v0"), True, simulations)
    moves = agent({"obs": boards.reshape(-1, 3, 3, 2), "mask": boards.sum(axis=2) == 0}, [None] * len(boards))[0]
    worths = (outcomes(*position) for position in positions)
    count = sum(worth[move] < max(worth.values()) for worth, move in zip(worths, moves.ravel(), strict=True))
    return f"blunders in {count} of {len(positions):,} positions"


@app.command()
def cartpole(folder: Path, seed: list[int]) -> None:
    for each in seed:
        model: Any = load_model(path := train(folder, "CartPole-v1", each, "--eval-freq", "-1"))
        for simulations in (model.policy.planner.search.n_simulations, 0):
            model.policy.planner.search = replace(model.policy.planner.search, n_simulations=simulations)
            score = mean_return(model, Path(path).parent, "CartPole-v1")
            print(f"  {simulations} simulations: {score:.1f}", flush=True)


@app.command()
def tic_tac_toe(folder: Path, seed: list[int], steps: int = typer.Option(-1, show_default="the recipe's")) -> None:
    for each in seed:
        flags = ("--gym-packages", "examples.tic_tac_toe", "-conf", "zoo_configs/muzero_tic_tac_toe.yml")
        model = train(folder, "TicTacToe-v0", each, *flags, "-n", str(steps))
        for label, simulations in (("search", None), ("bare policy", 0)):
            losses = [losses_to_perfect_play(model, side, simulations) for side in range(2)]
            print(f"  {label}: losses in {EPISODES} games as first and as second player: {losses}")
            print(f"  {label}: {blunders(model, simulations)}", flush=True)


if __name__ == "__main__":
    app()
