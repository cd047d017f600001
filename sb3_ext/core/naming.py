"""What a game calls its units and their actions, for people to read. Without a game, they get numbers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

#: An option for each of the K components, or None for one that does not count.
Action = tuple[int | None, ...]


class Decider(NamedTuple):
    """Whoever makes one choice: a seat, or on a grid one of its units."""

    cell: tuple[int, ...]  # on the action grid; () for flat actions
    component: int  # that it chooses first. Each component that depends on no other is a choice of its own.
    observation: Mapping[str, np.ndarray]  # those entries of its seat's that are known as the game gave them
    seat: int | None = None  # None if that is not known
    is_current: bool = False  # the game is now at this decision, so its state may be read


class Names:
    """The part of `Game` that names things."""

    #: For a game whose actions have one component: the name of each option.
    action_names: Sequence[str] = ()

    def name_action(self, decider: Decider, action: Action) -> str:
        """A few words for a legal action."""
        if self.action_names and len(action) == 1 and action[0] is not None:
            return self.action_names[action[0]]
        return ", ".join(str(option) for option in action if option is not None)

    def name_unit(self, decider: Decider) -> str | None:
        """While it `is_current`, a name that the unit keeps throughout its match. None leaves it its cell's number."""
        return None


def name_step(down: int, right: int) -> str:
    """A step across the picture, such as "2 up 1 left"."""
    vertical = f"{abs(down)} {'down' if down > 0 else 'up'}" if down else ""
    horizontal = f"{abs(right)} {'right' if right > 0 else 'left'}" if right else ""
    return f"{vertical} {horizontal}".strip() or "here"
