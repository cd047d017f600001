"""What a trained µRTS encoder's 256 numbers keep of the board, and how smoothly they move along a match.

Each probe is a ridge regression, scored on matches that it was not fitted to. The same network with
new random weights is probed too, since random convolutions already keep a good deal.
"""

import copy
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import torch as th
import typer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sb3_ext.core.packing import Packed
from sb3_ext.evaluation.contest import Venue
from sb3_ext.evaluation.matches import Contest
from sb3_ext.games.microrts.actions import UNIT_TYPES
from sb3_ext.games.microrts.observation import OWNER, TYPE
from sb3_ext.networks.gridnet import GridEncoder


class Record(NamedTuple):
    boards: np.ndarray  # [T, H, W, C]
    matches: np.ndarray  # [T] which one each board is from, in order of time within it


def record(venue: Venue, every: int) -> Record:
    """One match at each table."""
    arena, boards, matches = venue.env.get_attr("arena", 0)[0], [], []
    playing = np.ones(venue.env.num_envs, bool)
    for tick, infos in enumerate(venue.ticks()):
        playing &= ["match" not in info for info in infos]
        if not playing.any():
            break
        if tick % every == 0:
            boards.append(arena.observe()["obs"][playing])
            matches.append(np.flatnonzero(playing))
    return Record(np.concatenate(boards), np.concatenate(matches))


def features_of(boards: np.ndarray) -> dict[str, np.ndarray]:
    def where(owner: int, *kinds: str) -> np.ndarray:
        planes = [TYPE + 1 + UNIT_TYPES.index(kind) for kind in kinds]
        return boards[..., OWNER + owner] * boards[..., planes].sum(axis=-1)

    features = {"resource tiles": where(0, "Resource").sum(axis=(1, 2))}
    steps_from_corner = np.add.outer(*(np.arange(n) for n in boards.shape[1:3]))
    for owner, side in ((1, "own"), (2, "enemy")):
        fighters, everyone = where(owner, "Light", "Heavy", "Ranged"), where(owner, *UNIT_TYPES)
        features[f"{side} workers"] = where(owner, "Worker").sum(axis=(1, 2))
        features[f"{side} combat units"] = fighters.sum(axis=(1, 2))
        features[f"{side} buildings"] = where(owner, "Base", "Barracks").sum(axis=(1, 2))
        features[f"{side} mean place"] = (everyone * steps_from_corner).sum((1, 2)) / everyone.sum((1, 2)).clip(1)
    features["tiles with a unit"] = 1 - boards[..., TYPE].reshape(len(boards), -1)
    return features


@th.no_grad()
def embed(network: GridEncoder, boards: np.ndarray) -> np.ndarray:
    chunks = (Packed(len(chunk), {"obs": chunk}, {}, th.zeros(0)) for chunk in th.from_numpy(boards).split(256))
    return th.cat([network.embed(chunk).mean(dim=(2, 3)) for chunk in chunks]).numpy().astype(float)


def probe(embeddings: np.ndarray, target: np.ndarray, matches: np.ndarray) -> float:
    """R squared, on held-out matches."""
    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 4, 5)))
    scorer = make_scorer(r2_score, multioutput="variance_weighted")
    return cross_val_score(
        model, embeddings, target.astype(float), groups=matches, cv=GroupKFold(2), scoring=scorer
    ).mean()


def jumps(points: np.ndarray) -> np.ndarray:
    """Each step's length along a path, as a share of the typical distance between two of its points."""
    return np.linalg.norm(np.diff(points, axis=0), axis=1) / np.sqrt(2 * points.var(axis=0).sum())


def main(
    model: str, opponent: str = "coacAI", games: int = 8, every: int = 5, output: Path = Path("probes.png")
) -> None:
    venue = Venue(Contest(model, opponent), max(games, 2))
    trained: Any = venue.agent.actor.cpu().network
    if not isinstance(trained, GridEncoder) or venue.agent.preprocessing.mean_and_std or trained.n_planes > 29:
        raise SystemExit("This needs a µRTS model of the GridNet family, with no normalisation or frame stacking.")
    untrained: Any = copy.deepcopy(trained)
    for layer in untrained.encoder[::3]:
        layer.reset_parameters()
    boards, matches = record(venue, every)
    features, first = features_of(boards), matches == 0

    figure, (bars, steps, path) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
    for offset, (name, network) in zip((0.2, -0.2), (("trained", trained), ("untrained", untrained)), strict=True):
        embeddings = embed(network, boards)
        scores = {feature: probe(embeddings, target, matches) for feature, target in features.items()}
        bars.barh(np.arange(len(scores)) + offset, np.clip(list(scores.values()), 0, 1), 0.4, label=name)
        lengths = jumps(embeddings[first])
        steps.plot(every * np.arange(len(lengths)), lengths, linewidth=0.8)
        print(f"{name}: mean jump {lengths.mean():.2f};", ", ".join(f"{key} {r2:.2f}" for key, r2 in scores.items()))
    print(f"the board itself: mean jump {jumps(boards[first].reshape(first.sum(), -1).astype(float)).mean():.2f}")
    embeddings = embed(trained, boards[first])
    plane = np.linalg.svd(embeddings - embeddings.mean(axis=0), full_matrices=False)[0][:, :2].T
    path.plot(*plane, color="lightgrey", zorder=0)
    figure.colorbar(path.scatter(*plane, c=every * np.arange(first.sum()), s=8), label="Tick")
    bars.set(yticks=range(len(features)), yticklabels=list(features), title="Linear probes", xlabel="R², held out")
    bars.legend()
    steps.set(title=f"Jump in {every} ticks, over the typical distance", xlabel="Tick")
    path.set(title="One match, on its first two components", xticks=[], yticks=[])
    figure.savefig(output, dpi=80)


if __name__ == "__main__":
    typer.run(main)
