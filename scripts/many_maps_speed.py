"""What µRTS training on the 8x8 map costs when a larger map, with no share of the games, sets the spaces' size."""

from functools import partial
from statistics import median
from typing import Any

import torch as th
import typer
from stable_baselines3.common.vec_env import VecEnvWrapper

from sb3_ext import MPPO, make_vec_env
from scripts.stock import rate

SMALL = "basesWorkers8x8A"
NETWORK = {"window": 5, "window_planes": 35, "net_arch": [256, 160]}
N_ENVS, N_STEPS = 48, 24


class WholeBoards(VecEnvWrapper):
    """It does nothing, but any wrapper of a user's own gets padded boards."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        return self.venv.step_wait()


def learner(maps: Any, on_whole_boards: bool = False) -> MPPO:
    """These two bots draw nothing at random, so all that differ only in padding play the same games."""
    env: Any = make_vec_env("MicroRTS-v0", N_ENVS, 0, map=maps, details=True, opponents=["workerRushAI", "lightRushAI"])
    env = WholeBoards(env) if on_whole_boards else env
    return MPPO("WindowPolicy", env, n_steps=N_STEPS, batch_size=384, n_epochs=3, policy_kwargs=NETWORK, seed=0)


def main(rounds: int = 7) -> None:
    """All take turns at one rollout and its update. Three more rounds come first, in which Java warms up."""
    th.set_num_threads(1)
    models = {
        "8x8 alone": learner(SMALL),
        "in a space of 32x32": learner({SMALL: 1, "random32x32": 0}),
        "in a space of 64x64": learner({SMALL: 1, "random64x64": 0}),
        "in a space of 32x32, on whole boards": learner({SMALL: 1, "random32x32": 0}, on_whole_boards=True),
    }
    rates: dict[str, list[float]] = {name: [] for name in models}
    for turn in range(3 + rounds):
        for name, model in models.items():
            th.manual_seed(turn)
            rates[name].append(rate(N_ENVS * N_STEPS, partial(model.learn, 1, reset_num_timesteps=False)))
    for name, figures in rates.items():
        print(f"{name}: {median(figures[3:]):,.0f} steps a CPU-second")


if __name__ == "__main__":
    typer.run(main)
