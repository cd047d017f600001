"""All that one model clones from, split into games to learn and games to score."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from sb3_ext.core.spaces import action_layout, entries_of, mask_shape
from sb3_ext.experience.recordings.arrays import Arrays
from sb3_ext.experience.recordings.reading import Recording, recordings_in
from sb3_ext.experience.recordings.tracks import Track
from sb3_ext.experience.recordings.writing import observation_settings_of
from sb3_ext.networks.network import Network
from sb3_ext.util.errors import InputError

if TYPE_CHECKING:
    from sb3_ext.games.game import Game

#: The paths of recordings and of their folders, or arrays.
Source = Sequence[str] | Arrays


def _outline(shapes: dict[str, tuple[int, ...]]) -> str:
    return ", ".join(f"{name} {list(shape)}" for name, shape in sorted(shapes.items()))


def check_fits(
    recording: Recording, seen: spaces.Space, acted: spaces.Space, network: Network, game: "Game | None"
) -> None:
    """Refuse one that an env with these spaces could not have given, unless on a board of another size."""
    made = f"{recording.path} was recorded on {recording.env_id}"
    if action_layout(acted) != recording.layout:
        raise InputError(f"{made}, whose actions {recording.layout.nvec} are not this env's {acted}.")
    if game is not None:
        if tuple(game.reward_names) != recording.reward_names:
            raise InputError(f"{made}, whose rewards ({', '.join(recording.reward_names)}) are not this env's.")
        for name, value in observation_settings_of(game).items():
            if (recorded := recording.settings.get(name, value)) != value:
                raise InputError(f"{made} with {name}: {recorded}, and this env has {name}: {value}.")
    own = {name: space.shape or () for name, space in entries_of(seen).items()} | {"mask": mask_shape(acted)}
    for track in recording.tracks:
        if network.fixed_shapes(track.shapes) != network.fixed_shapes(own):
            raise InputError(
                f"{made}, and holds {_outline(track.shapes)}. This {type(network).__name__} reads {_outline(own)}. "
                "Record and clone under the same env settings."
            )


def _share_of(tracks: Sequence[Track], share: float) -> list[Track]:
    """Whole games, always the same ones, and evenly from the maps. At least one is taken, and one is left."""
    map_names = {track.game: track.map_name for track in tracks}
    count = min(max(round(share * len(map_names)), 1), len(map_names) - 1) if share else 0
    if count < 1:
        return []
    games = list(map_names)
    shuffled = [games[place] for place in np.random.default_rng(0).permutation(len(games))]
    by_map = sorted(shuffled, key=map_names.__getitem__)
    chosen = {by_map[int((part + 0.5) * len(games) / count)] for part in range(count)}
    return [track for track in tracks if track.game in chosen]


class Library:
    """:param held_out: a share of the source's games, or a source of its own. No copy of its games is learned."""

    def __init__(self, source: Source, held_out: float | Source) -> None:
        self.recordings: list[Recording] = []
        tracks = self._open(source)
        self.held_out = _share_of(tracks, held_out) if isinstance(held_out, int | float) else self._open(held_out)
        scored = {track.game for track in self.held_out}
        self.training = [track for track in tracks if track.game not in scored]
        if tracks and not self.training:
            raise InputError("There is nothing to clone: every game is also among those that are held out.")

    def _open(self, source: Source) -> list[Track]:
        if isinstance(source, Arrays):
            return source.tracks()
        recordings = [Recording(path) for path in recordings_in(source)]
        self.recordings += recordings
        return [track for recording in recordings for track in recording.tracks]

    @property
    def n_decisions(self) -> int:
        """In one pass over the games to learn."""
        return sum(track.n_decisions for track in self.training)
