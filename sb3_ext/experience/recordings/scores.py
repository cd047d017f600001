"""How well a policy predicts games that it was not trained on, beside two guesses that need no learning."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th

from sb3_ext.core.layout import ActionLayout, as_labels
from sb3_ext.core.packing import TARGET
from sb3_ext.experience.recordings.lessons import Packer
from sb3_ext.experience.recordings.tracks import Chunk, Track
from sb3_ext.policies.policies import MaskedPolicy

_MOST_RANKED = 4096  # actions, since a product of components may have millions
_SHARES = ("accuracy", "commonest_legal", "repeat_last", "loss")
Sums = dict[str, float]
_Latest = dict[tuple[int, int], int]  # the option that a unit last took in a component


def _ranked_actions(layout: ActionLayout, tracks: Sequence[Track]) -> np.ndarray:
    """[A, K], the commonest first. They are counted in the very games that are scored, which favours the guess."""
    counts: Counter[tuple[int, ...]] = Counter()
    for track in tracks:
        for chunk in map(track.chunk, range(track.n_chunks)):
            labels, is_legal = as_labels(layout, chunk.masks, chunk.actions)
            counts.update(map(tuple, labels[is_legal].tolist()))
        if len(counts) > 2 * _MOST_RANKED:
            counts = Counter(dict(counts.most_common(_MOST_RANKED)))
    return np.array([action for action, _ in counts.most_common(_MOST_RANKED)])


def _is_playable(layout: ActionLayout, masks: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[N]: legal just as it stands, so that one kind of unit does not borrow another kind's action."""
    labels, is_legal = as_labels(layout, masks, actions)
    return is_legal & (labels == actions).all(axis=1)


def _commonest_legal(layout: ActionLayout, masks: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    guesses = np.zeros((len(masks), len(layout.nvec)), np.int64)
    waiting = np.arange(len(masks))
    for action in ranked:
        fits = _is_playable(layout, masks[waiting], np.broadcast_to(action, (len(waiting), len(action))))
        guesses[waiting[fits]] = action
        waiting = waiting[~fits]
        if not len(waiting):
            break
    return guesses


def _repeated(
    layout: ActionLayout, chunk: Chunk, labels: np.ndarray, otherwise: np.ndarray, latest: _Latest
) -> np.ndarray:
    """Each unit's last action, where it has one that is still legal. `latest` is brought up to date."""
    guesses = otherwise.copy()
    units = np.broadcast_to(chunk.units, labels.shape)
    for component in range(labels.shape[1]):
        column = guesses[:, component].tolist()
        for place, (unit, label) in enumerate(
            zip(units[:, component].tolist(), labels[:, component].tolist(), strict=True)
        ):
            column[place] = latest.get((unit, component), column[place])
            latest[unit, component] = label
        guesses[:, component] = column
    guesses, is_legal = as_labels(layout, chunk.masks, guesses)
    return np.where(is_legal[:, None], guesses, otherwise)


def _sums_of(policy: MaskedPolicy, packer: Packer, track: Track, ranked: np.ndarray) -> Sums:
    layout = policy.actor.layout
    sums: Sums = defaultdict(float)
    latest: _Latest = {}
    for index in range(track.n_chunks):
        if not len((chunk := track.chunk(index)).rows):
            continue
        labels, is_legal = as_labels(layout, chunk.masks, chunk.actions)
        batch = packer(track, index, chunk)
        distribution, values, _ = policy.heads(batch)
        guesses = {"accuracy": distribution.mode().cpu().numpy()}
        guesses["commonest_legal"] = _commonest_legal(layout, chunk.masks, ranked)
        guesses["repeat_last"] = _repeated(layout, chunk, labels, guesses["commonest_legal"], latest)
        for name, guess in guesses.items():
            sums[name] += (guess == labels).all(axis=1)[is_legal].sum()
        log_probs = distribution.log_prob(batch.per_cell["action"].to(policy.device), per_cell=True)
        sums["loss"] -= log_probs.cpu().numpy()[is_legal].sum()
        sums["actions"] += is_legal.sum()
        sums["decisions"] += batch.n_rows
        returns = batch.per_row[TARGET].double().numpy()
        sums["return"] += returns.sum()
        sums["squared_return"] += np.square(returns).sum()
        sums["squared_error"] += np.square(returns - values.seats.cpu().numpy()).sum()
    return sums


def _figures(scored: Sequence[tuple[Track, Sums]]) -> dict[str, Any]:
    def total(name: str) -> float:
        return float(sum(sums[name] for _, sums in scored))

    spread = total("squared_return") - total("return") ** 2 / max(total("decisions"), 1)
    has_spread = spread > 1e-9 * total("squared_return")
    return {
        "games": len({track.game for track, _ in scored}),
        "actions": int(total("actions")),
        **{name: total(name) / max(total("actions"), 1) for name in _SHARES},
        "value_r2": 1 - total("squared_error") / spread if has_spread else None,
    }


@th.no_grad()
def score(policy: MaskedPolicy, packer: Packer, tracks: Sequence[Track]) -> dict[str, Any]:
    """The figures of all tracks, and under "maps" those of each map. An action is right if all of it is."""
    policy.set_training_mode(False)
    ranked = _ranked_actions(policy.actor.layout, tracks)
    scored = [(track, _sums_of(policy, packer, track, ranked)) for track in tracks]
    names = sorted({track.map_name for track in tracks} - {""})
    by_map = {name: _figures([pair for pair in scored if pair[0].map_name == name]) for name in names}
    return {**_figures(scored), "maps": by_map}
