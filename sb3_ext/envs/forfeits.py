"""Telling the user of forfeits, and giving up on a bot that cannot play."""

import logging
from collections import Counter

from sb3_ext.util.errors import InputError, as_count


class ForfeitWatch:
    """:param max_forfeits: how many games in a row against one opponent may be forfeited; None is any number"""

    def __init__(self, max_forfeits: int | None) -> None:
        self._most = None if max_forfeits is None else as_count("max_forfeits", max_forfeits, 0)
        self._streaks = Counter[str]()

    def note(self, opponent: str, forfeit: str | None) -> None:
        """Called for each game that ends, with what `Game.forfeit_in` said of it."""
        if forfeit is None:
            self._streaks[opponent] = 0
            return
        self._streaks[opponent] += 1
        if self._most is not None and self._streaks[opponent] > self._most:
            raise InputError(
                f"More games in a row were forfeited than the env setting max_forfeits allows ({self._most}). {forfeit}"
            )
        logging.getLogger(__name__).warning("%s", forfeit.partition("\n")[0])
