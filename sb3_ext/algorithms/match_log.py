"""Finished matches, averaged for the logger."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import numpy as np
from stable_baselines3.common.logger import Logger

_MOST_MAPS_ON_CONSOLE = 16
_LONGEST_KEY_ON_CONSOLE = 35  # it cuts longer ones, and then refuses two that have become equal


class MatchLog:
    """Means over the last `window` seats to finish, from the "match" entry that our envs put in `info`."""

    def __init__(self, window: int) -> None:
        self._recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=window))

    def add(self, infos: Iterable[dict[str, Any]]) -> None:
        for match in (info["match"] for info in infos if "match" in info):
            if match.get("forfeit"):
                continue
            self._recent[f"win_rate/{match['opponent']}"].append(match["outcome"] > 0)
            if "map" in match:
                score = (match["outcome"] + 1) / 2
                self._recent[f"map_score/{match['map']}"].append(score)
                self._recent[f"match_up/{match['map']}/{match['opponent']}"].append(score)
            for section, group in (("reward", "rewards"), ("game", "stats")):
                for name, value in match[group].items():
                    self._recent[f"{section}/{name}"].append(value)

    def record(self, logger: Logger) -> None:
        n_maps = sum(key.startswith("map_score/") for key in self._recent)
        for_files_only: tuple[str, ...] = ("reward/", "match_up/")
        if n_maps > _MOST_MAPS_ON_CONSOLE:
            for_files_only += ("map_score/",)
        for key, values in self._recent.items():
            on_console = not key.startswith(for_files_only) and len(key) <= _LONGEST_KEY_ON_CONSOLE
            logger.record(key, float(np.mean(values)), exclude=None if on_console else ("stdout", "log"))
