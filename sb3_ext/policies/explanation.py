"""What `explain` gives: plain values, which print as a table."""

from dataclasses import dataclass

from sb3_ext.core.naming import Action

_ROWS_PRINTED = 8  # of each unit


@dataclass(frozen=True)
class Option:
    name: str
    action: int | Action  # a number where actions have one component
    probability: float  # by the policy, before any search
    value: float | None = None  # by a search that tried it, or by a Q-network
    visits: int | None = None  # with search

    def __str__(self) -> str:
        visits = "" if self.visits is None else f"{self.visits:6} visits"
        value = "" if self.value is None else f"value {self.value:+.3g}"
        return "  ".join(filter(None, (f"{self.probability:6.1%}", visits, value)))


@dataclass(frozen=True)
class UnitChoice:
    name: str
    cell: tuple[int, ...]  # on the action grid; () for flat actions
    options: tuple[Option, ...]  # the legal ones, with the agent's favourite first

    def __str__(self) -> str:
        shown = self.options[:_ROWS_PRINTED]
        width = max(len(option.name) for option in shown)
        lines = [self.name, *(f"  {option.name:{width}}  {option}" for option in shown)]
        if rest := self.options[_ROWS_PRINTED:]:
            lines.append(f"  and {len(rest)} more, with {sum(option.probability for option in rest):.1%} in all")
        return "\n".join(lines)


@dataclass(frozen=True)
class Explanation:
    """Of one seat's decision. A seat that has none has no units and no value."""

    units: tuple[UnitChoice, ...] = ()
    value: float | None = None  # the return that the agent expects, in the env's rewards; None without a critic
    search_value: float | None = None
    line: tuple[str, ...] = ()  # the moves that the search expects, beginning with its own

    def __str__(self) -> str:
        values = {"Value": self.value, "Value after search": self.search_value}
        lines = [f"{label}: {value:+.3g}" for label, value in values.items() if value is not None]
        if self.line:
            lines.append(f"Expected line: {' > '.join(self.line)}")
        return "\n".join((*lines, *map(str, self.units))) or "Nothing to decide"
