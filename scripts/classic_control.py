"""Each algorithm's default recipe on CartPole and Acrobot, scored as the zoo's benchmark is: greedily, at the end."""

import contextlib
import io
import tempfile
import time
from collections import namedtuple
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import typer
from gymnasium.envs.classic_control import acrobot
from numba import njit
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from sb3_ext.registry import ALGORITHMS, load_model
from sb3_ext.runs.recipes import default_recipes
from sb3_ext.util.yaml_text import read_yaml
from sb3_ext.zoo.commands import run_training

ENV_IDS = ("CartPole-v1", "Acrobot-v1")
EPISODES, TEST_SEED = 100, 10**6
_CONSTANTS = {name: x for name, x in vars(acrobot.AcrobotEnv).items() if name.startswith(("LINK_", "book_"))}
_LINKS: Any = namedtuple("_LINKS", _CONSTANTS)(**_CONSTANTS)
_slopes = njit(acrobot.AcrobotEnv._dsdt)


@njit
def _integrate(state: np.ndarray, seconds: float) -> np.ndarray:
    first = np.array(_slopes(_LINKS, state))
    second = np.array(_slopes(_LINKS, state + seconds / 2 * first))
    third = np.array(_slopes(_LINKS, state + seconds / 2 * second))
    fourth = np.array(_slopes(_LINKS, state + seconds * third))
    return (state + seconds / 6 * (first + 2 * second + 2 * third + fourth))[:4]


def compiled_rk4(_: Any, state: np.ndarray, times: list[float]) -> np.ndarray:
    """Acrobot's own equations, compiled: they are most of a run's time. Only training uses this."""
    return _integrate(state, times[1])


def mean_return(model: Any, run: Path, env_id: str) -> float:
    env: VecEnv = make_vec_env(env_id, 25, seed=TEST_SEED)
    if (statistics := run / env_id / "vecnormalize.pkl").exists():
        env = VecNormalize.load(str(statistics), env)
        env.training = False
    return float(np.mean(evaluate_policy(model, env, EPISODES)[0]))


def score(algo: str, env_id: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        with patch.object(acrobot, "rk4", compiled_rk4):
            run_training(["--algo", algo, "--env", env_id, "--seed", str(seed), "-f", folder, "--eval-freq", "-1"])
        run = Path(folder, algo, f"{env_id}_1")
        return mean_return(load_model(str(run / f"{env_id}.zip")), run, env_id)


def main(algo: list[str] | None = None, env: list[str] | None = None, seed: list[int] | None = None) -> None:
    for name in algo or ALGORITHMS:
        for env_id in env or [each for each in ENV_IDS if each in read_yaml(default_recipes(name))]:
            started = time.process_time()
            scores = [score(name, env_id, each) for each in seed or (1, 2, 3)]
            seconds = (time.process_time() - started) / len(scores)
            print(f"{name} {env_id}: {', '.join(f'{x:.1f}' for x in scores)} ({seconds:.0f} s a run)", flush=True)


if __name__ == "__main__":
    typer.run(main)
