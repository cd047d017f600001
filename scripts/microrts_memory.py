"""The resident memory of a process that plays µRTS for a long time, and its speed. Linux only."""

import resource
import time
from pathlib import Path
from typing import Any

import numpy as np
import typer

from sb3_ext import make_vec_env
from sb3_ext.core.layout import sample_legal


def main(env_id: str = "MicroRTS8x8-v0", ticks: int = 2_000_000, n_envs: int = 32, reports: int = 10) -> None:
    """Random legal moves against the paper's mix of bots."""
    env: Any = make_vec_env(env_id, n_envs, seed=0)
    env.reset()
    rng, rounds = np.random.default_rng(0), ticks // n_envs // reports
    for report in range(1, reports + 1):
        started = time.process_time()
        for _ in range(rounds):
            env.step(sample_legal(env.action_space.layout, env.action_masks(), rng))
        megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20
        speed = rounds * n_envs / (time.process_time() - started)
        print(f"{report * rounds * n_envs:>10,} ticks: {megabytes:.0f} MB, {speed:,.0f} ticks/s", flush=True)


if __name__ == "__main__":
    typer.run(main)
