"""Building a part of the learner's env anew in another process, and keeping its normalisation in step."""

import copy
import io
import pickle
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import ResultsWriter
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from sb3_ext.core.wrappers import VecObsFrameStack
from sb3_ext.util.errors import InputError

Moments = tuple[np.ndarray, np.ndarray, float]  # a mean, a variance and a count

# The constructor's arguments that each wrapper keeps under the same names.
_WRAPPER_SETTINGS: dict[type, tuple[str, ...]] = {
    vec_env.VecMonitor: ("info_keywords",),
    vec_env.VecTransposeImage: ("skip",),
    vec_env.VecCheckNan: ("raise_exception", "warn_once", "check_inf"),
    vec_env.VecFrameStack: ("n_stack",),
    VecObsFrameStack: ("n_stack",),
    VecNormalize: (
        "training",
        "norm_obs",
        "norm_reward",
        "clip_obs",
        "clip_reward",
        "gamma",
        "epsilon",
        "norm_obs_keys",
    ),
}


class _PicklerWithoutLogFiles(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (type(None), ()) if isinstance(value, ResultsWriter) else super().reducer_override(value)


def _unpickled_env(contents: bytes) -> VecEnv:
    return vec_env.DummyVecEnv([lambda env=env: env for env in pickle.loads(contents)])  # type: ignore[misc]


def env_builder(env: Any, rows: range, setting: str) -> Callable[[], VecEnv]:
    """A function that can be pickled, and that builds an env like these rows of `env`.

    :param setting: the one that asks for it, for messages
    """
    if (names := _WRAPPER_SETTINGS.get(type(env))) is not None:
        owner = env.stacked_obs if isinstance(env, vec_env.VecFrameStack) else env
        wrapper = type(env)
        build = env_builder(env.venv, rows, setting)
        settings = {name: getattr(owner, name) for name in names}
        return lambda: wrapper(build(), **settings)
    if "rebuild" in vars(env):  # one of our games
        return partial(env.rebuild, len(rows))
    if type(env) is not vec_env.DummyVecEnv:
        raise InputError(
            f"{setting} cannot copy a {type(env).__name__}. They take one of our games or a DummyVecEnv, "
            f"under any of {', '.join(wrapper.__name__ for wrapper in _WRAPPER_SETTINGS)}."
        )
    file = io.BytesIO()
    try:
        _PicklerWithoutLogFiles(file).dump([env.envs[row] for row in rows])
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"{setting} need an env that can be pickled: {error}.") from None
    return partial(_unpickled_env, file.getvalue())


def shares_of(env: VecEnv, count: int, setting: str) -> list[tuple[int, Callable[[], VecEnv]]]:
    """For each of so many workers or learners, its first row and what builds its part of the env."""
    if count > env.num_envs:
        raise InputError(f"{count} {setting} share the n_envs seats, and there are only {env.num_envs}.")
    starts = [index * env.num_envs // count for index in range(count + 1)]
    return [(start, env_builder(env, range(start, stop), setting)) for start, stop in pairwise(starts)]


class Statistics(NamedTuple):
    """A `VecNormalize`'s own running means and variances."""

    ret_rms: RunningMeanStd
    obs_rms: Any  # one, or one for each entry, or None

    @classmethod
    def of(cls, env: VecEnv) -> "Statistics | None":
        normalizer = vec_env.unwrap_vec_normalize(env)
        if normalizer is None:
            return None
        return cls(normalizer.ret_rms, normalizer.obs_rms if normalizer.norm_obs else None)

    def _all(self) -> list[RunningMeanStd]:
        if isinstance(self.obs_rms, dict):
            return [self.ret_rms, *self.obs_rms.values()]
        return [self.ret_rms] if self.obs_rms is None else [self.ret_rms, self.obs_rms]

    def copy_to(self, normalizer: VecNormalize) -> None:
        normalizer.ret_rms = copy.deepcopy(self.ret_rms)
        if self.obs_rms is not None:
            normalizer.obs_rms = copy.deepcopy(self.obs_rms)

    def seen_since(self, normalizer: VecNormalize) -> list[Moments]:
        """What a normaliser has seen since these were copied to it."""
        now = Statistics.of(normalizer)
        assert now is not None
        return [moments_between(before, after) for before, after in zip(self._all(), now._all(), strict=True)]

    def add(self, seen: list[Moments]) -> None:
        for moments, more in zip(self._all(), seen, strict=True):
            moments.update_from_moments(*more)


def moments_between(before: RunningMeanStd, after: RunningMeanStd) -> Moments:
    """The mean, variance and count of what was seen in between: `update_from_moments`, backwards."""
    if (count := after.count - before.count) <= 0:
        return before.mean, before.var, 0
    mean = before.mean + (after.mean - before.mean) * after.count / count
    shift = (mean - before.mean) ** 2 * before.count / after.count
    return mean, np.maximum((after.var * after.count - before.var * before.count) / count - shift, 0), count
