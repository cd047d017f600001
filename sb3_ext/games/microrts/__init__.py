"""Gym-µRTS, on the makers' Java engine."""

from sb3_ext.games.microrts.game import MicroRTSGame
from sb3_ext.games.microrts.random_maps import generate_map

__all__ = ["MicroRTSGame", "generate_map"]
