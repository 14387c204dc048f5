"""Gathers the rows of one results file into whole runs, and finds the damage between them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, NamedTuple, Protocol, TypeVar

from orchestrator.protocol.row import Row
from orchestrator.store.empty_shard import EmptyShard
from orchestrator.store.lines import FRAGMENT, numbered_rows
from orchestrator.store.rules import run_identity


class Collector(Protocol):
    """Takes the rows of one run as they are read, and keeps what it needs. A list is one."""

    def append(self, row: Row, /) -> None: ...


C = TypeVar("C", bound=Collector)


class WholeRun(NamedTuple, Generic[C]):
    first: Row
    rows: C
    fingerprint: int  # the same for a copy of the run


class Damage(NamedTuple):
    first: Row | None  # of the torn run, or else the row before the damage
    message: str
    empty: EmptyShard | None = None  # set if the line marks an empty shard; only `merge` accepts it


def gather(path: Path, collector: Callable[[], C], lazy: bool) -> Iterator[WholeRun[C] | Damage]:
    """Yields the file's whole runs and the damage between them, in file order."""
    seconds: dict[str, float] = {}  # of the run under way, by id
    first = identity = None
    first_line = run_rows = 0

    def torn() -> Damage:
        assert first is not None
        shortfall = f"run {first['run']} is torn: found {len(seconds)} of its {run_rows} rows"
        return Damage(first, f"{path}:{first_line}: {shortfall}")

    for number, row in numbered_rows(path, lazy):
        if row is FRAGMENT:
            yield Damage(first, f"{path}:{number}: a row is cut off or is not valid JSON")
            continue
        if type(row) is EmptyShard:
            yield Damage(first, f"{path}:{number}: shard {row.shard} had nothing to measure", row)
            continue
        row_id, its_run = row["id"], run_identity(row)
        # An id comes twice when a torn copy of a run is followed by a whole one.
        if seconds and (its_run != identity or row_id in seconds):
            yield torn()
            seconds = {}
        if not seconds:
            first, identity, first_line, run_rows = row, its_run, number, row["run_rows"]
            rows = collector()
        seconds[row_id] = row["seconds"]
        rows.append(row)
        if len(seconds) == run_rows:
            assert first is not None
            yield WholeRun(first, rows, hash((identity, frozenset(seconds.items()))))
            seconds = {}
    if seconds:
        yield torn()
