"""Saying how an env differs from the one that a model was trained on, in its wrappers and its normalisation."""

from collections.abc import Sequence

import numpy as np
from stable_baselines3.common import vec_env

from sb3_ext.core.preprocessing import Preprocessing
from sb3_ext.core.sight import BARE_KINDS, WrapperRecord, records_of

_MOST_DRIFT = 0.25  # of a deviation


def differences(
    trained: Preprocessing, trained_under: Sequence[WrapperRecord] | None, env: vec_env.VecEnv, now: Preprocessing
) -> list[str]:
    """How this env would show a trained model something else than it knows. None is a checkpoint that does not say."""
    found: list[str] = []
    if trained.lacks_statistics and vec_env.unwrap_vec_normalize(env) is not None:
        return found
    if trained.lacks_statistics:
        found.append("it had a VecNormalize, and now has none")
    elif trained.mean_and_std.keys() != now.mean_and_std.keys():
        before, after = (", ".join(each.mean_and_std) or "nothing" for each in (trained, now))
        found.append(f"VecNormalize normalised {before}, and now {after}")
    elif any(_has_drifted(moments, now.mean_and_std[name]) for name, moments in trained.mean_and_std.items()):
        found.append("VecNormalize has other statistics (load the model's own with VecNormalize.load)")
    elif trained.mean_and_std and trained.clip != now.clip:
        found.append(f"clip_obs was {trained.clip:g}, and is now {now.clip:g}")
    if trained_under is None:
        return found
    if (trained.n_frames, trained.oldest_first) != (now.n_frames, now.oldest_first):
        found.append(f"frame_stack was {_stacking(trained)}, and is now {_stacking(now)}")
    records = records_of(env)
    if not _may_be_the_same(trained_under, records):
        before, after = (", ".join(map(_as_call, each)) or "none" for each in (trained_under, records))
        found.append(f"the wrappers were {before}, and are now {after}")
    return found


def _stacking(preprocessing: Preprocessing) -> str:
    return f"{preprocessing.n_frames}, oldest first" if preprocessing.oldest_first else str(preprocessing.n_frames)


def _has_drifted(trained: tuple[np.ndarray, np.ndarray], now: tuple[np.ndarray, np.ndarray]) -> bool:
    """Whether some value is normalised noticeably differently."""
    (mean, std), (mean_now, std_now) = trained, now
    if mean.shape != mean_now.shape:
        return True
    return bool((np.abs(mean_now - mean) + np.abs(std_now - std) > _MOST_DRIFT * std + 1e-3).any())


def _may_be_the_same(before: Sequence[WrapperRecord], after: Sequence[WrapperRecord]) -> bool:
    if before and after and any(record in BARE_KINDS.values() for record in (*before, *after)):
        return True
    return len(before) == len(after) and all(
        one.name == other.name and (None in (one.kwargs, other.kwargs) or one.kwargs == other.kwargs)
        for one, other in zip(before, after, strict=True)
    )


def _as_call(record: WrapperRecord) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in (record.kwargs or {}).items())
    return f"{record.name}({arguments})" if arguments else record.name
