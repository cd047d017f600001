"""A policy that plays by itself: as an opponent, in evaluation, or exported."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sb3_ext.core.preprocessing import Observation, Preprocessing
from sb3_ext.policies.actor import Actor

if TYPE_CHECKING:
    from sb3_ext.core.sight import Lens


@dataclass(frozen=True)
class Agent:
    """Maps a game's raw observations to actions. The caller keeps each seat's memory, None at first."""

    actor: Actor
    preprocessing: Preprocessing
    deterministic: bool = False
    lens: "Lens | None" = None

    def __call__(self, observation: Observation, memories: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
        if self.lens is None:
            return self._act(observation, memories)
        actions, memories = self._act(self.lens.observe(observation), memories)
        return self.lens.act(actions), memories

    def _act(self, observation: Observation, memories: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
        if self.actor.state_shape is None:
            observation, memories = self.preprocessing(observation, memories)
            return self.actor.act(observation, self.deterministic), memories
        blank = (None, np.zeros(self.actor.state_shape, np.float32))
        histories, last_states = zip(*(memory or blank for memory in memories), strict=True)
        observation, frames = self.preprocessing(observation, histories)
        states = np.stack(last_states)
        actions = self.actor.act(observation, self.deterministic, states)
        return actions, list(zip(frames, states, strict=True))

    def snapshot(self) -> "Agent":
        """A copy that further training leaves as it is."""
        return replace(self, actor=copy.deepcopy(self.actor).eval().requires_grad_(False))
