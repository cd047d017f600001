"""Settings for cloning a bot before reinforcement learning begins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_ext.core.schedules import Schedule, parse_schedule
from sb3_ext.util.errors import InputError, as_count, check_keys, keywords_of


@dataclass(frozen=True)
class WarmStart:
    """For the run's first `steps` decisions, the policy learns the bot's choices and the critic the returns."""

    bot: str
    steps: int
    learning_rate: float | Schedule = 1e-3  # a schedule runs over these steps alone
    batch_size: int | None = None  # by default the algorithm's; cloning is less noisy, and can take smaller ones

    @classmethod
    def parse(cls, spec: Any) -> "WarmStart | None":
        if spec is None or isinstance(spec, cls):
            return spec
        check_keys("warm_start setting", spec, keywords_of(cls))
        if not {"bot", "steps"} <= spec.keys():
            raise InputError(f"warm_start needs a bot and steps, such as {{bot: scripted, steps: 100000}}; got {spec}.")
        learning_rate = parse_schedule("warm_start's learning_rate", spec.get("learning_rate", cls.learning_rate), 0)
        batch_size = as_count("warm_start's batch_size", spec["batch_size"]) if "batch_size" in spec else None
        return cls(spec["bot"], as_count("warm_start's steps", spec["steps"], 0), learning_rate, batch_size)

    def played_by_bot(self, seats: np.ndarray, n_seats: int, steps_done: int) -> np.ndarray:
        """Which of the seats [B] the bot still plays.

        The policy takes them over one by one, and has them all half-way. The bot goes on labelling,
        so the policy learns to recover from its own mistakes (DAgger, arXiv:1011.0686).
        """
        return (seats + 1) / n_seats > 2 * steps_done / self.steps
