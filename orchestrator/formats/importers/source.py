"""A file to import, with what the user said about it."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from orchestrator.store import warn


@dataclass(frozen=True)
class Options:
    """The flags of `import`, each for what some formats leave unsaid."""

    unit: str | None = None
    work: str | None = None
    params: str | None = None
    baseline: tuple[str, ...] = ()
    name: str | None = None
    commit: str | None = None


@dataclass(frozen=True)
class Source:
    text: str
    file_name: str
    modified: datetime  # stands in for the date in a format that has none
    options: Options = field(default_factory=Options)


class Skipped:
    """Counts the values that are left out, so that each benchmark and reason is one warning."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, name: str, reason: object) -> None:
        self._counts[name, str(reason)] += 1

    def report(self, file_name: str) -> None:
        for (name, reason), count in self._counts.items():
            warn(f"{file_name}: skipped {count} value(s) of {name!r}: {reason}")
