"""Battle's actions and agents in words."""

from sb3_ext.core.naming import name_step
from sb3_ext.games.battle.actions import MIRRORED, N_MOVES, STAY, STEPS


def name_action(action: int, side: int) -> str:
    """By its direction in the picture, which side 1 sees in a mirror."""
    if action == STAY:
        return "stay"
    step = STEPS[MIRRORED[action] if side else action]
    return f"{'move' if action < N_MOVES else 'attack'} {name_step(*step)}"


def name_agent(member: int) -> str:
    return f"agent {member}"
