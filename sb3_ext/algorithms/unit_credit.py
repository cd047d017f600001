"""Credit for the unit that earned it.

With thirty robots behind one reward, each one's gradient is mostly the others' noise. Where a game
says which unit did what, every unit also gets an advantage of its own, along its own life.
"""

from dataclasses import dataclass
from typing import Any

from sb3_ext.core.schedules import Schedule, parse_schedule
from sb3_ext.util.errors import check_keys, keywords_of


@dataclass(frozen=True)
class UnitCredit:
    """A cell's advantage is `share` its unit's, and the rest its seat's. Each setting may be a schedule."""

    share: float | Schedule = 0.8
    gamma: float | Schedule = 0.98
    gae_lambda: float | Schedule = 0.8

    @classmethod
    def parse(cls, spec: Any) -> "UnitCredit | None":
        if spec is None or isinstance(spec, cls):
            return spec
        check_keys("unit_credit setting", spec, keywords_of(cls))
        return cls(**{name: parse_schedule(f"unit_credit's {name}", value, 0, 1) for name, value in spec.items()})
