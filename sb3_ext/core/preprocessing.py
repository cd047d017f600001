"""Normalisation, frame stacking and transposing, as an agent carries them with it. None touches the mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sb3_ext.core.layout import has_decision

Observation = dict[str, np.ndarray]


def stack_frames(observation: Observation, histories: Sequence[Any], n_frames: int) -> tuple[Observation, list[Any]]:
    """Join each row's `obs` to those of its earlier decisions, along the last axis.

    The newest comes first, so that a network which favours the first planes still sees the present.

    A history is None at the start of an episode. Returns the batch, and the histories to pass next.
    """
    frames = observation["obs"]
    width = frames.shape[-1]
    stacked = np.zeros((*frames.shape[:-1], width * n_frames), frames.dtype)
    stacked[..., :width] = frames
    updated = list(histories)
    for row, decides in enumerate(has_decision(observation["mask"])):
        if histories[row] is not None:
            stacked[row, ..., width:] = histories[row]
        if decides:
            updated[row] = stacked[row, ..., :-width].copy()
    return {**observation, "obs": stacked}, updated


@dataclass(frozen=True)
class Preprocessing:
    """What the training env's wrappers did to observations, in their order."""

    mean_and_std: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    clip: float = 10.0
    n_frames: int = 1
    oldest_first: bool = False  # as SB3's `VecFrameStack` orders them
    #: The images that SB3 turned from [H, W, C] to [C, H, W]. None in a checkpoint that does not say.
    transposed: tuple[str, ...] | None = None
    transposes_first: bool = False  # before it stacks, so that frames lie side by side
    reward_std: float = 1.0  # that `VecNormalize` divided rewards by, and so the unit of the critic's values
    lacks_statistics: bool = False  # there was a `VecNormalize`, but the checkpoint is a stock zip

    @property
    def changes_nothing(self) -> bool:
        return not self.mean_and_std and self.n_frames == 1 and not self.transposed

    def __call__(self, observation: Observation, histories: Sequence[Any]) -> tuple[Observation, list[Any]]:
        observation = dict(observation)
        for name, (mean, std) in self.mean_and_std.items():
            observation[name] = np.clip((observation[name] - mean) / std, -self.clip, self.clip).astype(np.float32)
        if self.transposes_first:
            self._transpose(observation)
        if self.n_frames > 1:
            observation, histories = stack_frames(observation, histories, self.n_frames)
        if self.oldest_first:
            frames = np.split(observation["obs"], self.n_frames, axis=-1)
            observation["obs"] = np.concatenate(frames[::-1], axis=-1)
        if not self.transposes_first:
            self._transpose(observation)
        return observation, list(histories)

    def _transpose(self, observation: Observation) -> None:
        for name in self.transposed or ():
            observation[name] = np.moveaxis(observation[name], -1, 1)
