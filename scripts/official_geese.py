"""A Hungry Geese submission against three of Kaggle's `greedy` agents, on the official environment and runner."""

import random
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kaggle_environments
import numpy as np
import typer
from kaggle_environments.envs.hungry_geese.hungry_geese import Configuration, GreedyAgent, Observation

N_GEESE = 4


def new_greedy(configuration: Any) -> Callable[[Any], str]:
    """The agent named "greedy" would remember each seat's last move from the match before."""
    agent = GreedyAgent(Configuration(configuration))
    return lambda observation: agent(Observation(observation))


def play(main_file: Path, seed: int) -> tuple[int, list[float]]:
    """How many rivals did at least as well as the submission, and the seconds of each of its turns."""
    random.seed(seed)  # the environment's and the rivals' only source of chance
    seat = seed % N_GEESE
    env = kaggle_environments.make("hungry_geese")
    agents = [str(main_file) if each == seat else new_greedy(env.configuration) for each in range(N_GEESE)]
    last = env.run(agents)[-1]
    logs = [turn[seat] for turn in env.logs if len(turn) > seat and "duration" in turn[seat]]
    if last[seat].status != "DONE":
        sys.exit(f"With seed {seed}, the submission ended as {last[seat].status}.\n{logs[-1]['stderr']}")
    return sum(each.reward >= last[seat].reward for each in last) - 1, [log["duration"] for log in logs]


def main(submission: Path, games: int = 200, first_seed: int = 1) -> None:
    sys.modules.update(dict.fromkeys(("sb3_ext", "stable_baselines3", "gymnasium")))  # type: ignore[arg-type]
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(submission, folder)
        results = [play(Path(folder, "main.py"), first_seed + game) for game in range(games)]

    places = np.bincount([place for place, _ in results], minlength=N_GEESE)
    print(f"First alone in {places[0]} of {games} games. By place, with a tie as the worse one: {places.tolist()}")
    later = np.concatenate([seconds[1:] for _, seconds in results])
    print(f"Slowest first turn {max(seconds[0] for _, seconds in results):.1f} s")
    print(f"Later turns: median {np.median(later) * 1000:.1f} ms, slowest {later.max():.2f} s")


if __name__ == "__main__":
    typer.run(main)
