"""Gym-µRTS's actions, from each player's own point of view.

Boards are indexed [y, x]. Player 1's is turned half round, so that on the usual maps both players
start at the top left, and an agent trained on one side can play the other.
"""

import numpy as np

UNIT_TYPES = ("Resource", "Base", "Barracks", "Worker", "Light", "Heavy", "Ranged")

NOOP, MOVE, HARVEST, RETURN, PRODUCE, ATTACK = range(6)
STEPS = ((-1, 0), (0, 1), (1, 0), (0, -1))  # (y, x) of each direction: up, right, down, left
REACH = 3  # of the longest attack
# The type; the directions of move, harvest, return and produce; the type produced; the attack's offset.
NVEC = (6, 4, 4, 4, 4, len(UNIT_TYPES), (2 * REACH + 1) ** 2)
PRODUCED_TYPE, OFFSET = 5, 6
DEPENDS_ON = {1: (0, MOVE), 2: (0, HARVEST), 3: (0, RETURN), 4: (0, PRODUCE), 5: (0, PRODUCE), 6: (0, ATTACK)}
FIRST_OPTIONS = np.cumsum([0, *NVEC[:-1]])

_OPPOSITE = np.array([2, 3, 0, 1])
_TURNED = (np.arange(NVEC[0]), *[_OPPOSITE] * 4, np.arange(NVEC[5]), np.arange(NVEC[6])[::-1])
# For each of a cell's 78 options, the one that it becomes on a turned board: within its component, and among all.
TURNED_CHOICES = np.concatenate(_TURNED)
TURNED_OPTIONS = TURNED_CHOICES + np.repeat(FIRST_OPTIONS, NVEC)


def turn_actions(actions: np.ndarray) -> np.ndarray:
    """Actions [..., H, W, 7] between the engine's view and player 1's, either way."""
    return TURNED_CHOICES[actions[..., ::-1, ::-1, :] + FIRST_OPTIONS]
