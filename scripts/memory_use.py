"""Resident memory and speed while a default recipe trains: over a long run, or with other settings."""

import tempfile
import threading
import time
from pathlib import Path

import psutil
import typer

from sb3_ext.storage.checkpoints import model_in, read_settings
from scripts.budget import train_for


def main(env_id: str, algo: str = "mppo", minutes: float = 30, param: list[str] | None = None) -> None:
    """:param param: as the zoo's -params, such as n_envs:320"""
    megabytes: list[float] = []

    def sample() -> None:
        while True:
            megabytes.append(psutil.Process().memory_info().rss / 2**20)
            time.sleep(0.5)

    threading.Thread(target=sample, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        model = model_in(train_for(minutes, algo, env_id, 1, Path(folder), param or ()))
        steps = read_settings(model, "num_timesteps")["num_timesteps"]
    peaks = [max(megabytes[n * len(megabytes) // 6 : (n + 1) * len(megabytes) // 6]) for n in range(6)]
    print(f"{steps / minutes / 60:,.0f} steps a CPU-second")
    print(f"Peak MB in each sixth of the run: {', '.join(f'{peak:,.0f}' for peak in peaks)}")


if __name__ == "__main__":
    typer.run(main)
