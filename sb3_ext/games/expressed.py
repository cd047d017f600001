"""How much of another player's game a game's own actions can express."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Expressed:
    """Counts of actions."""

    exact: int = 0
    other_amount: int = 0  # the same action, but ours would move more
    masked: Counter[str] = field(default_factory=Counter)  # forbidden by the mask, by their kind

    @property
    def total(self) -> int:
        return self.exact + self.other_amount + self.masked.total()

    def add(self, other: "Expressed") -> None:
        self.exact += other.exact
        self.other_amount += other.other_amount
        self.masked += other.masked
