"""A library as one policy in one env learns it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.packing import Packed
from sb3_ext.core.sight import records_of
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.core.wrappers import carried_layers, layers_of, moments_of, preprocessing_of
from sb3_ext.experience.recordings.lessons import Lesson, Packer, Shuffler
from sb3_ext.experience.recordings.library import Library, check_fits
from sb3_ext.experience.recordings.scores import score
from sb3_ext.experience.recordings.tracks import Track, Valuation
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.util.errors import InputError

_CHUNKS_FOR_STATISTICS = 64


def space_before_preprocessing(env: VecEnv) -> spaces.Space:
    """That of the observations under its normalisation, frame stacking and transposing."""
    carried = [layer for layer in layers_of(env) if any(layer is each for each in carried_layers(env))]
    return (carried[-1].venv if carried else env).observation_space


class Course:
    """:param sequence_length: for a policy with an LSTM"""

    def __init__(
        self,
        library: Library,
        policy: MaskedPolicy,
        env: VecEnv,
        gamma: float,
        discount_ticks: bool,
        sequence_length: int | None,
    ) -> None:
        self.library = library
        self._policy = policy
        self._env = env
        self._sequence_length = sequence_length
        self._minibatches: Iterator[Packed] = iter(())
        arena = arena_of(env)
        game = None if arena is None else arena.game
        wrappers = ", ".join(record.name for record in records_of(env))
        if library.recordings and wrappers:
            raise InputError(
                f"Recordings hold the game's own observations and actions, and this env has the wrapper {wrappers}. "
                "Clone without it, or from arrays of what the wrapped env gives."
            )
        for recording in library.recordings:
            check_fits(recording, space_before_preprocessing(env), env.action_space, policy.actor.network, game)
        self._symmetries: Sequence[Symmetry] = () if game is None or wrappers else game.symmetries
        self._normalizer, _, _ = carried_layers(env)
        self._valuation = None
        if arena is not None and not (self._normalizer is not None and self._normalizer.norm_reward):
            self._valuation = Valuation(*arena.reward_mix(), gamma, discount_ticks)

    def _has_returns(self, tracks: Sequence[Track]) -> bool:
        return all(track.has_returns(self._valuation) for track in tracks)

    @property
    def fits_value(self) -> bool:
        return self._has_returns(self.library.training)

    def _packer(self, tracks: Sequence[Track]) -> Packer:
        preprocessing = preprocessing_of(self._env)
        has_returns = self._has_returns(tracks)
        return Packer(self._policy.actor, preprocessing, has_returns, self._valuation, self._sequence_length)

    def _update_statistics(self, rng: np.random.Generator) -> None:
        """The env is not played, so `VecNormalize` learns from a sample of the games."""
        moments = moments_of(self._normalizer)
        if self._normalizer is None or not self._normalizer.training or not moments:
            return
        tracks = self.library.training
        for place in rng.integers(len(tracks), size=_CHUNKS_FOR_STATISTICS):
            track = tracks[place]
            entries = track.chunk(int(rng.integers(track.n_chunks))).observe(None)
            for name, statistics in moments.items():
                statistics.update(entries[name])

    def begin(self, batch_size: int, uses_symmetries: bool) -> None:
        """Before the first `lesson`."""
        tracks = self.library.training
        if not tracks:
            raise InputError("There is nothing to clone: no recording or array holds a step.")
        rng = np.random.default_rng(np.random.randint(2**31))
        self._update_statistics(rng)
        symmetries = self._symmetries if uses_symmetries else ()
        self._minibatches = Shuffler(tracks, self._packer(tracks), symmetries, batch_size, rng).minibatches()

    def lesson(self, n_decisions: int) -> Lesson:
        """The next minibatches, until they hold so many decisions."""
        batches = []
        while n_decisions > 0:
            batches.append(next(self._minibatches))
            n_decisions -= batches[-1].n_rows
        return Lesson(batches, self._policy.device)

    def scores(self) -> dict[str, Any] | None:
        """On the games that are held out, if any are."""
        tracks = self.library.held_out
        return score(self._policy, self._packer(tracks), tracks) if tracks else None
