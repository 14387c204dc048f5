"""The work that a piece of a program did, summed by what it was and where it came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from orchestrator.worker import user_code

Role = Literal["", "reference", "construction", "optimizer"]
# A file of the project's, a line's number, its function, and what that code is doing for the
# program. It is a plain tuple, since one is made for every line that runs.
Line = tuple[str, int, str, Role]
Category = Literal[
    "kernel",
    "memory",  # a copy or a fill within the device
    "transfer",
    "operator",
    "launch",  # of a Triton kernel, as the host sees it. Its name is the compiled kernel's hash.
    "host",  # the time that a line took, with all that it called but CUDA
    "sync",
    "allocation",
]

NO_LINE: Line = ("", 0, "", "")


def place_of(line: Line) -> str:
    """Returns `file:line`, or "" for no line."""
    return f"{user_code.short(line[0])}:{line[1]}" if line[0] else ""


class Source(NamedTuple):
    """A kind of work, and the line that caused it. A tally has one amount for each."""

    category: Category
    name: str
    operator: str  # the outermost one around a launch
    line: Line
    is_backward: bool
    arguments: str = ""  # of an operator or a launch, where there is no GPU to time them

    @staticmethod
    def of_line(category: Category, line: Line) -> "Source":
        """Returns the source of work that has no name, as host time and allocations have none."""
        return Source(category, "", "", line, False)

    @property
    def role(self) -> Role:
        return self.line[3]


class Amount(NamedTuple):
    calls: int
    seconds: float
    busy_seconds: float  # without what an earlier kernel, on another stream, already covers


@dataclass
class Tally:
    amounts: dict[Source, Amount] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # of the project's lines that ran
    held_bytes: int = 0  # at its end, over what was held at its start
    peak_bytes: int = 0
    lost_records: int = 0

    def count(self, source: Source, seconds: float = 0.0, busy_seconds: float = 0.0) -> None:
        """Adds one call."""
        self.add(source, Amount(1, seconds, busy_seconds))

    def hold(self, change: int) -> None:
        """Records that memory was allocated, or freed if `change` is negative."""
        self.held_bytes += change
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)

    def extend(self, later: "Tally") -> None:
        """Adds the tally of the work that came right after this one's."""
        for source, amount in later.amounts.items():
            self.add(source, amount)
        self.files |= later.files
        self.peak_bytes = max(self.peak_bytes, self.held_bytes + later.peak_bytes)
        self.held_bytes += later.held_bytes
        self.lost_records += later.lost_records

    def add(self, source: Source, more: Amount) -> None:
        if known := self.amounts.get(source):
            more = Amount(
                known.calls + more.calls,
                known.seconds + more.seconds,
                known.busy_seconds + more.busy_seconds,
            )
        self.amounts[source] = more


def joined(tallies: Iterable[Tally]) -> Tally:
    """Returns the sum of consecutive tallies."""
    total = Tally()
    for each in tallies:
        total.extend(each)
    return total
