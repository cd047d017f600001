"""How often an agent gives away a win or a draw, on the positions of Pascal Pons's benchmark for connect four.

It needs the `bitbully` solver, which is under the AGPL and so is no dependency of this package.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import typer
from bitbully import BitBully, Board

from sb3_ext.registry import load_agent, make_vec_env

SETS = {
    "Test_L1_R1": "Beginning, easy",
    "Test_L2_R1": "Middle, easy",
    "Test_L3_R1": "End, easy",
    "Test_L1_R2": "Beginning, medium",
    "Test_L2_R2": "Middle, medium",
    "Test_L1_R3": "Beginning, hard",
}
Moves = tuple[int, ...]


def read_set(path: Path) -> list[tuple[Moves, int]]:
    """Each position with its exact score. The file counts columns from 1."""
    lines = map(str.split, path.read_text().splitlines())
    return [(tuple(int(column) - 1 for column in columns), int(score)) for columns, score in lines]


def replies(model: str, simulations: int, positions: list[Moves]) -> list[int]:
    """To positions that are equally many moves into the game."""
    env: Any = make_vec_env("Connect4-v0", 2 * len(positions), opponents="self")
    observation = env.reset()
    for moves in np.transpose(positions):
        observation = env.step(moves.repeat(2))[0]
    agent = load_agent(model, env.game, deterministic=True, simulations=simulations)
    actions = agent.act_in(env.game, env.arena.seats) if simulations else agent(observation, [None] * env.num_envs)[0]
    return actions[observation["mask"].any(axis=1)].ravel().tolist()


def main(model: str, folder: Path, simulations: int = 600) -> None:
    sets = {label: read_set(folder / name) for name, label in SETS.items()}
    by_length = defaultdict(list)
    for scored in sets.values():
        for moves, _ in scored:
            by_length[len(moves)].append(moves)
    chosen: dict[Moves, int] = {}
    for positions in by_length.values():
        chosen.update(zip(positions, replies(model, simulations, positions), strict=True))

    solver = BitBully()
    for label, scored in sets.items():
        reached = np.sign([solver.score_move(Board(list(moves)), chosen[moves]) for moves, _ in scored])
        best = np.sign([score for _, score in scored])
        if (reached > best).any():
            raise RuntimeError(f"{label}: the solver finds a move better than the file's exact score.")
        print(f"{label}: {np.count_nonzero(reached < best)} mistakes in {len(scored)} positions", flush=True)


if __name__ == "__main__":
    typer.run(main)
