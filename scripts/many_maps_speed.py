"""What padding and the far view cost in µRTS training. A map with no share of the games only pads the spaces."""

from functools import partial
from statistics import quantiles
from typing import Any

import torch as th
import typer
from stable_baselines3.common.vec_env import VecEnvWrapper

from sb3_ext import MPPO, make_vec_env
from scripts.stock import rate

SMALL, LARGE = "basesWorkers8x8A", "BWDistantResources32x32"
NETWORK = {"window": 5, "window_planes": 35, "net_arch": [256, 160]}
FAR_NETWORK = NETWORK | {"window_planes": 42, "far_planes": [10, 14, 34, 62, 63, 64, 65, 66, 67]}
N_ENVS, N_STEPS = 32, 24
WARM_UP_ROUNDS = 6


class WholeBoards(VecEnvWrapper):
    """It does nothing, but any wrapper of a user's own gets padded boards."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        return self.venv.step_wait()


def learner(maps: Any, on_whole_boards: bool = False, sees_far: bool = False) -> MPPO:
    """These two bots draw nothing at random, so all that differ only in padding play the same games."""
    settings: dict[str, Any] = {"details": True, "more_details": sees_far, "strict_masks": sees_far}
    env: Any = make_vec_env("MicroRTS-v0", N_ENVS, 0, map=maps, opponents=["workerRushAI", "lightRushAI"], **settings)
    env = WholeBoards(env) if on_whole_boards else env
    network = FAR_NETWORK if sees_far else NETWORK
    return MPPO("WindowPolicy", env, n_steps=N_STEPS, batch_size=384, n_epochs=3, policy_kwargs=network, seed=0)


def main(rounds: int = 9) -> None:
    """All take turns at one rollout and its update. Some more rounds come first, in which Java warms up."""
    th.set_num_threads(1)
    models = {
        "8x8": learner(SMALL),
        "8x8 in spaces of 32x32": learner({SMALL: 1, "random32x32": 0}),
        "8x8 in spaces of 64x64": learner({SMALL: 1, "random64x64": 0}),
        "8x8 in spaces of 32x32, on whole boards": learner({SMALL: 1, "random32x32": 0}, on_whole_boards=True),
        "8x8, seeing far": learner(SMALL, sees_far=True),
        "32x32": learner(LARGE),
        "32x32, seeing far": learner(LARGE, sees_far=True),
    }
    rates: dict[str, list[float]] = {name: [] for name in models}
    for turn in range(WARM_UP_ROUNDS + rounds):
        for name, model in models.items():
            th.manual_seed(turn)
            rates[name].append(rate(N_ENVS * N_STEPS, partial(model.learn, 1, reset_num_timesteps=False)))
    for name, figures in rates.items():
        lower, middle, upper = quantiles(figures[WARM_UP_ROUNDS:])
        print(f"{name}: {middle:,.0f} steps a CPU-second (quartiles {lower:,.0f} and {upper:,.0f})")


if __name__ == "__main__":
    typer.run(main)
