"""A policy that plays by itself: as an opponent, in evaluation, or exported."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sb3_ext.core.packing import Packed
from sb3_ext.core.preprocessing import Observation, Preprocessing
from sb3_ext.core.unit_lists import ActingUnits, View
from sb3_ext.policies.actor import Actor

if TYPE_CHECKING:
    from sb3_ext.core.lens import Lens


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
        histories, states = self._recalled(memories)
        observation, frames = self.preprocessing(observation, histories)
        actions = self.actor.act(observation, self.deterministic, states)
        return actions, frames if states is None else list(zip(frames, states, strict=True))

    def inputs(self, observation: Observation, memories: Sequence[Any]) -> tuple[Observation, np.ndarray | None]:
        """What a call would give the actor: the observation as it reads it, and any recurrent states."""
        if self.lens is not None:
            observation = self.lens.observe(observation)
        histories, states = self._recalled(memories)
        return self.preprocessing(observation, histories)[0], states

    def _recalled(self, memories: Sequence[Any]) -> tuple[Sequence[Any], np.ndarray | None]:
        """Its earlier frames, and if it is recurrent a copy of its states [B, *state_shape]."""
        if self.actor.state_shape is None:
            return memories, None
        blank = (None, np.zeros(self.actor.state_shape, np.float32))
        histories, states = zip(*(memory or blank for memory in memories), strict=True)
        return histories, np.stack(states)

    @property
    def view(self) -> View | None:
        """What a game may list for `choose`. None if the agent needs whole observations."""
        if self.lens is None and self.preprocessing.changes_nothing:
            return self.actor.network.view()
        return None

    def choose(self, units: ActingUnits, memories: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
        """As calling the agent, but with options [N, K] for the listed cells."""
        everyone = Packed.from_units(units)
        histories, states = self._recalled(memories)
        options = self.actor.decide(everyone, self.deterministic, states).cpu().numpy()
        return options, list(histories if states is None else zip(histories, states, strict=True))

    def snapshot(self) -> "Agent":
        """A copy that further training leaves as it is."""
        return replace(self, actor=copy.deepcopy(self.actor).eval().requires_grad_(False))
