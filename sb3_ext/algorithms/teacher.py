"""A frozen policy that a KL term keeps the learner near, so that noisy updates do not undo a good start."""

import copy
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch as th
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.distributions import MaskedDistribution
from sb3_ext.core.env_differences import differences
from sb3_ext.core.packing import Packed
from sb3_ext.core.preprocessing import Preprocessing
from sb3_ext.core.schedules import Schedule, parse_schedule
from sb3_ext.core.wrappers import preprocessing_of
from sb3_ext.policies.actor_critic import ActorCritic
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.storage import checkpoints
from sb3_ext.storage.archive import open_checkpoint
from sb3_ext.util.errors import InputError, blaming, check_keys, keywords_of, warn

_POLICY_ENTRIES = ("policy_class", "policy_kwargs", "observation_space", "action_space")


@dataclass(frozen=True)
class Teacher:
    kl_coef: float | Schedule = 0.1
    checkpoint: str | None = None  # by default, the policy as it is when cloning has ended

    @classmethod
    def parse(cls, spec: Any) -> "Teacher | None":
        if spec is None or isinstance(spec, cls):
            return spec
        check_keys("teacher setting", spec, keywords_of(cls))
        kl_coef = parse_schedule("teacher's kl_coef", spec.get("kl_coef", cls.kl_coef), 0)
        checkpoint = spec.get("checkpoint")
        if not isinstance(checkpoint, str | os.PathLike | None):
            raise InputError(f"teacher's checkpoint must be a path, got {checkpoint!r}.")
        return cls(kl_coef, None if checkpoint is None else str(checkpoint))


def frozen(actor: ActorCritic) -> ActorCritic:
    """A copy that training leaves as it is."""
    return copy.deepcopy(actor).eval().requires_grad_(False)


def kl_from(teacher: ActorCritic, batch: Packed, distribution: MaskedDistribution) -> th.Tensor:
    """KL(teacher || distribution) over the legal options: summed over a decision's cells, and averaged."""
    with th.no_grad():
        taught = teacher(batch).distribution
    return taught.kl(distribution).mean()


def _reads_what_is_kept(teacher: ActorCritic, pupil: ActorCritic) -> bool:
    """The rollout buffer holds only what the pupil's network has packed, and the pupil's recurrent states."""
    if teacher.state_shape not in (None, pupil.state_shape):
        return False
    if pupil.network.keeps_whole_observations:
        return True
    return type(teacher.network).pack is type(pupil.network).pack and teacher.network.view() == pupil.network.view()


def load_teacher(path: Path, pupil: MaskedPolicy, env: VecEnv) -> ActorCritic:
    """The actor in a checkpoint of any algorithm whose policy gives probabilities."""
    title = f"The teacher {path}"
    with blaming("Cannot read the teacher"), open_checkpoint(path) as archive:
        saved = checkpoints.read_attributes(archive, (*_POLICY_ENTRIES, "preprocessing", "env_wrappers"))
        contents = checkpoints.weights_only(archive, ())
    policy_class = saved.get("policy_class")
    if not isinstance(policy_class, type) or not issubclass(policy_class, MaskedPolicy):
        raise InputError(f"{title} gives no probabilities of actions. Name a checkpoint of the PPO family.")
    checkpoints.check_fits(saved, env.observation_space, env.action_space, title)
    with blaming(f"{title} cannot be built"), th.random.fork_rng(devices=()):
        policy = policy_class(env.observation_space, env.action_space, lambda _: 0.0, **saved["policy_kwargs"])
        weights: Any = load_from_zip_file(contents, device="cpu")[1]
        policy.load_state_dict(weights["policy"])
    if not _reads_what_is_kept(policy.actor, pupil.actor):
        raise InputError(f"{title} reads other inputs than this policy. Give both the same window, or the same LSTM.")
    preprocessing = saved.get("preprocessing") or Preprocessing()
    if found := differences(preprocessing, saved.get("env_wrappers"), env, preprocessing_of(env)):
        warn(f"{title} sees this env, which differs from the one that it was trained on: {'; '.join(found)}.")
    return frozen(policy.actor).to(pupil.device)
