"""What MARS adds to the time of a game itself, over one generation of self-play with a linear `UnitPolicy`.

python -m scripts.mars_speed [--env LuxS2Jobs-v0] [--n-envs 16]
"""

import time
from collections.abc import Callable
from typing import Any

import torch as th
import typer

from sb3_ext import MARS, make_vec_env


class Clock:
    """Adds up the CPU time of a class's methods."""

    def __init__(self, owner: type, names: tuple[str, ...]) -> None:
        self.seconds = 0.0
        for name in names:
            setattr(owner, name, self._timed(getattr(owner, name)))

    def _timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any) -> Any:
            started = time.process_time()
            result = method(*args)
            self.seconds += time.process_time() - started
            return result

        return timed


def main(env: str = "LuxS2Jobs-v0", n_envs: int = 16) -> None:
    th.set_num_threads(1)
    envs = make_vec_env(env, n_envs, opponents="self")
    model = MARS("UnitPolicy", envs, n_delta=1, policy_kwargs={"net_arch": []}, seed=0)
    model.learn(1)  # loads the compiled code
    model.n_delta = n_envs
    clock = Clock(type(envs.game), ("reset", "step", "acting_units"))
    started = time.process_time()
    model.learn(1)
    seconds = time.process_time() - started
    print(f"{model.num_games} games, {model.num_timesteps:,} steps, {seconds:.2f} CPU-seconds")
    print(f"The game took {clock.seconds:.2f}, and MARS added {seconds / clock.seconds - 1:.1%} to that")


if __name__ == "__main__":
    typer.run(main)
