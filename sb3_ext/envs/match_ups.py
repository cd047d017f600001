"""The learner's recent results on each map against each opponent, and the maps that they lead it to."""

from collections.abc import Mapping

import numpy as np

from sb3_ext.core.arena_link import MapScores
from sb3_ext.core.leaning import UNIFORM, Leaning, check_rule
from sb3_ext.envs.opponents import SELF
from sb3_ext.games.game import Game
from sb3_ext.games.map_set import MapSet


def order_map(game: Game, match: int, name: str | None) -> None:
    """For the match's next `reset`. None leaves it to the shares."""
    if game.map_set is not None and name is not None:
        game.map_set.order(match, name)


def map_among_several(game: Game, match: int) -> str | None:
    return game.map_of(match) if game.map_set is not None and game.map_set.is_mixed else None


class MatchUps:
    """:param maps: the game's, if it has any"""

    def __init__(self, maps: MapSet | None, opponents: Mapping[str, float], rule: str) -> None:
        check_rule("map_sampling", rule)
        self._leanings: dict[str, Leaning] = {}
        if maps is not None and maps.has_choice and rule != UNIFORM:
            shares = {name: maps.shares[name] for name in maps.played}
            # The learner is its own match on every map.
            self._leanings = {opponent: Leaning(shares, rule) for opponent in opponents if opponent != SELF}

    def draw(self, opponent: str, rng: np.random.Generator) -> str | None:
        """The map of a game against that opponent. None leaves it to the shares."""
        return self._leanings[opponent].draw(rng) if opponent in self._leanings else None

    def record(self, opponent: str, map_name: str | None, outcome: float) -> None:
        if opponent in self._leanings and map_name is not None:
            self._leanings[opponent].record(map_name, outcome)

    def scores(self) -> MapScores:
        return {opponent: dict(leaning.scores) for opponent, leaning in self._leanings.items()}

    def restore(self, scores: MapScores) -> None:
        """Those of other opponents or maps are passed over, since a resumed run may have new settings."""
        for opponent, leaning in self._leanings.items():
            known = scores.get(opponent, {})
            leaning.scores = {name: known.get(name, score) for name, score in leaning.scores.items()}
