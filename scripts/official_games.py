"""An exported agent against itself on the official engine and its maps, through the competition's protocol."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import typer

from sb3_ext.export.kaggle import export_kaggle
from sb3_ext.games.lux.kaggle_bot import TURN_SECONDS
from tests.export.official_runner import play_official


def main(model: str, games: int = 30, first_seed: int = 1) -> None:
    with tempfile.TemporaryDirectory() as folder:
        export_kaggle(model, Path(folder, "submission.tar.gz"))
        shutil.unpack_archive(Path(folder, "submission.tar.gz"), folder)
        results = [play_official([Path(folder, "main.py")] * 2, first_seed + game) for game in range(games)]

    made = [stats["generation"] for result in results for stats in result["stats"].values()]
    print(f"{sum(result['turns'] == 1000 for result in results)} of {games} games reached turn 1,000. A side's mean:")
    print(f"ice refined {4 * np.mean([side['water'] for side in made]):,.0f}")
    print(f"lichen {np.mean([max(reward, 0) for result in results for reward in result['rewards'].values()]):,.0f}")
    for weight in ("LIGHT", "HEAVY"):
        print(f"{weight.lower()} robots built {np.mean([side['built'][weight] for side in made]):.1f}")
    later = np.concatenate([result["seconds"][2:] for result in results])
    print(f"Slowest first turn {max(result['seconds'][:2].max() for result in results):.1f} s")
    overages = (np.maximum(result["seconds"].reshape(-1, 2) - TURN_SECONDS, 0) for result in results)  # [turn, side]
    print(f"Most of the reserve used {max(each.sum(axis=0).max() for each in overages):.1f} s")
    print(f"Later turns: median {np.median(later) * 1000:.1f} ms, slowest {later.max():.2f} s")


if __name__ == "__main__":
    typer.run(main)
