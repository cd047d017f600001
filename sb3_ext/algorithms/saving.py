"""`save` and `load`, for all our algorithms."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import GymEnv

from sb3_ext.algorithms import checkpoints
from sb3_ext.errors import InputError


class SavedAlgorithm(BaseAlgorithm):
    algo_name: ClassVar[str]
    env_id: str | None = None

    def _before_saving(self) -> None:
        """Bring up to date what a checkpoint takes from the env."""

    def save(
        self, path: checkpoints.Source, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        self._before_saving()
        save = super().save
        checkpoints.write_checkpoint(
            path, lambda file: save(file, exclude, include), algo=self.algo_name, env_id=self.env_id
        )

    @classmethod
    def load(
        cls,
        path: checkpoints.Source,
        env: GymEnv | None = None,
        device: th.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Self:
        """As in SB3. Where the network allows, the env's board may have another size than the saved one."""
        if (algo := checkpoints.read_manifest(path)["algo"]) != cls.algo_name:
            raise InputError(f"{path} holds a model of {algo}, not of {cls.algo_name}.")
        checkpoints.check_whole(path)
        saved = checkpoints.read_settings(path, "policy_class", "observation_space", "action_space")
        if env is not None:
            env = cls._wrap_env(env)
            checkpoints.check_fits(saved, env.observation_space, env.action_space, str(path))
            adopted = {"observation_space": env.observation_space, "action_space": env.action_space}
            custom_objects = {**adopted, **(custom_objects or {})}
        return super().load(checkpoints.resolve(path), env, device, custom_objects, *args, **kwargs)
